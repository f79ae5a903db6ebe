#include "running_task.hpp"

#include "executor/executor.hpp"
#include "wire/value_codec.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <numeric>

namespace callsign::worker {
namespace {

constexpr const char* next_step_note = "next_step";

void refuse_in_forked_child(const char* verb) {
  if (is_forked_from_executor()) {
    throw BadOption(fmt::format(
        "a process that a task has forked can't {}; pass the value to the task's own process",
        verb));
  }
}

}  // namespace

RunningTask::RunningTask(const NodeLink::Claim& claim, const Signature& signature,
                         const Bindings& bindings, NodeLink& link, Functions& functions,
                         Nesting& nesting, const StoredTensors& stored)
    : claim_(claim),
      signature_(signature),
      bindings_(bindings),
      link_(link),
      functions_(functions),
      nesting_(nesting),
      stored_(stored),
      attempt_(claim.order.attempt),
      cpus_(claim.order.cpus),
      trial_(claim.order.trial),
      seed_(claim.order.seed),
      rank_(claim.order.rank),
      ranks_(claim.order.ranks) {
  if (!claim.checkpoint.empty()) {
    restored_ = std::make_unique<files::Checkpoint>(
        files::Checkpoint::from_value(wire::decode_value(claim.checkpoint)));
    const Value* step = restored_->notes.find(next_step_note);
    counts_steps_ = step != nullptr;
    next_step_ = step != nullptr ? step->as<Index>() : 0;
  }
  nesting_.follow(this);
}

std::shared_ptr<NestedCalls> RunningTask::nested_calls() {
  std::shared_ptr<NestedCalls> calls = nesting_.calls();
  nesting_.follow(this);
  return calls;
}

bool RunningTask::is_order_cancelled() const {
  const bool is_cancelled = claim_.order.cancelled;
  // A forked child's mapping is read-only.
  if (is_cancelled && !is_forked_from_executor()) {
    claim_.order.noticed = true;
  }
  return is_cancelled;
}

bool RunningTask::takes_suspension_as_cancellation() const {
  return claim_.order.suspended && !heeds_draining_;
}

bool RunningTask::cancelled() const {
  if (takes_suspension_as_cancellation()) {
    was_cut_short_ = true;
  }
  return is_order_cancelled() || was_cut_short_;
}

bool RunningTask::draining() const {
  heeds_draining_ = true;
  if (claim_.order.suspended) {
    has_seen_suspension_ = true;
  }
  return link_.area().draining || has_seen_suspension_;
}

void RunningTask::checkpoint(files::Checkpoint saved) {
  refuse_in_forked_child("checkpoint");
  if (restored_ && !has_restored_.exchange(true)) {
    note({{"ignores_checkpoint", true}});
  }
  if (counts_steps_) {
    saved.notes.set(next_step_note, next_step_);
  }
  const bool was_cancelled = claim_.order.cancelled;
  deliver(Report::Kind::checkpoint, std::move(saved).to_value());
  if (trial_ != 0 && !was_cancelled && is_order_cancelled()) {
    has_seen_cancellation_ = true;
    throw Cancelled("the trial has ended at this checkpoint");
  }
  has_saved_ = true;
  has_saved_since_suspension_ = claim_.order.suspended;
}

void RunningTask::checkpoint_folder(const Value& update) {
  deliver(Report::Kind::folder_update, update);
}

std::optional<files::Checkpoint> RunningTask::restore() const {
  has_restored_ = true;
  return restored_ ? std::optional(*restored_) : std::nullopt;
}

void RunningTask::report(Index step, const Metrics& metrics) {
  refuse_in_forked_child("report");
  const auto is_long = [](const auto& metric) {
    return metric.first.size() > bounds::max_metric_name_bytes;
  };
  if (metrics.size() > bounds::max_metrics || std::ranges::any_of(metrics, is_long)) {
    throw LimitExceeded(fmt::format("a report holds at most {} metrics, named in {} bytes each",
                                    bounds::max_metrics, bounds::max_metric_name_bytes));
  }
  if (has_seen_cancellation_) {
    throw Cancelled("the task was cancelled, or its trial was pruned");
  }
  counts_steps_ = counts_steps_ || step == abi::next_step;
  step = step == abi::next_step ? next_step_ : step;
  next_step_ = step < INT64_MAX ? step + 1 : step;
  deliver(Report::Kind::metrics, Tuple{{step, to_value(metrics)}});
  has_seen_cancellation_ = is_order_cancelled();
  if (has_saved_since_suspension_ && takes_suspension_as_cancellation() &&
      !was_cut_short_.exchange(true)) {
    throw Cancelled("the sweep is stopping, and this trial has saved");
  }
}

void RunningTask::note(const Dict& fields) {
  constexpr std::size_t most_bytes = 16 * mebibyte;
  refuse_in_forked_child("use its trial");
  if (wire::encode_value(fields).size() > most_bytes) {
    throw LimitExceeded("a trial's attribute or parameter can't be larger than 16 MiB");
  }
  if (trial_ != 0) {
    deliver(Report::Kind::metrics, fields);
  }
}

void RunningTask::yield(Value item) {
  refuse_in_forked_child("yield");
  if (!signature_.yields()) {
    throw SignatureMismatch(signature_.text() +
                            "\n  only a function whose result is a stream can yield");
  }
  check_result(signature_, bindings_, item);
  const wire::Payload payload = wire::encode_value(item);
  link_.report({Report::Kind::item}, payload);
  untaken_sizes_.push_back(payload.size());
  while (!has_room_for_item() && !is_order_cancelled()) {
    NodeLink::wait();
  }
  if (is_order_cancelled()) {
    throw Cancelled("the stream was cancelled");
  }
}

void RunningTask::deliver(Report::Kind kind, const Value& value) {
  if (is_order_cancelled() || rank_ != 0) {
    return;
  }
  const std::uint32_t held_before = link_.area().reports_acknowledged;
  link_.report({kind}, wire::encode_value(value));
  while (link_.area().reports_acknowledged == held_before && !is_order_cancelled()) {
    NodeLink::wait();
  }
}

/// One unread item is always allowed, so the task makes the next while the driver works on it.
bool RunningTask::has_room_for_item() {
  for (; items_taken_ < claim_.order.items_taken && !untaken_sizes_.empty(); ++items_taken_) {
    untaken_sizes_.pop_front();
  }
  return untaken_sizes_.size() <= 1 ||
         (untaken_sizes_.size() < bounds::max_untaken_items &&
          std::reduce(untaken_sizes_.begin(), untaken_sizes_.end()) < bounds::max_untaken_bytes);
}

}  // namespace callsign::worker
