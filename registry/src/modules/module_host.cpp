#include "modules/module_host.hpp"

#include "modules/nested_calls.hpp"

#include <callsign/value_bridge.hpp>

#include <cxxabi.h>
#include <dlfcn.h>
#include <fmt/core.h>

#include <cstdio>
#include <cstdlib>
#include <span>
#include <thread>

namespace callsign {
namespace {

thread_local std::uint64_t thread_task = 0;
/// The task number that `abi::Host::act_for` last set on this thread.
thread_local std::uint64_t acting_for = 0;
thread_local bool has_warned = false;

/// Keeps the running task, if there is one, from ending.
class TaskInUse {
 public:
  TaskInUse(const std::atomic<TaskContext*>& running, std::atomic<int>& users) : users_(users) {
    // Count only if a task is running, or polling threads could hold the count above 0 for ever.
    if (running != nullptr) {
      ++users_;
      is_counted_ = true;
      task = running;
    }
  }
  TaskInUse(const TaskInUse&) = delete;
  TaskInUse& operator=(const TaskInUse&) = delete;
  ~TaskInUse() { users_ -= is_counted_ ? 1 : 0; }

  TaskContext* task = nullptr;

 private:
  std::atomic<int>& users_;
  bool is_counted_ = false;
};

ModuleHost& host_of(void* self) { return *static_cast<ModuleHost*>(self); }

std::string describe_exception(const char* type, const char* message) {
  if (type == nullptr) {
    return message != nullptr ? message : "an object that is not a std::exception";
  }
  const std::unique_ptr<char, decltype(&std::free)> readable(
      __cxxabiv1::__cxa_demangle(type, nullptr, nullptr, nullptr), &std::free);
  const std::string_view name = readable ? readable.get() : type;
  // Our own types' C++ names mean nothing to the reader.
  return fmt::format("{}: {}", name.starts_with("callsign::") ? "callsign::Error" : name,
                     message != nullptr ? message : "");
}

std::exception_ptr handing_back(bool is_draining) {
  return is_draining ? std::make_exception_ptr(TaskHandedBack())
                     : std::make_exception_ptr(
                           TaskFailed("hand_back(), although the worker is not draining"));
}

/// Gives `take` the value of `compute`, or else its error's kind and message. Returns which.
template <class Compute>
bool give_outcome(const Compute& compute, void (*take)(void*, const abi::Value*), void* state) {
  const auto give = [&](const Value& answer) {
    detail::Scratch scratch;
    const abi::Value lent = detail::to_abi(answer, scratch);
    take(state, &lent);
  };
  try {
    give(compute());
    return true;
  } catch (const Error& error) {
    give(Tuple{{static_cast<int>(error.kind()), error.what()}});
  } catch (const std::exception& error) {
    give(Tuple{{static_cast<int>(ErrorKind::task_failed), error.what()}});
  }
  return false;
}

/// Returns null if `action` succeeds, or else its error, which lasts until this thread's next.
/// With a `verb`, the error starts "cannot VERB: ".
template <class Action>
const char* problem_of(const Action& action, const char* verb = nullptr) {
  try {
    action();
    return nullptr;
  } catch (const std::exception& error) {
    // The module reads this once any lock is released, when another of its threads may fail too.
    thread_local std::string problem;
    problem = verb != nullptr ? fmt::format("cannot {}: {}", verb, error.what()) : error.what();
    return problem.c_str();
  }
}

constexpr const char* no_entry_point = "it has no CALLSIGN_MODULE entry point";

void* open_library(const std::string& path) {
  void* library = ::dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) {
    const std::string_view reason = ::dlerror();
    throw BadFile(
        std::string(reason.starts_with(path + ": ") ? reason.substr(path.size() + 2) : reason));
  }
  const auto* version = static_cast<const std::uint32_t*>(::dlsym(library, "callsign_abi_version"));
  if (version == nullptr) {
    throw BadFile(no_entry_point);
  }
  if (*version > abi::version) {
    throw BadFile(
        fmt::format("it was built for module ABI {}, and this Callsign has {}; upgrade Callsign",
                    *version, abi::version));
  }
  return library;
}

}  // namespace

std::uint64_t& task_of_this_thread() { return thread_task; }

