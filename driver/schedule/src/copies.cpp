#include "schedule/copies.hpp"

namespace callsign::driver {

void Copies::set(WorkerId worker, Copy copy) {
  erase(worker);
  by_phase_.emplace(copy.phase, worker);
  ++counts_[static_cast<std::size_t>(copy.phase)];
  if (copy.source) {
    review_source(*sources_.insert(*copy.source));
  }
  copies_.emplace(worker, std::move(copy));
  review_source(worker);
}

void Copies::erase(WorkerId worker) {
  const auto gone = copies_.extract(worker);
  if (!gone) {
    return;
  }
  const Copy& copy = gone.mapped();
  by_phase_.erase({copy.phase, worker});
  --counts_[static_cast<std::size_t>(copy.phase)];
  free_sources_.erase(worker);
  if (copy.source) {
    sources_.erase(sources_.find(*copy.source));
    review_source(*copy.source);
  }
}

const Copy* Copies::find(WorkerId worker) const {
  const auto found = copies_.find(worker);
  return found != copies_.end() ? &found->second : nullptr;
}

std::optional<WorkerId> Copies::first(Copy::Phase phase) const {
  return count(phase) > 0 ? std::optional(by_phase_.lower_bound({phase, WorkerId{}})->second)
                          : std::nullopt;
}

std::optional<WorkerId> Copies::free_source() const {
  return free_sources_.empty() ? std::nullopt : std::optional(*free_sources_.begin());
}

void Copies::review_source(WorkerId worker) {
  // Each holder serves this many at once, so an object that all workers want spreads as a tree.
  constexpr std::size_t max_uploads = 2;
  if (by_phase_.contains({Copy::Phase::held, worker}) && sources_.count(worker) < max_uploads) {
    free_sources_.insert(worker);
  } else {
    free_sources_.erase(worker);
  }
}

}  // namespace callsign::driver
