#pragma once

#include "row_batch.hpp"
#include "unread_results.hpp"

namespace callsign::driver {

/// Carries tasks' outcomes from the scheduler to their futures. Only the thread that has the loop's
/// lock may use it, except where a method says otherwise.
///
/// Outcomes are collected during an event, set together at its end, and announced only once the
/// lock is released. A thread that is woken may take the loop's CPU, so it should find the workers
/// busy again, the whole batch done, and the loop free.
class ResultDelivery {
 public:
  using Decided = std::vector<ResultSlot>;

  static FutureState& future_of(const ResultSlot& slot) {
    return *static_cast<FutureState*>(slot.get());
  }

  /// `is_awaited` says that a thread is about to read the result.
  void succeed(const ResultSlot& slot, wire::Result&& result,
               const std::shared_ptr<const std::string>& worker, bool is_awaited);
  void fetched(const ResultSlot& slot, wire::Payload value, bool is_shared);
  void fail(const ResultSlot& slot, ErrorKind kind, const std::string& message);
  void publish(const RowRange& rows, RowBatch::Piece piece);

  /// Sets the outcomes that were collected, and adds their futures to `decided`.
  void decide(Decided& decided);
  /// Wakes whoever waits for these futures, and empties the list. It needs no lock.
  static void announce(Decided& decided);

  /// The futures whose results stayed on workers. Some may have expired.
  const std::vector<std::weak_ptr<Outcome>>& stored_results() const { return stored_results_; }
  /// Any thread may use this.
  UnreadResults& unread() { return *unread_; }

 private:
  std::vector<std::pair<ResultSlot, FutureState::Settled>> outcomes_;
  std::vector<std::weak_ptr<Outcome>> stored_results_;
  std::shared_ptr<UnreadResults> unread_ = std::make_shared<UnreadResults>();
};

}  // namespace callsign::driver
