#include "schedule/objects.hpp"

#include "text/wording.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace callsign::driver {
namespace {

/// The tasks that were waiting all get a refusal. Later ones try again.
constexpr std::chrono::seconds refusal_time{1};
constexpr const char* too_large = "a result is more than the driver's memory can hold";

}  // namespace

void Objects::put(Outcome& outcome, wire::ObjectName name, wire::Payload value) {
  Entry& entry = entries_[name];
  if (entry.value.empty()) {
    entry.size = value.size();
    entry.copies.set_size(entry.size);
    entry.value = std::move(value);
    entry.keeps_value = true;
  }
  use(outcome, name);
}

void Objects::use(Outcome& outcome, wire::ObjectName name) {
  ++entries_.at(name).uses;
  outcome.phase = Outcome::Phase::stored;
  outcome.name = name;
  outcome.use = effects_.track(name);
  changed_.push_back(name);
}

void Objects::release(wire::ObjectName name) {
  --entries_.at(name).uses;
  changed_.push_back(name);
}

void Objects::add_result(wire::ObjectName name, WorkerId worker, const wire::Result& result,
                         const Lineage& lineage) {
  Entry& entry = entries_[name];
  if (entry.was_read && entry.checksum != result.run.checksum) {
    if (result.stored_bytes > 0) {
      effects_.send(worker, wire::Release{name});
    }
    return recomputation_failed(name, "it gave another value than the one that was already used");
  }
  entry.checksum = result.run.checksum;
  entry.size = std::max<std::uint64_t>(result.stored_bytes, result.value.size());
  entry.copies.set_size(entry.size);
  entry.made_by = lineage.request.function;
  entry.recomputing = false;
  entry.loss.clear();
  entry.value = result.value;
  entry.keeps_value = !result.value.empty();
  if (!entry.keeps_value) {
    set_copy(name, entry, worker, {Copy::Phase::held});
  }
  lineages_.remember(name, lineage);
  changed_.push_back(name);
}

Objects::Status Objects::ensure(wire::ObjectName name) {
  Entry& entry = entries_.at(name);
  if (entry.exists()) {
    return {true};
  }
  if (!entry.copies.any_in_transit() && !entry.fetching_from && !entry.recomputing &&
      entry.lost_for_good.empty()) {
    if (recover_fetched_copy(name, entry)) {
      return {true};
    }
    recompute(name, entry);
  }
  return entry.lost_for_good.empty()
             ? Status()
             : Status{false, Cause{ErrorKind::object_lost, entry.lost_for_good}};
}

Objects::Status Objects::bring(wire::ObjectName name, WorkerId worker, Time now) {
  Entry& entry = entries_.at(name);
  const Copy* copy = entry.copies.find(worker);
  if (copy != nullptr && copy->phase != Copy::Phase::refused) {
    return {copy->phase == Copy::Phase::held};
  }
  if (copy != nullptr && now - copy->refused_at < refusal_time) {
    return {false, Cause{ErrorKind::limit_exceeded, copy->problem}};
  }
  set_copy(name, entry, worker, {});
  changed_.push_back(name);
  return {};
}

Objects::Status Objects::bring_home(wire::ObjectName name) {
  Status status = ensure(name);
  Entry& entry = entries_.at(name);
  if (!status.ready || !entry.value.empty()) {
    return status;
  }
  if (entry.too_large_for_driver) {
    return {false, Cause{ErrorKind::limit_exceeded, too_large}};
  }
  entry.keeps_value = true;
  fetch(name, entry);
  return {};
}

void Objects::let_go(wire::ObjectName name) {
  if (Entry& entry = entries_.at(name); entry.made_by != nullptr && entry.holder()) {
    entry.keeps_value = false;
    changed_.push_back(name);
  }
}

void Objects::want(wire::ObjectName name, ResultSlot slot) {
  use(*slot, name);
  entries_.at(name).wants.push_back(std::move(slot));
}

void Objects::abandon_wants(const std::string& reason) {
  for (auto& [name, entry] : entries_) {
    for (const ResultSlot& slot : std::exchange(entry.wants, {})) {
      effects_.fail(slot, ErrorKind::cancelled, "a result was not fetched: " + reason);
    }
  }
}

std::uint64_t Objects::bytes_to_move(wire::ObjectName name, WorkerId worker) const {
  const Entry& entry = entries_.at(name);
  const Copy* copy = entry.copies.find(worker);
  return copy == nullptr || copy->phase == Copy::Phase::refused ? entry.size : 0;
}

std::vector<WorkerId> Objects::some_holders(wire::ObjectName name) const {
  constexpr std::size_t most = 8;
  std::vector<WorkerId> holders;
  const auto& copies = entries_.at(name).copies.all();
  for (auto copy = copies.begin(); copy != copies.end() && holders.size() < most; ++copy) {
    if (copy->second.phase != Copy::Phase::refused) {
      holders.push_back(copy->first);
    }
  }
  return holders;
}

