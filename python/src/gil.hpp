#pragma once

#include "bindings.hpp"
#include "os/interruptible.hpp"

#include <unistd.h>

#include <memory>

namespace callsign::python {

/// Releases the GIL while it lives. Meanwhile Ctrl-C ends the driver's long waits.
class WithoutGil {
 public:
  WithoutGil() : interruptible_(look_for_signals) { released = PyEval_SaveThread(); }
  WithoutGil(const WithoutGil&) = delete;
  WithoutGil& operator=(const WithoutGil&) = delete;
  ~WithoutGil() { take_gil(); }

 private:
  static void take_gil() noexcept {
    try {
      PyEval_RestoreThread(released);
    } catch (...) {
      // Python is exiting, and ends this daemon thread by unwinding it, which would abort.
      while (true) {
        ::pause();
      }
    }
  }

  static void look_for_signals() {
    take_gil();
    const std::exception_ptr raised =
        PyErr_CheckSignals() < 0 ? std::make_exception_ptr(nb::python_error()) : nullptr;
    released = PyEval_SaveThread();
    if (raised) {
      std::rethrow_exception(raised);
    }
  }

  static inline thread_local PyThreadState* released = nullptr;
  Interruptible interruptible_;
};

/// Keeps a Python object for code that may let go of it without the GIL.
inline std::shared_ptr<nb::object> hold(nb::handle object) {
  return {new nb::object(nb::borrow(object)), [](nb::object* held) {
            const nb::gil_scoped_acquire gil;
            delete held;
          }};
}

template <class Work>
decltype(auto) without_gil(const Work& work) {
  const WithoutGil released;
  return work();
}

}  // namespace callsign::python
