// How each stored result was made, kept within bounds, so that a lost one can be made again.
#include "scheduler/objects.hpp"

#include "text/digest.hpp"
#include "text/wording.hpp"

#include <fmt/core.h>

namespace callsign::driver {

void Objects::remember(wire::ObjectName name, Entry& entry, const Recipe& recipe) {
  forget_history(entry);
  const TaskRequest& request = recipe.request;
  if (request.function->role == Role::method) {
    entry.why_no_history = "it came from an actor";
    return;
  }
  if (recipe.failures >= request.options.retries) {
    entry.why_no_history = "it has no retries left";
    return;
  }
  History history{
      recipe, {}, kibibyte + request.arguments.size(), remembered_.insert(remembered_.end(), name)};
  history.recipe.request.receipt.reset();
  history.recipe.request.inputs.clear();
  for (const Receipt& input : request.inputs) {
    history.sources.push_back({input->small_value, input->name});
    history.bytes += sizeof(Source) + input->small_value.size();
    if (input->name) {
      ++entries_.at(input->name).mentions;
    }
  }
  entry.history = std::move(history);
  entry.why_no_history = "the history that made it is no longer kept";
}

void Objects::forget_history(Entry& entry) {
  if (!entry.history) {
    return;
  }
  for (const Source& source : entry.history->sources) {
    if (source.name) {
      --entries_.at(source.name).mentions;
      changed_.push_back(source.name);
    }
  }
  remembered_.erase(entry.history->place);
  entry.history.reset();
}

/// Past the limits the oldest history goes, one at a time, since each may free what was put for it.
void Objects::count_history(Entry& entry) {
  const std::uint64_t bytes =
      (entry.history ? entry.history->bytes : 0) + (entry.uses == 0 ? entry.value.size() : 0);
  history_bytes_ += bytes - std::exchange(entry.counted_bytes, bytes);
  if (!remembered_.empty() && (history_bytes_ > bounds::max_history_bytes ||
                               remembered_.size() > bounds::max_history_tasks)) {
    const wire::ObjectName oldest = remembered_.front();
    Entry& other = entries_.at(oldest);
    const std::uint64_t freed = std::min(other.counted_bytes, other.history->bytes);
    other.counted_bytes -= freed;
    history_bytes_ -= freed;
    forget_history(other);
    changed_.push_back(oldest);
  }
}

bool Objects::recover_fetched_copy(wire::ObjectName name, Entry& entry) {
  const std::shared_ptr<const std::byte> fetched = std::exchange(entry.fetched, {}).lock();
  if (!fetched) {
    return false;
  }
  // The copy is what is checked, since the program may be writing to the original now.
  const wire::Payload copy = wire::Payload({fetched, entry.size}).copy();
  if (checksum(copy.piece(0).bytes()) != entry.checksum) {
    return false;
  }
  entry.value = copy;
  entry.keeps_value = true;
  changed_.push_back(name);
  return true;
}

void Objects::recompute(Entry& entry) {
  if (!entry.history) {
    entry.lost_for_good = fmt::format("{}, and can't be computed again: {}", describe_loss(entry),
                                      entry.why_no_history);
    return;
  }
  Recipe again = entry.history->recipe;
  ++again.attempt;
  // One that was only freed is not to blame.
  again.failures += entry.loss.empty() ? 0 : 1;
  again.request.options.timeout.reset();
  again.request.receipt = std::make_shared<Outcome>();
  for (const Source& source : entry.history->sources) {
    Outcome& input = *again.request.inputs.emplace_back(std::make_shared<Outcome>());
    input.phase = Outcome::Phase::small;
    input.small_value = source.small_value;
    if (source.name) {
      use(input, source.name);
    }
  }
  entry.recomputing = true;
  recomputations_.push_back(std::move(again));
}

void Objects::recomputation_failed(wire::ObjectName name, const std::string& message) {
  Entry& entry = entries_.at(name);
  entry.recomputing = false;
  entry.lost_for_good =
      fmt::format("{}, and computing it again failed: {}", describe_loss(entry), message);
  changed_.push_back(name);
}

std::string Objects::describe_loss(const Entry& entry) {
  return fmt::format("the result of {} ({}) was {}", entry.made_by->signature.name,
                     describe_bytes(entry.size),
                     entry.loss.empty() ? "freed" : "lost " + entry.loss);
}

}  // namespace callsign::driver
