// An executor of Python functions, and what its running task can ask of it.
#include "executor/executor.hpp"

#include "gil.hpp"
#include "os/file.hpp"
#include "values.hpp"

#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>

#include <filesystem>
#include <mutex>

namespace callsign::python {
namespace {

/// Changed with both the GIL and the mutex held, so either is enough to use it. A thread that a
/// task started may outlive the task.
TaskContext* running = nullptr;
std::mutex running_mutex;

class Running {
 public:
  explicit Running(TaskContext& task) { set(&task); }
  Running(const Running&) = delete;
  Running& operator=(const Running&) = delete;
  ~Running() { set(nullptr); }

 private:
  /// Whoever holds the mutex doesn't wait for the GIL.
  static void set(TaskContext* task) {
    const std::lock_guard lock(running_mutex);
    running = task;
  }
};

/// `host` is a callsign._executor.Host. The executor's loop runs without the GIL.
class PythonFunctions final : public worker::Functions {
 public:
  explicit PythonFunctions(nb::handle host) : host_(host) {}

  worker::LoadedModules load(const worker::ExecutorSetup& setup,
                             std::atomic<std::uint32_t>& loading_module) override {
    const nb::gil_scoped_acquire gil;
    nb::list modules;
    for (const worker::ExecutorSetup::Module& module : setup.modules) {
      modules.append(text_to_python(module.origin.path));
    }
    try {
      const nb::object loaded = host_.attr("load")(
          modules, text_to_python(setup.cache.directory.string()), setup.kept,
          nb::cpp_function([&](std::uint32_t position) { loading_module = position; }));
      spent_ = nb::cast<bool>(loaded.attr("spent"));
      return {catalog_of(loaded.attr("offers")), nb::cast<std::string>(loaded.attr("kept"))};
    } catch (const nb::python_error& error) {
      throw BadFile(error.matches(error_class(ErrorKind::bad_file))
                        ? text_from_python(nb::str(exception_of(error)))
                        : error.what());
    }
  }

  Value call(std::uint32_t function, const List& arguments, TaskContext& task) override {
    const nb::gil_scoped_acquire gil;
    const Entry& entry = entries_.at(function);
    try {
      const Running guard(task);
      nb::list objects;
      for (const Value& argument : arguments) {
        objects.append(to_python(argument));
      }
      const nb::object result = entry.invoke(*objects);
      if (entry.result.kind != Type::Kind::stream) {
        return from_python(result, "result", Elements::borrowed, entry.result);
      }
      for (const nb::handle item : result) {
        const Value value = from_python(item, "item", Elements::borrowed, entry.result.items[0]);
        without_gil([&] {
          const std::lock_guard lock(running_mutex);
          task.yield(value);
        });
      }
      return {};
    } catch (const nb::python_error& error) {
      if (error.matches(nb::module_::import_("callsign._context").attr("HandedBack"))) {
        throw TaskHandedBack();
      }
      if (error.matches(nb::module_::import_("callsign._signatures").attr("ArgumentMismatch"))) {
        throw SignatureMismatch(text_from_python(nb::str(exception_of(error))));
      }
      const nb::object frames = error.traceback();
      throw TaskFailed(text_from_python(
          host_.attr("explain")(exception_of(error), frames.is_valid() ? frames : nb::none())));
    }
  }

  void tidy() override {
    const nb::gil_scoped_acquire gil;
    host_.attr("tidy")();
  }

  bool spent() const override { return spent_; }

 private:
  struct Entry {
    nb::object invoke;
    Type result;
  };

  Catalog catalog_of(nb::handle offers) {
    Catalog catalog;
    TakenNames taken;
    for (const nb::handle offer : offers) {
      const auto signature = nb::cast<Signature>(offer.attr("signature"));
      const nb::object options = offer.attr("options");
      taken.take(signature.name, text_from_python(offer.attr("place")));
      catalog.push_back({signature,
                         nb::cast<std::string>(offer.attr("build")),
                         text_from_python(offer.attr("module")),
                         false,
                         {nb::cast<std::optional<int>>(options.attr("cpus")),
                          nb::cast<std::optional<int>>(options.attr("retries")),
                          std::optional<std::chrono::duration<double>>(
                              nb::cast<std::optional<double>>(options.attr("timeout"))),
                          nb::cast<Resources>(options.attr("resources"))},
                         static_cast<Role>(nb::cast<int>(offer.attr("role")))});
      entries_.push_back({offer.attr("invoke"), signature.result});
    }
    return catalog;
  }

  nb::handle host_;
  std::vector<Entry> entries_;
  bool spent_ = false;
};

/// For what waits on the driver. Does nothing outside a task.
void use_context(const std::function<void(TaskContext&)>& action) {
  const WithoutGil released;
  const std::lock_guard lock(running_mutex);
  if (running != nullptr) {
    action(*running);
  }
}

void checkpoint(nb::handle state) {
  if (running == nullptr) {
    from_python(state, "state", Elements::ignored);
    return;
  }
  const Value value = from_python(state, "state", Elements::borrowed);
  use_context([&](TaskContext& task) { task.checkpoint(value); });
}

void report_step(Index step, const Metrics& metrics) {
  use_context([&](TaskContext& task) { task.report(step, metrics); });
}

Resources resources_for(std::uint64_t memory_bytes, double gpus,
                        const std::map<std::string, double>& custom) {
  Resources resources;
  set_amounts(resources, memory_bytes, gpus, custom);
  return resources;
}

/// A list of the checkpoint, which is empty if there is none.
nb::object restore() {
  const std::optional<Value> state = running != nullptr ? running->restore() : std::nullopt;
  return to_python(state ? List(1, *state) : List(), true);
}

}  // namespace

void bind_executor(nb::module_& core) {
  core.attr("link_version") = worker::link_version;
  core.def("max_cache_bytes", [] { return worker::CacheSettings::from_environment().max_bytes; });
  core.def("run_executor", [](nb::handle host) {
    PythonFunctions functions(host);
    const WithoutGil released;
    worker::run_executor(functions);
  });
  core.def("make_private_directory", [](const std::filesystem::path& path) {
    os::make_private_directory(path);
    os::require_private(path);
  });
  core.def("file_in_memory", [](const nb::bytes& contents) {
    static std::vector<os::Descriptor> files;
    files.push_back(os::sealed_segment("callsign-module", {contents.c_str(), contents.size()}));
    return os::path_of(files.back().get());
  });
  core.def("resources_for", resources_for);
  core.def("attempt", [] { return running != nullptr ? running->attempt() : 0; });
  core.def("trial", [] { return running != nullptr ? running->trial() : std::nullopt; });
  core.def("seed", [] { return running != nullptr ? running->seed() : 0; });
  core.def("cpus", [] { return running != nullptr ? running->cpus() : 1; });
  core.def("cancelled", [] { return running != nullptr && running->cancelled(); });
  core.def("draining", [] { return running != nullptr && running->draining(); });
  core.def("checkpoint", checkpoint, nb::arg().none());
  core.def("report", report_step);
  core.def("restore", restore);
}

}  // namespace callsign::python
