#pragma once

#include "link/setup.hpp"
#include "modules/task_context.hpp"
#include "signature/check.hpp"
#include "wire/messages.hpp"

#include <atomic>

namespace callsign::worker {

/// A function has raised an exception that its driver can raise again.
class TaskRaised : public TaskFailed {
 public:
  /// `exception` is an encoded value, of at most bounds::max_exception_bytes.
  TaskRaised(const std::string& message, const std::string& exception)
      : TaskFailed(message), exception_(exception) {}

  const std::string& exception() const { return exception_; }

 private:
  std::string exception_;
};

/// One language's part of an executor: how it loads modules, and calls what they register.
class Functions {
 public:
  virtual ~Functions() = default;

  /// Keeps `loading_module` at the position of the module that it is working on. Throws BadFile.
  virtual LoadedModules load(const ExecutorSetup& setup,
                             std::atomic<std::uint32_t>& loading_module) = 0;

  /// Runs before `call`. Memory used here doesn't count against the task's limit. Returns an entry
  /// for ExecutorSetup::variants_in_use, if the node is due one.
  virtual std::string prepare(std::uint32_t /*function*/, const Bindings& /*bindings*/,
                              const List& /*arguments*/, wire::RunFacts& /*facts*/) {
    return "";
  }
  /// The arguments' memory is private to this call. Throws TaskFailed if the function throws, or
  /// TaskHandedBack.
  virtual Value call(std::uint32_t function, const List& arguments, TaskContext& task) = 0;

  /// While the result lives, calls follow each other at once, so what each takes may stay taken.
  virtual std::shared_ptr<void> begin_run() { return nullptr; }

  virtual void parallel_for(std::uint32_t /*cpus*/, Index count, Index /*grain*/,
                            const std::function<void(Index, Index)>& body) {
    body(0, count);
  }

  /// Whether a call may use TaskContext::name_of.
  virtual bool keeps_objects() const { return false; }
  /// Whether the installed packages have changed since the worker made its catalog.
  virtual bool has_other_packages() { return false; }
  /// Whether a task has loaded a file of the user's that no result key covers.
  virtual bool has_unkeyed_code() { return false; }

  /// Called between tasks, at most once a second.
  virtual void clean_up() {}
  /// Whether this executor should exit and be replaced.
  virtual bool needs_replacing() const = 0;
  /// Whether it must exit even if it hosts an actor.
  virtual bool is_broken() const { return false; }
};

}  // namespace callsign::worker
