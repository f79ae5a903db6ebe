#include <callsign/cluster.hpp>

#include "cluster/core.hpp"
#include "launch/launch.hpp"
#include "launch/local_workers.hpp"
#include "launch/stop_cluster.hpp"
#include "launch/sync.hpp"
#include "signature/native_check.hpp"
#include "text/wording.hpp"

#include <fmt/core.h>

namespace callsign {
namespace {

DriverOptions driver_of(const WorkerOptions& own_workers) {
  DriverOptions options = own_workers.driver;
  options.wait_for_worker = options.wait_for_worker.value_or(bounds::wait_for_own_worker);
  return options;
}

}  // namespace

Cluster Cluster::local(const WorkerOptions& options) {
  const transport::ClusterKey key = transport::ClusterKey::generate();
  const auto workers = std::make_shared<driver::LocalWorkers>(options, key);
  driver::WorkerSource source;
  for (const WorkerRecord& record : workers->records()) {
    source.addresses.push_back(record.address);
  }
  const auto core =
      std::make_shared<detail::Core>(key, std::move(source), driver_of(options), workers);
  core->meet_workers(driver::to_duration(options.driver.worker_timeout));
  core->require_worker({});
  return Cluster(core);
}

Cluster Cluster::up(const WorkerOptions& workers, const UpOptions& where) {
  const auto guard = where.cluster.empty() ? std::make_shared<driver::PrivateCluster>() : nullptr;
  const driver::Plan plan{workers, where, ClusterDirectory(guard ? guard->path() : where.cluster),
                          guard != nullptr};
  driver::launch(plan, [&](const std::string& text) { driver::tell(workers.driver, text); });
  const auto core = std::make_shared<detail::Core>(
      plan.directory.key(), driver::WorkerSource{{}, plan.directory}, driver_of(workers), guard);
  core->meet_workers(driver::to_duration(workers.driver.worker_timeout));
  // A name server may take a while to hear of new pods.
  core->require_worker_or_pool(
      std::chrono::seconds(std::holds_alternative<Kubernetes>(where.on) ? 60 : 0));
  return Cluster(core);
}

void Cluster::down(const std::string& name) {
  const driver::StopOutcome outcome = driver::stop_cluster(ClusterDirectory(name));
  if (!outcome.problems.empty()) {
    throw Unreachable(join(outcome.problems, "\n"));
  }
}

std::shared_ptr<detail::Core> detail::Core::connect(const std::string& name,
                                                    const ConnectOptions& options,
                                                    Purpose purpose) {
  const ClusterDirectory directory(name);
  for (const std::string& address : options.addresses) {
    if (transport::Address::parse(address).port == 0) {
      throw BadOption(fmt::format("the address '{}' has no port; write HOST:PORT", address));
    }
  }
  if (!options.addresses.empty() && options.key_file.empty() &&
      !std::filesystem::exists(directory.path())) {
    throw Unauthorized(
        fmt::format("there is no key in {}; name the workers' cluster or their key file",
                    directory.path().string()));
  }
  const transport::ClusterKey key =
      options.key_file.empty() ? directory.key() : read_key_file(options.key_file);
  driver::WorkerSource source{options.addresses,
                              options.addresses.empty() ? std::optional(directory) : std::nullopt};
  auto core = std::make_shared<Core>(key, std::move(source), options.driver, nullptr, purpose);
  core->meet_workers();
  return core;
}

Cluster Cluster::connect(const std::string& name, const ConnectOptions& options) {
  const auto core = detail::Core::connect(name, options, detail::Core::Purpose::calls);
  core->require_worker_or_pool();
  return Cluster(core);
}

Cluster Cluster::options(const CallOptions& options) const {
  if (options.cpus.value_or(1) < 1 || options.retries.value_or(0) < 0 ||
      options.restarts.value_or(0) < 0) {
    throw BadOption("cpus must be at least 1, and retries and restarts at least 0");
  }
  if (!(options.timeout.value_or(Seconds(1)) > Seconds(0)) ||
      !(options.run_timeout.value_or(Seconds(1)) > Seconds(0))) {
    throw BadOption("a timeout must be longer than 0 s; leave it out for none");
  }
  if (!(options.grace.value_or(Seconds(0)) >= Seconds(0))) {
    throw BadOption("grace must be at least 0 s");
  }
  Cluster other = *this;
  const auto take = [&](auto member) {
    if (options.*member) {
      other.options_.*member = options.*member;
    }
  };
  take(&CallOptions::cpus);
  take(&CallOptions::retries);
  take(&CallOptions::retry_exceptions);
  take(&CallOptions::timeout);
  take(&CallOptions::run_timeout);
  take(&CallOptions::memory_bytes);
  take(&CallOptions::gpus);
  take(&CallOptions::restarts);
  take(&CallOptions::grace);
  for (const auto& [name, amount] : options.resources) {
    other.options_.resources[name] = amount;
  }
  // So that a wrong amount is refused here.
  driver::TaskOptions::from(other.options_, {});
  return other;
}

Future<Value> Cluster::submit_with(std::string_view name, Arguments arguments) const {
  return Future<Value>::of_task(send(pin(name), std::move(arguments), false));
}

const detail::PinnedFunction& Cluster::pin(std::string_view name) const { return core_->pin(name); }

const detail::PinnedFunction& Cluster::pin(std::string_view name,
                                           const detail::NativeType& types) const {
  const detail::PinnedFunction& function = core_->pin(name);
  check_native_types(function.signature, types, Side::caller);
  return function;
}

detail::AnyFuture Cluster::send(const detail::PinnedFunction& function, Arguments arguments,
                                bool by_value) const {
  return detail::AnyFuture(
      detail::Core::call(*this, function, std::move(arguments), {.by_value = by_value}).state);
}

Stream Cluster::start_stream(std::string_view name, Arguments arguments) const {
  return detail::Core::stream_of(*this, detail::Core::call(*this, pin(name), std::move(arguments),
                                                           {detail::Calling::As::stream}));
}

Actor Cluster::start_actor(std::string_view name, Arguments arguments) const {
  const detail::PinnedFunction& constructor = pin(name);
  return detail::Core::actor_of(
      *this, constructor,
      detail::Core::call(*this, constructor, std::move(arguments), {detail::Calling::As::actor}));
}

Ref Cluster::put_value(const Value& value) const {
  const auto* ref = value.get_if<Ref>();
  return ref != nullptr ? *ref : core_->put(value, true, false);
}

Keyword Cluster::shared(const Keyword& given) const {
  return {given.name, core_->share(given.value, false)};
}

Tensor Cluster::allocate(DType dtype, Shape shape) const {
  return core_->allocate(dtype, std::move(shape));
}

std::vector<WorkerInfo> Cluster::workers() const { return core_->workers(); }

std::vector<FunctionInfo> Cluster::functions() const { return core_->functions(); }

void Cluster::reload(const ReloadOptions& options) const {
  if (!options.sync.empty()) {
    const std::optional<ClusterDirectory>& directory = core_->directory();
    if (!directory) {
      throw BadOption(
          "--sync finds the workers by their cluster's directory, so it can't go with --address or "
          "with local workers");
    }
    driver::sync_again(*directory, options,
                       [this](const std::string& text) { driver::tell(core_->options(), text); });
  } else if (!options.sync_include.empty()) {
    throw BadOption("--sync-include goes with --sync");
  }
  core_->reload();
}

void Cluster::close(const CloseOptions& options) const { core_->close(options); }

}  // namespace callsign
