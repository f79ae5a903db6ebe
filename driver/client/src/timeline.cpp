#include "timeline.hpp"

#include "text/json.hpp"
#include "text/wording.hpp"

#include <fcntl.h>
#include <fmt/core.h>

#include <algorithm>
#include <cstring>

namespace callsign::driver {
namespace {

/// The driver's process id in the trace. Workers get the next ids, in the order they joined.
constexpr std::uint64_t driver_process = 1;

std::uint64_t process_of(WorkerId worker) {
  return driver_process + static_cast<std::uint64_t>(worker);
}

os::Descriptor create(const std::filesystem::path& path) {
  os::Descriptor file(::open(path.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666));
  if (!file) {
    throw BadFile(
        fmt::format("cannot write the timeline {}: {}", path.string(), std::strerror(errno)));
  }
  return file;
}

}  // namespace

Timeline::Timeline(const std::filesystem::path& path,
                   std::function<void(const std::string&)> notice)
    : path_(path),
      notice_(std::move(notice)),
      file_(create(path)),
      writer_(file_.get(), [this](const std::string& problem) {
        notice_(fmt::format("the timeline {} is cut short: {}", path_.string(), problem));
      }) {
  unflushed_ = R"([{"ph":"M","name":"callsign_timeline","pid":1,"tid":0,"args":{"format":1}})";
  add_name("process", driver_process, 0, "driver");
}

void Timeline::enrolled(const TaskRequest& request) {
  Task task{request.function, Clock::now()};
  task.parent = request.parent;
  if (const auto parent = tasks_.find(request.parent);
      parent != tasks_.end() && bytes_ < bounds::max_timeline_bytes) {
    parent->second.children.emplace_back(request.id, task.since);
  }
  tasks_.insert_or_assign(request.id, std::move(task));
}

void Timeline::staged(wire::TaskId task) { tasks_.at(task).staged_at = Clock::now(); }

void Timeline::sent(const wire::Call& call, WorkerId worker, const std::string& worker_name) {
  const wire::TaskId id = call.attempt.task;
  Task& task = tasks_.at(id);
  if (workers_.try_emplace(worker).second) {
    add_name("process", process_of(worker), 0, "worker " + worker_name);
  }
  task.worker = worker;
  task.attempt = call.attempt.number;
  task.trial = call.trial;
  task.ending = "lost";
  task.rank = call.rank ? std::optional(call.rank->rank) : std::nullopt;
  const std::optional<Time> staged_at = std::exchange(task.staged_at, std::nullopt);
  add_phase("queued", id, task, staged_at.value_or(Clock::now()));
  if (staged_at) {
    add_phase("transfer inputs", id, task, Clock::now());
  }
}

void Timeline::timed(const wire::Timing& timing) {
  const wire::TaskId id = timing.attempt.task;
  Task& task = tasks_.at(id);
  Worker& worker = workers_.at(task.worker);
  // Bound the worker's clock offset: the call arrived after it was sent, and ended before now.
  const Duration least = task.since - timing.arrived;
  const Duration most = std::max(least, Clock::now() - (timing.started + timing.run.time));
  const bool may_share_our_clock = least <= Duration(0) && Duration(0) <= most;
  const Duration guess = may_share_our_clock ? Duration(0) : least + (most - least) / 2;
  worker.offset = std::clamp(worker.offset.value_or(guess), least, most);
  add_phase("transfer arguments", id, task, timing.arrived + *worker.offset);

  const auto [free_at, is_new] = worker.free_at.try_emplace(timing.executor);
  if (is_new) {
    add_name("thread", process_of(task.worker), timing.executor, "executor");
  }
  add_phase("queued at worker", id, task,
            std::max(timing.started + *worker.offset, free_at->second));
  const auto add_slice = [&](const char* category, const std::string& name, Duration length) {
    add(fmt::format(
        R"({{"ph":"X","cat":"{}","name":{},"pid":{},"tid":{},"ts":{:.3f},"dur":{:.3f},"args":{}}})",
        category, to_json(name), process_of(task.worker), timing.executor, micros(task.since),
        micros(start_ + length), arguments_of(id, task)));
    task.since += length;
  };
  const Duration kernel_time = std::min(timing.run.kernel_time, timing.run.time);
  const bool was_compiled = timing.run.kernel == wire::KernelOrigin::compiled;
  const bool took_getting = was_compiled || timing.run.kernel == wire::KernelOrigin::disk;
  if (took_getting) {
    add_slice("compile", was_compiled ? "compile" : "load kernel", kernel_time);
  }
  const Time began = task.since;
  add_slice("run", task.function->signature.name,
            timing.run.time - (took_getting ? kernel_time : Duration(0)));
  if (task.parent != wire::TaskId{} && !task.rank) {
    add_arrow("f", id, task, timing.executor, began + (task.since - began) / 2);
  }
  for (const auto& [child, submitted_at] : std::exchange(task.children, {})) {
    // The driver hears of a child a little late, perhaps after its parent has ended.
    add_arrow("s", child, task, timing.executor,
              std::clamp(submitted_at, began, began + (task.since - began) * 99 / 100));
  }
  free_at->second = task.since;
}

void Timeline::left(wire::TaskId task) {
  Task& entry = tasks_.at(task);
  add_phase(entry.ending, task, entry, Clock::now());
}

void Timeline::forgotten(wire::TaskId task, bool was_waiting) {
  auto entry = tasks_.extract(task);
  if (was_waiting) {
    add_phase("queued", task, entry.mapped(), Clock::now());
  }
}

void Timeline::heard(const wire::Message& message) {
  const auto end_with = [this](const auto* answer, const char* ending) {
    if (const auto task = answer != nullptr ? tasks_.find(answer->attempt.task) : tasks_.end();
        task != tasks_.end() && std::strcmp(task->second.ending, "actor") != 0) {
      task->second.ending = ending;
    }
  };
  end_with(std::get_if<wire::Result>(&message), "transfer result");
  end_with(std::get_if<wire::Failure>(&message), "failed");
  end_with(std::get_if<wire::Returned>(&message), "returned");
  end_with(std::get_if<wire::Started>(&message), "actor");
  const auto* object = std::get_if<wire::Object>(&message);
  if (const auto fetch = object != nullptr ? fetches_.find(object->name) : fetches_.end();
      fetch != fetches_.end()) {
    add_span("fetch result", object->name.low, fetch->second, Clock::now(),
             fmt::format(R"({{"task":{}}})", object->name.low));
    fetches_.erase(fetch);
  }
}

std::string Timeline::arguments_of(wire::TaskId id, const Task& task) {
  return fmt::format(R"({{"function":{},"task":{},"attempt":{}{}{}{}}})",
                     to_json(task.function->signature.name), static_cast<std::uint64_t>(id),
                     task.attempt,
                     task.trial != 0 ? fmt::format(R"(,"trial":{})", task.trial - 1) : "",
                     task.parent != wire::TaskId{}
                         ? fmt::format(R"(,"parent":{})", static_cast<std::uint64_t>(task.parent))
                         : "",
                     task.rank ? fmt::format(R"(,"rank":{})", *task.rank) : "");
}

void Timeline::add_phase(const char* name, wire::TaskId id, Task& task, Time end) {
  const Time start = std::exchange(task.since, std::max(task.since, end));
  add_span(name, static_cast<std::uint64_t>(id), start, task.since, arguments_of(id, task));
}

/// Spans of different tasks overlap, so they are written as the format's async events.
void Timeline::add_span(const char* name, std::uint64_t id, Time start, Time end,
                        const std::string& arguments) {
  const std::string common =
      fmt::format(R"("cat":"task","name":"{}","pid":{},"tid":0,"id2":{{"local":"{:#x}"}})", name,
                  driver_process, id);
  add(fmt::format(R"({{"ph":"b",{0},"ts":{1:.3f},"args":{3}}},{{"ph":"e",{0},"ts":{2:.3f}}})",
                  common, micros(start), micros(end), arguments));
}

/// One end of a flow event, which Perfetto draws as an arrow from a parent's slice to its child's.
void Timeline::add_arrow(const char* end, wire::TaskId child, const Task& on,
                         std::uint64_t executor, Time time) {
  add(fmt::format(
      R"({{"ph":"{}","bp":"e","cat":"child","name":"child","id":{},"pid":{},"tid":{},"ts":{:.3f}}})",
      end, static_cast<std::uint64_t>(child), process_of(on.worker), executor, micros(time)));
}

void Timeline::add_name(const char* kind, std::uint64_t process, std::uint64_t thread,
                        const std::string& name) {
  add(fmt::format(R"({{"ph":"M","name":"{}_name","pid":{},"tid":{},"args":{{"name":{}}}}})", kind,
                  process, thread, to_json(name)));
}

void Timeline::add(const std::string& events) {
  if (bytes_ >= bounds::max_timeline_bytes) {
    return;
  }
  unflushed_.append(",\n").append(events);
  bytes_ += events.size() + 2;
  if (bytes_ >= bounds::max_timeline_bytes) {
    notice_(fmt::format("the timeline {} has reached its limit of {}, and takes no more tasks",
                        path_.string(), describe_bytes(bounds::max_timeline_bytes)));
  }
}

double Timeline::micros(Time time) const {
  return std::chrono::duration<double, std::micro>(time - start_).count();
}

void Timeline::flush() {
  if (!unflushed_.empty()) {
    writer_.write(std::exchange(unflushed_, {}));
  }
}

void Timeline::finish() {
  unflushed_ += "]\n";
  flush();
  writer_.finish();
}

}  // namespace callsign::driver
