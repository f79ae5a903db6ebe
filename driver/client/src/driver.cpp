#include "client/driver.hpp"

#include "call_builder.hpp"
#include "client/job_client.hpp"
#include "closer.hpp"
#include "function_pins.hpp"
#include "handles.hpp"
#include "task_relay.hpp"

namespace callsign::driver {

struct Driver::Parts {
  DriverLoop loop;
  Closer closer;
  WorkerDemand demand{loop};
  FunctionPins pins{loop, demand};

  Parts(const transport::ClusterKey& key, WorkerSource source, const DriverOptions& options,
        std::shared_ptr<void> private_workers)
      : loop(key, std::move(source), options), closer(loop, std::move(private_workers)) {
    loop.start({&demand, &pins});
  }
};

Driver::Driver(const transport::ClusterKey& key, WorkerSource source, const DriverOptions& options,
               std::shared_ptr<void> private_workers)
    : directory_(source.directory),
      jobs_(private_workers ? nullptr : std::make_shared<JobClient>(key, source, options)),
      parts_(std::make_unique<Parts>(key, std::move(source), options, std::move(private_workers))),
      calls_(std::make_unique<CallBuilder>(parts_->loop)) {}

Driver::Driver(std::shared_ptr<TaskRelay> relay)
    : relay_(std::move(relay)), calls_(std::make_unique<CallBuilder>(*relay_)) {}

Driver::~Driver() {
  // Ctrl-C would throw out of a destructor.
  const Interruptible uninterrupted(nullptr);
  if (parts_) {
    close({.cancel = std::uncaught_exceptions() > exceptions_at_start_});
  }
}

Driver::Parts& Driver::parts() const {
  if (!parts_) {
    throw BadOption(
        "a task's cluster only makes calls; sweeps, jobs, reloads and lists of workers or "
        "functions "
        "are for the program that opened it");
  }
  return *parts_;
}

Cluster Driver::with_options(Cluster cluster, const CallOptions& options) {
  override_options(cluster.options_, options);
  return cluster;
}

void Driver::await_workers(Duration patience, Duration limit) {
  parts().demand.meet_workers(patience);
  parts().demand.require_worker_or_pool(limit);
}

void Driver::await_workers_if_put_off() {
  if (must_await_workers_) {
    await_workers(std::chrono::seconds(2));
    must_await_workers_ = false;
  }
}

const PinnedFunction& Driver::pin(std::string_view name) {
  await_workers_if_put_off();
  return relay_ ? relay_->pin(name) : parts().pins.pin(name);
}

const PinnedFunction* Driver::pinned(std::string_view name) {
  return relay_ ? relay_->pinned(name) : parts().pins.find(name);
}

SubmittedCall Driver::call(const Cluster& cluster, const PinnedFunction& function,
                           Arguments arguments, const CallMode& how) {
  const Actor::Shared* actor = how.actor != nullptr ? how.actor->shared_.get() : nullptr;
  if (actor != nullptr && actor->released) {
    throw Cancelled(function.signature.name + " was not called: its actor is released");
  }
  return of(cluster).calls_->call(function, std::move(arguments), cluster.options_, how,
                                  actor != nullptr ? actor->constructor : nullptr);
}

RowMap Driver::map(const Cluster& cluster, const PinnedFunction& function, const CallMode& how,
                   bool is_at_hand) {
  const Driver& driver = of(cluster);
  return {cluster, *driver.calls_, driver.parts_ ? &driver.parts_->loop : nullptr, function,
          how,     is_at_hand};
}

Stream Driver::stream_of(const Cluster& cluster, const SubmittedCall& call) {
  return Stream(std::shared_ptr<Stream::Shared>(new Stream::Shared{cluster, call.state}));
}

Actor Driver::actor_of(const Cluster& cluster, const std::string& name,
                       std::shared_ptr<FutureState> constructor) {
  return Actor(
      std::shared_ptr<Actor::Shared>(new Actor::Shared{cluster, name, std::move(constructor)}));
}

Actor Driver::actor_of(const Cluster& cluster, const Value& handle) {
  const Value* content = handle.content_of(detail::actor_tag);
  const auto [name, constructor] =
      (content != nullptr ? *content : handle).as<std::pair<std::string, Ref>>();
  return actor_of(cluster, name, of(cluster).future_of(constructor));
}

std::shared_ptr<FutureState> Driver::future_of(const Ref& ref) const {
  return calls_->future_of(*detail::RefAccess::referent(ref));
}

Ref Driver::put(const Value& value, bool by_content, bool must_copy) {
  return calls_->put(value, by_content, must_copy);
}

Value Driver::share(const Value& value, bool must_copy) { return calls_->share(value, must_copy); }

Tensor Driver::allocate(DType dtype, Shape shape) {
  return calls_->allocations().allocate(dtype, std::move(shape));
}

const std::shared_ptr<JobClient>& Driver::jobs() const {
  parts();
  if (!jobs_) {
    throw BadOption(private_cluster_has_no_jobs);
  }
  return jobs_;
}

List Driver::detached_arguments(const PinnedFunction& function, Arguments arguments) {
  return calls_->resolved(function, std::move(arguments));
}

Room Driver::room_for(const Cluster& cluster, const PinnedFunction& function) {
  DriverLoop& loop = of(cluster).parts().loop;
  const TaskOptions options = TaskOptions::from(cluster.options_, function);
  return loop.run([&] { return loop.scheduler().room_for(function, options); });
}

void Driver::foresee_workers(std::int64_t change) { parts().demand.foresee_workers(change); }

std::function<void()> Driver::acknowledger(const wire::Attempt& attempt) {
  return [services = parts().loop.services(), attempt] {
    services->post([attempt](Scheduler& scheduler) { scheduler.acknowledge(attempt); });
  };
}

void Driver::suspend(wire::TaskId task) {
  parts().loop.services()->post([task](Scheduler& scheduler) { scheduler.suspend(task); });
}

std::uint64_t Driver::count_cpus() {
  return relay_ ? relay_->count_cpus()
                : parts().loop.run([this] { return parts().loop.scheduler().total_cpus(); });
}

std::vector<WorkerInfo> Driver::workers() {
  return parts().loop.run([this] { return parts().loop.connections().workers(); });
}

std::vector<FunctionInfo> Driver::functions() {
  await_workers_if_put_off();
  return parts().loop.run([this] { return parts().loop.scheduler().functions().functions(); });
}

void Driver::reload() { parts().pins.reload(); }

const DriverOptions& Driver::options() const { return parts().loop.options(); }

std::shared_ptr<const std::atomic<bool>> Driver::hold_open() const {
  return parts().closer.hold_open();
}

void Driver::finish_work() { relay_ ? relay_->finish_work() : parts().closer.finish_work(); }

void Driver::close(const CloseOptions& options, bool keep_results) {
  if (relay_) {
    return options.cancel ? relay_->cancel_all() : relay_->finish_work();
  }
  parts().closer.close(options, keep_results);
}

}  // namespace callsign::driver
