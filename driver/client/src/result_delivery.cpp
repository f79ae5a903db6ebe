#include "result_delivery.hpp"

namespace callsign::driver {

void ResultDelivery::succeed(const ResultSlot& slot, wire::Result&& result,
                             const std::shared_ptr<const std::string>& worker, bool is_awaited) {
  const bool is_stored = result.value.empty();
  const bool is_shared = slot->phase != Outcome::Phase::pending;
  if (is_stored) {
    if (stored_results_.size() == stored_results_.capacity()) {
      std::erase_if(stored_results_, std::mem_fn(&std::weak_ptr<Outcome>::expired));
      stored_results_.reserve(2 * stored_results_.size());
    }
    stored_results_.push_back(slot);
  } else if (result.value.is_large() && !is_shared && !is_awaited) {
    future_of(slot).add_continuation(
        [unread = unread_](const detail::AnyFuture& done) { unread->add(FutureState::of(done)); });
  }
  outcomes_.emplace_back(
      slot, FutureState::Success{std::move(result.value), result.run, result.attempt.number, worker,
                                 is_stored, is_shared});
}

void ResultDelivery::fetched(const ResultSlot& slot, wire::Payload value, bool is_shared) {
  outcomes_.emplace_back(slot,
                         FutureState::Success{std::move(value), {}, 0, nullptr, false, is_shared});
}

void ResultDelivery::fail(const ResultSlot& slot, ErrorKind kind, const std::string& message) {
  outcomes_.emplace_back(slot, FutureState::Failure{kind, message});
}

void ResultDelivery::publish(const RowRange& rows, RowBatch::Piece piece) {
  if (auto news = static_cast<RowBatch&>(*rows.group).publish(rows.first, std::move(piece))) {
    outcomes_.emplace_back(std::move(news), FutureState::Settled());
  }
}

void ResultDelivery::decide(Decided& decided) {
  for (auto& [slot, outcome] : outcomes_) {
    future_of(slot).decide(std::move(outcome));
    decided.push_back(std::move(slot));
  }
  outcomes_.clear();
}

void ResultDelivery::announce(Decided& decided) {
  for (const ResultSlot& slot : decided) {
    future_of(slot).announce();
  }
  decided.clear();
}

}  // namespace callsign::driver
