#pragma once

#include "directory/directory_lock.hpp"
#include "directory/job_folder.hpp"

#include <sys/types.h>

#include <atomic>
#include <thread>

namespace callsign::cli {

/// This process as a job's driver. It holds the job's lock, and watches for reasons to stop. The
/// process ends at once if another has taken the job over, or if its worker has died.
class JobAttempt {
 public:
  /// `worker` is this process's parent, or 0 if no worker has started it. Throws BadFile if the job
  /// has a live driver.
  JobAttempt(JobFolder folder, pid_t worker);

  const JobFolder& folder() const { return folder_; }
  JobFolder::Progress progress();
  /// Any thread may call this. The change is on the disk when it returns.
  void update(const std::function<void(JobFolder::Progress&)>& change);
  /// Throws BadFile if another process has taken the job over.
  void require_held() const { lock_.require_held(); }

  /// Makes SIGTERM a request to hand the job over. Call it before the attempt is made.
  static void handle_signals();
  /// Whether the job has been cancelled or must be handed over. It also sets `flag` then.
  bool is_stopped() const { return is_stopped_; }
  void on_stop(std::shared_ptr<std::atomic<bool>> flag);

  /// These keep trying while the disk is full, unless the attempt is stopped.
  void succeed(const Value& result) const;
  void fail(ErrorKind kind, const std::string& message, const std::string& exception = "") const;

 private:
  void watch(const std::stop_token& ending);
  void keep_trying(const std::function<void()>& write) const;

  static inline std::atomic<bool> is_told_to_leave = false;

  JobFolder folder_;
  pid_t worker_;
  DirectoryLock lock_;
  std::atomic<bool> is_stopped_ = false;
  /// Guards the next two.
  std::mutex mutex_;
  JobFolder::Progress progress_;
  std::shared_ptr<std::atomic<bool>> stop_flag_;
  std::jthread watcher_;
};

}  // namespace callsign::cli
