#pragma once

#include "wire/segment_pool.hpp"

#include <list>

namespace callsign::worker {

/// Shared memory for an executor's large results, which is used again once every reader is done.
///
/// A result may be held by the node, by drivers, by other executors and by their forked children.
/// None of them reports to this. Instead, they share one read-only opening of the segment, which
/// holds a lock that the kernel drops with its last descriptor or mapping. Thread-safe.
class ResultSegments {
 public:
  /// Returns a copy in a segment, and sets `checksum` unless that is null. Throws
  /// std::system_error.
  wire::Payload share(const wire::Payload& result, bool may_reuse, std::uint64_t* checksum);
  /// Lets go of the segments that have not been written for a while. Readers keep theirs.
  void trim(Time now);

 private:
  struct Loan {
    wire::Payload payload;
    Time since;
  };

  void take_back_free_segments();

  std::shared_ptr<wire::SegmentPool> pool_ = std::make_shared<wire::SegmentPool>();
  std::mutex mutex_;
  /// The oldest first.
  std::list<Loan> loans_;
};

}  // namespace callsign::worker
