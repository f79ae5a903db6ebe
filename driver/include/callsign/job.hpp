// Detached jobs, which a cluster runs whether or not their submitter stays.
#pragma once

#include <callsign/call_options.hpp>
#include <callsign/value.hpp>

#include <functional>
#include <memory>
#include <string>
#include <string_view>

namespace callsign {

namespace driver {
class JobHandle;
}

/// A job is `waiting` while no worker hosts its driver: at its start, and after a worker's loss.
enum class JobState : std::uint8_t { waiting, running, done, failed, cancelled };

struct JobStatus {
  JobState state = JobState::waiting;
  std::string function{};
  /// How many drivers it has had, and the last one's host.
  int attempts = 0;
  std::string host{};
  std::chrono::system_clock::time_point submitted_at{};
  std::optional<std::chrono::system_clock::time_point> ended_at{};
  /// The message of a job that has failed or was cancelled.
  std::string error{};
  /// The folder that holds its files, and a host that sees that folder.
  std::string kept_in{};
  std::string kept_on{};
  /// For a sweep, its study's directory on that host.
  std::string study{};
};

/// A handle to a job, which works even once its cluster is closed. Destroying it changes nothing.
/// Any thread may use it. The methods throw Unreachable if the job is kept by a worker that doesn't
/// answer, and BadOption if it has been removed, or replaced by a later job of its name.
class Job {
 public:
  const std::string& name() const;
  JobStatus status() const;
  bool done() const;
  /// Returns false if the limit passes first. Throws Unreachable if no worker is left to run it.
  bool wait(std::optional<Seconds> limit = std::nullopt) const;
  /// Waits, and returns the call's result or throws its error.
  Value result() const;
  /// Returns false if it had ended already.
  bool cancel() const;

  /// What its tasks have printed so far, and its driver's notices.
  std::string logs() const;
  /// Passes the same text to `show` as it comes, until the job has ended.
  void follow(const std::function<void(std::string_view)>& show) const;

  /// Deletes the files of a job that has ended.
  void remove() const;

 private:
  friend class driver::JobHandle;
  explicit Job(std::shared_ptr<driver::JobHandle> handle) : handle_(std::move(handle)) {}

  std::shared_ptr<driver::JobHandle> handle_;
};

}  // namespace callsign