void Objects::receive(WorkerId worker, const wire::Holding& holding, Time now) {
  const auto entry = entries_.find(holding.name);
  if (entry == entries_.end() || entry->second.copies.find(worker) == nullptr) {
    throw BadMessage("a worker answers for an object that it was not asked to hold");
  }
  Copy copy = *entry->second.copies.find(worker);
  if (holding.is_arriving) {
    copy.is_arriving = copy.in_transit();
  } else if (holding.held) {
    copy = {Copy::Phase::held};
  } else if (holding.problem.empty() && copy.source &&
             !entry->second.copies.can_serve(*copy.source)) {
    // Its source has failed, as all below that in a chain do. They form another.
    copy = {Copy::Phase::queued};
  } else if (holding.problem.empty() && copy.phase == Copy::Phase::asked) {
    // Workers that can't reach each other go through the driver.
    copy = {Copy::Phase::needs_upload};
  } else {
    copy = {Copy::Phase::refused, {}, holding.problem, now};
  }
  set_copy(holding.name, entry->second, worker, std::move(copy));
  changed_.push_back(holding.name);
}

void Objects::receive(WorkerId worker, wire::Object&& object) {
  const auto found = entries_.find(object.name);
  if (found == entries_.end() || found->second.fetching_from != worker) {
    throw BadMessage("a worker sends an object that was not asked for");
  }
  Entry& entry = found->second;
  entry.fetching_from.reset();
  entry.too_large_for_driver = object.found && object.value.empty();
  entry.value = entry.value.empty() ? std::move(object.value) : entry.value;
  if (!object.found) {
    entry.loss = "by its worker";
    drop_copy(object.name, entry, worker);
  }
  changed_.push_back(object.name);
}

void Objects::worker_draining(WorkerId worker, const std::string& name) {
  Place& place = places_[worker];
  place.draining = "when worker " + name + " was told to stop";
  for (const wire::ObjectName object : place.objects) {
    entries_.at(object).draining.insert(worker);
    changed_.push_back(object);
  }
}

void Objects::worker_lost(WorkerId worker, const std::string& how) {
  const auto place = places_.extract(worker);
  if (!place) {
    return;
  }
  for (const wire::ObjectName name : place.mapped().objects) {
    Entry& entry = entries_.at(name);
    if (entry.copies.find(worker)->phase == Copy::Phase::held) {
      entry.loss = how;
    }
    erase_copy(name, entry, worker);
    if (entry.fetching_from == worker) {
      entry.fetching_from.reset();
    }
    changed_.push_back(name);
  }
}

std::optional<Objects::Change> Objects::next_change() {
  if (changed_.empty()) {
    if (changed_copies_.empty()) {
      return std::nullopt;
    }
    const Change change = changed_copies_.front();
    changed_copies_.pop_front();
    return change;
  }
  const wire::ObjectName name = changed_.front();
  changed_.pop_front();
  if (const auto found = entries_.find(name); found != entries_.end()) {
    Entry& entry = found->second;
    entry.uses > 0 || entry.recomputing ? advance(name, entry) : retire(name, entry);
  }
  return Change(name, std::nullopt);
}

void Objects::set_copy(wire::ObjectName name, Entry& entry, WorkerId worker, Copy copy) {
  Place& place = places_[worker];
  place.objects.insert(name);
  if (!place.draining.empty()) {
    entry.draining.insert(worker);
  }
  if (copy.phase == Copy::Phase::held || copy.phase == Copy::Phase::refused) {
    changed_copies_.emplace_back(name, worker);
  }
  entry.copies.set(worker, std::move(copy));
}

void Objects::erase_copy(wire::ObjectName name, Entry& entry, WorkerId worker) {
  entry.copies.erase(worker);
  entry.draining.erase(worker);
  changed_copies_.emplace_back(name, worker);
}

/// Ends its lease, if it is held. One that is in transit, or is being fetched from, stays.
void Objects::drop_copy(wire::ObjectName name, Entry& entry, WorkerId worker) {
  const Copy* copy = entry.copies.find(worker);
  if (copy == nullptr || copy->in_transit() || entry.fetching_from == worker) {
    return;
  }
  if (copy->phase == Copy::Phase::held) {
    effects_.send(worker, wire::Release{name});
  }
  places_.at(worker).objects.erase(name);
  erase_copy(name, entry, worker);
}

void Objects::drop_copies(wire::ObjectName name, Entry& entry) {
  const std::map<WorkerId, Copy>& all = entry.copies.all();
  for (auto next = all.begin(); next != all.end();) {
    drop_copy(name, entry, (next++)->first);
  }
}

