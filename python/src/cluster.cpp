#include <callsign/cluster.hpp>

#include "cluster/core.hpp"
#include "gil.hpp"
#include "values.hpp"

#include <fmt/core.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <pthread.h>

namespace callsign::python {
namespace {

/// Rises in the child of a fork, which has none of a cluster's threads.
std::atomic<int> forks = 0;

/// Holds something of a cluster. A forked child must neither use nor destroy that.
template <class T>
class InThisProcess {
 public:
  explicit InThisProcess(T held) : held_(std::make_unique<T>(std::move(held))) {}
  InThisProcess(InThisProcess&&) noexcept = default;
  ~InThisProcess() {
    if (forks_then_ != forks) {
      std::ignore = held_.release();
    }
  }

  const T& get() const {
    if (forks_then_ != forks) {
      throw BadOption("a cluster can't be used after a fork; open another in the child");
    }
    return *held_;
  }

 private:
  std::unique_ptr<T> held_;
  int forks_then_ = forks;
};

using Handle = InThisProcess<Cluster>;

struct Task {
  InThisProcess<Future<Value>> future;
  std::uint64_t argument_bytes;
};

bool wait(const Task& task, std::optional<double> seconds) {
  const Future<Value>& future = task.future.get();
  if (future.done()) {
    return true;
  }
  const Time deadline =
      seconds ? Clock::now() + driver::to_duration(Seconds(*seconds)) : Time::max();
  const WithoutGil released;
  while (!future.wait_for(std::min<Duration>(bounds::tick, deadline - Clock::now())) &&
         Clock::now() < deadline) {
    driver::Interruptible::check();
  }
  return future.done();
}

bool was_cancelled(const Task& task) {
  try {
    if (const auto error = task.future.get().done() ? task.future.get().error() : nullptr) {
      std::rethrow_exception(error);
    }
  } catch (const Error& error) {
    return error.kind() == ErrorKind::cancelled;
  }
  return false;
}

nb::object record_of(const Task& task) {
  const TaskRecord record = task.future.get().record();
  constexpr std::array<const char*, 4> origins{"none", "compiled", "disk", "memory"};
  return to_python(Dict{{"worker", record.worker},
                        {"attempts", record.attempts},
                        {"run_time", record.run_time.count()},
                        {"kernel", origins.at(static_cast<std::size_t>(record.kernel))},
                        {"kernel_time", record.kernel_time.count()}});
}

std::vector<std::string> texts(const nb::list& items) {
  std::vector<std::string> converted;
  for (const nb::handle item : items) {
    converted.push_back(text_from_python(item));
  }
  return converted;
}

DriverOptions driver_options(DriverOptions options, std::optional<double> wait_for_worker,
                             std::optional<double> worker_timeout, bool allow_mixed_builds) {
  options.wait_for_worker = Seconds(wait_for_worker.value_or(options.wait_for_worker.count()));
  options.worker_timeout = Seconds(worker_timeout.value_or(options.worker_timeout.count()));
  options.allow_mixed_builds = allow_mixed_builds;
  return options;
}

Handle local(const nb::list& modules, int workers, int cpus, int max_calls, const nb::str& compiler,
             const nb::str& interpreter, const nb::list& import_path,
             std::optional<double> wait_for_worker, std::optional<double> worker_timeout) {
  LocalOptions options{texts(modules),
                       workers,
                       cpus,
                       max_calls,
                       text_from_python(compiler),
                       text_from_python(interpreter),
                       texts(import_path)};
  options.driver = driver_options(options.driver, wait_for_worker, worker_timeout, false);
  return Handle(without_gil([&] { return Cluster::local(options); }));
}

Handle connect(const nb::str& name, const nb::list& addresses, const nb::str& key_file,
               std::optional<double> wait_for_worker, std::optional<double> worker_timeout,
               bool allow_mixed_builds) {
  const std::string cluster = text_from_python(name);
  const ConnectOptions options{
      texts(addresses), text_from_python(key_file),
      driver_options({}, wait_for_worker, worker_timeout, allow_mixed_builds)};
  return Handle(without_gil([&] { return Cluster::connect(cluster, options); }));
}

Handle with_options(const Handle& handle, std::optional<int> cpus, std::optional<int> retries,
                    std::optional<bool> retry_exceptions, std::optional<double> timeout,
                    std::optional<double> run_timeout, std::optional<std::uint64_t> memory_bytes) {
  return Handle(
      handle.get().options({cpus, retries, retry_exceptions, std::optional<Seconds>(timeout),
                            std::optional<Seconds>(run_timeout), memory_bytes}));
}

/// `fingerprint` is of the signature that the caller has for the function, if it has one.
Task submit(const Handle& handle, std::string_view name, const nb::tuple& positional,
            const nb::dict& keywords, std::string_view fingerprint) {
  detail::Core& core = detail::Core::of(handle.get());
  const detail::PinnedFunction* function = core.pinned(name);
  function = function != nullptr ? function : without_gil([&] { return &core.pin(name); });
  const Signature& signature = function->signature;
  if (!fingerprint.empty() && fingerprint != function->fingerprint) {
    throw BuildMismatch("the workers have " + signature.text());
  }
  const auto convert = [&](nb::handle object, const Parameter* parameter) -> Value {
    // An argument that has no parameter is refused by its place or its name.
    return parameter != nullptr
               ? from_python(object, parameter->name, Elements::copied, parameter->type)
               : Value();
  };
  Arguments arguments;
  arguments.positional.reserve(signature.parameters.size());
  try {
    for (const nb::handle object : positional) {
      const std::size_t at = arguments.positional.size();
      arguments.positional.push_back(
          convert(object, at < signature.parameters.size() ? &signature.parameters[at] : nullptr));
    }
    for (const auto [key, object] : keywords) {
      const std::string keyword = text_from_python(key);
      arguments.keywords.push_back({keyword, convert(object, signature.find_parameter(keyword))});
    }
  } catch (const Error& error) {
    detail::raise(error.kind(), fmt::format("{}: argument {}", name, error.what()));
  }
  const wire::Payload encoded = detail::encode_arguments(signature, std::move(arguments));
  return {InThisProcess(detail::Core::call(handle.get(), *function, encoded)), encoded.size()};
}

nb::object workers_of(const Handle& handle) {
  List rows;
  for (const WorkerInfo& worker : without_gil([&] { return handle.get().workers(); })) {
    rows.emplace_back(Dict{{"address", worker.address},
                           {"problem", worker.problem},
                           {"id", worker.id},
                           {"host", worker.host},
                           {"pid", worker.pid},
                           {"cpus", worker.cpus},
                           {"busy_cpus", worker.busy_cpus},
                           {"queued", worker.queued},
                           {"drivers", worker.drivers},
                           {"finished", worker.finished}});
  }
  return to_python(rows);
}

nb::object functions_of(const Handle& handle) {
  List rows;
  for (const FunctionInfo& function : without_gil([&] { return handle.get().functions(); })) {
    rows.emplace_back(Dict{{"name", function.name},
                           {"signature", function.signature},
                           {"signature_fingerprint", function.signature_fingerprint},
                           {"build", function.build},
                           {"module", function.module},
                           {"is_kernel", function.is_kernel},
                           {"workers", to_value(function.workers)}});
  }
  return to_python(rows);
}

void bind_tasks(nb::module_& core) {
  nb::class_<Task>(core, "Task")
      .def_ro("argument_bytes", &Task::argument_bytes)
      .def("done", [](const Task& task) { return task.future.get().done(); })
      .def("wait", wait, nb::arg().none())
      .def("cancel", [](const Task& task) { return task.future.get().cancel(); })
      .def("cancelled", was_cancelled)
      .def("value", [](const Task& task) { return to_python(task.future.get().get()); })
      .def("record", record_of);
  nb::class_<detail::CompletionQueue>(core, "CompletionQueue")
      .def(nb::init<>())
      .def("watch", [](detail::CompletionQueue& queue, const Task& task,
                       std::size_t number) { queue.watch(task.future.get(), number); })
      .def("next", [](detail::CompletionQueue& queue) {
        return without_gil([&] { return queue.next(); });
      });
}

}  // namespace

void bind_cluster(nb::module_& core) {
  ::pthread_atfork(nullptr, nullptr, [] { ++forks; });
  bind_tasks(core);
  nb::class_<Handle>(core, "Cluster")
      .def_static("local", local)
      .def_static("connect", connect)
      .def("options", with_options)
      .def("submit", submit)
      .def("workers", workers_of)
      .def("functions", functions_of)
      .def("reload", [](const Handle& handle) { without_gil([&] { handle.get().reload(); }); })
      .def("close", [](const Handle& handle) { without_gil([&] { handle.get().close(); }); });
}

}  // namespace callsign::python
