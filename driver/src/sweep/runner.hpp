#pragma once

#include "scheduler/request.hpp"
#include "sweep/binder.hpp"
#include "sweep/failure_streak.hpp"
#include "sweep/progress.hpp"

#include <callsign/cluster.hpp>

namespace callsign::driver {

/// Keeps a cluster's slots filled with a study's trials. It closes the study when it goes.
class Runner {
 public:
  /// Checks all that can be checked before a trial starts. The file's inputs are read unless they
  /// are given.
  Runner(const Cluster& cluster, std::shared_ptr<Ledger> ledger,
         std::optional<Dict> inputs = std::nullopt);
  Runner(const Runner&) = delete;
  Runner& operator=(const Runner&) = delete;
  ~Runner();

  /// The study is closed when this ends, however it does.
  void run();

 private:
  struct Mailbox;

  struct Running {
    detail::AnyFuture future;
    wire::TaskId task;
    Time since;
    Ledger::Run run{};
  };

  void prepare(const Dict& inputs);
  void keep_filled();
  void count_slots();
  bool start_next();
  wire::Payload checkpoint_for(const Trial& trial);
  void take_event(std::size_t event);
  void take_letter();
  void conclude(std::uint64_t number);
  void fail(std::uint64_t number, const Error& error, const Ledger::Run& run);
  void let_trials_save();
  bool is_hopeless() const;
  bool would_hold_up_closing();
  [[noreturn]] void give_up();
  void wind_up();

  std::shared_ptr<Ledger> ledger_;
  Cluster cluster_;
  /// Has the cluster wait for the sweep before it closes.
  std::shared_ptr<const std::atomic<bool>> cluster_is_closing_;
  const PinnedFunction* function_ = nullptr;
  std::optional<Binder> binder_;
  std::shared_ptr<Mailbox> mailbox_;
  std::optional<Progress> progress_;
  std::map<std::uint64_t, Running> running_;

  std::uint64_t workers_ = 0;
  std::uint64_t slots_ = 0;
  std::uint64_t most_running_ = 1;
  std::int64_t foreseen_workers_ = 0;
  /// A recent trial's, or none before the first.
  std::optional<Seconds> usual_time_;
  FailureStreak streak_;
  std::uint64_t last_failed_ = 0;
  bool is_suspending_ = false;
  /// The trouble is the cluster's, so no further trial is spent on it.
  std::exception_ptr obstacle_;
  bool has_wound_up_ = false;
};

}  // namespace callsign::driver