void Objects::advance(wire::ObjectName name, Entry& entry) {
  leave_draining_workers(name, entry);
  // If its holders have gone while it was fetched, this is the last copy.
  entry.keeps_value = entry.keeps_value || (!entry.value.empty() && !entry.holder());
  if (entry.exists()) {
    start_transfers(name, entry);
  } else {
    drop_copies(name, entry);
  }
  if (!entry.wants.empty()) {
    Status status = ensure(name);
    if (entry.too_large_for_driver) {
      status.failure = {ErrorKind::limit_exceeded, too_large};
    }
    if (status.failure || !entry.value.empty()) {
      const bool shared = entry.keeps_value || entry.copies.count(Copy::Phase::uploading) > 0;
      if (!status.failure) {
        entry.was_read = true;
        entry.fetched = entry.value.piece(0).data;
      }
      for (const ResultSlot& slot : std::exchange(entry.wants, {})) {
        status.failure ? effects_.fail(slot, status.failure->kind, status.failure->message)
                       : effects_.fetched(slot, entry.value, shared);
      }
    } else if (status.ready) {
      fetch(name, entry);
    }
  }
  entry.value = entry.keeps_value ? entry.value : wire::Payload();
  lineages_.account(name, entry.idle_bytes());
}

void Objects::start_transfers(wire::ObjectName name, Entry& entry) {
  const Copies& copies = entry.copies;
  while (const std::optional<WorkerId> worker = copies.first(Copy::Phase::needs_upload)) {
    if (!entry.value.empty()) {
      set_copy(name, entry, *worker, {Copy::Phase::uploading});
      effects_.send(*worker, wire::Object{name, entry.value});
    } else if (entry.too_large_for_driver) {
      set_copy(name, entry, *worker,
               {Copy::Phase::refused,
                {},
                "an input can't get to its worker, and the driver's memory can't hold it",
                Time::max()});
    } else {
      fetch(name, entry);
      break;
    }
  }
  while (const std::optional<WorkerId> worker = copies.first(Copy::Phase::queued)) {
    const std::optional<WorkerId> source = copies.free_source();
    // The driver sends one copy, and the workers make the rest.
    if (!source && (entry.holder() || copies.any_in_transit())) {
      break;
    }
    set_copy(name, entry, *worker, {Copy::Phase::asked, source});
    effects_.send(*worker, wire::Hold{name, source ? effects_.address_of(*source) : ""});
  }
}

/// A draining worker waits for its leases to end. What only it has is fetched first, within limits.
void Objects::leave_draining_workers(wire::ObjectName name, Entry& entry) {
  Place* last_place = nullptr;
  std::size_t staying = entry.copies.count(Copy::Phase::held);
  for (const WorkerId worker : entry.draining) {
    if (entry.copies.find(worker)->phase == Copy::Phase::held) {
      --staying;
      last_place = &places_.at(worker);
    }
  }
  const bool is_safe = !entry.value.empty() || staying > 0;
  if (last_place != nullptr && !is_safe && !entry.too_large_for_driver &&
      (entry.keeps_value || lineages_.find(name) == nullptr ||
       last_place->rescued_bytes + entry.size <= bounds::max_rescued_bytes)) {
    last_place->rescued_bytes += std::exchange(entry.keeps_value, true) ? 0 : entry.size;
    return fetch(name, entry);
  }
  entry.loss = last_place != nullptr ? last_place->draining : entry.loss;
  for (auto next = entry.draining.begin(); next != entry.draining.end();) {
    drop_copy(name, entry, *next++);
  }
}

void Objects::fetch(wire::ObjectName name, Entry& entry) {
  if (!entry.fetching_from) {
    entry.fetching_from = entry.holder();
    effects_.send(*entry.fetching_from, wire::Fetch{name});
  }
}

/// For an object that nothing uses. Its entry stays while answers are due, or a lineage needs it.
void Objects::retire(wire::ObjectName name, Entry& entry) {
  drop_copies(name, entry);
  entry.value = entry.keeps_value ? entry.value : wire::Payload();
  if (entry.value.segment() >= 0) {
    // Lineages can hold more of these than the program may have descriptors.
    entry.value = wire::Payload(entry.value.piece(0));
  }
  if (!entry.copies.all().empty() || lineages_.is_input(name)) {
    return lineages_.account(name, entry.idle_bytes());
  }
  lineages_.erase(name);
  entries_.erase(name);
}

bool Objects::recover_fetched_copy(wire::ObjectName name, Entry& entry) {
  const std::shared_ptr<const std::byte> fetched = std::exchange(entry.fetched, {}).lock();
  if (!fetched) {
    return false;
  }
  // The copy is what is checked, since the program may be writing to the original now.
  const wire::Payload copy = wire::Payload({fetched, entry.size}).copy();
  if (wire::checksum_of_blocks(copy.piece(0).bytes()) != entry.checksum) {
    return false;
  }
  entry.value = copy;
  entry.keeps_value = true;
  changed_.push_back(name);
  return true;
}

void Objects::recompute(wire::ObjectName name, Entry& entry) {
  const LineageTable::Record* record = lineages_.find(name);
  if (record == nullptr) {
    entry.lost_for_good = fmt::format("{}, and can't be computed again: {}", describe_loss(entry),
                                      lineages_.why_missing(name));
    return;
  }
  Lineage again = record->lineage;
  ++again.attempt;
  // An object that was only freed costs its task no retry.
  again.failures += entry.loss.empty() ? 0 : 1;
  again.request.options.timeout.reset();
  again.request.slot = std::make_shared<Outcome>();
  for (const LineageTable::Source& source : record->sources) {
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
