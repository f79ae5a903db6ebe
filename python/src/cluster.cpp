#include <callsign/cluster.hpp>

#include "cluster/core.hpp"
#include "cluster/descriptions.hpp"
#include "gil.hpp"
#include "tasks.hpp"
#include "values.hpp"

#include <fmt/core.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

namespace callsign::python {
namespace {

using ClusterHandle = InThisProcess<Cluster>;
using ActorHandle = InThisProcess<Actor>;
using Amounts = std::map<std::string, double>;
using detail::Core;

std::vector<std::string> texts(const nb::list& items) {
  std::vector<std::string> converted;
  for (const nb::handle item : items) {
    converted.push_back(text_from_python(item));
  }
  return converted;
}

DriverOptions driver_options(std::optional<double> wait_for_worker,
                             std::optional<double> worker_timeout, bool allow_mixed_builds,
                             bool show_output, const nb::str& timeline) {
  DriverOptions options;
  options.wait_for_worker = std::optional<Seconds>(wait_for_worker);
  options.worker_timeout = Seconds(worker_timeout.value_or(options.worker_timeout.count()));
  options.allow_mixed_builds = allow_mixed_builds;
  options.show_output = show_output;
  options.timeline = text_from_python(timeline);
  return options;
}

WorkerOptions worker_options(const nb::list& modules, int workers, int cpus,
                             std::optional<int> gpus, std::uint64_t memory_bytes,
                             const Amounts& resources, std::uint64_t store_bytes,
                             const nb::str& spill_directory, int max_calls, const nb::str& compiler,
                             std::optional<double> compile_timeout, const nb::str& interpreter,
                             const nb::list& import_path, const nb::list& programs,
                             const nb::list& metric_patterns, const DriverOptions& driver,
                             const std::string& script_arguments) {
  return {texts(modules),
          workers,
          cpus,
          gpus,
          memory_bytes,
          resources,
          store_bytes,
          text_from_python(spill_directory),
          max_calls,
          text_from_python(compiler),
          std::optional<Seconds>(compile_timeout),
          text_from_python(interpreter),
          texts(import_path),
          texts(programs),
          texts(metric_patterns),
          "",
          driver,
          script_arguments};
}

ClusterHandle local(const WorkerOptions& options) {
  return ClusterHandle(without_gil([&] { return Cluster::local(options); }));
}

/// `on` is a callsign.Ssh, Slurm or Kubernetes, or None.
decltype(UpOptions::on) launcher_of(nb::handle on) {
  const auto text = [&](const char* name) { return text_from_python(nb::str(on.attr(name))); };
  const auto words = [&](const char* name) { return texts(nb::list(on.attr(name))); };
  if (nb::hasattr(on, "hosts")) {
    return Ssh{text("hosts"),   nb::cast<bool>(on.attr("tunnel")),
               text("sync"),    nb::cast<bool>(on.attr("keep_partial")),
               text("command"), words("sync_include")};
  }
  if (nb::hasattr(on, "partition")) {
    return Slurm{text("partition"),
                 text("time"),
                 text("account"),
                 words("flags"),
                 nb::cast<std::optional<int>>(on.attr("min")),
                 nb::cast<std::optional<int>>(on.attr("max")),
                 text("sync"),
                 words("sync_include")};
  }
  if (nb::hasattr(on, "image")) {
    return Kubernetes{text("image"), text("namespace"), text("sync"), words("sync_include")};
  }
  return ThisHost();
}

ClusterHandle up(const WorkerOptions& workers, nb::handle on, const nb::str& cluster,
                 const nb::list& setup, const std::map<std::string, std::string>& environment,
                 const std::string& listen, const std::string& advertise,
                 const std::string& build_id, std::optional<double> drain_time,
                 std::optional<double> idle_timeout, std::optional<double> timeout) {
  const UpOptions where{launcher_of(on),
                        text_from_python(cluster),
                        texts(setup),
                        environment,
                        listen,
                        advertise,
                        build_id,
                        std::optional<Seconds>(drain_time),
                        std::optional<Seconds>(idle_timeout),
                        std::optional<Seconds>(timeout)};
  return ClusterHandle(without_gil([&] { return Cluster::up(workers, where); }));
}

void down(const nb::str& name) {
  const std::string cluster = text_from_python(name);
  const WithoutGil released;
  Cluster::down(cluster);
}

ClusterHandle connect(const nb::str& name, const nb::list& addresses, const nb::str& key_file,
                      const DriverOptions& driver) {
  const std::string cluster = text_from_python(name);
  const ConnectOptions options{texts(addresses), text_from_python(key_file), driver};
  return ClusterHandle(without_gil([&] { return Cluster::connect(cluster, options); }));
}

ClusterHandle with_options(const ClusterHandle& handle, std::optional<int> cpus,
                           std::optional<int> retries, std::optional<bool> retry_exceptions,
                           std::optional<double> timeout, std::optional<double> run_timeout,
                           std::optional<std::uint64_t> memory_bytes, std::optional<double> gpus,
                           const Amounts& resources, std::optional<int> restarts,
                           std::optional<double> grace) {
  return ClusterHandle(
      handle.get().options({cpus, retries, retry_exceptions, std::optional<Seconds>(timeout),
                            std::optional<Seconds>(run_timeout), memory_bytes, gpus, resources,
                            restarts, std::optional<Seconds>(grace)}));
}

/// `fingerprint` is of the signature that the caller has for the function, if it has one.
const detail::PinnedFunction& pin(const Cluster& cluster, std::string_view name,
                                  std::string_view fingerprint) {
  Core& core = Core::of(cluster);
  const detail::PinnedFunction* function = core.pinned(name);
  function = function != nullptr ? function : without_gil([&] { return &core.pin(name); });
  if (!fingerprint.empty() && fingerprint != function->fingerprint) {
    throw BuildMismatch("the workers have " + function->signature.text());
  }
  return *function;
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
    names.push_back(parameter.name);
  }
  return names;
}

Value convert(const Signature& signature, nb::handle object, const Parameter* parameter) {
  try {
    // An argument that has no parameter is refused by its place or its name.
    return parameter != nullptr
               ? from_python(object, parameter->name, Elements::borrowed, parameter->type)
               : Value();
  } catch (const Error& error) {
    detail::raise(error.kind(), fmt::format("{}: argument {}", signature.name, error.what()));
  }
}

const Parameter* parameter_at(const Signature& signature, std::size_t position) {
  return position < signature.parameters.size() ? &signature.parameters[position] : nullptr;
}

detail::Call call(const Cluster& cluster, const detail::PinnedFunction& function,
                  const nb::tuple& positional, const nb::dict& keywords, detail::Calling how) {
  const Signature& signature = function.signature;
  Arguments arguments;
  arguments.positional.reserve(signature.parameters.size());
  for (const nb::handle object : positional) {
    arguments.positional.push_back(
        convert(signature, object, parameter_at(signature, arguments.positional.size())));
  }
  for (const auto [key, object] : keywords) {
    const std::string keyword = text_from_python(key);
    arguments.keywords.push_back(
        {keyword, convert(signature, object, signature.find_parameter(keyword))});
  }
  how.must_copy = true;
  return Core::call(cluster, function, std::move(arguments), how);
}

Task submit(const ClusterHandle& handle, std::string_view name, const nb::tuple& positional,
            const nb::dict& keywords, std::string_view fingerprint, const ActorHandle* actor,
            bool as_stream, bool by_value) {
  const Cluster& cluster = handle.get();
  const detail::Calling how{as_stream ? detail::Calling::As::stream : detail::Calling::As::call,
                            by_value, false, actor != nullptr ? &actor->get() : nullptr};
  const detail::Call made =
      call(cluster, pin(cluster, name, fingerprint), positional, keywords, how);
  return Task(made.state, made.argument_bytes);
}

ActorHandle start_actor(const ClusterHandle& handle, std::string_view name,
                        const nb::tuple& positional, const nb::dict& keywords,
                        std::string_view fingerprint) {
  const Cluster& cluster = handle.get();
  const detail::PinnedFunction& constructor = pin(cluster, name, fingerprint);
  return ActorHandle(Core::actor_of(
      cluster, constructor,
      call(cluster, constructor, positional, keywords, {detail::Calling::As::actor})));
}

Ref put(const ClusterHandle& handle, nb::handle object) {
  const Value value = from_python(object, "value", Elements::borrowed);
  const auto* ref = value.get_if<Ref>();
  return ref != nullptr
             ? *ref
             : without_gil([&] { return Core::of(handle.get()).put(value, true, true); });
}

/// An argument that every call of a map gets, converted and copied once. `place` is its position
/// or its name.
Shared share(const ClusterHandle& handle, std::string_view name, nb::handle place,
             nb::handle object) {
  const Signature& signature = pin(handle.get(), name, "").signature;
  const Value value = convert(signature, object,
                              nb::isinstance<nb::str>(place)
                                  ? signature.find_parameter(text_from_python(place))
                                  : parameter_at(signature, nb::cast<std::size_t>(place)));
  return {without_gil([&] { return Core::of(handle.get()).share(value, true); })};
}

nb::object allocate(const ClusterHandle& handle, int dtype, const Shape& shape) {
  return to_array(handle.get().allocate(static_cast<DType>(dtype), shape));
}

void finish_work(const ClusterHandle& handle) {
  const WithoutGil released;
  Core::of(handle.get()).finish_work();
}

void close_cluster(const ClusterHandle& handle, bool cancel, bool keep_results) {
  const WithoutGil released;
  Core::of(handle.get())
      .close({cancel}, keep_results ? Core::KeepResults::yes : Core::KeepResults::no);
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
  nb::class_<ActorHandle>(core, "Actor").def("release", [](const ActorHandle& actor) {
    actor.get().release();
  });
  const nb::class_<WorkerOptions> options(core, "WorkerOptions");
  core.def("worker_options", worker_options);
  const nb::class_<DriverOptions> of_driver(core, "DriverOptions");
  core.def("driver_options", driver_options);
  nb::class_<ClusterHandle>(core, "Cluster")
      .def_static("local", local)
      .def_static("up", up, arg(), arg().none(), arg(), arg(), arg(), arg(), arg(), arg(),
                  arg().none(), arg().none(), arg().none())
      .def_static("down", down)
      .def_static("connect", connect)
      .def("options", with_options)
      .def("submit", submit, arg(), arg(), arg(), arg(), arg().none(), arg(), arg())
      .def("actor", start_actor)
      .def("sources", sources_of)
      .def("parameters", parameters_of)
      .def("put", put, arg().none())
      .def("share", share, arg(), arg(), arg().none())
      .def("allocate", allocate)
      .def("workers", rows_of<&Cluster::workers>)
      .def("functions", rows_of<&Cluster::functions>)
      .def("reload",
           [](const ClusterHandle& handle, const nb::str& sync, const nb::list& include) {
             const ReloadOptions asked{text_from_python(sync), texts(include)};
             without_gil([&] { handle.get().reload(asked); });
           })
      .def("finish_work", finish_work)
      .def("close", close_cluster);
}

}  // namespace callsign::python
