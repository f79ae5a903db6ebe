#include "schedule/copies.hpp"

namespace callsign::driver {

/// A small object spreads as a tree. A large one is bound by the links, so each worker gives its
/// whole link to one other, which passes the bytes on as they come.
void Copies::set_size(std::uint64_t bytes) {
  max_uploads_ = bytes >= bounds::least_relayed_bytes ? 1 : 2;
}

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

bool Copies::can_serve(WorkerId worker) const {
  const Copy* copy = find(worker);
  return copy != nullptr && (copy->phase == Copy::Phase::held || copy->is_arriving);
}

std::optional<WorkerId> Copies::free_source() const {
  return free_sources_.empty() ? std::nullopt : std::optional(*free_sources_.begin());
}

void Copies::review_source(WorkerId worker) {
  if (can_serve(worker) && sources_.count(worker) < max_uploads_) {
    free_sources_.insert(worker);
  } else {
    free_sources_.erase(worker);
  }
}

}  // namespace callsign::driver
