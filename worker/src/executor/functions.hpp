#pragma once

#include "link/setup.hpp"
#include "modules/task_context.hpp"
#include "signature/check.hpp"
#include "wire/messages.hpp"

#include <atomic>

namespace callsign::worker {

/// One language's part of an executor: how it loads modules, and calls what they register.
class Functions {
 public:
  virtual ~Functions() = default;

  /// Keeps `loading_module` at the position of the module that it is working on. Throws BadFile.
  virtual LoadedModules load(const ExecutorSetup& setup,
                             std::atomic<std::uint32_t>& loading_module) = 0;

  /// Work that comes before `call`, and doesn't count against the task's memory.
  virtual void prepare(std::uint32_t /*function*/, const Bindings& /*bindings*/,
                       const List& /*arguments*/, wire::RunFacts& /*facts*/) {}
  /// Nothing else uses the arguments' memory. Throws TaskFailed if the function throws, or
  /// TaskHandedBack.
  virtual Value call(std::uint32_t function, const List& arguments, TaskContext& task) = 0;

  virtual void parallel_for(std::uint32_t /*cpus*/, Index count, Index /*grain*/,
                            const std::function<void(Index, Index)>& body) {
    body(0, count);
  }

  /// Called between tasks, at most once a second.
  virtual void tidy() {}
  /// Whether this executor should make way for a new one.
  virtual bool spent() const = 0;
};

}  // namespace callsign::worker
