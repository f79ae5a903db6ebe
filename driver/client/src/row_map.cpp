#include "client/row_map.hpp"

#include "call_builder.hpp"
#include "client/driver.hpp"
#include "driver_loop.hpp"
#include "row_batch.hpp"
#include "wire/rows.hpp"

namespace callsign::driver {

RowMap::RowMap(Cluster cluster, CallBuilder& calls, DriverLoop* loop,
               const PinnedFunction& function, const CallMode& how, bool is_at_hand)
    : cluster_(std::move(cluster)),
      calls_(calls),
      loop_(loop),
      function_(function),
      how_(how),
      options_(TaskOptions::from(Driver::options_of(cluster_), function)),
      is_at_hand_(is_at_hand) {
  how_.by_value = options_.by_value = true;
  // With any of these, something is decided or recorded for each call by itself.
  if (loop == nullptr || function.role != Role::function || how.actor != nullptr ||
      function.signature.yields() || function.is_kernel || options_.cache || options_.ranks > 0 ||
      options_.fresh_process || options_.resources.contains(memory_resource) ||
      !loop->options().timeline.empty()) {
    loop_ = nullptr;
  }
}

RowMap::RowMap(RowMap&& other) noexcept = default;
RowMap::~RowMap() = default;

bool RowMap::add(Arguments& row) {
  if (loop_ == nullptr) {
    add_call(Driver::call(cluster_, function_, std::exchange(row, {}), how_));
    return false;
  }
  CallBuilder::Encoded encoded = calls_.encode_row(function_, row, how_.must_copy);
  if (encoded.references.found.empty() && wire::can_be_packed(encoded.arguments)) {
    add_to_batch(encoded.arguments.piece(0).bytes());
    return true;
  }
  flush();
  add_call(calls_.submit(function_, std::move(encoded), options_, how_, nullptr));
  return false;
}

void RowMap::add_call(SubmittedCall call) {
  const Amount start = added_;
  added_ = {start.rows + 1, start.argument_bytes + call.argument_bytes};
  parts_.push_back({nullptr, std::move(call.state), start, added_});
}

void RowMap::add_to_batch(std::span<const std::byte> arguments) {
  // A batch's ids have no gap.
  bool may_join = true;
  if (!is_at_hand_) {
    const wire::TaskId before = std::exchange(last_id_, loop_->take_task_ids(1));
    may_join = static_cast<std::uint64_t>(last_id_) == static_cast<std::uint64_t>(before) + 1;
  }
  if (!may_join || parts_.empty() || !parts_.back().batch || !parts_.back().batch->add(arguments)) {
    flush();
    kept_ = std::make_shared<RowBatch>();
    kept_->add(arguments);
    parts_.push_back({kept_, nullptr, added_, added_});
  }
  parts_.back().end = added_ = {added_.rows + 1, added_.argument_bytes + arguments.size()};
  // It still takes further rows, until the loop gets to it.
  if (!is_at_hand_) {
    flush();
  }
}

void RowMap::flush() {
  if (!kept_) {
    return;
  }
  const Part& part = parts_.back();
  const auto slot = std::make_shared<FutureState>(
      loop_->services(),
      is_at_hand_ ? loop_->take_task_ids(between(part.start, part.end).rows) : last_id_);
  slot->set_function(function_);
  TaskRequest request{.id = slot->task(),
                      .function = &function_,
                      .arguments = {},
                      .options = options_,
                      .submitted_at = options_.timeout ? Clock::now() : Time(),
                      .slot = slot,
                      .rows = {std::move(kept_)}};
  if (is_at_hand_) {
    parts_.back().batch->seal(request);
  }
  try {
    loop_->submit(std::move(request), {}, nullptr);
  } catch (const Cancelled&) {
    added_ = parts_.back().start;
    parts_.pop_back();
    throw;
  }
}

void RowMap::cancel() {
  // The newest first, so that no row starts in the place of one that is cancelled.
  for (; !parts_.empty(); parts_.pop_back()) {
    const Part& part = parts_.back();
    if (part.future) {
      part.future->cancel();
    } else if (!part.batch->has_ended()) {
      loop_->services()->post(
          [batch = part.batch](Scheduler& scheduler) { scheduler.cancel(*batch); });
    }
  }
  taken_ = added_;
  finished_parts_ = ready_ = 0;
  kept_ = nullptr;
  future_ = nullptr;
  results_ = {};
}

std::uint32_t RowMap::ready() {
  if (ready_ == 0 && !parts_.empty()) {
    const Part& part = parts_.front();
    RowBatch::Piece piece =
        part.batch ? part.batch->take(static_cast<std::uint32_t>(taken_.rows - part.start.rows))
                   : RowBatch::Piece{.rows = 1, .future = part.future};
    ready_ = piece.rows;
    future_ = std::move(piece.future);
    results_ = std::move(piece.results);
    unread_results_ = results_.piece(0).bytes();
    row_time_ = results_.empty() ? row_time_ : piece.time / piece.rows;
  }
  return future_ && !future_->done() ? 0 : ready_;
}

std::shared_ptr<FutureState> RowMap::awaited() {
  while (!parts_.empty() && ready() == 0) {
    if (future_) {
      return future_;
    }
    const Part& part = parts_.front();
    if (auto news = part.batch->news(static_cast<std::uint32_t>(taken_.rows - part.start.rows),
                                     loop_->services())) {
      return news;
    }
  }
  return nullptr;
}

Value RowMap::next_result() const {
  return wire::decode_value(wire::Payload(
      os::Buffer::unowned(unread_results_.first(wire::bytes_of_rows(unread_results_, 1)))));
}

void RowMap::pop() {
  if (!future_) {
    unread_results_ = unread_results_.subspan(wire::bytes_of_rows(unread_results_, 1));
  }
  if (--ready_ == 0) {
    future_ = nullptr;
  }
  if (++taken_.rows == parts_.front().end.rows) {
    pop_part();
  }
}

void RowMap::pop_part() {
  taken_ = parts_.front().end;
  parts_.pop_front();
  finished_parts_ -= finished_parts_ > 0 ? 1 : 0;
  ready_ = 0;
  future_ = nullptr;
}

RowMap::Amount RowMap::unfinished() {
  for (; finished_parts_ < parts_.size(); ++finished_parts_) {
    const Part& part = parts_[finished_parts_];
    if (part.future ? !part.future->done() : !part.batch->has_ended()) {
      return between(part.start, added_);
    }
  }
  return {};
}

std::shared_ptr<FutureState> RowMap::oldest_unfinished() {
  if (finished_parts_ == parts_.size()) {
    return nullptr;
  }
  const Part& part = parts_[finished_parts_];
  return part.future ? part.future : part.batch->news(std::nullopt, loop_->services());
}

void RowMap::drop_finished() {
  while (finished_parts_ > 0) {
    pop_part();
  }
}

}  // namespace callsign::driver
