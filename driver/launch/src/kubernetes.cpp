#include "kubernetes.hpp"

#include "manifests.hpp"
#include "os/file.hpp"
#include "os/host.hpp"
#include "os/subprocess.hpp"
#include "text/digest.hpp"
#include "text/json.hpp"
#include "text/wording.hpp"

#include <fmt/core.h>

#include <fstream>

namespace callsign::driver {
namespace {

namespace fs = std::filesystem;

/// Follows `keys` through nested dicts. Returns none if a key is missing.
Value dig(const Value& value, std::initializer_list<const char*> keys) {
  const Value* at = &value;
  for (const char* key : keys) {
    const auto* dict = at->get_if<Dict>();
    if ((at = dict != nullptr ? dict->find(key) : nullptr) == nullptr) {
      return {};
    }
  }
  return *at;
}

std::string text_at(const Value& value, std::initializer_list<const char*> keys) {
  const Value found = dig(value, keys);
  return found.get_if<std::string>() != nullptr ? found.as<std::string>() : "";
}

List list_at(const Value& value, std::initializer_list<const char*> keys) {
  const Value found = dig(value, keys);
  return found.items() != nullptr ? *found.items() : List();
}

/// Where a cluster's Kubernetes objects are. This is saved in the cluster's directory, so that
/// `down` finds them even if kubectl's context has changed.
struct KubeTarget {
  std::string context;
  std::string name_space;
  std::string name;
  int deployments = 0;
  /// ConfigMaps are touched only if this is set, so other users need no rights to them.
  bool has_bundles = false;

  static fs::path file_of(const ClusterDirectory& directory) {
    return directory.path() / "kubernetes.json";
  }

  static std::optional<KubeTarget> read(const ClusterDirectory& directory) {
    if (std::error_code ignored; !fs::exists(file_of(directory), ignored)) {
      return std::nullopt;
    }
    const Value fields = parse_json(os::read_file(file_of(directory), mebibyte)).value_or(Value());
    if (dig(fields, {"format"}) != Value(1)) {
      throw BadFile(file_of(directory).string() + " is not of format 1");
    }
    return {{text_at(fields, {"context"}), text_at(fields, {"namespace"}),
             text_at(fields, {"name"}), fields.at("deployments").as<int>(),
             dig(fields, {"bundles"}) == Value(true)}};
  }

  void write(const ClusterDirectory& directory) const {
    os::replace_file(file_of(directory), to_json(Dict{{"format", 1},
                                                      {"context", context},
                                                      {"namespace", name_space},
                                                      {"name", name},
                                                      {"deployments", deployments},
                                                      {"bundles", has_bundles}}));
  }

  std::string selector() const { return cluster_label + ("=" + name); }

  Words kubectl() const {
    return Words{"kubectl"} + (context.empty() ? Words() : Words{"--context=" + context}) +
           Words{"--namespace=" + name_space};
  }

  /// Applies server-side, so that the key is not copied into an annotation.
  Words apply() const { return kubectl() + Words{"apply", "--server-side", "--filename=-"}; }

  List get(const char* kind, const std::string& labels) const {
    const std::string answer = run_command(
        "kubectl", kubectl() + Words{"get", kind, "--selector=" + labels, "--output=json"});
    return list_at(parse_json(answer).value_or(Value()), {"items"});
  }

