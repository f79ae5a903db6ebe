#pragma once

#include "schedule/tracer.hpp"
#include "text_writer.hpp"

#include <unordered_map>

namespace callsign::driver {

/// Writes each task's phases to a file, in the JSON array form of the Trace Event Format. Perfetto
/// opens that even without the closing bracket, so a killed driver leaves a usable file.
class Timeline final : public Tracer {
 public:
  /// Throws BadFile.
  Timeline(const std::filesystem::path& path, std::function<void(const std::string&)> notice);

  void enrolled(const TaskRequest& request) override;
  void staged(wire::TaskId task) override;
  void sent(const wire::Call& call, WorkerId worker, const std::string& worker_name) override;
  void timed(const wire::Timing& timing) override;
  void left(wire::TaskId task) override;
  void forgotten(wire::TaskId task, bool was_waiting) override;

  /// Call when the driver starts to fetch a result that stayed on its worker.
  void fetching(wire::ObjectName name) { fetches_.emplace(name, Clock::now()); }
  /// Takes each message from a worker, before the scheduler does.
  void heard(const wire::Message& message);

  void flush();
  void finish();

 private:
  struct Task {
    const PinnedFunction* function;
    /// The end of the last phase that has been written.
    Time since;
    std::optional<Time> staged_at{};
    WorkerId worker{};
    std::uint32_t attempt = 0;
    std::uint32_t trial = 0;
    /// The name of the attempt's last phase.
    const char* ending = "lost";
    wire::TaskId parent{};
    std::optional<std::uint32_t> rank{};
    /// The children of its attempt, with the times at which they were submitted.
    std::vector<std::pair<wire::TaskId, Time>> children{};
  };

  struct Worker {
    /// Add this to a time on the worker's clock to get the time on ours.
    std::optional<Duration> offset{};
    /// Maps each executor to the time when its last task ended.
    std::map<std::uint64_t, Time> free_at{};
  };

  static std::string arguments_of(wire::TaskId id, const Task& task);
  void add_phase(const char* name, wire::TaskId id, Task& task, Time end);
  void add_span(const char* name, std::uint64_t id, Time start, Time end,
                const std::string& arguments);
  void add_arrow(const char* end, wire::TaskId child, const Task& on, std::uint64_t executor,
                 Time time);
  void add_name(const char* kind, std::uint64_t process, std::uint64_t thread,
                const std::string& name);
  void add(const std::string& events);
  double micros(Time time) const;

  std::filesystem::path path_;
  std::function<void(const std::string&)> notice_;
  os::Descriptor file_;
  TextWriter writer_;
  Time start_ = Clock::now();
  std::string unflushed_;
  std::size_t bytes_ = 0;
  std::unordered_map<wire::TaskId, Task> tasks_;
  std::map<WorkerId, Worker> workers_;
  std::map<wire::ObjectName, Time> fetches_;
};

}  // namespace callsign::driver
