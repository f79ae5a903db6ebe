#pragma once

#include "relay_channel.hpp"
#include "task_sink.hpp"

#include <unordered_map>

namespace callsign::driver {

/// Sends one task's calls to its driver, and settles their futures from the replies. Any thread may
/// use it. An actor has one for all its life.
///
/// The task counts as waiting, and lends out its CPUs, while any future that it has waited for or
/// asked about has no news. That covers every way to wait, even polling, so none can deadlock.
class TaskRelay final : public TaskSink,
                        public detail::FutureServices,
                        public RelayChannel::Reader,
                        public std::enable_shared_from_this<TaskRelay> {
 public:
  explicit TaskRelay(std::shared_ptr<RelayChannel> channel) : channel_(std::move(channel)) {}
  static std::shared_ptr<TaskRelay> open(std::shared_ptr<RelayChannel> channel);

  /// As in Driver.
  const PinnedFunction& pin(std::string_view name);
  const PinnedFunction* pinned(std::string_view name);
  std::uint64_t count_cpus();
  void finish_work();
  void cancel_all();

  /// As in NestedCalls.
  std::shared_ptr<FutureState> adopt(std::uint64_t position);
  void forward(const FutureState& future);
  void end_call();
  void close();

  std::shared_ptr<FutureState> make_future() override;
  bool has_made(const FutureState& future) const override { return &future.services() == this; }
  void submit(TaskRequest&& request, wire::VariantName variant, Supervision* supervision) override;
  void put(FutureState& future, wire::Payload value, wire::ObjectName name) override;
  wire::Payload copy_to_send(const wire::Payload& payload) override { return payload; }
  bool shares_memory_with_workers() override { return true; }

 private:
  struct Pending {
    std::shared_ptr<FutureState> future;
    /// Which of an actor's calls made it.
    std::uint64_t call;
  };
  using Futures = std::vector<std::shared_ptr<FutureState>>;

  void cancel(wire::TaskId task) override;
  void item_taken(wire::TaskId task) override;
  bool fetch(const std::shared_ptr<State>& stored, const std::shared_ptr<State>& into) override;
  void release_actor(wire::TaskId constructor) override;
  /// An actor may have several handles here, so it goes with the future that they share.
  void drop_actor(wire::TaskId /*constructor*/) override {}
  void want(wire::TaskId task) override;
  void awaited(const State& future) override;
  void take(std::vector<wire::Reply> replies, std::uint64_t seen) override;

  Value ask(wire::Request::Kind question, const Value& details);
  /// The driver forgets the future's number when the future is destroyed.
  void drop_with(FutureState& future, bool is_urgent);
  Futures unfinished();

  // The caller of these must hold the mutex.
  void require_open();
  void send(const wire::Request& request);
  void send_drops();
  void tell_if_waiting();

  std::shared_ptr<RelayChannel> channel_;
  /// It is recursive since destroying a future takes it.
  std::recursive_mutex mutex_;
  std::unordered_map<std::uint64_t, Pending> pending_;
  std::set<const FutureState*> awaited_;
  std::vector<std::uint64_t> dropped_;
  /// The actors that it has released, and still has handles of.
  std::set<std::uint64_t> released_;
  std::map<std::string, const PinnedFunction*, std::less<>> pins_;
  std::uint64_t seen_ = 0;
  /// How many replies had come when it last said that it waits.
  std::optional<std::uint64_t> told_at_;
  std::uint64_t call_ = 0;
  bool is_closed_ = false;
};

}  // namespace callsign::driver