  Manifests next() const { return {name, name_space, fmt::format("{}-{}", name, deployments + 1)}; }
};

/// Two users' clusters may share a name and namespace, so add a digest of the host and directory.
std::string name_for(const ClusterDirectory& directory) {
  std::string name = (directory.path() / "").parent_path().filename().string().substr(0, 24);
  for (char& letter : name) {
    letter = std::isalnum(static_cast<unsigned char>(letter)) != 0
                 ? static_cast<char>(std::tolower(letter))
                 : '-';
  }
  return fmt::format("callsign-{}-{}", name,
                     digest({os::host_name(), directory.path().native()}).substr(0, 6));
}

KubeTarget target_for(const Plan& plan, const Kubernetes& kubernetes) {
  if (const std::optional<KubeTarget> known = KubeTarget::read(plan.directory)) {
    if (!kubernetes.name_space.empty() && kubernetes.name_space != known->name_space) {
      throw BadOption("this cluster's workers are in the namespace " + known->name_space);
    }
    return *known;
  }
  Value settings;
  try {
    settings = parse_json(run_command("kubectl",
                                      {"kubectl", "config", "view", "--minify", "--output=json"}))
                   .value_or(Value());
  } catch (const Unreachable&) {
    // There is no context: in a pod, or for a dry run.
  }
  std::string name_space = kubernetes.name_space;
  for (const Value& context : list_at(settings, {"contexts"})) {
    name_space = name_space.empty() ? text_at(context, {"context", "namespace"}) : name_space;
  }
  if (name_space.empty() && settings.is_none()) {
    std::ifstream("/var/run/secrets/kubernetes.io/serviceaccount/namespace") >> name_space;
  }
  return {text_at(settings, {"current-context"}), name_space.empty() ? "default" : name_space,
          name_for(plan.directory)};
}

struct PodState {
  bool is_ready = false;
  /// The pod won't recover by itself.
  bool has_failed = false;
  std::string reason{};
};

PodState state_of(const Value& pod) {
  PodState state;
  for (const Value& condition : list_at(pod, {"status", "conditions"})) {
    const bool holds = text_at(condition, {"status"}) == "True";
    state.is_ready = state.is_ready || (text_at(condition, {"type"}) == "Ready" && holds);
    if (text_at(condition, {"type"}) == "PodScheduled" && !holds) {
      state.reason = text_at(condition, {"message"});
    }
  }
  for (const Value& container : list_at(pod, {"status", "containerStatuses"})) {
    const std::string waits_for = text_at(container, {"state", "waiting", "reason"});
    if (waits_for.ends_with("BackOff") || waits_for.ends_with("Error") ||
        waits_for == "InvalidImageName" || waits_for == "ErrImageNeverPull") {
      state.has_failed = true;
      state.reason = waits_for +
                     indented_tail(text_at(container, {"state", "waiting", "message"})) +
                     indented_tail(text_at(container, {"lastState", "terminated", "message"}));
    }
  }
  return state;
}

/// Returns why the Deployment can't create its pods, such as a quota.
std::string why_no_pods(const KubeTarget& target, const Manifests& manifests) {
  std::string lines;
  for (const Value& deployment : target.get("deployments", target.selector())) {
    for (const Value& condition : list_at(deployment, {"status", "conditions"})) {
      if (text_at(deployment, {"metadata", "name"}) == manifests.deployment &&
          text_at(condition, {"type"}) == "ReplicaFailure") {
        lines += "\n  " + text_at(condition, {"message"});
      }
    }
  }
  return lines;
}

std::vector<WorkerRecord> await_pods(const KubeTarget& target, const Manifests& manifests,
                                     int count, Time deadline, const Say& say) {
  for (std::string said;; pause_briefly(std::chrono::seconds(1))) {
    std::vector<WorkerRecord> ready;
    std::string lines;
    bool any_has_failed = false;
    const List pods = target.get("pods", group_label + ("=" + manifests.deployment));
    for (const Value& pod : pods) {
      const PodState state = state_of(pod);
      const std::string name = text_at(pod, {"metadata", "name"});
      if (!text_at(pod, {"metadata", "deletionTimestamp"}).empty()) {
        continue;
      }
      if (state.is_ready) {
        ready.push_back(
            {name, transport::Address{text_at(pod, {"status", "podIP"}), pod_port}.text()});
      } else if (!state.reason.empty()) {
        lines += fmt::format("\n  pod {}: {}", name, state.reason);
      }
      any_has_failed = any_has_failed || state.has_failed;
    }
    if (std::ssize(ready) >= count) {
      return ready;
    }
    lines += std::ssize(pods) < count ? why_no_pods(target, manifests) : "";
    if (any_has_failed || Clock::now() > deadline) {
      throw Unreachable(fmt::format("only {} of {} are ready, so all are deleted{}", ready.size(),
                                    counted(static_cast<std::uint64_t>(count), "pod"),
                                    abridge(lines, bounds::max_error_bytes)));
    }
    if (std::exchange(said, lines) != lines && !lines.empty()) {
      say("pods are pending:" + abridge(lines, kibibyte));
    }
  }
}

}  // namespace

Words KubernetesLauncher::describe(const Plan& plan) const {
  const KubeTarget target = target_for(plan, kubernetes_);
  return {with_input(
      target.apply(),
      to_json(target.next().list(plan, kubernetes_.image, "(the cluster's key)")) + "\n")};
}

std::vector<WorkerRecord> KubernetesLauncher::launch(const Plan& plan, Time deadline,
                                                     const Say& say) const {
  KubeTarget target = target_for(plan, kubernetes_);
  const Manifests manifests = target.next();
  // Query first: if kubectl or its server is missing, this throws before leaving files for `down`.
  const bool is_first = target.get("deployments", target.selector()).empty();
  ++target.deployments;
  if (plan.delivery) {
    target.has_bundles = true;
    say(plan.delivery->bundle->describe(std::string(pod_working_folder) + " in each pod"));
  }
  target.write(plan.directory);
  try {
    run_command("kubectl", target.apply(),
                to_json(manifests.list(plan, kubernetes_.image, plan.directory.key().text())));
    std::vector<WorkerRecord> pods =
        await_pods(target, manifests, plan.workers.workers, deadline, say);
    os::replace_file(plan.directory.path() / "service", manifests.service_address() + "\n");
    say(fmt::format("a driver's pod can mount the Secret {} as its cluster's directory",
                    target.name));
    return pods;
  } catch (...) {
    try {
      if (is_first) {
        delete_from_kubernetes(plan.directory);
      } else {
        run_command("kubectl",
                    target.kubectl() +
                        Words{"delete", "deployment", manifests.deployment, "--ignore-not-found"});
      }
    } catch (const Unreachable& error) {
      say(fmt::format("cannot delete {}; `callsign down` tries again: {}", manifests.deployment,
                      error.what()));
    }
    throw;
  }
}

bool has_bundle_on_kubernetes(const ClusterDirectory& directory, const WorkingFolder& folder) {
  const std::optional<KubeTarget> target = KubeTarget::read(directory);
  return target && target->has_bundles &&
         !run_command("kubectl", target->kubectl() + Words{"get", "configmap",
                                                           target->next().config_map_name(folder),
                                                           "--ignore-not-found", "--output=name"})
              .empty();
}

std::map<std::string, Words> replace_bundle_on_kubernetes(const ClusterDirectory& directory,
                                                          const Delivery& delivery) {
  const KubeTarget target = KubeTarget::read(directory).value_or(KubeTarget());
  run_command("kubectl", target.apply(), to_json(target.next().config_map(delivery)));
  const std::string config_map = target.next().config_map_name(delivery.folder);
  std::map<std::string, Words> commands;
  for (const Value& pod : target.get("pods", target.selector())) {
    const std::string name = text_at(pod, {"metadata", "name"});
    for (const Value& volume : list_at(pod, {"spec", "volumes"})) {
      if (text_at(volume, {"configMap", "name"}) == config_map &&
          text_at(pod, {"status", "phase"}) == "Running" &&
          text_at(pod, {"metadata", "deletionTimestamp"}).empty()) {
        commands["pod " + name] = target.kubectl() +
                                  Words{"exec", "--stdin", name, "--container=worker", "--"} +
                                  Bundle::unpack_command(pod_working_folder);
      }
    }
  }
  return commands;
}

std::size_t delete_from_kubernetes(const ClusterDirectory& directory) {
  const std::optional<KubeTarget> target = KubeTarget::read(directory);
  if (!target) {
    return 0;
  }
  const std::string selector = target->selector();
  std::size_t workers = 0;
  for (const Value& deployment : target->get("deployments", selector)) {
    workers += dig(deployment, {"spec", "replicas"}).as<std::size_t>();
  }
  run_command("kubectl", target->kubectl() + Words{"delete",
                                                   target->has_bundles
                                                       ? "deployments,services,secrets,configmaps"
                                                       : "deployments,services,secrets",
                                                   "--selector=" + selector});
  fs::remove(directory.path() / "service");
  fs::remove(KubeTarget::file_of(directory));
  return workers;
}

}  // namespace callsign::driver
