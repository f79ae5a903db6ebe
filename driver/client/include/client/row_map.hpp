#pragma once

#include "client/call.hpp"

#include <callsign/cluster.hpp>

namespace callsign::driver {

class CallBuilder;
class DriverLoop;
class RowBatch;

/// The calls of one `map`, and their outcomes in order. Small rows are submitted in batches, and
/// have no future unless they need one. Any other row is an ordinary call.
///
/// One thread at a time may use it. It never waits, but returns a future to wait for.
class RowMap {
 public:
  struct Amount {
    std::size_t rows = 0;
    std::uint64_t argument_bytes = 0;
  };

  /// `loop` is null inside a task. With `is_at_hand`, the rows come from memory, so a batch may be
  /// kept until it is full. Otherwise the next row may never come, and none is kept back.
  RowMap(Cluster cluster, CallBuilder& calls, DriverLoop* loop, const PinnedFunction& function,
         const CallMode& how, bool is_at_hand);
  RowMap(RowMap&& other) noexcept;
  ~RowMap();

  /// Checks a row, and leaves it empty. Returns whether it went into a batch.
  bool add(Arguments& row);
  /// Submits the batch that is being kept. Call this before waiting.
  void flush();
  /// Cancels the unread rows, and forgets them.
  void cancel();

  std::size_t added() const { return added_.rows; }
  std::size_t taken() const { return taken_.rows; }
  Amount unread() const { return between(taken_, added_); }
  /// How long each of the last rows that came with no future took. Zero before there are any.
  Duration row_time() const { return row_time_; }

  /// How many of the next rows are known to have ended.
  std::uint32_t ready();
  /// Null if a row is ready or none is unread. Otherwise, wait for this and ask again.
  std::shared_ptr<FutureState> awaited();
  /// These three are for the next row, which must be ready. It has a future or else a result.
  const std::shared_ptr<FutureState>& next_future() const { return future_; }
  Value next_result() const;
  void pop();

  /// The rows from the oldest that has not ended, for a caller that doesn't read.
  Amount unfinished();
  /// Null if that has changed. Otherwise, wait for this and ask again.
  std::shared_ptr<FutureState> oldest_unfinished();
  /// Forgets the rows before those.
  void drop_finished();

 private:
  /// A batch, or one ordinary call.
  struct Part {
    std::shared_ptr<RowBatch> batch;
    std::shared_ptr<FutureState> future;
    /// Of the map's rows, those before this part and those up to its end.
    Amount start;
    Amount end;
  };

  static Amount between(Amount from, Amount to) {
    return {to.rows - from.rows, to.argument_bytes - from.argument_bytes};
  }
  void add_to_batch(std::span<const std::byte> arguments);
  void add_call(SubmittedCall call);
  void pop_part();

  Cluster cluster_;
  CallBuilder& calls_;
  /// Null if no row can go into a batch.
  DriverLoop* loop_;
  const PinnedFunction& function_;
  CallMode how_;
  TaskOptions options_;
  bool is_at_hand_;

  std::deque<Part> parts_;
  /// How many of the first parts are known to have ended.
  std::size_t finished_parts_ = 0;
  /// The last part's batch, until it is submitted.
  std::shared_ptr<RowBatch> kept_;
  /// Of the last row in a batch, unless the rows are at hand, and so get their ids all at once.
  wire::TaskId last_id_{};
  Amount added_;
  Amount taken_;

  /// The rows that are ready, and their future or their results.
  std::uint32_t ready_ = 0;
  std::shared_ptr<FutureState> future_;
  wire::Payload results_;
  std::span<const std::byte> unread_results_;
  Duration row_time_{0};
};

}  // namespace callsign::driver
