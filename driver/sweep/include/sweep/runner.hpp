#pragma once

#include "schedule/request.hpp"
#include "sweep/binder.hpp"
#include "sweep/failure_streak.hpp"
#include "sweep/progress.hpp"

#include <callsign/cluster.hpp>

namespace callsign::driver {

struct Mailbox;

/// Keeps a cluster's slots filled with a study's trials. The destructor closes the study.
class Runner {
 public:
  /// Checks everything that can be checked before a trial starts. Loads the sweep file's inputs
  /// unless `inputs` is given.
  Runner(const Cluster& cluster, std::shared_ptr<StudyState> state,
         std::optional<Dict> inputs = std::nullopt);
  Runner(const Runner&) = delete;
  Runner& operator=(const Runner&) = delete;
  ~Runner();

  using OnTrial = std::function<void(const Trial&)>;
  /// Takes the place of the option.
  void set_on_trial(OnTrial on_trial) { on_trial_ = std::move(on_trial); }
  /// Runs the sweep. Closes the study on return, and also if it throws.
  void run();

 private:
  struct Running {
    detail::AnyFuture future;
    wire::TaskId task;
    Time since;
    StudyState::Run run{};
    /// For an Optuna objective, which is told so and then ends itself.
    bool should_prune = false;
  };

  void prepare(const Dict& inputs);
  void keep_filled();
  void count_slots();
  bool start_next();
  wire::Payload checkpoint_for(const Trial& trial);
  void take_event(std::size_t event);
  void take_trial_event();
  void take_report(std::uint64_t number, const Value& report,
                   const std::function<void()>& acknowledge);
  void take_note(std::uint64_t number, const Dict& note);
  /// For a trial that the study has ended.
  void stop_task(std::uint64_t number, Ending ending);
  void show_progress();
  void conclude(std::uint64_t number);
  void fail(std::uint64_t number, const Error& error, const StudyState::Run& run);
  void let_trials_save();
  bool is_hopeless() const;
  bool would_hold_up_closing();
  [[noreturn]] void give_up();
  void close();

  std::shared_ptr<StudyState> state_;
  Cluster cluster_;
  /// While this is held, the cluster waits for the sweep before it closes.
  std::shared_ptr<const std::atomic<bool>> cluster_is_closing_;
  const PinnedFunction* function_ = nullptr;
  std::optional<Binder> binder_;
  std::shared_ptr<Mailbox> mailbox_;
  std::optional<Progress> progress_;
  OnTrial on_trial_ = state_->options().on_trial;
  std::map<std::uint64_t, Running> running_;

  std::uint64_t workers_ = 0;
  std::uint64_t slots_ = 0;
  std::uint64_t most_running_ = 1;
  std::int64_t foreseen_workers_ = 0;
  /// A moving average of the trials' run time. Empty until one has finished.
  std::optional<Seconds> mean_run_time_;
  FailureStreak streak_;
  std::uint64_t last_failed_ = 0;
  bool is_suspending_ = false;
  /// An error of the cluster rather than of a trial. Once it is set, no more trials start.
  std::exception_ptr cluster_error_;
  bool is_closed_ = false;
};

}  // namespace callsign::driver