ModuleHost::ModuleHost() {
  table_.version = abi::version;
  table_.self = this;
  table_.declare = [](void* self, const abi::Function* function) {
    host_of(self).visit_.declared.push_back(
        {function->signature, function->instance != nullptr ? function->instance : "", *function});
  };
  table_.finish = [](void* self, const abi::Value* result) {
    try {
      host_of(self).visit_.result = detail::from_abi(*result);
    } catch (const std::exception&) {
      host_of(self).visit_.error = std::current_exception();
    }
  };
  table_.fail = [](void* self, const char* type, const char* message) {
    host_of(self).visit_.error =
        std::make_exception_ptr(TaskFailed(describe_exception(type, message)));
  };
  table_.hand_back = [](void* self) {
    host_of(self).visit_.error = handing_back(host_of(self).fact(abi::Fact::draining) != 0);
  };
  table_.allocate = [](void* self, DType dtype, std::uint32_t rank, const Index* shape,
                       abi::Tensor* out) {
    try {
      const ArrayPool& arrays = host_of(self).arrays_;
      *out = detail::lend(*new Tensor(arrays.allocate(dtype, Shape(shape, shape + rank))));
      return true;
    } catch (const std::exception&) {
      return false;
    }
  };
  table_.parallel_for = [](void* self, Index count, Index grain, void (*body)(void*, Index, Index),
                           void* state) {
    host_of(self).parallel_for(count, grain,
                               [&](Index begin, Index end) { body(state, begin, end); });
  };
  table_.task_of_thread = [](void* /*self*/) { return thread_task; };
  table_.act_for = [](void* /*self*/, std::uint64_t task) { acting_for = task; };
  table_.fact = [](void* self, abi::Fact which) { return host_of(self).fact(which); };
  table_.checkpoint = [](void* self, const abi::Value* state) {
    return host_of(self).with_task(
        "checkpoint", [&](TaskContext& task) { task.checkpoint({detail::from_abi(*state)}); });
  };
  table_.yield = [](void* self, const abi::Value* item) {
    return host_of(self).with_task("yield",
                                   [&](TaskContext& task) { task.yield(detail::from_abi(*item)); });
  };
  table_.restore = [](void* self) { return host_of(self).restore(); };
  table_.report = [](void* self, Index step, const abi::Metric* metrics, std::uint64_t count) {
    return host_of(self).with_task("report", [&](TaskContext& task) {
      Metrics named;
      for (const abi::Metric& metric : std::span(metrics, count)) {
        named[metric.name] = metric.value;
      }
      task.report(step, named);
    });
  };
  table_.use_cluster = [](void* self, const abi::Value* operation,
                          void (*take)(void*, const abi::Value*), void* state) {
    const auto serve = [&] {
      return host_of(self).nested_calls()->serve(detail::from_abi(*operation));
    };
    return give_outcome(serve, take, state);
  };
  table_.multiply = [](void* self, const abi::Product* product) {
    host_of(self).products_.multiply(*product);
    return true;
  };
  serve_gpu();
}

void ModuleHost::serve_gpu() {
  table_.gpu = &gpu_table_;
  gpu_table_.open = [](void* self, void** stream) {
    return problem_of([&] { *stream = host_of(self).gpu_.open(); });
  };
  gpu_table_.allocate = [](void* self, std::uint64_t bytes, bool is_zeroed, void** data) {
    return problem_of([&] { *data = host_of(self).gpu_.allocate(bytes, is_zeroed); });
  };
  gpu_table_.release = [](void* self, void* data) { host_of(self).gpu_.release(data); };
  gpu_table_.lend = [](void* self, const void* elements, std::uint64_t bytes, void** data) {
    // Only the thread that runs the call converts its arguments, so there is a task.
    ModuleHost& host = host_of(self);
    return problem_of([&] {
      // An empty tensor may share its address with the next one.
      *data = bytes > 0 ? host.gpu_.lend(elements, bytes, host.task_.load()->name_of(elements))
                        : nullptr;
    });
  };
  gpu_table_.upload = [](void* self, void* to, const void* from, std::uint64_t bytes) {
    return problem_of([&] { host_of(self).gpu_.upload(to, from, bytes); });
  };
  gpu_table_.download = [](void* self, void* to, const void* from, std::uint64_t bytes) {
    return problem_of([&] { host_of(self).gpu_.download(to, from, bytes); });
  };
}

std::vector<Declaration> ModuleHost::load(const std::string& path) {
  void* entry_point = ::dlsym(open_library(path), "callsign_module");
  if (entry_point == nullptr) {
    throw BadFile(no_entry_point);
  }
  return enter(entry_point);
}

std::vector<Declaration> ModuleHost::load_variants(const std::string& path) {
  void* entry_point = ::dlsym(open_library(path), "callsign_variants");
  return entry_point != nullptr ? enter(entry_point) : std::vector<Declaration>();
}

std::vector<Declaration> ModuleHost::enter(void* entry_point) {
  reinterpret_cast<void (*)(const abi::Host*)>(entry_point)(&table_);
  try {
    return leave().declared;
  } catch (const TaskFailed& error) {
    throw BadFile(fmt::format("its CALLSIGN_MODULE threw {}", error.what()));
  }
}

