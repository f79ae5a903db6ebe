// Replaces pthread_create in this program, which is also the executor of C++ modules, so that a new
// thread belongs to the task of the thread that starts it. Nothing else says who started a thread.
#include "modules/module_host.hpp"

#include <dlfcn.h>
#include <pthread.h>

#include <algorithm>
#include <array>
#include <cerrno>

namespace {

using ThreadRoutine = void* (*)(void*);

struct ThreadStart {
  ThreadRoutine routine;
  void* argument;
  std::uint64_t task;
};

/// OpenMP and oneTBB reuse their threads for every task's parallel loops, so no task owns them.
bool starts_loop_thread(ThreadRoutine routine) {
  constexpr std::array<std::string_view, 4> libraries{"/libgomp", "/libomp", "/libiomp", "/libtbb"};
  Dl_info found{};
  return ::dladdr(reinterpret_cast<void*>(routine), &found) != 0 &&
         std::ranges::any_of(libraries, [&](std::string_view name) {
           return std::string_view(found.dli_fname).find(name) != std::string_view::npos;
         });
}

void* run_thread(void* given) {
  const ThreadStart start = *std::unique_ptr<ThreadStart>(static_cast<ThreadStart*>(given));
  callsign::task_of_this_thread() = start.task;
  return start.routine(start.argument);
}

}  // namespace

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): glibc's names are reserved.
extern "C" [[gnu::visibility("default")]] int pthread_create(pthread_t* thread,
                                                             const pthread_attr_t* attributes,
                                                             ThreadRoutine routine,
                                                             void* argument) noexcept {
  static const auto create =
      reinterpret_cast<decltype(&pthread_create)>(::dlsym(RTLD_NEXT, "pthread_create"));
  const std::uint64_t task = callsign::task_of_this_thread();
  if (task == 0 || starts_loop_thread(routine)) {
    return create(thread, attributes, routine, argument);
  }
  auto* start = new (std::nothrow) ThreadStart{routine, argument, task};
  const int error = start != nullptr ? create(thread, attributes, run_thread, start) : EAGAIN;
  if (error != 0) {
    delete start;
  }
  return error;
}
