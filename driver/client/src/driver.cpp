#include "client/driver.hpp"

#include "call_builder.hpp"
#include "closer.hpp"
#include "function_pins.hpp"
#include "handles.hpp"

namespace callsign::driver {

struct Driver::Parts {
  DriverLoop loop;
  Closer closer;
  WorkerDemand demand{loop};
  FunctionPins pins{loop, demand};
  CallBuilder calls{loop};

  Parts(const transport::ClusterKey& key, WorkerSource source, const DriverOptions& options,
        std::shared_ptr<void> private_workers)
      : loop(key, std::move(source), options), closer(loop, std::move(private_workers)) {
    loop.start({&demand, &pins});
  }
};

Driver::Driver(const transport::ClusterKey& key, WorkerSource source, const DriverOptions& options,
               std::shared_ptr<void> private_workers)
    : directory_(source.directory),
      parts_(std::make_unique<Parts>(key, std::move(source), options, std::move(private_workers))) {
}

Driver::~Driver() {
  // Ctrl-C would throw out of a destructor.
  const Interruptible uninterrupted(nullptr);
  close({.cancel = std::uncaught_exceptions() > exceptions_at_start_});
}

Cluster Driver::with_options(Cluster cluster, const CallOptions& options) {
  override_options(cluster.options_, options);
  return cluster;
}

void Driver::await_workers(Duration patience, Duration limit) {
  parts_->demand.meet_workers(patience);
  parts_->demand.require_worker_or_pool(limit);
}

const PinnedFunction& Driver::pin(std::string_view name) { return parts_->pins.pin(name); }

const PinnedFunction* Driver::pinned(std::string_view name) { return parts_->pins.find(name); }

SubmittedCall Driver::call(const Cluster& cluster, const PinnedFunction& function,
                           Arguments arguments, const CallMode& how) {
  const Actor::Shared* actor = how.actor != nullptr ? how.actor->shared_.get() : nullptr;
  if (actor != nullptr && actor->released) {
    throw Cancelled(function.signature.name + " was not called: its actor is released");
  }
  return of(cluster).parts_->calls.call(function, std::move(arguments), cluster.options_, how,
                                        actor != nullptr ? actor->constructor : nullptr);
}

Stream Driver::stream_of(const Cluster& cluster, const SubmittedCall& call) {
  return Stream(std::shared_ptr<Stream::Shared>(new Stream::Shared{cluster, call.state}));
}

Actor Driver::actor_of(const Cluster& cluster, const PinnedFunction& constructor,
                       const SubmittedCall& call) {
  return Actor(std::shared_ptr<Actor::Shared>(new Actor::Shared{
      cluster, constructor.signature.name, call.state, of(cluster).parts_->loop.services()}));
}

Ref Driver::put(const Value& value, bool by_content, bool must_copy) {
  return parts_->calls.put(value, by_content, must_copy);
}

Value Driver::share(const Value& value, bool must_copy) {
  return parts_->calls.share(value, must_copy);
}

Tensor Driver::allocate(DType dtype, Shape shape) {
  return parts_->calls.allocations().allocate(dtype, std::move(shape));
}

Room Driver::room_for(const Cluster& cluster, const PinnedFunction& function) {
  DriverLoop& loop = of(cluster).parts_->loop;
  const TaskOptions options = TaskOptions::from(cluster.options_, function);
  return loop.run([&] { return loop.scheduler().room_for(function, options); });
}

void Driver::foresee_workers(std::int64_t change) { parts_->demand.foresee_workers(change); }

std::function<void()> Driver::acknowledger(const wire::Attempt& attempt) {
  return [services = parts_->loop.services(), attempt] {
    services->post([attempt](Scheduler& scheduler) { scheduler.acknowledge(attempt); });
  };
}

void Driver::suspend(wire::TaskId task) {
  parts_->loop.services()->post([task](Scheduler& scheduler) { scheduler.suspend(task); });
}

std::vector<WorkerInfo> Driver::workers() {
  return parts_->loop.run([this] { return parts_->loop.connections().workers(); });
}

std::vector<FunctionInfo> Driver::functions() {
  return parts_->loop.run([this] { return parts_->loop.scheduler().functions().functions(); });
}

void Driver::reload() { parts_->pins.reload(); }

const DriverOptions& Driver::options() const { return parts_->loop.options(); }

std::shared_ptr<const std::atomic<bool>> Driver::hold_open() const {
  return parts_->closer.hold_open();
}

void Driver::finish_work() { parts_->closer.finish_work(); }

void Driver::close(const CloseOptions& options, bool keep_results) {
  parts_->closer.close(options, keep_results);
}

}  // namespace callsign::driver
