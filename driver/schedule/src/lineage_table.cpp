#include "schedule/lineage_table.hpp"

namespace callsign::driver {

void LineageTable::remember(wire::ObjectName name, const Lineage& lineage) {
  Entry& entry = entries_[name];
  forget(entry);
  const TaskRequest& request = lineage.request;
  if (request.function->role == Role::method) {
    entry.why_missing = "it came from an actor";
    return;
  }
  if (!request.handles.empty()) {
    entry.why_missing = "its task was given an actor or a reference to use";
    return;
  }
  if (lineage.failures >= request.options.retries) {
    entry.why_missing = "it has no retries left";
    return;
  }
  Record record{lineage,
                {},
                kibibyte + request.arguments.size(),
                remembered_.insert(remembered_.end(), name)};
  record.lineage.request.slot.reset();
  record.lineage.request.inputs.clear();
  for (const ResultSlot& input : request.inputs) {
    record.sources.push_back({input->small_value, input->name});
    record.bytes += sizeof(Source) + input->small_value.size();
    if (input->name) {
      ++entries_[input->name].dependents;
    }
  }
  entry.record = std::move(record);
  entry.why_missing = "the history that made it is no longer kept";
}

void LineageTable::forget(Entry& entry) {
  if (!entry.record) {
    return;
  }
  for (const Source& source : entry.record->sources) {
    if (source.name) {
      --entries_.at(source.name).dependents;
      changed_.push_back(source.name);
    }
  }
  remembered_.erase(entry.record->place);
  entry.record.reset();
}

/// Past the limits only the oldest record goes, since that may free the values that were put for
/// it.
void LineageTable::account(wire::ObjectName name, std::uint64_t value_bytes) {
  Entry& entry = entries_[name];
  const std::uint64_t bytes = (entry.record ? entry.record->bytes : 0) + value_bytes;
  bytes_ += bytes - std::exchange(entry.counted_bytes, bytes);
  if (!remembered_.empty() &&
      (bytes_ > bounds::max_history_bytes || remembered_.size() > bounds::max_history_tasks)) {
    const wire::ObjectName oldest = remembered_.front();
    Entry& other = entries_.at(oldest);
    const std::uint64_t freed = std::min(other.counted_bytes, other.record->bytes);
    other.counted_bytes -= freed;
    bytes_ -= freed;
    forget(other);
    changed_.push_back(oldest);
  }
}

const LineageTable::Record* LineageTable::find(wire::ObjectName name) {
  const std::optional<Record>& record = entries_[name].record;
  return record ? &*record : nullptr;
}

void LineageTable::erase(wire::ObjectName name) {
  forget(entries_[name]);
  bytes_ -= entries_.extract(name).mapped().counted_bytes;
}

}  // namespace callsign::driver
