#pragma once

#include "modules/array_pool.hpp"
#include "modules/products.hpp"
#include "modules/task_context.hpp"
#include "modules/task_gpu.hpp"

#include <callsign/abi.hpp>
#include <callsign/bridge.hpp>

#include <atomic>
#include <exception>
#include <mutex>
#include <string>
#include <vector>

namespace callsign {

/// A function, kernel, constructor or method that a module has added to its Registry.
struct Declaration {
  std::string signature;
  std::string instance;  ///< Empty unless it is a kernel.
  abi::Function function;
};

/// The number of the task that this thread belongs to, or 0 if it may serve any. A program that
/// hosts modules hands it on to each new thread.
std::uint64_t& task_of_this_thread();

/// The executor's side of the module ABI. Modules keep a pointer to it, and are never unloaded.
class ModuleHost {
 public:
  ModuleHost();
  ModuleHost(const ModuleHost&) = delete;
  ModuleHost& operator=(const ModuleHost&) = delete;

  /// Loads a shared library and runs its entry point. Throws BadFile with the reason.
  std::vector<Declaration> load(const std::string& path);
  /// Like `load`, but returns the library's kernel variants, if any. `callsign_module` is not run.
  std::vector<Declaration> load_variants(const std::string& path);

  /// Throws TaskFailed if the function throws, or TaskHandedBack.
  Value call(const abi::Function& function, const List& arguments, TaskContext& task);
  /// Whether a call has left the GPU unusable for this process.
  bool is_gpu_broken() const { return gpu_.is_broken(); }

 private:
  /// What the module has told us since we entered it.
  struct CallOutcome {
    std::vector<Declaration> declared{};
    Value result{};
    std::exception_ptr error{};
  };

  std::vector<Declaration> enter(void* entry_point);
  CallOutcome leave();
  void end_task();
  void serve_gpu();
  void wait_for_gpu();
  void parallel_for(Index count, Index grain, const std::function<void(Index, Index)>& body);
  std::int64_t fact(abi::Fact which) const;
  /// Runs `action` on the running task. Returns null, or an error message.
  const char* with_task(const char* verb, const std::function<void(TaskContext&)>& action);
  const abi::Value* restore();
  std::shared_ptr<NestedCalls> nested_calls();

  abi::Host table_{};
  abi::Gpu gpu_table_{};
  TaskGpu gpu_;
  CallOutcome visit_;
  ArrayPool arrays_;
  Products products_;

  /// A task's threads may checkpoint, restore, report and yield at the same time.
  std::mutex task_mutex_;
  /// The number of threads that are using `task_`. A thread may outlive its task, so it increments
  /// this before it reads `task_`, and a task is not destroyed until the count is 0.
  mutable std::atomic<int> task_users_ = 0;
  std::atomic<TaskContext*> task_ = nullptr;
  /// An actor's calls share the number of its constructor.
  std::atomic<std::uint64_t> task_number_ = 0;
  std::optional<detail::Scratch> restored_;
};

}  // namespace callsign
