#pragma once

#include "records.hpp"

namespace callsign::worker::dispatch {

/// The worker's images, and their executors: which to start, which to use, and which to stop.
class ExecutorPool {
 public:
  /// `now` is kept up to date by the caller.
  ExecutorPool(const Dispatcher::Settings& settings, Dispatcher::Effects& effects, const Time& now)
      : settings_(settings), effects_(effects), now_(now) {}

  /// Starts the image's first executor, or returns false.
  bool add_image(ImageId id);
  Image& image(ImageId id) { return images_.at(id); }
  /// Makes the build's images current, and retires the others.
  void make_current(const Dispatcher::Build& build);
  /// Lets a driver call the current images.
  void grant_current(Driver& driver);
  void retire_images(const std::map<DriverId, Driver>& drivers);
  /// Stops the idle executors beyond two a CPU, which waiting tasks and light actors leave.
  void trim();

  Executor& at(ExecutorId id) { return executors_.at(id); }
  std::map<ExecutorId, Executor>& all() { return executors_; }
  const std::map<ExecutorId, Executor>& all() const { return executors_; }
  std::vector<Executor*>& actor_hosts() { return actor_hosts_; }
  const std::vector<Executor*>& actor_hosts() const { return actor_hosts_; }

  /// An idle executor that suits the job, perhaps a new one. Null if the job must wait for one.
  Executor* executor_for(Job& job, const FreeResources& spare);
  /// For an executor whose last job has left it. It becomes idle, unless it is due to be replaced.
  void release(Executor& executor);
  /// An executor with no task gets the time to exit as a program does.
  void kill(Executor& executor);
  void erase(Executor& executor);

  void count_load_failure(Image& image);
  /// Whether a current image's executors keep dying before they run anything.
  bool cannot_load() const { return cannot_load_; }

 private:
  bool start_executor(Image& image, const ExecutorResources& allotted, const wire::Rank* rank);
  void vacate_gpus(const ExecutorResources& allotted);
  void kill_idle(Image& image, Duration idle_for);

  const Dispatcher::Settings& settings_;
  Dispatcher::Effects& effects_;
  const Time& now_;
  std::map<ImageId, Image> images_;
  std::map<ExecutorId, Executor> executors_;
  std::vector<Executor*> actor_hosts_;
  std::uint64_t executors_started_ = 0;
  Time next_start_at_{};
  bool cannot_load_ = false;
};

}  // namespace callsign::worker::dispatch
