#include <callsign/cluster.hpp>

#include "api/descriptions.hpp"
#include "calls.hpp"
#include "gil.hpp"

#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

namespace callsign::python {
namespace {

using driver::CallMode;
using driver::Driver;
using driver::SubmittedCall;

/// Reads the options that the Python package has checked, from a dict by their names.
class Options {
 public:
  explicit Options(nb::handle given) : given_(given) {}

  /// Leaves the field as it is if the option is None.
  template <class Field>
  const Options& take(const char* name, Field& field) const {
    if (const nb::object value = given_[name]; !value.is_none()) {
      read(value, field);
    }
    return *this;
  }

 private:
  template <class Field>
  static void read(nb::handle value, Field& field) {
    if constexpr (requires { field.has_value(); }) {
      read(value, field.emplace());
    } else if constexpr (std::is_convertible_v<Field, std::string>) {
      field = text_from_python(value);
    } else if constexpr (std::is_same_v<Field, Seconds>) {
      field = Seconds(nb::cast<double>(value));
    } else if constexpr (std::is_same_v<Field, std::vector<std::string>>) {
      for (const nb::handle item : value) {
        field.push_back(text_from_python(item));
      }
    } else {
      field = nb::cast<Field>(value);
    }
  }

  nb::handle given_;
};

DriverOptions driver_options(const Options& given) {
  DriverOptions to;
  given.take("wait_for_worker", to.wait_for_worker).take("worker_timeout", to.worker_timeout);
  given.take("allow_mixed_builds", to.allow_mixed_builds).take("show_output", to.show_output);
  given.take("timeline", to.timeline).take("results", to.results);
  return to;
}

WorkerOptions worker_options(const Options& given) {
  WorkerOptions to{.driver = driver_options(given)};
  given.take("modules", to.modules).take("workers", to.workers).take("max_calls", to.max_calls);
  given.take("cpus", to.cpus).take("gpus", to.gpus).take("memory_bytes", to.memory_bytes);
  given.take("resources", to.resources).take("store_bytes", to.store_bytes);
  given.take("spill_directory", to.spill_directory).take("compiler", to.compiler);
  given.take("compile_timeout", to.compile_timeout).take("python", to.python);
  given.take("import_path", to.import_path).take("script_arguments", to.script_arguments);
  given.take("programs", to.programs).take("metric_patterns", to.metric_patterns);
  return to;
}

/// `on` has the fields of a callsign.Ssh, Slurm or Kubernetes, or none.
decltype(UpOptions::on) launcher_of(const nb::dict& on) {
  const Options given(on);
  const auto with_sync = [&](auto& to) {
    given.take("sync", to.sync).take("sync_include", to.sync_include);
    return to;
  };
  if (Ssh to; on.contains("hosts")) {
    given.take("hosts", to.hosts).take("tunnel", to.tunnel).take("command", to.command);
    given.take("keep_partial", to.keep_partial);
    return with_sync(to);
  }
  if (Slurm to; on.contains("partition")) {
    given.take("partition", to.partition).take("time", to.time).take("account", to.account);
    given.take("flags", to.flags).take("min", to.min).take("max", to.max);
    return with_sync(to);
  }
  if (Kubernetes to; on.contains("image")) {
    given.take("image", to.image).take("namespace", to.name_space);
    return with_sync(to);
  }
  return ThisHost();
}

ClusterHandle local(const nb::dict& workers) {
  const WorkerOptions options = worker_options(Options(workers));
  return ClusterHandle(without_gil([&] { return Cluster::local(options); }));
}

ClusterHandle up(const nb::dict& workers, const nb::dict& on, const nb::kwargs& where) {
  const WorkerOptions options = worker_options(Options(workers));
  const Options given(where);
  UpOptions to{launcher_of(on)};
  given.take("cluster", to.cluster).take("setup", to.setup).take("env", to.environment);
  given.take("listen", to.listen).take("advertise", to.advertise).take("build_id", to.build_id);
  given.take("drain_time", to.drain_time).take("idle_timeout", to.idle_timeout);
  given.take("timeout", to.timeout);
  return ClusterHandle(without_gil([&] { return Cluster::up(options, to); }));
}

void down(const nb::str& name) {
  const std::string cluster = text_from_python(name);
  const WithoutGil released;
  Cluster::down(cluster);
}

ClusterHandle connect(const nb::str& name, const nb::kwargs& options) {
  const std::string cluster = text_from_python(name);
  ConnectOptions to{.driver = driver_options(Options(options))};
  Options(options).take("addresses", to.addresses).take("key_file", to.key_file);
  return ClusterHandle(without_gil([&] { return Cluster::connect(cluster, to); }));
}

ClusterHandle with_options(const ClusterHandle& handle, const nb::kwargs& options) {
  const Options given(options);
  CallOptions to;
  given.take("cpus", to.cpus).take("gpus", to.gpus).take("memory_bytes", to.memory_bytes);
  given.take("resources", to.resources).take("retries", to.retries).take("restarts", to.restarts);
  given.take("retry_exceptions", to.retry_exceptions).take("grace", to.grace);
  given.take("timeout", to.timeout).take("run_timeout", to.run_timeout);
  given.take("priority", to.priority).take("fresh_process", to.fresh_process);
  given.take("ranks", to.ranks).take("replicas", to.replicas).take("cache", to.cache);
  return ClusterHandle(handle.get().options(to));
}

void reload(const ClusterHandle& handle, const nb::kwargs& options) {
  ReloadOptions to;
  Options(options).take("sync", to.sync).take("sync_include", to.sync_include);
  without_gil([&] { handle.get().reload(to); });
}

nb::dict sources_of(const ClusterHandle& handle, std::string_view name,
                    std::string_view fingerprint) {
  nb::dict files;
  if (const auto& sources = pin(handle.get(), name, fingerprint).sources) {
    for (const auto& [path, digest] : *sources) {
      files[text_to_python(path)] = digest;
    }
  }
  return files;
}

std::vector<std::string> parameters_of(const ClusterHandle& handle, std::string_view name) {
  std::vector<std::string> names;
  for (const Parameter& parameter : pin(handle.get(), name, "").signature.parameters) {
    names.push_back(parameter.gathers == Parameter::Gathers::nothing ? parameter.name : "");
  }
  return names;
}

SubmittedCall call(const Cluster& cluster, const detail::PinnedFunction& function,
                   const nb::tuple& positional, const nb::dict& keywords, CallMode how) {
  how.must_copy = true;
  return Driver::call(cluster, function, arguments_of(function.signature, positional, keywords),
                      how);
}

PythonJob detach(const ClusterHandle& handle, const nb::str& job, std::string_view name,
                 const nb::tuple& positional, const nb::dict& keywords,
                 std::string_view fingerprint) {
  const std::string job_name = text_from_python(job);
  const Arguments arguments =
      arguments_of(pin(handle.get(), name, fingerprint).signature, positional, keywords);
  return PythonJob(
      without_gil([&] { return handle.get().detach_with(job_name, name, arguments); }));
}

Task submit(const ClusterHandle& handle, std::string_view name, const nb::tuple& positional,
            const nb::dict& keywords, std::string_view fingerprint, const ActorHandle* actor,
            bool as_stream, bool by_value) {
  const Cluster& cluster = handle.get();
  const CallMode how{as_stream ? CallMode::As::stream : CallMode::As::call, by_value, false,
                     actor != nullptr ? &actor->get() : nullptr};
  return Task(call(cluster, pin(cluster, name, fingerprint), positional, keywords, how).state);
}

ActorHandle start_actor(const ClusterHandle& handle, std::string_view name,
                        const nb::tuple& positional, const nb::dict& keywords,
                        std::string_view fingerprint) {
  const Cluster& cluster = handle.get();
  const detail::PinnedFunction& constructor = pin(cluster, name, fingerprint);
  return ActorHandle(Driver::actor_of(
      cluster, constructor.signature.name,
      call(cluster, constructor, positional, keywords, {CallMode::As::actor}).state));
}

/// For an actor that a task has been given.
ActorHandle adopt_actor(const ClusterHandle& handle, const std::string& name,
                        const Ref& constructor) {
  return ActorHandle(
      Driver::actor_of(handle.get(), name, Driver::of(handle.get()).future_of(constructor)));
}

Task task_of(const ClusterHandle& handle, const Ref& ref) {
  return Task(Driver::of(handle.get()).future_of(ref));
}

std::uint64_t count_cpus(const ClusterHandle& handle) {
  return without_gil([&] { return Driver::of(handle.get()).count_cpus(); });
}

Ref put(const ClusterHandle& handle, nb::handle object) {
  const Value value = from_python(object, "value", Elements::borrowed);
  const auto* ref = value.get_if<Ref>();
  return ref != nullptr
             ? *ref
             : without_gil([&] { return Driver::of(handle.get()).put(value, true, true); });
}

/// An argument that every call of a map gets, converted and copied once. `place` is its position
/// or its name.
Shared share(const ClusterHandle& handle, std::string_view name, nb::handle place,
             nb::handle object) {
  const Signature& signature = pin(handle.get(), name, "").signature;
  const Value value = convert(signature, object,
                              nb::isinstance<nb::str>(place)
                                  ? signature.parameter_for(text_from_python(place))
                                  : signature.parameter_for(nb::cast<std::size_t>(place)));
  return {without_gil([&] { return Driver::of(handle.get()).share(value, true); })};
}

nb::object allocate(const ClusterHandle& handle, int dtype, const Shape& shape) {
  return to_array(handle.get().allocate(static_cast<DType>(dtype), shape));
}

void finish_work(const ClusterHandle& handle) {
  const WithoutGil released;
  Driver::of(handle.get()).finish_work();
}

void close_cluster(const ClusterHandle& handle, bool cancel, bool keep_results) {
  const WithoutGil released;
  Driver::of(handle.get()).close({cancel}, keep_results);
}

template <auto Member>
nb::object rows_of(const ClusterHandle& handle) {
  List rows;
  for (const auto& info : without_gil([&] { return (handle.get().*Member)(); })) {
    rows.emplace_back(driver::as_dict(info));
  }
  return to_python(rows);
}

}  // namespace

void bind_cluster(nb::module_& core) {
  using nb::arg;
  const nb::class_<Shared> shared(core, "Shared");
  nb::class_<ActorHandle>(core, "Actor")
      .def("release", [](const ActorHandle& actor) { actor.get().release(); })
      .def("handle", [](const ActorHandle& actor) { return Shared{actor.get()}; });
  nb::class_<ClusterHandle>(core, "Cluster")
      .def_static("local", local)
      .def_static("up", up)
      .def_static("down", down)
      .def_static("connect", connect)
      .def("options", with_options)
      .def("submit", submit, arg(), arg(), arg(), arg(), arg().none(), arg(), arg())
      .def("actor", start_actor)
      .def("detach", detach)
      .def("adopt_actor", adopt_actor)
      .def("task_of", task_of)
      .def("count_cpus", count_cpus)
      .def("sources", sources_of)
      .def("parameters", parameters_of)
      .def("put", put, arg().none())
      .def("share", share, arg(), arg(), arg().none())
      .def("allocate", allocate)
      .def("workers", rows_of<&Cluster::workers>)
      .def("functions", rows_of<&Cluster::functions>)
      .def("reload", reload)
      .def("finish_work", finish_work)
      .def("close", close_cluster);
}

}  // namespace callsign::python
