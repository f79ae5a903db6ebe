// An executor of Python functions, and what its running task can ask of it.
#include "executor/executor.hpp"
#include "jit/disk_cache.hpp"

#include "client/task_cluster.hpp"
#include "gil.hpp"
#include "os/file.hpp"
#include "os/memory.hpp"
#include "tasks.hpp"
#include "values.hpp"

#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>

#include <filesystem>
#include <mutex>

namespace callsign::python {
namespace {

/// The running task. Writers hold both the GIL and the mutex, so readers need only one. The locks
/// matter because a thread that a task started may outlive the task.
TaskContext* running = nullptr;
std::mutex running_mutex;

/// Counts the tasks. An actor's calls share the number of its constructor.
std::uint64_t task_number = 0;

/// Returns task number `owner` if it is running, or null. 0 means whichever task is running.
TaskContext* task_of(std::uint64_t owner) {
  return owner == 0 || owner == task_number ? running : nullptr;
}

class Running {
 public:
  Running(TaskContext& task, Role role) { set(&task, role == Role::method ? 0 : 1); }
  Running(const Running&) = delete;
  Running& operator=(const Running&) = delete;
  ~Running() { set(nullptr, 0); }

 private:
  /// This can't deadlock, since no holder of the mutex waits for the GIL.
  static void set(TaskContext* task, std::uint64_t step) {
    const std::lock_guard lock(running_mutex);
    running = task;
    task_number += step;
  }
};

FileDigests digests_of(nb::handle files) {
  FileDigests digests;
  for (const auto [path, digest] : nb::cast<nb::dict>(files)) {
    digests[nb::cast<std::filesystem::path>(path)] = nb::cast<std::string>(digest);
  }
  return digests;
}

/// A memfd from which a task's child processes read its attempt, trial, seed, CPUs and rank.
class FactsForChildren {
 public:
  FactsForChildren() { set({0, -1, 0, 1, 0, 1}); }

  std::string path() const { return os::path_for_children(file_.get()); }

  void show(const TaskContext& task) {
    const std::optional<std::uint32_t> trial = task.trial();
    set({task.attempt(), trial ? std::int64_t{*trial} : -1, task.seed(), task.cpus(), task.rank(),
         task.ranks()});
  }

 private:
  void set(const std::array<std::int64_t, 6>& facts) {
    if (std::exchange(facts_, facts) != facts) {
      os::checked(::pwrite(file_.get(), facts.data(), sizeof facts, 0), "describe the task");
    }
  }

  os::Descriptor file_ = os::make_segment("callsign-task");
  std::array<std::int64_t, 6> facts_{};
};

/// `host` is a callsign._executor.Host. The executor's loop runs without the GIL.
class PythonFunctions final : public worker::Functions {
 public:
  explicit PythonFunctions(nb::handle host) : host_(host) {}

  std::string facts_path() const { return facts_.path(); }

