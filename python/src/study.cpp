// Never wait for a study's mutex while holding the GIL: an Optuna sampler takes the GIL while the
// mutex is held.
#include "gil.hpp"
#include "outside_sampler.hpp"
#include "study/table.hpp"
#include "sweep/open_study.hpp"
#include "sweep/runner.hpp"
#include "tasks.hpp"
#include "values.hpp"

#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>

namespace callsign::python {
namespace {

using driver::StudyState;
using StudyHandle = InThisProcess<std::shared_ptr<StudyState>>;
using RunnerHandle = InThisProcess<std::unique_ptr<driver::Runner>>;

/// Calls `work` on the study without the GIL, and converts what it returns.
template <class Work>
nb::object read(const StudyHandle& handle, const Work& work) {
  return to_python(without_gil([&] { return Value(work(StudyState::study_of(handle.get()))); }),
                   true, {}, Opening::stored);
}

Value described(const std::optional<Trial>& trial) {
  return trial ? Value(driver::describe_trial(*trial)) : Value();
}

StudyHandle create(nb::handle config, const nb::str& directory, const std::string& function,
                   std::optional<std::uint64_t> trials, std::optional<std::int64_t> seed,
                   bool accept_changes, bool retry_failed, bool progress, nb::handle adapter) {
  const SweepConfig given =
      nb::isinstance<nb::str>(config)
          ? SweepConfig(text_from_python(config))
          : SweepConfig(from_python(config, "config", Elements::copied).as<Dict>());
  const SweepOptions options{text_from_python(directory),
                             function,
                             trials,
                             seed,
                             accept_changes,
                             progress,
                             "",
                             retry_failed};
  const StudyState::MakeSampler sampler = adapter.is_none() ? nullptr : outside_sampler(adapter);
  return StudyHandle(without_gil([&] {
    return driver::create_study(driver::read_sweep_file(given, options), options, sampler);
  }));
}

StudyHandle open(const nb::str& directory) {
  const std::filesystem::path path = text_from_python(directory);
  return StudyHandle(without_gil([&] { return std::make_shared<StudyState>(path); }));
}

RunnerHandle prepare(const StudyHandle& handle, const InThisProcess<Cluster>& cluster,
                     nb::handle on_trial) {
  auto runner =
      without_gil([&] { return std::make_unique<driver::Runner>(cluster.get(), handle.get()); });
  if (!on_trial.is_none()) {
    runner->set_on_trial([held = hold(on_trial)](const Trial& trial) {
      const nb::gil_scoped_acquire gil;
      (*held)(to_python(driver::describe_trial(trial), true, {}, Opening::stored));
    });
  }
  return RunnerHandle(std::move(runner));
}

template <auto Listing>
nb::object trials_of(const StudyHandle& handle) {
  return read(handle, [](const Study& study) {
    List trials;
    for (const Trial& trial : (study.*Listing)()) {
      trials.emplace_back(driver::describe_trial(trial));
    }
    return trials;
  });
}

/// Returns a dict from each column's name to its cells.
nb::object table_of(const StudyHandle& handle) {
  return read(handle, [](const Study& study) {
    driver::StudyTable table = driver::tabulate(StudyState::of(study));
    Dict columns;
    for (std::size_t at = 0; at < table.columns.size(); ++at) {
      List cells;
      for (List& row : table.rows) {
        cells.push_back(std::move(row[at]));
      }
      columns.set(table.columns[at].name, std::move(cells));
    }
    return columns;
  });
}

template <class Work>
auto act(const StudyHandle& handle, const Work& work) {
  return without_gil([&] { return work(StudyState::study_of(handle.get())); });
}

void tell(const StudyHandle& handle, std::uint64_t trial, nb::handle result) {
  const Value value = from_python(result, "result", Elements::copied);
  act(handle, [&](const Study& study) { study.tell(trial, value); });
}

void fail(const StudyHandle& handle, std::uint64_t trial, const nb::str& error) {
  const std::string text = text_from_python(error);
  act(handle, [&](const Study& study) { study.fail(trial, text); });
}

bool report(const StudyHandle& handle, std::uint64_t trial, std::optional<Index> step,
            const std::map<std::string, double>& metrics) {
  return act(handle, [&](const Study& study) {
    return study.report(trial, step.value_or(abi::next_step), metrics);
  });
}

}  // namespace

void bind_study(nb::module_& core) {
  using nb::arg;
  nb::class_<RunnerHandle>(core, "Runner").def("run", [](const RunnerHandle& runner) {
    without_gil([&] { runner.get()->run(); });
  });
  nb::class_<StudyHandle>(core, "Study")
      .def_static("create", create, arg(), arg(), arg(), arg().none(), arg().none(), arg(), arg(),
                  arg(), arg().none())
      .def_static("open", open)
      .def("prepare", prepare, arg(), arg().none())
      .def("stop", [](const StudyHandle& handle) { StudyState::study_of(handle.get()).stop(); })
      .def(
          "close",
          [](const StudyHandle& handle) { act(handle, [](const Study& study) { study.close(); }); })
      .def("ask",
           [](const StudyHandle& handle) {
             return read(handle, [](const Study& study) { return described(study.ask()); });
           })
      .def("report", report, arg(), arg().none(), arg())
      .def("tell", tell, arg(), arg().none())
      .def("fail", fail)
      .def("trials", trials_of<&Study::trials>)
      .def("front", trials_of<&Study::front>)
      .def("table", table_of)
      .def("best",
           [](const StudyHandle& handle) {
             return read(handle, [](const Study& study) { return described(study.best()); });
           })
      .def("result",
           [](const StudyHandle& handle, std::uint64_t trial) {
             return read(handle, [&](const Study& study) { return study.result(trial); });
           })
      .def("path",
           [](const StudyHandle& handle) {
             return text_to_python(
                 act(handle, [](const Study& study) { return study.path(); }).string());
           })
      .def("checkpoint", [](const StudyHandle& handle, std::uint64_t trial) {
        return checkpoint_to_python(
            without_gil([&] { return handle.get()->last_checkpoint(trial); }));
      });
}

}  // namespace callsign::python
