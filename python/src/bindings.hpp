// The parts of callsign._core, each in the file of its name. python/callsign/_core.pyi lists them.
#pragma once

#include <nanobind/nanobind.h>

namespace callsign::python {

namespace nb = nanobind;

/// Takes a new reference from Python's C API, or throws its error.
inline nb::object checked(PyObject* made) {
  if (made == nullptr) {
    throw nb::python_error();
  }
  return nb::steal(made);
}

void bind_arrays(nb::module_& core);
void bind_arrow(nb::module_& core);
void bind_cluster(nb::module_& core);
void bind_executor(nb::module_& core);
void bind_files(nb::module_& core);
void bind_jobs(nb::module_& core);
void bind_kept_files(nb::module_& core);
void bind_rows(nb::module_& core);
void bind_signatures(nb::module_& core);
void bind_study(nb::module_& core);
void bind_tasks(nb::module_& core);

/// An attribute of a module, held for as long as the process lives.
inline nb::handle imported(const char* module, const char* name) {
  return nb::object(nb::module_::import_(module).attr(name)).release();
}

}  // namespace callsign::python