  worker::LoadedModules load(const worker::ExecutorSetup& setup,
                             std::atomic<std::uint32_t>& loading_module) override {
    const nb::gil_scoped_acquire gil;
    nb::list modules;
    for (const worker::ExecutorSetup::Module& module : setup.modules) {
      modules.append(text_to_python(module.origin.path));
    }
    try {
      const nb::object loaded = host_.attr("load")(
          modules, text_to_python(setup.cache.directory.string()),
          nb::bytes(setup.kept.data(), setup.kept.size()), setup.script_arguments,
          nb::cpp_function([&](std::uint32_t position) { loading_module = position; }));
      needs_replacing_ = nb::cast<bool>(loaded.attr("needs_replacing"));
      const auto kept = nb::cast<nb::bytes>(loaded.attr("kept"));
      return {catalog_of(loaded.attr("offers")),
              {kept.c_str(), kept.size()},
              digests_of(loaded.attr("files"))};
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
      facts_.show(task);
      const Running guard(task, entry.role);
      const nb::object result = invoke(entry, arguments, task);
      if (entry.result.kind != Type::Kind::stream) {
        return task.rank() != 0 ? Value()
                                : from_python(result, "result", Elements::borrowed, entry.result);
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
      const nb::object raised = exception_of(error);
      const std::string message =
          text_from_python(host_.attr("explain")(raised, frames.is_valid() ? frames : nb::none()));
      const nb::bytes exception(
          nb::module_::import_("callsign._exceptions").attr("encode")(raised));
      throw worker::TaskRaised(message, {exception.c_str(), exception.size()});
    }
  }

  std::shared_ptr<void> begin_run() override { return std::make_shared<nb::gil_scoped_acquire>(); }

  bool has_other_packages() override {
    const nb::gil_scoped_acquire gil;
    return nb::cast<bool>(host_.attr("has_other_packages"));
  }

  bool has_unkeyed_code() override {
    const nb::gil_scoped_acquire gil;
    return nb::cast<bool>(host_.attr("has_unkeyed_code")());
  }

  void clean_up() override {
    const nb::gil_scoped_acquire gil;
    host_.attr("clean_up")();
  }

  bool needs_replacing() const override { return needs_replacing_; }

 private:
  struct Entry {
    nb::object invoke;
    Type result;
    Role role;
    std::vector<Type> parameters{};
  };

  static nb::object invoke(const Entry& entry, const List& arguments, const TaskContext& task) {
    try {
      return checked(
          PyObject_Call(entry.invoke.ptr(), open_arguments(entry, arguments).ptr(), nullptr));
    } catch (const nb::python_error& error) {
      if (task.trial()) {
        nb::module_::import_("callsign._objective").attr("end_if_pruned")(exception_of(error));
      }
      throw;
    }
  }

  static nb::object open_arguments(const Entry& entry, const List& arguments) {
    try {
      nb::object objects = checked(PyTuple_New(std::ssize(arguments)));
      for (std::size_t at = 0; at < arguments.size(); ++at) {
        PyTuple_SetItem(objects.ptr(), static_cast<Py_ssize_t>(at),
                        to_python(arguments[at], false, entry.parameters.at(at)).release().ptr());
      }
      return objects;
    } catch (const nb::python_error& error) {
      rethrow_if_ours(error);
      throw;
    }
  }

  Catalog catalog_of(nb::handle offers) {
    Catalog catalog;
    TakenNames taken;
    std::map<std::string, std::shared_ptr<const FileDigests>> sources;
    for (const nb::handle offer : offers) {
      const auto signature = nb::cast<Signature>(offer.attr("signature"));
      const nb::object options = offer.attr("options");
      taken.take(signature.name, text_from_python(offer.attr("place")));
      catalog.push_back(
          {signature,
           nb::cast<std::string>(offer.attr("build")),
           text_from_python(offer.attr("module")),
           false,
           {nb::cast<std::optional<double>>(options.attr("cpus")),
            nb::cast<std::optional<int>>(options.attr("retries")),
            std::optional<std::chrono::duration<double>>(
                nb::cast<std::optional<double>>(options.attr("timeout"))),
            nb::cast<Resources>(options.attr("resources")), nb::cast<bool>(options.attr("cache"))},
           static_cast<Role>(nb::cast<int>(offer.attr("role")))});
      std::shared_ptr<const FileDigests>& shared = sources[catalog.back().build];
      shared = shared ? shared : std::make_shared<FileDigests>(digests_of(offer.attr("sources")));
      catalog.back().sources = shared;
      catalog.back().study_keys = {nb::cast<std::string>(offer.attr("code")),
                                   nb::cast<std::string>(offer.attr("format1_build"))};
      for (const nb::handle path : offer.attr("default_paths")) {
        catalog.back().default_paths.push_back(nb::cast<std::filesystem::path>(path));
      }
      catalog.back().result_keys = {nb::cast<std::string>(offer.attr("result_code")),
                                    nb::cast<std::string>(offer.attr("packages")),
                                    nb::cast<std::string>(offer.attr("script_arguments")),
                                    !catalog.back().default_paths.empty()};
      entries_.push_back({offer.attr("invoke"), signature.result, catalog.back().role});
      for (const Parameter& parameter : signature.parameters) {
        entries_.back().parameters.push_back(parameter.whole_type());
      }
    }
    return catalog;
  }

  nb::handle host_;
  FactsForChildren facts_;
  std::vector<Entry> entries_;
  bool needs_replacing_ = false;
};

bool has_ended(std::uint64_t owner) { return owner != 0 && owner != task_number; }

/// Runs an action that may wait for the driver, without the GIL. Does nothing outside a task.
void use_context(std::uint64_t owner, const std::function<void(TaskContext&)>& action) {
  const WithoutGil released;
  // A fork may have copied the mutex while another thread held it.
  std::unique_lock lock(running_mutex, std::defer_lock);
  if (!worker::is_forked_from_executor()) {
    lock.lock();
  }
  if (has_ended(owner)) {
    throw Cancelled(
        "the task that started this thread has ended; to use a thread in a later task, give it "
        "that task's callsign.context()");
  }
  if (running != nullptr) {
    action(*running);
  }
}

void checkpoint(std::uint64_t owner, nb::handle state) {
  const bool is_wanted = running != nullptr;
  files::Checkpoint saved =
      checkpoint_from_python(state, is_wanted ? Elements::borrowed : Elements::ignored);
  use_context(owner, [&](TaskContext& task) {
    if (is_wanted) {
      task.checkpoint(std::move(saved));
    }
  });
}

void report_step(std::uint64_t owner, std::optional<Index> step, const Metrics& metrics) {
  use_context(owner,
              [&](TaskContext& task) { task.report(step.value_or(abi::next_step), metrics); });
}

void note(std::uint64_t owner, const nb::dict& fields) {
  const Dict converted = from_python(fields, "the trial's", Elements::copied).as<Dict>();
  use_context(owner, [&](TaskContext& task) { task.note(converted); });
}

/// Wraps a TaskContext getter for Python. Returns `otherwise` if the owner's task isn't running.
template <auto Question, class Answer>
auto asking(Answer otherwise) {
  return [otherwise](std::uint64_t owner) -> Answer {
    const TaskContext* task = task_of(owner);
    return task != nullptr ? (task->*Question)() : otherwise;
  };
}

/// None outside a task.
std::optional<ClusterHandle> task_cluster(std::uint64_t owner) {
  if (has_ended(owner)) {
    throw Cancelled("the task that started this thread has ended, so the thread can make no calls");
  }
  if (running == nullptr) {
    return std::nullopt;
  }
  return ClusterHandle(driver::cluster_of(*running->nested_calls()));
}

Resources resources_for(std::uint64_t memory_bytes, double gpus,
                        const std::map<std::string, double>& custom) {
  Resources resources;
  set_amounts(resources, memory_bytes, gpus, custom);
  return resources;
}

nb::object restore(std::uint64_t owner) {
  return checkpoint_to_python(
      asking<&TaskContext::restore>(std::optional<files::Checkpoint>())(owner));
}

}  // namespace

void bind_executor(nb::module_& core) {
  core.attr("link_version") = worker::link_version;
  core.def("max_cache_bytes", [] { return worker::cache_from_environment().max_bytes; });
  core.def("run_executor", [](nb::handle host) {
    PythonFunctions functions(host);
    nb::module_::import_("os").attr("environ")["CALLSIGN_TASK_FACTS"] = functions.facts_path();
    const WithoutGil released;
    worker::run_executor(functions, driver::connect_to_parent_driver);
  });
  core.def("make_private_directory", [](const std::filesystem::path& path) {
    os::make_private_directory(path);
    os::require_private(path);
  });
  core.def("note_directory_change", worker::note_directory_change);
  core.def("resources_for", resources_for);
  core.def("task_number", [] { return task_number; });
  core.def("attempt", asking<&TaskContext::attempt>(0U));
  core.def("trial", asking<&TaskContext::trial>(std::optional<std::uint32_t>()));
  core.def("seed", asking<&TaskContext::seed>(0U));
  core.def("cpus", asking<&TaskContext::cpus>(1U));
  core.def("rank", asking<&TaskContext::rank>(0U));
  core.def("ranks", asking<&TaskContext::ranks>(1U));
  core.def("task_cluster", task_cluster);
  core.def("draining", asking<&TaskContext::draining>(false));
  core.def("cancelled", [](std::uint64_t owner) {
    return has_ended(owner) || (running != nullptr && running->cancelled());
  });
  core.def("checkpoint", checkpoint, nb::arg(), nb::arg().none());
  core.def("report", report_step, nb::arg(), nb::arg().none(), nb::arg());
  core.def("note", note);
  core.def("restore", restore);
}

}  // namespace callsign::python
