#include <callsign/cluster.hpp>

#include "client/driver.hpp"
#include "client/job_handle.hpp"
#include "client/notice.hpp"
#include "launch/launch.hpp"
#include "launch/local_workers.hpp"
#include "launch/stop_cluster.hpp"
#include "launch/sync.hpp"
#include "signature/native_check.hpp"
#include "text/wording.hpp"

#include <fmt/core.h>

namespace callsign {
namespace {

using driver::Driver;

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
  Cluster cluster(std::make_shared<Driver>(key, std::move(source), driver_of(options), workers));
  cluster.driver_->await_workers(to_duration(options.driver.worker_timeout));
  return cluster;
}

Cluster Cluster::up(const WorkerOptions& workers, const UpOptions& where) {
  const auto guard = where.cluster.empty() ? std::make_shared<driver::PrivateCluster>() : nullptr;
  const driver::Plan plan{workers, where, ClusterDirectory(guard ? guard->path() : where.cluster),
                          guard != nullptr};
  driver::launch(plan, [&](const std::string& text) { driver::tell(workers.driver, text); });
  Cluster cluster(std::make_shared<Driver>(
      plan.directory.key(), driver::WorkerSource{{}, plan.directory}, driver_of(workers), guard));
  // A name server may take a while to hear of new pods.
  const std::chrono::seconds limit(std::holds_alternative<Kubernetes>(where.on) ? 60 : 0);
  cluster.driver_->await_workers(to_duration(workers.driver.worker_timeout), limit);
  return cluster;
}

void Cluster::down(const std::string& name) {
  const driver::StopOutcome outcome = driver::stop_cluster(ClusterDirectory(name));
  if (!outcome.problems.empty()) {
    throw Unreachable(join(outcome.problems, "\n"));
  }
}

Cluster Cluster::connect(const std::string& name, const ConnectOptions& options) {
  const auto [key, source] = driver::locate_cluster(name, options);
  Cluster cluster(std::make_shared<Driver>(key, source, options.driver));
  try {
    cluster.driver_->await_workers(std::chrono::seconds(2));
  } catch (const Unreachable&) {
    if (!source.directory || JobStore(source.directory->path()).all().empty()) {
      throw;
    }
    cluster.driver_->put_off_awaiting_workers();
  }
  return cluster;
}

Cluster Cluster::options(const CallOptions& options) const {
  return Driver::with_options(*this, options);
}

Future<Value> Cluster::submit_with(std::string_view name, Arguments arguments) const {
  return Future<Value>::of_task(send(pin(name), std::move(arguments), false));
}

const detail::PinnedFunction& Cluster::pin(std::string_view name) const {
  return driver_->pin(name);
}

const detail::PinnedFunction& Cluster::pin(std::string_view name,
                                           const detail::NativeType& types) const {
  const detail::PinnedFunction& function = driver_->pin(name);
  check_native_types(function.signature, types, Side::caller);
  return function;
}

detail::AnyFuture Cluster::send(const detail::PinnedFunction& function, Arguments arguments,
                                bool by_value) const {
  return detail::AnyFuture(
      Driver::call(*this, function, std::move(arguments), {.by_value = by_value}).state);
}

Stream Cluster::start_stream(std::string_view name, Arguments arguments) const {
  return Driver::stream_of(
      *this, Driver::call(*this, pin(name), std::move(arguments), {driver::CallMode::As::stream}));
}

Actor Cluster::start_actor(std::string_view name, Arguments arguments) const {
  const detail::PinnedFunction& constructor = pin(name);
  return Driver::actor_of(
      *this, constructor.signature.name,
      Driver::call(*this, constructor, std::move(arguments), {driver::CallMode::As::actor}).state);
}

Ref Cluster::put_value(const Value& value) const {
  const auto* ref = value.get_if<Ref>();
  return ref != nullptr ? *ref : driver_->put(value, true, false);
}

Value Cluster::get(const Ref& ref) const { return driver_->future_of(ref)->value(); }

Keyword Cluster::shared(const Keyword& given) const {
  return {given.name, driver_->share(given.value, false)};
}

Tensor Cluster::allocate(DType dtype, Shape shape) const {
  return driver_->allocate(dtype, std::move(shape));
}

std::vector<WorkerInfo> Cluster::workers() const { return driver_->workers(); }

std::vector<FunctionInfo> Cluster::functions() const { return driver_->functions(); }

void Cluster::reload(const ReloadOptions& options) const {
  if (!options.sync.empty()) {
    const std::optional<ClusterDirectory>& directory = driver_->directory();
    if (!directory) {
      throw BadOption(
          "--sync finds the workers by their cluster's directory, so it can't go with --address or "
          "with local workers");
    }
    driver::sync_again(*directory, options,
                       [this](const std::string& text) { driver::tell(driver_->options(), text); });
  } else if (!options.sync_include.empty()) {
    throw BadOption("--sync-include goes with --sync");
  }
  driver_->reload();
}

Job Cluster::detach_with(const std::string& job, std::string_view name, Arguments arguments) const {
  return driver::JobHandle::start_call(*this, job, pin(name), std::move(arguments));
}

Job Cluster::job(const std::string& name) const {
  return driver::JobHandle::find(driver_->jobs(), name);
}

std::vector<Job> Cluster::jobs() const {
  std::vector<Job> jobs;
  for (Dict& status : driver_->jobs()->list()) {
    jobs.push_back(driver::JobHandle::job_of(driver_->jobs(), std::move(status)));
  }
  return jobs;
}

Study Cluster::sweep(const SweepConfig& config, const SweepOptions& options) const {
  Study study = Study::create(config, options);
  study.run(*this);
  return study;
}

void Cluster::close(const CloseOptions& options) const { driver_->close(options); }

}  // namespace callsign
