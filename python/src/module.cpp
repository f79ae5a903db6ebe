#include "bindings.hpp"
#include "files/reference.hpp"
#include "release.hpp"
#include "values.hpp"

#include <system_error>

namespace callsign::python {
namespace {

void translate(const std::exception_ptr& thrown, void* /*payload*/) {
  try {
    std::rethrow_exception(thrown);
  } catch (const Error& error) {
    PyErr_SetObject(error_class(error.kind()).ptr(), text_to_python(error.what()).ptr());
  } catch (const std::system_error& error) {
    PyErr_SetObject(PyExc_OSError,
                    nb::make_tuple(error.code().value(), text_to_python(error.what())).ptr());
  }
}

}  // namespace
}  // namespace callsign::python

NB_MODULE(_core, core) {  // NOLINT(performance-unnecessary-value-param): the macro's own.
  using namespace callsign::python;
  // A daemon thread may hold one of our objects to the end.
  nb::set_leak_warnings(false);
  nb::register_exception_translator(translate);
  core.attr("version") = callsign::release();
  callsign::files::read_tables_with(
      text_from_python(nb::str(nb::module_::import_("sys").attr("executable"))));
  bind_arrays(core);
  bind_arrow(core);
  bind_signatures(core);
  bind_tasks(core);
  bind_cluster(core);
  bind_rows(core);
  bind_jobs(core);
  bind_study(core);
  bind_executor(core);
  bind_files(core);
  bind_kept_files(core);
}
