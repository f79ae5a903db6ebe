#include "manifests.hpp"

#include "text/wording.hpp"
#include "text/words.hpp"

#include <fmt/core.h>

#include <cmath>

namespace callsign::driver {
namespace {

constexpr const char* mount_point = "/etc/callsign";
constexpr const char* bundle_mount_point = "/etc/callsign-code";

/// Kubernetes would replace $(NAME) in a command, and reads $$ as $.
std::string literal(const std::string& word) { return doubling('$', word); }

Dict resources_of(const WorkerOptions& workers) {
  Dict requests{{"cpu", std::to_string(std::max(workers.cpus, 1))}};
  Dict limits;
  if (workers.memory_bytes > 0) {
    requests.set("memory", in_mebibytes(workers.memory_bytes) + "Mi");
    limits.set("memory", requests.at("memory"));
  }
  if (workers.gpus.value_or(0) > 0) {
    limits.set("nvidia.com/gpu", std::to_string(*workers.gpus));
  }
  return {{"requests", requests}, {"limits", limits}};
}

Dict container_for(const Plan& plan, const std::string& image) {
  // A pod sees all of its node's CPUs, whatever it has asked for.
  const Words arguments =
      worker_arguments(plan, "pod") +
      script_arguments_flag(plan.workers, fmt::format("{}/{}", mount_point, plan.arguments_file)) +
      Words{fmt::format("--cpus={}", std::max(plan.workers.cpus, 1)),
            fmt::format("--gpus={}", plan.workers.gpus.value_or(0)),
            fmt::format("--listen=:{}", pod_port), fmt::format("--cluster={}", mount_point)};
  std::string script = fmt::format("export CALLSIGN_BULK_PORT={}\n", pod_port + 1) +
                       preparation(plan.where) + "exec callsign " + shell_line(arguments);
  List mounts(1, Dict{{"name", "cluster"}, {"mountPath", mount_point}, {"readOnly", true}});
  if (plan.delivery) {
    script.insert(
        0, fmt::format("{} <{}/bundle || exit\n{}",
                       shell_line(Bundle::unpack_command(pod_working_folder)), bundle_mount_point,
                       enter_copy(*plan.delivery, pod_working_folder)));
    mounts.emplace_back(
        Dict{{"name", "code"}, {"mountPath", bundle_mount_point}, {"readOnly", true}});
    mounts.emplace_back(Dict{{"name", "work"}, {"mountPath", pod_working_folder}});
  }
  // Hide GPUs that weren't requested: CUDA images ask for all, and NVIDIA's runtime obeys.
  const List variables(plan.workers.gpus.value_or(0) > 0 ? 0 : 1,
                       Dict{{"name", "NVIDIA_VISIBLE_DEVICES"}, {"value", "void"}});
  // A TCP probe is enough, since a worker listens only once its modules have loaded.
  const auto probe = [](int period, int failures) {
    return Dict{{"tcpSocket", Dict{{"port", pod_port}}},
                {"periodSeconds", period},
                {"failureThreshold", failures}};
  };
  const auto start_time = static_cast<int>((bounds::compile_time + bounds::load_time).count());
  return {{"name", "worker"},
          {"image", image},
          {"command", List{"bash", "-c", literal(script)}},
          {"env", variables},
          {"ports", List(1, Dict{{"containerPort", pod_port}})},
          {"resources", resources_of(plan.workers)},
          {"startupProbe", probe(1, start_time)},
          {"readinessProbe", probe(5, 2)},
          {"livenessProbe", probe(10, 6)},
          {"terminationMessagePolicy", "FallbackToLogsOnError"},
          {"securityContext", Dict{{"allowPrivilegeEscalation", false}}},
          {"volumeMounts", mounts}};
}

}  // namespace

std::string Manifests::service_address() const {
  return fmt::format("{}.{}.svc:{}", name, name_space, pod_port);
}

Dict Manifests::object(const char* version, const char* kind, const std::string& own_name,
                       const char* part, const Dict& contents) const {
  const Dict labels{{cluster_label, name}};
  return {{"apiVersion", version},
          {"kind", kind},
          {"metadata", Dict{{"name", own_name}, {"namespace", name_space}, {"labels", labels}}},
          {part, contents}};
}

std::string Manifests::config_map_name(const WorkingFolder& folder) const {
  return name + "-code-" + folder.name();
}

Dict Manifests::config_map(const Delivery& delivery) const {
  constexpr std::size_t most_bytes = mebibyte - kibibyte;
  const Bundle& bundle = *delivery.bundle;
  if (bundle.size() > most_bytes) {
    throw LimitExceeded(fmt::format(
        "cannot sync {}: compressed, it has {}, and a ConfigMap holds 1 MiB. Have git ignore the "
        "largest files, or put them in the image:{}",
        bundle.files().folder.string(), describe_bytes(bundle.size()),
        bundle.files().describe_largest()));
  }
  return object("v1", "ConfigMap", config_map_name(delivery.folder), "binaryData",
                {{"bundle", to_base64(bundle.contents())}});
}

Value Manifests::list(const Plan& plan, const std::string& image,
                      const std::string& key_text) const {
  const UpOptions& where = plan.where;
  if (image.empty()) {
    throw BadOption("Kubernetes needs an --image that holds callsign");
  }
  if (where.idle_timeout || !where.listen.empty() || !where.advertise.empty()) {
    throw BadOption(
        "--idle-timeout, --listen and --advertise don't go with Kubernetes: it restarts a worker "
        "that stops, and gives each its address");
  }
  const Dict of_cluster{{cluster_label, name}};
  const Dict of_group{{cluster_label, name}, {group_label, deployment}};
  List items;
  List volumes(1, Dict{{"name", "cluster"}, {"secret", Dict{{"secretName", name}}}});
  if (plan.delivery) {
    items.emplace_back(config_map(*plan.delivery));
    volumes.emplace_back(Dict{
        {"name", "code"}, {"configMap", Dict{{"name", config_map_name(plan.delivery->folder)}}}});
    volumes.emplace_back(Dict{{"name", "work"}, {"emptyDir", Dict()}});
  }
  constexpr double seconds_to_exit = 10;
  const double grace = where.drain_time.value_or(bounds::drain_time).count() + seconds_to_exit;
  const Dict pod{
      {"terminationGracePeriodSeconds", static_cast<std::int64_t>(std::ceil(std::min(grace, 1e9)))},
      {"automountServiceAccountToken", false},
      // Service links would add variables, such as CALLSIGN_CACHE_PORT, to the worker.
      {"enableServiceLinks", false},
      {"containers", List(1, container_for(plan, image))},
      {"volumes", volumes}};
  Dict secrets{{"key", key_text}, {"service", service_address()}};
  if (!plan.workers.script_arguments.empty()) {
    secrets.set(plan.arguments_file, plan.workers.script_arguments);
  }
  items.insert(
      items.end(),
      {object("v1", "Secret", name, "stringData", secrets),
       object("v1", "Service", name, "spec",
              {{"clusterIP", "None"},
               {"selector", of_cluster},
               {"ports", List(1, Dict{{"name", "callsign"}, {"port", pod_port}})}}),
       object("apps/v1", "Deployment", deployment, "spec",
              {{"replicas", plan.workers.workers},
               {"selector", Dict{{"matchLabels", of_group}}},
               {"template", Dict{{"metadata", Dict{{"labels", of_group}}}, {"spec", pod}}}})});
  return Dict{{"apiVersion", "v1"}, {"kind", "List"}, {"items", items}};
}

}  // namespace callsign::driver
