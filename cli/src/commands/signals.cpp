#include "commands/signals.hpp"

#include "os/host.hpp"

#include <unistd.h>

#include <condition_variable>
#include <csignal>
#include <mutex>

namespace callsign::cli {

StopOnSignal::StopOnSignal(std::atomic<bool>& stop) {
  flag = &stop;
  // Slurm sends a step two SIGTERMs as its job ends.
  is_in_slurm_job = os::environment("SLURM_JOB_ID").has_value();
  struct sigaction action {};
  action.sa_flags = SA_RESTART;
  action.sa_handler = [](int number) {
    if (caught == 0) {
      caught_at = Clock::now();
      caught = number;
      *flag = true;
    } else if (Clock::now() - caught_at.load() >= bounds::signal_echo_time &&
               (number == SIGINT || !is_in_slurm_job)) {
      std::signal(number, SIG_DFL);
      std::raise(number);
    }
  };
  ::sigaction(SIGINT, &action, nullptr);
  // Slurm kills what is left of a job, so the command must stop its own workers.
  ::sigaction(SIGTERM, &action, nullptr);
}

StopOnSignal::~StopOnSignal() {
  std::signal(SIGINT, SIG_DFL);
  std::signal(SIGTERM, SIG_DFL);
}

CancelOnSignal::CancelOnSignal(const Cluster& cluster)
    : thread_([this, &cluster](const std::stop_token& ending) {
        std::mutex mutex;
        std::unique_lock lock(mutex);
        std::condition_variable_any pause;
        while (!is_stopped_ && !ending.stop_requested()) {
          pause.wait_for(lock, ending, bounds::tick, [] { return false; });
        }
        if (is_stopped_) {
          cluster.close({.cancel = true});
          std::signal(StopOnSignal::caught, SIG_DFL);
          std::raise(StopOnSignal::caught);
        }
      }) {}

void CancelOnSignal::wait_if_caught() {
  while (StopOnSignal::caught != 0) {
    ::pause();
  }
}

}  // namespace callsign::cli
