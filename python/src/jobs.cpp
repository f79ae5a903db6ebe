#include "client/job_handle.hpp"
#include "gil.hpp"
#include "tasks.hpp"
#include "values.hpp"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>

namespace callsign::python {
namespace {

using driver::JobHandle;

nb::bytes bytes_of_text(std::string_view text) { return nb::bytes(text.data(), text.size()); }

nb::object result_of_job(const PythonJob& job, const Signature* own) {
  return to_python(without_gil([&] { return job.get().result(); }), false,
                   own != nullptr ? own->result : Type());
}

nb::bytes exception_of_job(const PythonJob& job) {
  const Value encoded = without_gil([&] { return JobHandle::of(job.get()).outcome(); });
  return bytes_of_text(os::as_text(encoded.as<Bytes>()));
}

std::pair<nb::bytes, std::uint64_t> read_job_log(const PythonJob& job, std::uint64_t position) {
  const std::string text =
      without_gil([&] { return JobHandle::of(job.get()).read_log(position, true); });
  return {bytes_of_text(text), position};
}

PythonJob find_job(const ClusterHandle& handle, const nb::str& name) {
  const std::string text = text_from_python(name);
  return PythonJob(without_gil([&] { return handle.get().job(text); }));
}

nb::list list_jobs(const ClusterHandle& handle) {
  nb::list jobs;
  for (Job& job : without_gil([&] { return handle.get().jobs(); })) {
    jobs.append(PythonJob(std::move(job)));
  }
  return jobs;
}

}  // namespace

void bind_jobs(nb::module_& core) {
  nb::class_<PythonJob>(core, "Job")
      .def_static("find", find_job)
      .def_static("all", list_jobs)
      .def("first_status",
           [](const PythonJob& job) { return to_python(JobHandle::of(job.get()).first_status()); })
      .def("status",
           [](const PythonJob& job) {
             return to_python(without_gil([&] { return JobHandle::of(job.get()).status(); }));
           })
      .def(
          "wait",
          [](const PythonJob& job, std::optional<double> seconds) {
            return without_gil([&] { return job.get().wait(std::optional<Seconds>(seconds)); });
          },
          nb::arg().none())
      .def("value", [](const PythonJob& job) { return result_of_job(job, nullptr); })
      .def("value_as", result_of_job)
      .def("exception", exception_of_job)
      .def("cancel",
           [](const PythonJob& job) { return without_gil([&] { return job.get().cancel(); }); })
      .def("logs",
           [](const PythonJob& job) {
             return bytes_of_text(without_gil([&] { return job.get().logs(); }));
           })
      .def("read_log", read_job_log)
      .def("remove", [](const PythonJob& job) { without_gil([&] { job.get().remove(); }); });
}

}  // namespace callsign::python
