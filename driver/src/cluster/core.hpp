#pragma once

#include "cluster/connections.hpp"
#include "cluster/future_state.hpp"
#include "launch/local_workers.hpp"
#include "scheduler/scheduler.hpp"

#include <shared_mutex>

namespace callsign::detail {

/// What the copies of a Cluster share: a thread whose loop drives the scheduler and the
/// connections, and the doors by which other threads reach them.
class Core final : driver::Scheduler::Effects, driver::Connections::Listener {
 public:
  /// `owned` workers are stopped on closing.
  Core(const transport::ClusterKey& key, driver::WorkerSource source, const DriverOptions& options,
       std::vector<driver::LocalWorker> owned = {});
  Core(const Core&) = delete;
  Core& operator=(const Core&) = delete;
  ~Core() override { close(); }

  static Core& of(const Cluster& cluster) { return *cluster.core_; }

  /// Looks for workers, and waits until each has answered or failed to. One that hangs gets only
  /// `patience` once another has answered. Returns how many are connected.
  std::size_t meet_workers(Duration patience = std::chrono::seconds(2));
  /// Throws Unreachable or Unauthorized if no worker is connected within `limit`.
  void require_worker(Duration limit);

  const PinnedFunction& pin(std::string_view name);
  AnyFuture submit(const PinnedFunction& function, wire::Payload arguments,
                   const CallOptions& options);

  std::vector<WorkerInfo> workers();
  std::vector<FunctionInfo> functions();
  void shut_down_workers();
  void close();

 private:
  void run();
  /// Throws Cancelled once the cluster is closed.
  template <class Work>
  auto on_loop(Work work);
  void require_open() const;
  void take_inbox();
  void settle_futures();
  void publish_census();
  driver::Scheduler& scheduler();

  void send(driver::WorkerId worker, wire::Message&& message) override;
  void succeed(const driver::Receipt& receipt, driver::WorkerId worker,
               wire::Result&& result) override;
  void fail(const driver::Receipt& receipt, ErrorKind kind, const std::string& message) override;
  void notice(const std::string& text) override;
  void joined(driver::WorkerId worker, const wire::Welcome& welcome) override;
  void received(driver::WorkerId worker, wire::Message&& message) override;
  void lost(driver::WorkerId worker, const std::string& reason, bool drained) override;

  DriverOptions options_;
  std::vector<driver::LocalWorker> owned_;
  std::shared_ptr<FutureServices> services_ = std::make_shared<FutureServices>();
  std::atomic<std::uint64_t> tasks_made_ = 0;

  // The loop's thread alone uses these.
  transport::EventLoop loop_;
  driver::Scheduler scheduler_;
  std::optional<driver::Connections> connections_;
  std::vector<driver::TaskRequest> taken_;
  std::vector<std::pair<driver::Receipt, AnyFuture::State::Outcome>> outcomes_;
  driver::Connections::Census published_census_;
  bool stopped_ = false;

  std::mutex mutex_;
  std::condition_variable census_changed_;
  std::vector<driver::TaskRequest> inbox_;
  driver::Connections::Census census_;
  bool closed_ = false;

  std::shared_mutex pins_mutex_;
  std::map<std::string, const PinnedFunction*, std::less<>> pins_;

  std::once_flag stopping_;
  std::thread thread_;
};

}  // namespace callsign::detail