Value ModuleHost::call(const abi::Function& function, const List& arguments, TaskContext& task) {
  detail::Scratch scratch;
  const abi::Value* lent = detail::to_abi(arguments, scratch);
  thread_task = task_number_ + (function.role == abi::Role::method ? 0 : 1);
  task_number_.store(thread_task, std::memory_order_release);
  task_.store(&task, std::memory_order_release);
  function.invoke(function.state, lent);
  end_task();
  if (gpu_.is_in_use()) {
    wait_for_gpu();
  }
  return leave().result;
}

/// The GPU's error replaces the function's own, which is then only a consequence.
void ModuleHost::wait_for_gpu() {
  if (const std::optional<std::string> problem = gpu_.end_call()) {
    visit_.error = std::make_exception_ptr(TaskFailed(
        *problem + (gpu_.is_broken() ? "; this process can use its GPU no more, so it ends" : "")));
  }
}

void ModuleHost::end_task() {
  task_ = nullptr;
  while (task_users_ > 0) {
    std::this_thread::sleep_for(std::chrono::microseconds(50));
  }
  restored_.reset();
}

/// Runs serially on a thread that an earlier task started, since it may outlive the running task.
void ModuleHost::parallel_for(Index count, Index grain,
                              const std::function<void(Index, Index)>& body) {
  TaskContext* task = task_;
  task != nullptr && (thread_task == 0 || thread_task == task_number_)
      ? task->parallel_for(count, grain, body)
      : body(0, count);
}

ModuleHost::CallOutcome ModuleHost::leave() {
  CallOutcome visit = std::exchange(visit_, {});
  if (visit.error) {
    std::rethrow_exception(visit.error);
  }
  return visit;
}

std::int64_t ModuleHost::fact(abi::Fact which) const {
  const TaskInUse in_use(task_, task_users_);
  const TaskContext* task = in_use.task;
  switch (which) {
    case abi::Fact::attempt:
      return task != nullptr ? task->attempt() : 0;
    case abi::Fact::cpus:
      return task != nullptr ? task->cpus() : 1;
    case abi::Fact::cancelled:
      return task != nullptr && task->cancelled() ? 1 : 0;
    case abi::Fact::draining:
      return task != nullptr && task->draining() ? 1 : 0;
    case abi::Fact::trial: {
      const std::optional<std::uint32_t> trial = task != nullptr ? task->trial() : std::nullopt;
      return trial ? std::int64_t{*trial} : -1;
    }
    case abi::Fact::seed:
      return task != nullptr ? task->seed() : 0;
    case abi::Fact::rank:
      return task != nullptr ? task->rank() : 0;
    case abi::Fact::ranks:
      return task != nullptr ? task->ranks() : 1;
  }
  return 0;
}

const char* ModuleHost::with_task(const char* verb,
                                  const std::function<void(TaskContext&)>& action) {
  const std::lock_guard lock(task_mutex_);
  const TaskInUse in_use(task_, task_users_);
  const std::uint64_t given = std::exchange(acting_for, 0);
  if (thread_task != 0 && thread_task != task_number_ && given != task_number_) {
    // Only warn: an exception would end the process, and the running task with it.
    if (!std::exchange(has_warned, true)) {
      std::fprintf(stderr,
                   "callsign: ignoring a %s from a thread that an earlier task started; to use "
                   "that thread in this task, give it this task's callsign::context()\n",
                   verb);
    }
    return nullptr;
  }
  return in_use.task != nullptr ? problem_of([&] { action(*in_use.task); }, verb) : nullptr;
}

std::shared_ptr<NestedCalls> ModuleHost::nested_calls() {
  const TaskInUse in_use(task_, task_users_);
  const std::uint64_t given = std::exchange(acting_for, 0);
  if (in_use.task == nullptr ||
      (thread_task != 0 && thread_task != task_number_ && given != task_number_)) {
    throw Cancelled("the task that this thread belongs to is not running, so it can make no calls");
  }
  return in_use.task->nested_calls();
}

const abi::Value* ModuleHost::restore() {
  const std::lock_guard lock(task_mutex_);
  const TaskInUse in_use(task_, task_users_);
  std::optional<files::Checkpoint> saved =
      in_use.task != nullptr ? in_use.task->restore() : std::nullopt;
  if (!saved) {
    return nullptr;
  }
  detail::Scratch& scratch = restored_ ? *restored_ : restored_.emplace();
  return &scratch.keep(detail::to_abi(scratch.keep(std::move(saved->state)), scratch));
}

}  // namespace callsign
