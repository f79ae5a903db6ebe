#pragma once

#include "schedule/request.hpp"

#include <array>

namespace callsign::driver {

/// One object's copy at one worker.
struct Copy {
  enum class Phase : std::uint8_t { queued, asked, needs_upload, uploading, held, refused };

  Phase phase = Phase::queued;
  /// While asked: the worker that it is fetching from.
  std::optional<WorkerId> source{};
  std::string problem{};
  Time refused_at{};
  /// While in transit: its first bytes are there, so it can be passed on.
  bool is_arriving = false;

  bool in_transit() const { return phase == Phase::asked || phase == Phase::uploading; }
};

/// All copies of an object. Every worker may have one, so no question looks at them all.
class Copies {
 public:
  /// Comes before the first `set`.
  void set_size(std::uint64_t bytes);
  void set(WorkerId worker, Copy copy);
  void erase(WorkerId worker);

  const Copy* find(WorkerId worker) const;
  const std::map<WorkerId, Copy>& all() const { return copies_; }
  std::size_t count(Copy::Phase phase) const { return counts_[static_cast<std::size_t>(phase)]; }
  bool any_in_transit() const {
    return count(Copy::Phase::asked) + count(Copy::Phase::uploading) > 0;
  }
  std::optional<WorkerId> first(Copy::Phase phase) const;
  /// Whether the worker has the object, or has begun to get it.
  bool can_serve(WorkerId worker) const;
  /// Such a worker, that can serve one more.
  std::optional<WorkerId> free_source() const;

 private:
  void review_source(WorkerId worker);

  std::map<WorkerId, Copy> copies_;
  std::set<std::pair<Copy::Phase, WorkerId>> by_phase_;
  std::array<std::uint32_t, static_cast<std::size_t>(Copy::Phase::refused) + 1> counts_{};
  /// A worker stands here once for each copy that it is serving.
  std::multiset<WorkerId> sources_;
  std::set<WorkerId> free_sources_;
  std::size_t max_uploads_ = 2;
};

}  // namespace callsign::driver
