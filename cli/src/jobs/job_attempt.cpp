#include "jobs/job_attempt.hpp"

#include "bounds.hpp"
#include "os/host.hpp"
#include "os/signals.hpp"
#include "terminal/command_line.hpp"
#include "terminal/table.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <csignal>

namespace callsign::cli {

JobAttempt::JobAttempt(JobFolder folder, pid_t worker)
    : folder_(std::move(folder)),
      worker_(worker),
      lock_(folder_.path(), "the job", [](const std::string& /*text*/) {}),
      progress_(folder_.progress()) {
  if (!folder_.has_ended()) {
    update([](JobFolder::Progress& progress) {
      progress.losses += progress.attempts > 0 && !progress.is_leaving ? 1 : 0;
      progress.is_leaving = false;
      progress.host = os::host_name();
      ++progress.attempts;
    });
  }
  watcher_ = std::jthread([this](const std::stop_token& ending) { watch(ending); });
}

void JobAttempt::handle_signals() {
  std::signal(SIGTERM, [](int /*number*/) { is_told_to_leave = true; });
  for (const int number : {SIGINT, SIGHUP, SIGPIPE, SIGXFSZ}) {
    std::signal(number, SIG_IGN);
  }
}

JobFolder::Progress JobAttempt::progress() {
  const std::lock_guard lock(mutex_);
  return progress_;
}

void JobAttempt::update(const std::function<void(JobFolder::Progress&)>& change) {
  const std::lock_guard lock(mutex_);
  change(progress_);
  require_held();
  folder_.set_progress(progress_);
}

void JobAttempt::on_stop(std::shared_ptr<std::atomic<bool>> flag) {
  const std::lock_guard lock(mutex_);
  stop_flag_ = std::move(flag);
}

void JobAttempt::watch(const std::stop_token& ending) {
  os::block_signals_on_this_thread();
  std::mutex mutex;
  std::unique_lock paused(mutex);
  std::condition_variable_any pause;
  for (bool is_leaving = false; !ending.stop_requested();
       pause.wait_for(paused, ending, 4 * bounds::tick, [] { return false; })) {
    if (worker_ != 0 && ::getppid() != worker_) {
      ::_exit(exit_failed);
    }
    try {
      require_held();
      if (is_told_to_leave && !std::exchange(is_leaving, true)) {
        update([](JobFolder::Progress& progress) { progress.is_leaving = true; });
      }
      is_stopped_ = is_stopped_ || folder_.has_ended();
      folder_.trim_log();
    } catch (const BadFile&) {
      ::_exit(exit_failed);
    } catch (const std::system_error& error) {
      // Unless the job's folder was deleted, the file server may be restarting.
      is_stopped_ = is_stopped_ || error.code() == std::errc::no_such_file_or_directory;
    }
    is_stopped_ = is_stopped_ || is_leaving;
    if (const std::lock_guard lock(mutex_); is_stopped_ && stop_flag_) {
      *stop_flag_ = true;
    }
  }
}

void JobAttempt::keep_trying(const std::function<void()>& write) const {
  for (bool has_said = false;; std::this_thread::sleep_for(std::chrono::seconds(1))) {
    try {
      return write();
    } catch (const NotData&) {
      throw;
    } catch (const LimitExceeded&) {
      throw;
    } catch (const std::runtime_error& error) {
      if (is_stopped_) {
        return;
      }
      if (!std::exchange(has_said, true)) {
        say(fmt::format("callsign: the job's outcome waits to be written: {}", error.what()));
      }
    }
  }
}

void JobAttempt::succeed(const Value& result) const {
  keep_trying([&] { folder_.succeed(result); });
}

void JobAttempt::fail(ErrorKind kind, const std::string& message,
                      const std::string& exception) const {
  keep_trying([&] { folder_.fail(kind, message, exception); });
}

}  // namespace callsign::cli
