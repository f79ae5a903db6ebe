// Where objects are, and how they move. objects_history.cpp makes lost ones again.
#include "scheduler/objects.hpp"

#include <algorithm>

namespace callsign::driver {
namespace {

/// Each holder serves this many at once, so an object that all workers want spreads as a tree.
constexpr int max_uploads = 2;
/// The tasks that were waiting all get a refusal. Later ones try again.
constexpr std::chrono::seconds refusal_time{1};

}  // namespace

std::optional<WorkerId> Objects::Entry::holder() const {
  const auto found = std::find_if(copies.begin(), copies.end(), [](const auto& copy) {
    return copy.second.phase == Copy::Phase::held;
  });
  return found != copies.end() ? std::optional(found->first) : std::nullopt;
}

bool Objects::Entry::any_copy(Copy::Phase phase) const {
  return std::any_of(copies.begin(), copies.end(),
                     [&](const auto& copy) { return copy.second.phase == phase; });
}

void Objects::put(Outcome& outcome, wire::ObjectName name, wire::Payload value) {
  Entry& entry = entries_[name];
  if (entry.value.empty()) {
    entry.size = value.size();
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
                         const Recipe& recipe) {
  Entry& entry = entries_[name];
  entry.size = std::max<std::uint64_t>(result.stored_bytes, result.value.size());
  entry.made_by = recipe.request.function;
  entry.recomputing = false;
  entry.loss.clear();
  entry.value = result.value;
  entry.keeps_value = !result.value.empty();
  if (!entry.keeps_value) {
    entry.copies[worker] = {Copy::Phase::held};
    places_[worker].objects.insert(name);
  }
  remember(name, entry, recipe);
  changed_.push_back(name);
}

Objects::Status Objects::ensure(wire::ObjectName name) {
  Entry& entry = entries_.at(name);
  if (entry.exists()) {
    return {true};
  }
  if (!entry.in_transit() && !entry.fetching_from && !entry.recomputing &&
      entry.lost_for_good.empty()) {
    recompute(entry);
  }
  return entry.lost_for_good.empty()
             ? Status()
             : Status{false, Cause{ErrorKind::object_lost, entry.lost_for_good}};
}

Objects::Status Objects::bring(wire::ObjectName name, WorkerId worker, Time now) {
  const auto [found, is_new] = entries_.at(name).copies.try_emplace(worker);
  Copy& copy = found->second;
  const bool refused = copy.phase == Copy::Phase::refused;
  if (refused && now - copy.refused_at < refusal_time) {
    return {false, Cause{ErrorKind::limit_exceeded, copy.problem}};
  }
  if (is_new || refused) {
    copy = {};
    places_[worker].objects.insert(name);
    changed_.push_back(name);
  }
  return {copy.phase == Copy::Phase::held};
}

void Objects::want(wire::ObjectName name, Receipt receipt) {
  use(*receipt, name);
  entries_.at(name).wants.push_back(std::move(receipt));
}

void Objects::abandon_wants(const std::string& reason) {
  for (auto& [name, entry] : entries_) {
    for (const Receipt& receipt : std::exchange(entry.wants, {})) {
      effects_.fail(receipt, ErrorKind::cancelled, "a result was not fetched: " + reason);
    }
  }
}

std::uint64_t Objects::bytes_to_move(wire::ObjectName name, WorkerId worker) const {
  const Entry& entry = entries_.at(name);
  const auto copy = entry.copies.find(worker);
  return copy == entry.copies.end() || copy->second.phase == Copy::Phase::refused ? entry.size : 0;
}

std::vector<WorkerId> Objects::some_holders(wire::ObjectName name) const {
  constexpr std::size_t most = 8;
  std::vector<WorkerId> holders;
  const auto& copies = entries_.at(name).copies;
  for (auto copy = copies.begin(); copy != copies.end() && holders.size() < most; ++copy) {
    if (copy->second.phase != Copy::Phase::refused) {
      holders.push_back(copy->first);
    }
  }
  return holders;
}

void Objects::receive(WorkerId worker, const wire::Holding& holding, Time now) {
  const auto entry = entries_.find(holding.name);
  if (entry == entries_.end() || !entry->second.copies.contains(worker)) {
    throw BadMessage("a worker answers for an object that it was not asked to hold");
  }
  Copy& copy = entry->second.copies.at(worker);
  if (holding.held) {
    copy = {Copy::Phase::held};
  } else if (holding.problem.empty() && copy.phase == Copy::Phase::asked) {
    // Workers that can't reach each other go through the driver.
    copy = {Copy::Phase::needs_upload};
  } else {
    copy = {Copy::Phase::refused, {}, holding.problem, now};
  }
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
    drop_copies(object.name, entry,
                [&](WorkerId at, const Copy& /*copy*/) { return at == worker; });
  }
  changed_.push_back(object.name);
}

void Objects::worker_draining(WorkerId worker, const std::string& name) {
  Place& place = places_[worker];
  place.draining = "when worker " + name + " was told to stop";
  changed_.insert(changed_.end(), place.objects.begin(), place.objects.end());
}

void Objects::worker_lost(WorkerId worker, const std::string& how) {
  const auto place = places_.extract(worker);
  if (!place) {
    return;
  }
  for (const wire::ObjectName name : place.mapped().objects) {
    Entry& entry = entries_.at(name);
    if (entry.copies.extract(worker).mapped().phase == Copy::Phase::held) {
      entry.loss = how;
    }
    if (entry.fetching_from == worker) {
      entry.fetching_from.reset();
    }
    changed_.push_back(name);
  }
}

std::optional<wire::ObjectName> Objects::next_change() {
  if (changed_.empty()) {
    return std::nullopt;
  }
  const wire::ObjectName name = changed_.front();
  changed_.pop_front();
  if (const auto found = entries_.find(name); found != entries_.end()) {
    Entry& entry = found->second;
    entry.uses > 0 || entry.recomputing ? advance(name, entry) : retire(name, entry);
  }
  return name;
}

/// Ends the leases of those that are held. None may be in transit, or be being fetched from.
template <class Condition>
void Objects::drop_copies(wire::ObjectName name, Entry& entry, const Condition& condition) {
  std::erase_if(entry.copies, [&](const auto& at) {
    const auto& [worker, copy] = at;
    if (copy.in_transit() || entry.fetching_from == worker || !condition(worker, copy)) {
      return false;
    }
    if (copy.phase == Copy::Phase::held) {
      effects_.send(worker, wire::Release{name});
    }
    places_.at(worker).objects.erase(name);
    return true;
  });
}

void Objects::advance(wire::ObjectName name, Entry& entry) {
  leave_draining_workers(name, entry);
  // If its holders have gone while it was fetched, this is the last copy.
  entry.keeps_value = entry.keeps_value || (!entry.value.empty() && !entry.holder());
  if (entry.exists()) {
    start_transfers(name, entry);
  } else {
    drop_copies(name, entry, [](WorkerId /*worker*/, const Copy& /*copy*/) { return true; });
  }
  if (!entry.wants.empty()) {
    Status status = ensure(name);
    if (entry.too_large_for_driver) {
      status.failure = {ErrorKind::limit_exceeded,
                        "a result is more than the driver's memory can hold"};
    }
    if (status.failure || !entry.value.empty()) {
      const bool shared = entry.keeps_value || entry.any_copy(Copy::Phase::uploading);
      for (const Receipt& receipt : std::exchange(entry.wants, {})) {
        status.failure ? effects_.fail(receipt, status.failure->kind, status.failure->message)
                       : effects_.fetched(receipt, entry.value, shared);
      }
    } else if (status.ready) {
      fetch(name, entry);
    }
  }
  entry.value = entry.keeps_value ? entry.value : wire::Payload();
  count_history(entry);
}

void Objects::start_transfers(wire::ObjectName name, Entry& entry) {
  bool sources_busy = false;
  for (auto& [worker, copy] : entry.copies) {
    if (copy.phase == Copy::Phase::queued && !sources_busy) {
      const std::optional<WorkerId> source = free_source(entry);
      // The driver sends one copy, and the workers make the rest.
      sources_busy = !source && (entry.holder() || entry.in_transit() ||
                                 entry.any_copy(Copy::Phase::needs_upload));
      if (!sources_busy) {
        copy = {Copy::Phase::asked, source};
        effects_.send(worker, wire::Hold{name, source ? effects_.address_of(*source) : ""});
      }
    } else if (copy.phase == Copy::Phase::needs_upload && !entry.value.empty()) {
      copy = {Copy::Phase::uploading};
      effects_.send(worker, wire::Object{name, entry.value});
    } else if (copy.phase == Copy::Phase::needs_upload && entry.too_large_for_driver) {
      copy = {Copy::Phase::refused,
              {},
              "an input can't get to its worker, and the driver's memory can't hold it",
              Time::max()};
    } else if (copy.phase == Copy::Phase::needs_upload) {
      fetch(name, entry);
    }
  }
}

std::optional<WorkerId> Objects::free_source(const Entry& entry) const {
  std::map<WorkerId, int> uploads;
  for (const auto& [worker, copy] : entry.copies) {
    if (copy.source) {
      ++uploads[*copy.source];
    }
  }
  for (const auto& [worker, copy] : entry.copies) {
    if (copy.phase == Copy::Phase::held && uploads[worker] < max_uploads) {
      return worker;
    }
  }
  return std::nullopt;
}

/// A draining worker waits for its leases to end. What only it has is fetched first, within limits.
void Objects::leave_draining_workers(wire::ObjectName name, Entry& entry) {
  Place* last_place = nullptr;
  bool is_safe = !entry.value.empty();
  for (const auto& [worker, copy] : entry.copies) {
    Place& place = places_.at(worker);
    if (copy.phase == Copy::Phase::held) {
      is_safe = is_safe || place.draining.empty();
      last_place = place.draining.empty() ? last_place : &place;
    }
  }
  if (last_place != nullptr && !is_safe && !entry.too_large_for_driver &&
      (entry.keeps_value || !entry.history ||
       last_place->rescued_bytes + entry.size <= bounds::max_rescued_bytes)) {
    last_place->rescued_bytes += std::exchange(entry.keeps_value, true) ? 0 : entry.size;
    return fetch(name, entry);
  }
  entry.loss = last_place != nullptr ? last_place->draining : entry.loss;
  drop_copies(name, entry, [this](WorkerId worker, const Copy& /*copy*/) {
    return !places_.at(worker).draining.empty();
  });
}

void Objects::fetch(wire::ObjectName name, Entry& entry) {
  if (!entry.fetching_from) {
    entry.fetching_from = entry.holder();
    effects_.send(*entry.fetching_from, wire::Fetch{name});
  }
}

/// Nothing uses it. Its entry stays while answers are due, or another's history mentions it.
void Objects::retire(wire::ObjectName name, Entry& entry) {
  drop_copies(name, entry, [](WorkerId /*worker*/, const Copy& /*copy*/) { return true; });
  entry.value = entry.keeps_value ? entry.value : wire::Payload();
  if (entry.value.segment() >= 0) {
    // The history can hold more of these than the program may have descriptors.
    entry.value = wire::Payload(entry.value.piece(0));
  }
  if (!entry.copies.empty() || entry.mentions > 0) {
    return count_history(entry);
  }
  forget_history(entry);
  history_bytes_ -= entry.counted_bytes;
  entries_.erase(name);
}

}  // namespace callsign::driver
