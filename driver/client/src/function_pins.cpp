#include "function_pins.hpp"

#include "text/wording.hpp"

#include <fmt/core.h>

namespace callsign::driver {

const PinnedFunction* FunctionPins::find(std::string_view name) {
  const std::shared_lock lock(mutex_);
  const auto found = pins_.find(name);
  return found != pins_.end() ? found->second : nullptr;
}

const PinnedFunction& FunctionPins::pin(std::string_view name) {
  if (const PinnedFunction* function = find(name)) {
    return *function;
  }
  // During a reload the workers disagree.
  await_reload();
  // A worker that joined a moment ago may be the one that has it, or that disagrees.
  if (demand_.meet_workers(std::chrono::milliseconds(500)) == 0) {
    const Seconds wait = worker_wait_of(loop_.options());
    loop_.notice(loop_.census().more_can_come
                     ? fmt::format("{} waits for the pool's first worker", name)
                     : fmt::format("{} waits up to {:g} s for a worker: no worker is connected",
                                   name, wait.count()));
    demand_.require_worker(to_duration(wait));
  }
  return *loop_.run([&] {
    if (loop_.scheduler().functions().empty()) {
      throw Unreachable(fmt::format("no worker can take {}: they are all stopping", name));
    }
    try {
      const PinnedFunction* function = &loop_.scheduler().pin(name);
      const std::lock_guard lock(mutex_);
      pins_.emplace(name, function);
      return function;
    } catch (const UnknownFunction& error) {
      const std::string absent = loop_.connections().describe_absent();
      throw UnknownFunction(error.what() +
                            (absent.empty() ? "" : "\nbut not every worker answers:" + absent));
    }
  });
}

void FunctionPins::reload() {
  demand_.meet_workers();
  demand_.require_worker();
  std::shared_ptr<ReloadProblems> problems;
  // Reloads go one at a time, since an answer doesn't say which reload it is for.
  while (!problems) {
    problems = loop_.run([this] {
      const std::lock_guard lock(mutex_);
      if (!reloading_.empty()) {
        return std::shared_ptr<ReloadProblems>();
      }
      for (const WorkerId worker : loop_.connections().send_to_all(wire::Reload())) {
        reloading_[worker] = *loop_.connections().id_of(worker);
      }
      return reload_problems_ = std::make_shared<ReloadProblems>();
    });
    if (!await_reload()) {
      problems.reset();  // The cluster is closed, and `run` will say why.
    }
  }
  std::vector<std::string> lines;
  for (const auto& [problem, workers] : *problems) {
    lines.push_back(fmt::format("{} did not reload ({}), and the old code keeps serving: {}",
                                counted(workers.size(), "worker"), abridge(join(workers), 80),
                                problem));
  }
  if (!lines.empty()) {
    throw BadFile(join(lines, "\n"));
  }
}

void FunctionPins::reload_answered(WorkerId worker, const std::string& problem) {
  std::unique_lock lock(mutex_);
  const auto asked = reloading_.extract(worker);
  if (asked && !problem.empty()) {
    (*reload_problems_)[problem].push_back(asked.mapped());
  }
  if (asked && reloading_.empty()) {
    // After a failure only the old build is on every worker.
    if (reload_problems_->empty()) {
      loop_.scheduler().unpin_all();
      pins_.clear();
    }
    lock.unlock();
    loop_.wake_waiters();
  }
}

void FunctionPins::replied(WorkerId worker, const wire::Message& message) {
  if (const auto* reloaded = std::get_if<wire::Reloaded>(&message)) {
    reload_answered(worker, reloaded->problem);
  }
}

void FunctionPins::lost(WorkerId worker, const std::string& reason) {
  reload_answered(worker, "it was lost: " + reason);
}

bool FunctionPins::await_reload() {
  return loop_.await(Time::max(), [this](const Census& /*census*/) {
    const std::shared_lock lock(mutex_);
    return reloading_.empty();
  });
}

}  // namespace callsign::driver
