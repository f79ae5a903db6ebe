#pragma once

#include "executor/functions.hpp"
#include "nesting.hpp"
#include "node_link.hpp"
#include "stored_tensors.hpp"

#include <list>

namespace callsign::worker {

/// The context of the running task. It passes checkpoints, metrics and items to the node.
class RunningTask final : public TaskContext {
 public:
  RunningTask(const NodeLink::Claim& claim, const Signature& signature, const Bindings& bindings,
              NodeLink& link, Functions& functions, Nesting& nesting, const StoredTensors& stored);
  RunningTask(const RunningTask&) = delete;
  RunningTask& operator=(const RunningTask&) = delete;
  ~RunningTask() override { nesting_.follow(nullptr); }

  std::uint32_t attempt() const override { return attempt_; }
  std::uint32_t cpus() const override { return cpus_; }
  std::optional<std::uint32_t> trial() const override {
    return trial_ != 0 ? std::optional(trial_ - 1) : std::nullopt;
  }
  std::uint32_t seed() const override { return seed_; }
  std::uint32_t rank() const override { return rank_; }
  std::uint32_t ranks() const override { return ranks_; }
  std::shared_ptr<NestedCalls> nested_calls() override;
  Duration grace() const override { return claim_.order.grace; }
  std::string name_of(const void* elements) const override { return stored_.name_of(elements); }
  /// Also true for a suspended task that has never called `draining`.
  bool cancelled() const override;
  bool draining() const override;

  void checkpoint(files::Checkpoint saved) override;
  void checkpoint_folder(const Value& update) override;
  std::optional<files::Checkpoint> restore() const override;
  void report(Index step, const Metrics& metrics) override;
  void note(const Dict& fields) override;
  void yield(Value item) override;
  void parallel_for(Index count, Index grain,
                    const std::function<void(Index, Index)>& body) override {
    functions_.parallel_for(cpus(), count, grain, body);
  }

  /// Whether the task may have returned early because it was suspended, so its result is dropped. A
  /// task that has a checkpoint loses little by running again.
  bool was_cut_short() const { return was_cut_short_ || (has_seen_suspension_ && has_saved_); }

 private:
  bool is_order_cancelled() const;
  bool takes_suspension_as_cancellation() const;
  /// Sends a report, and waits until the driver has it or the task is cancelled. Rank 0 speaks for
  /// a gang, so this does nothing in the others.
  void deliver(Report::Kind kind, const Value& value);
  bool has_room_for_item();

  const NodeLink::Claim& claim_;
  const Signature& signature_;
  const Bindings& bindings_;
  NodeLink& link_;
  Functions& functions_;
  Nesting& nesting_;
  const StoredTensors& stored_;
  std::list<std::size_t> untaken_sizes_;  ///< Unlike a deque, an empty list allocates nothing.
  std::uint64_t items_taken_ = 0;
  Index next_step_ = 0;
  /// The task has reported without a step at least once, so checkpoints store `next_step_`.
  bool counts_steps_ = false;
  bool has_seen_cancellation_ = false;
  bool has_saved_ = false;
  bool has_saved_since_suspension_ = false;
  // Any of the task's threads may set these four.
  mutable std::atomic<bool> has_restored_ = false;
  mutable std::atomic<bool> has_seen_suspension_ = false;
  mutable std::atomic<bool> heeds_draining_ = false;
  mutable std::atomic<bool> was_cut_short_ = false;
  // Copied from the order, since a forked child may read them after its ring slot is reused.
  std::uint32_t attempt_;
  std::uint32_t cpus_;
  std::uint32_t trial_;
  std::uint32_t seed_;
  std::uint32_t rank_;
  std::uint32_t ranks_;
  std::unique_ptr<files::Checkpoint> restored_;
};

}  // namespace callsign::worker
