#include "simulation/world.hpp"

#include "simulation/parent.hpp"

#include <algorithm>

namespace callsign::simulation {
namespace {

using Kind = worker::Report::Kind;

/// Stands for another worker, in a store's books.
constexpr worker::DriverId other_worker{UINT64_MAX};

const wire::Payload& catalog() {
  static const wire::Payload encoded = encode_catalog(functions());
  return encoded;
}

Resources resources_with(std::uint32_t gpus) {
  return gpus > 0 ? Resources{{gpu_resource, gpus * whole_unit}} : Resources();
}

std::int64_t thousandths_of(const wire::Call& call) {
  return std::int64_t{call.cpus} * whole_unit + call.cpu_share;
}

std::vector<std::string> gpu_ids(std::uint32_t gpus) {
  std::vector<std::string> ids;
  for (std::uint32_t gpu = 0; gpu < gpus; ++gpu) {
    ids.push_back(std::to_string(gpu));
  }
  return ids;
}

}  // namespace

const Catalog& functions() {
  static const Catalog all = [] {
    Catalog made;
    for (const std::string name : function_names) {
      const Role role =
          name == "A" ? Role::constructor : (name == "A.m" ? Role::method : Role::function);
      made.push_back({parse_signature(name + "(x) -> any"), "build", "m", false, {}, role});
    }
    return made;
  }();
  return all;
}

Worker::Worker(World& world, std::uint32_t cpus, std::uint64_t max_calls, std::uint32_t gpus)
    : world_(world),
      number_(world.workers.size()),
      cpus_(cpus),
      max_calls_(max_calls),
      gpus_(gpus),
      // Small enough that scenarios reach both limits.
      capacity_{cpus, 24 * cpus, mebibyte, UINT64_MAX, resources_with(gpus)},
      partly_idle_since_(world.time.now()),
      idle_since_(world.time.now()),
      store_({"host", 3 * large_bytes}, *this),
      dispatcher_({"host", capacity_, max_calls, gpu_ids(gpus)}, *this, store_) {
  dispatcher_.advance(world.time.now());
  load(false);
  world.time.every(bounds::tick, [this] {
    feed([&] { dispatcher_.tick(); });
    return alive_;
  });
}

bool Worker::load(bool may_fail) {
  constexpr auto count = static_cast<std::uint32_t>(function_names.size());
  const std::uint32_t split = world_.two_languages ? function_count - 1 : count;
  worker::Dispatcher::Build build;
  for (const auto& [first, end] : {std::pair(0U, split), std::pair(split, count)}) {
    if (first < end) {
      const ImageId image{++images_made_};
      images_[image] = first;
      build[image] = {functions().begin() + first, functions().begin() + end};
      dispatcher_.add_image(image);
    }
  }
  if (may_fail && world_.time.one_in(4)) {
    for (const auto& [image, functions] : build) {
      dispatcher_.discard_image(image);
    }
    return false;
  }
  dispatcher_.serve(build);
  return true;
}

void Worker::forget(ImageId image) {
  require(images_.erase(image) == 1, "an image is forgotten twice");
  for (const auto& [id, executor] : executors_) {
    require(executor.image != image, "an image is forgotten while it has an executor");
  }
}

void Worker::feed(const std::function<void()>& event) {
  if (!alive_) {
    return;
  }
  dispatcher_.advance(world_.time.now());
  event();
  dispatcher_.dispatch();
  if (dispatcher_.has_open_runs() && !std::exchange(is_polling_, true)) {
    world_.time.after(1ms, [this] { feed([&] { is_polling_ = false; }); });
  }
  if (dispatcher_.cannot_load() && !dispatcher_.draining()) {
    dispatcher_.drain(1s);
  }
  if (dispatcher_.draining() && dispatcher_.idle()) {
    exit(true);
  }
}

void Worker::accept(const std::shared_ptr<Link>& link) {
  const worker::DriverId id{link->number};
  feed([&] {
    links_[id] = link;
    dispatcher_.driver_joined(id, {.driver = "link " + std::to_string(link->number)});
    send(id, wire::Welcome{1, std::to_string(link->number), cpus_ % 2 == 0 ? "even" : "odd", 0,
                           capacity_, catalog(), dispatcher_.load_for(id),
                           dispatcher_.variants().names()});
  });
}

void Worker::receive(const Link& link, wire::Message&& message) {
  const worker::DriverId id{link.number};
  feed([&] {
    if (!std::holds_alternative<wire::Reload>(message)) {
      dispatcher_.receive(id, std::move(message));
    } else if (load(true)) {
      ++reloads_;
      dispatcher_.driver_reloaded(id);
      send(id, wire::Reloaded{"", catalog()});
    } else {
      send(id, wire::Reloaded{"broken", {}});
    }
  });
}

void Worker::link_closed(const Link& link) {
  feed([&] {
    dispatcher_.driver_left(worker::DriverId{link.number});
    links_.erase(worker::DriverId{link.number});
  });
}

void Worker::exit(bool drained) {
  if (!std::exchange(alive_, false)) {
    return;
  }
  for (auto& [id, executor] : executors_) {
    stop_running(executor);
    executor.dead = true;
  }
  for (const auto& [id, link] : std::exchange(links_, {})) {
    link->hang_up(Link::at_driver, drained);
  }
  if (world_.restarts) {
    world_.time.after(world_.time.between(10ms, 500ms),
                      [this] { world_.add_worker(cpus_, max_calls_, gpus_); });
  }
}

void Worker::drain(Duration grace) {
  feed([&] { dispatcher_.drain(grace); });
  for (const auto& [id, executor] : executors_) {
    if (!executor.ring.empty() &&
        world_.tasks[number_in(executor.ring.front().call.arguments)].heeds_flags) {
      while_running(id, executor.ring.front().ticket, 1ms,
                    [this, which = id] { end(which, Kind::handed_back); });
    }
  }
}

void Worker::crash_an_executor() {
  if (alive_ && !executors_.empty()) {
    die(std::next(executors_.begin(), world_.time.below(executors_.size()))->first, true);
  }
}

void Worker::check_nothing_leaked() const {
  require(!alive_ || (dispatcher_.idle() && used_cpus_ == 0),
          "a worker still has a task at the end");
  require(!alive_ || store_.empty(), "a worker still has an object at the end");
  std::map<ImageId, std::uint32_t> counts;
  for (const auto& [id, executor] : executors_) {
    require(!alive_ || ++counts[executor.image] <= 2 * cpus_,
            "an image has more than two executors a CPU");
    require(!alive_ || !executor.actor, "an actor outlives its release");
  }
  const std::size_t languages = world_.two_languages ? 2 : 1;
  require(!alive_ || (counts.size() <= languages * (1 + links_.size()) &&
                      images_.size() <= languages * (links_.empty() ? 1 : 1 + reloads_)),
          "a worker keeps a build that no driver can use");
  for (const auto& [id, link] : links_) {
    const wire::Load load = dispatcher_.load_for(id);
    require(load.busy_cpus == 0 && load.queued == 0 && load.others_cpus == 0 &&
                load.others_resources.empty() && load.actors_cpus == 0 &&
                load.stored_bytes + load.spilled_bytes == 0,
            "a worker's accounts don't return to zero");
    require(load.drivers == links_.size() && link->driver.alive(),
            "a worker keeps a driver that has gone");
  }
}

void Worker::send(worker::DriverId driver, wire::Message&& message) {
  if (driver == other_worker) {
    fetched_ = std::get<wire::Object>(message).value;
    return;
  }
  require(links_.contains(driver), "a worker writes to a driver that has gone");
  links_.at(driver)->send(Link::at_driver, std::move(message));
}

std::uint64_t Worker::unsent_bytes(worker::DriverId driver) {
  return links_.contains(driver) && !links_.at(driver)->healthy() && world_.time.one_in(2)
             ? bounds::max_unsent_result_bytes
             : 0;
}

void Worker::pull(worker::DriverId driver, const wire::Hold& hold) {
  Worker& source = world_.workers[std::stoul(hold.source)];
  world_.time.after(world_.time.between(1ms, 10ms), [this, &source, driver, name = hold.name] {
    wire::Message fetch = wire::Fetch{name};
    if (source.alive_ && !(world_.peers_fail && world_.time.one_in(3))) {
      source.store_.receive(other_worker, fetch);
    }
    const wire::Payload value = std::exchange(source.fetched_, {});
    if (value.empty() || !world_.relays) {
      return feed([&] { store_.pulled(driver, name, value); });
    }
    feed([&] { store_.pulling(driver, name, value); });
    world_.time.after(
        world_.transfer_time.value_or(world_.time.between(1ms, 200ms)),
        [this, &source, driver, name, value] {
          feed([&] { store_.pulled(driver, name, source.alive_ ? value : wire::Payload()); });
        });
  });
}

void Worker::spill(const wire::Payload& payload) {
  const bool fails = world_.disks_fill && world_.time.one_in(10);
  world_.time.after(world_.time.between(100us, 5ms), [this, fails, payload] {
    feed([&] {
      store_.spilled(payload_of(number_in(payload), payload.size()), fails ? "full" : "");
    });
    wire::Load load;
    store_.describe(load);
    require(load.stored_bytes <= 3 * large_bytes, "a store is over its limit");
  });
}

std::uint64_t Worker::bytes_from_peers() const {
  wire::Load load;
  store_.describe(load);
  return load.bytes_from_peers;
}

bool Worker::start(ExecutorId id, ImageId image, const worker::ExecutorResources& allotted,
                   const wire::Rank* rank) {
  require(images_.contains(image), "an executor is started for a forgotten image");
  if (executors_.size() >= world_.max_executors) {
    return false;
  }
  executors_.emplace(id, Executor{image, allotted}).first->second.is_for_rank = rank != nullptr;
  most_executors_ = std::max(most_executors_, executors_.size());
  std::vector<std::uint32_t> claimed(gpus_);
  for (const auto& [other, executor] : executors_) {
    for (const std::uint32_t gpu : executor.allotted.gpus) {
      claimed.at(gpu) += executor.allotted.gpu_share;
      require(claimed[gpu] <= whole_unit, "a GPU is given away while a process still has it");
    }
  }
  if (world_.hanging_loads > 0) {
    --world_.hanging_loads;
    return true;
  }
  world_.time.after(world_.time.between(1ms, 10ms), [this, id] {
    if (executors_.contains(id) && !executors_.at(id).dead) {
      executors_.at(id).ready = true;
      report(id, {Kind::ready}, {});
      run_next(id);
    }
  });
  return true;
}

std::optional<Worker::Ticket> Worker::assign(ExecutorId id, const wire::Call& call,
                                             std::span<const wire::Payload> stored, bool ahead) {
  if (world_.erratic && world_.time.one_in(ahead ? 20 : 200)) {
    return std::nullopt;
  }
  std::uint64_t sum = 0;
  for (const wire::Payload& payload : stored) {
    sum += number_in(payload);
  }
  for (const Value& input :
       call.inputs.empty() ? List() : wire::decode_value(call.inputs).as<List>()) {
    // Only a handle is encoded as a value.
    sum += input.is_none() || input.as<Bytes>().size() > sizeof sum
               ? 0
               : number_in(wire::Payload(os::Buffer::copy_of(input.as<Bytes>())));
  }
  // A rank got its CPUs when its place was held.
  if (!ahead && thousandths_of(call) > 0 && !call.rank) {
    std::int64_t resumed = 0;
    for (const auto& [other, executor] : executors_) {
      const Order* first =
          executor.ring.empty() || executor.dead ? nullptr : &executor.ring.front();
      resumed += first != nullptr && first->has_waited && !first->is_waiting && !first->cancelled
                     ? thousandths_of(first->call)
                     : 0;
    }
    require(used_cpus_ + resumed + thousandths_of(call) <= usable_cpus(),
            "a task is given CPUs that a parent has taken back");
  }
  executors_.at(id).ring.push_back({.ticket = ++tickets_,
                                    .call = call,
                                    .input_sum = sum,
                                    .rows_left = std::max(call.rows, 1U) - 1});
  world_.time.after(world_.time.between(5us, 200us), [this, id] { run_next(id); });
  return tickets_;
}

bool Worker::revoke(ExecutorId id, Ticket ticket) {
  return std::erase_if(executors_.at(id).ring, [&](const Order& order) {
           return order.ticket == ticket && !order.started;
         }) > 0;
}

std::uint32_t Worker::revoke_rows(ExecutorId id, Ticket ticket) {
  std::deque<Order>& ring = executors_.at(id).ring;
  const auto order = std::ranges::find(ring, ticket, &Order::ticket);
  return order != ring.end() ? std::exchange(order->rows_left, 0) : 0;
}

void Worker::flag_cancelled(ExecutorId id, Ticket ticket) {
  executors_.at(id).is_stopping = !executors_.at(id).actor;
  for (Order& order : executors_.at(id).ring) {
    order.cancelled = order.cancelled || order.ticket == ticket;
    const Task& task = world_.tasks[number_in(order.call.arguments)];
    // Waiting for a checkpoint to be held ends with a cancel, as does a task that polls.
    if (order.ticket == ticket &&
        (task.heeds_flags || task.behaviour == Task::Behaviour::checkpoints || order.is_waiting)) {
      while_running(id, ticket, 1ms, [this, id] { end(id, Kind::result); });
    }
  }
}

void Worker::confirm_checkpoint(ExecutorId id) {
  const Executor& executor = executors_.at(id);
  if (!executor.ring.empty() && !executor.ring.front().cancelled) {
    const Order& order = executor.ring.front();
    while_running(id, order.ticket, world_.tasks[number_in(order.call.arguments)].length / 2,
                  [this, id] { end(id, Kind::result); });
  }
}

void Worker::reply(ExecutorId id, wire::Reply&& reply) {
  // A fixed delay keeps them in order.
  world_.time.after(20us, [this, id, reply = std::move(reply)] {
    const auto found = executors_.find(id);
    if (found == executors_.end() || found->second.dead) {
      return;
    }
    ++found->second.replies_seen;
    if (std::deque<Order>& ring = found->second.ring;
        !ring.empty() && ring.front().is_waiting && !ring.front().cancelled) {
      ring.front().parent->take(reply);
      step_parent(id, ring.front());
    }
  });
}

void Worker::dismiss(ExecutorId id) {
  require(executors_.at(id).ring.empty(), "an executor is asked to exit while it has an order");
  world_.time.after(world_.time.between(10us, 10ms), [this, id] { die(id, false); });
}

void Worker::kill(ExecutorId id) {
  world_.time.after(world_.time.between(10us, 2ms), [this, id] { die(id, false); });
}

void Worker::while_running(ExecutorId id, Ticket ticket, Duration delay,
                           const std::function<void()>& action) {
  world_.time.after(delay, [this, id, ticket, action] {
    const auto executor = executors_.find(id);
    if (executor != executors_.end() && !executor->second.dead && !executor->second.ring.empty() &&
        executor->second.ring.front().ticket == ticket && executor->second.ring.front().started) {
      action();
    }
  });
}

void Worker::run_next(ExecutorId id) {
  const auto found = executors_.find(id);
  if (found != executors_.end() && found->second.ready && !found->second.dead &&
      !found->second.ring.empty() && !found->second.ring.front().started) {
    found->second.started_at = world_.time.now();
    require(max_calls_ == 0 || found->second.actor || ++found->second.calls <= max_calls_,
            "an executor serves more than max_calls");
    if (found->second.ring.front().call.variant != wire::VariantName::none) {
      report(id, {Kind::prepared}, {});
    }
    begin(id, found->second.ring.front());
  }
}

void Worker::begin(ExecutorId id, Order& order) {
  const std::uint64_t number = number_in(order.call.arguments);
  Task& task = world_.tasks[number];
  Executor& executor = executors_.at(id);
  const wire::Rank* rank = order.call.rank.get();
  const bool is_pooled = world_.tasks[task.actor.value_or(number)].options.replicas > 1;
  order.started = true;
  executor.is_stopping = order.cancelled;
  ++task.running;
  count_cpus(thousandths_of(order.call));
  if (rank == nullptr || rank->rank == 0) {
    require(++task.starts == 1 || task.options.retries > 0 || (is_pooled && !task.actor),
            "a task with no retries ran twice");
    require(!task.must_not_restart, "a parent ran again after a child with no retries had started");
  }
  if (task.parent && task.options.retries == 0 && task.function != constructor_function) {
    world_.tasks[*task.parent].must_not_restart = true;
  }
  require(images_.at(executor.image) + order.call.function == task.function &&
              static_cast<int>(order.call.cpus) == task.options.cpus,
          "a call reached the wrong function");
  require(order.input_sum == task.input_sum, "a task got wrong inputs");
  require(executor.actor == task.actor, "a call reached an executor with another actor, or none");
  // Only the calls of one caller have an order.
  require(task.actor
              ? is_pooled || task.parent || std::exchange(executor.last_call, number) < number
              : executor.allotted.suits(order.call),
          "an actor's calls are out of order, or an executor has the wrong resources");
  require(executor.is_for_rank == (rank != nullptr) &&
              (!std::exchange(executor.has_run, true) || task.actor ||
               (!executor.is_spent && !order.call.fresh_process && rank == nullptr)),
          "a process that should be new, or used once, is not");
  executor.is_spent = order.call.fresh_process || rank != nullptr;
  if (rank != nullptr) {
    require(task.started_ranks[order.call.attempt.number].insert(rank->rank).second &&
                rank->master_port != 0,
            "a rank started twice in one attempt, or with no port");
    await_ranks(id, order);
  } else if (task.levels > 0) {
    order.parent = std::make_shared<Parent>(world_, number);
    while_running(id, order.ticket, task.length / 2,
                  [this, id] { step_parent(id, executors_.at(id).ring.front()); });
  } else {
    carry_on(id, order);
  }
}

/// A rank gets nowhere until all have started. If one has failed, it may notice.
void Worker::await_ranks(ExecutorId id, Order& order) {
  Task& task = world_.tasks[number_in(order.call.arguments)];
  const std::uint32_t attempt = order.call.attempt.number;
  if (task.started_ranks[attempt].size() == order.call.rank->ranks) {
    carry_on(id, order);
  } else if (task.failed_attempts.contains(attempt) && world_.time.one_in(2)) {
    stop_running(executors_.at(id));
    report(id, {Kind::failure},
           wire::Payload(os::Buffer::copy_of(os::as_bytes("Connection closed by peer"))));
  } else {
    while_running(id, order.ticket, 10ms,
                  [this, id] { await_ranks(id, executors_.at(id).ring.front()); });
  }
}

void Worker::step_parent(ExecutorId id, Order& order) {
  Executor& executor = executors_.at(id);
  if (order.cancelled) {
    return end(id, Kind::result);
  }
  for (wire::Request& request : order.parent->next_requests()) {
    executor.reports.emplace_back(std::move(request));
  }
  order.is_waiting = order.parent->waits();
  if (order.is_waiting) {
    executor.reports.emplace_back(
        wire::Request{wire::Request::Kind::waiting, executor.replies_seen});
    count_cpus(std::exchange(order.has_waited, true) ? 0 : -thousandths_of(order.call));
  } else {
    carry_on(id, order);
  }
  read_reports_soon(id);
}

void Worker::carry_on(ExecutorId id, Order& order) {
  Task& task = world_.tasks[number_in(order.call.arguments)];
  const wire::Rank* rank = order.call.rank.get();
  // Rank 0 checkpoints, and the last rank fails.
  const std::uint32_t acting_rank =
      rank == nullptr || task.behaviour == Task::Behaviour::checkpoints ? 0 : rank->ranks - 1;
  const Task::Behaviour behaviour =
      rank == nullptr || rank->rank == acting_rank ? task.behaviour : Task::Behaviour::returns;
  if (behaviour == Task::Behaviour::checkpoints) {
    while_running(id, order.ticket, task.length / 2, [this, id, &task] {
      executors_.at(id).ring.front().rows_left = 0;
      report(id, {Kind::checkpoint}, payload_of(++task.checkpoints_taken));
    });
  } else if (behaviour == Task::Behaviour::crashes) {
    while_running(id, order.ticket, task.length, [this, id] { die(id, true); });
  } else {
    while_running(id, order.ticket, task.length, [this, id, behaviour] {
      end(id, behaviour == Task::Behaviour::throws ? Kind::failure : Kind::result);
    });
  }
}

void Worker::end(ExecutorId id, Kind kind) {
  Executor& executor = executors_.at(id);
  const Order order = executor.ring.front();
  const std::uint64_t number = number_in(order.call.arguments);
  const Task& task = world_.tasks[number];
  if (kind == Kind::failure) {
    world_.tasks[number].add_mishap(order.call.attempt.number);
  }
  stop_running(executor);
  if (kind == Kind::result && task.function == constructor_function) {
    executor.actor = number;
    executor.actor_cpus = thousandths_of(order.call);
    count_cpus(executor.actor_cpus);
  }
  const bool is_large = task.has_large_result && kind == Kind::result &&
                        (task.levels == 0 || task.style != Task::Style::forwards);
  if (order.rows_left > 0 && kind == Kind::result && !order.cancelled && !dispatcher_.draining()) {
    report(id, {.kind = Kind::rows, .run = {world_.time.now() - executor.started_at}, .rows = 1},
           rows_of(right_answer(number)));
    Order& next = executor.ring.emplace_front(order);
    next.call.arguments = rows_of(number + 1);
    next.started = false;
    --next.rows_left;
    return run_next(id);
  }
  // A task that was told to stop may return anything.
  report(id, {kind, ErrorKind::task_failed, {world_.time.now() - executor.started_at}},
         payload_of(order.cancelled ? 0 : world_.answer_of(number), is_large ? large_bytes : 8));
  run_next(id);
}

void Worker::stop_running(Executor& executor) {
  if (executor.ring.empty() || !executor.ring.front().started) {
    return;
  }
  const wire::Call& call = executor.ring.front().call;
  Task& task = world_.tasks[number_in(call.arguments)];
  --task.running;
  task.waiting_since = world_.time.now();
  time_given_[task.driver] += (world_.time.now() - executor.started_at) * call.cpus;
  count_cpus(executor.ring.front().has_waited ? 0 : -thousandths_of(call));
  executor.ring.pop_front();
}

/// Its own, and as many again for lingering tasks.
std::int64_t Worker::usable_cpus() const {
  std::int64_t stopping_cpus = 0;
  for (const auto& [id, executor] : executors_) {
    stopping_cpus += executor.is_stopping ? executor.allotted.cpus : 0;
  }
  return (cpus_ + std::min<std::int64_t>(stopping_cpus, cpus_)) * whole_unit;
}

void Worker::count_cpus(std::int64_t change) {
  used_cpus_ += change;
  require(change <= 0 || used_cpus_ <= usable_cpus(),
          "a worker's CPUs are oversubscribed, beyond one lingering task for each");
  partly_idle_since_ = used_cpus_ >= std::int64_t{cpus_} * whole_unit
                           ? Time::max()
                           : std::min(partly_idle_since_, world_.time.now());
  idle_since_ = used_cpus_ > 0 ? Time::max() : world_.time.now();
}

void Worker::report(ExecutorId id, worker::Report news, wire::Payload payload) {
  executors_.at(id).reports.emplace_back(std::pair(news, std::move(payload)));
  read_reports_soon(id);
}

/// The node reads a report a little later, by when the executor may have moved on.
void Worker::read_reports_soon(ExecutorId id) {
  world_.time.after(world_.time.between(5us, world_.erratic ? 3ms : 20us),
                    [this, id] { feed([&] { read_reports(id); }); });
}

void Worker::read_reports(ExecutorId id) {
  if (executors_.contains(id)) {
    for (auto& news : std::exchange(executors_.at(id).reports, {})) {
      if (auto* report = std::get_if<0>(&news)) {
        dispatcher_.executor_reported(id, report->first, std::move(report->second));
      } else {
        dispatcher_.executor_requested(id, std::get<1>(std::move(news)));
      }
    }
  }
}

void Worker::die(ExecutorId id, bool blame_task) {
  if (!executors_.contains(id) || std::exchange(executors_.at(id).dead, true)) {
    return;
  }
  Executor& executor = executors_.at(id);
  if (blame_task && !executor.ring.empty() &&
      (executor.ring.front().started || executor.is_for_rank)) {
    const wire::Call& call = executor.ring.front().call;
    world_.tasks[number_in(call.arguments)].add_mishap(call.attempt.number);
  }
  if (executor.actor) {
    // Killing it to stop one of its calls counts too.
    ++world_.tasks[*executor.actor].mishaps;
    count_cpus(-executor.actor_cpus);
  }
  stop_running(executor);
  world_.time.after(world_.time.between(50us, 5ms), [this, id] {
    feed([&] {
      read_reports(id);
      dispatcher_.executor_exited(id, "died");
      executors_.erase(id);
    });
  });
}

}  // namespace callsign::simulation
