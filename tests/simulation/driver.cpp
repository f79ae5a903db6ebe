#include "simulation/world.hpp"

#include "schedule/child_messages.hpp"

#include <algorithm>

namespace callsign::simulation {
namespace {

using driver::Cause;

struct Ticket : driver::Outcome {
  Ticket(std::uint64_t task, bool fetches) : number(task), is_fetch(fetches) {}

  std::uint64_t number;
  bool is_fetch;
};

/// The slot of a task that stands for rows. What it comes to is checked once the rows are named.
struct RowTicket : driver::Outcome {
  wire::Payload value;
  std::optional<ErrorKind> error;
};

struct Map : driver::RowGroup {
  std::uint64_t first = 0;
};

std::uint64_t first_number(const driver::RowRange& rows) {
  return static_cast<const Map&>(*rows.group).first + rows.first;
}

const Ticket& ticket_of(const driver::ResultSlot& slot) {
  return static_cast<const Ticket&>(*slot);
}

/// Adds the real time for which it lives to a total, or takes it away.
class Stopwatch {
 public:
  explicit Stopwatch(Duration& total, int sign = 1) : total_(total), sign_(sign) {
    total_ -= sign_ * Clock::now().time_since_epoch();
  }
  Stopwatch(const Stopwatch&) = delete;
  Stopwatch& operator=(const Stopwatch&) = delete;
  ~Stopwatch() { total_ += sign_ * Clock::now().time_since_epoch(); }

 private:
  Duration& total_;
  int sign_;
};

}  // namespace

Driver::Driver(World& world)
    : world_(world),
      disturbed_at_(world.time.now()),
      scheduler_({.wait_for_worker = 1h}, 1 + world.drivers.size(), *this) {
  connect_to_all();
  world.time.every(bounds::tick, [this] {
    connect_to_all();
    feed([&] {
      const Stopwatch counted(scheduler_time_);
      scheduler_.tick();
      scheduler_.wanted_workers();
    });
    return alive_;
  });
}

void Driver::feed(const std::function<void()>& event) {
  if (alive_) {
    scheduler_.advance(world_.time.now());
    event();
    const Stopwatch counted(scheduler_time_);
    scheduler_.dispatch();
  }
}

void Driver::connect_to_all() {
  for (Worker& worker : world_.workers) {
    if (alive_ && worker.serving() && connected_.insert(&worker).second) {
      const auto link = std::make_shared<Link>(world_, *this, worker, ++world_.links_made);
      connections_[link->number] = {link};
      disturbed_at_ = world_.time.now();
      worker.accept(link);
    }
  }
  for (const auto& [number, connection] : connections_) {
    disturbed_at_ = connection.link->healthy() ? disturbed_at_ : world_.time.now();
  }
}

void Driver::submit(std::uint64_t number) {
  Task& task = world_.tasks[number];
  const auto is_unsubmitted = [&](std::uint64_t other) { return !world_.tasks[other].submitted; };
  // A program makes an actor's calls in order, and has each future before it passes it.
  if (alive_ && (scheduler_.functions().empty() ||
                 std::any_of(task.inputs.begin(), task.inputs.end(), is_unsubmitted) ||
                 (task.actor && is_unsubmitted(number - 1)) ||
                 (task.given_actor && is_unsubmitted(*task.given_actor)))) {
    world_.time.after(5ms, [this, number] { submit(number); });
    return;
  }
  feed([&] {
    task.slot = task.future = std::make_shared<Ticket>(number, false);
    task.submitted = true;
    task.waiting_since = world_.time.now();
    driver::TaskRequest request{wire::TaskId{number + 1},
                                &scheduler_.pin(function_names.at(task.function)),
                                payload_of(number, task.argument_bytes),
                                task.options,
                                world_.time.now(),
                                task.future};
    for (const std::uint64_t input : task.inputs) {
      request.inputs.push_back(world_.tasks[input].future);
      task.input_sum += right_answer(input);
    }
    if (task.data_set != 0) {
      scheduler_.objects().put(*request.inputs.emplace_back(std::make_shared<driver::Outcome>()),
                               {0, task.data_set}, payload_of(task.data_set, large_bytes));
      task.input_sum += task.data_set;
    }
    if (task.given_actor) {
      request.add_input(world_.tasks[*task.given_actor].future, wire::References::Found::As::actor,
                        wire::TaskId{*task.given_actor + 1});
    }
    if (task.actor) {
      request.actor = wire::TaskId{*task.actor + 1};
      request.actor_slot = world_.tasks[*task.actor].future;
    }
    const Stopwatch counted(scheduler_time_);
    scheduler_.submit(std::move(request), task.variant);
  });
}

void Driver::submit_rows(std::uint64_t first, std::uint32_t count) {
  if (alive_ && scheduler_.functions().empty()) {
    world_.time.after(5ms, [this, first, count] { submit_rows(first, count); });
    return;
  }
  feed([&] {
    for (std::uint64_t number = first; number < first + count; ++number) {
      world_.tasks[number].submitted = true;
      world_.tasks[number].waiting_since = world_.time.now();
    }
    const auto map = std::make_shared<Map>();
    map->first = first;
    maps_[first] = map;
    const Task& task = world_.tasks[first];
    const Stopwatch counted(scheduler_time_);
    scheduler_.submit({.id = wire::TaskId{std::exchange(own_ids_, own_ids_ + count) + 1},
                       .function = &scheduler_.pin(function_names.at(task.function)),
                       .arguments = rows_of(first, count),
                       .options = task.options,
                       .submitted_at = world_.time.now(),
                       .slot = make_slot({}),
                       .rows = {map, 0, count}});
  });
}

void Driver::cancel_rows(std::uint64_t first, std::uint32_t count) {
  if (!maps_.contains(first)) {
    return;
  }
  feed([&] {
    for (std::uint64_t number = first; number < first + count; ++number) {
      world_.tasks[number].cancelled = true;
    }
    scheduler_.cancel(*maps_.at(first));
    for (std::uint64_t number = first; number < first + count; ++number) {
      require(world_.tasks[number].settlements == 1, "a cancelled row did not settle at once");
    }
  });
}

void Driver::fetch(std::uint64_t number) {
  Task& task = world_.tasks[number];
  feed([&] {
    if (task.future && task.future->phase == driver::Outcome::Phase::stored) {
      ++task.fetches_due;
      scheduler_.objects().want(task.future->name, std::make_shared<Ticket>(number, true));
    }
  });
}

void Driver::let_go(std::uint64_t number) {
  Task& task = world_.tasks[number];
  const auto needs_it = [&](const Task& other) {
    return !other.submitted &&
           (&other == &task || other.actor == number || other.given_actor == number ||
            std::count(other.inputs.begin(), other.inputs.end(), number) > 0);
  };
  if (alive_ && std::any_of(world_.tasks.begin(), world_.tasks.end(), needs_it)) {
    world_.time.after(50ms, [this, number] { let_go(number); });
    return;
  }
  task.future.reset();
  if (task.function == constructor_function) {
    task.cancelled = true;
    feed([&] { scheduler_.release_actor(wire::TaskId{number + 1}); });
  }
}

std::string Driver::address_of(driver::WorkerId id) {
  return std::to_string(connections_.at(static_cast<std::uint64_t>(id)).link->worker.number());
}

std::shared_ptr<void> Driver::track(wire::ObjectName name) {
  return {nullptr, [self = self_, name](void* /*nothing*/) {
            if (Driver* driver = *self) {
              driver->world_.time.after(1us, [driver, name] {
                driver->feed([&] { driver->scheduler_.objects().release(name); });
              });
            }
          }};
}

void Driver::fetched(const driver::ResultSlot& slot, wire::Payload value, bool /*shared*/) {
  const std::uint64_t number = ticket_of(slot).number;
  require(--world_.tasks[number].fetches_due >= 0 && number_in(value) == right_answer(number),
          "a fetch got a wrong value, or two");
}

void Driver::cancel(std::uint64_t task) {
  feed([&] {
    world_.tasks[task].cancelled = true;
    scheduler_.cancel(wire::TaskId{task + 1});
    require(world_.tasks[task].settlements == (world_.tasks[task].submitted ? 1 : 0),
            "a cancelled task did not settle at once");
  });
}

void Driver::reload() {
  for (const auto& [number, connection] : connections_) {
    if (connection.welcomed) {
      connection.link->send(Link::at_worker, wire::Reload());
    }
  }
}

void Driver::receive(const Link& link, wire::Message&& message) {
  feed([&] {
    Connection& connection = connections_.at(link.number);
    if (const auto* welcome = std::get_if<wire::Welcome>(&message)) {
      connection.welcomed = true;
      scheduler_.worker_joined(driver::WorkerId{link.number}, *welcome);
      return;
    }
    // A rank's place may be given up before this has learnt whose it is.
    const bool is_known = std::visit(
        [this](const auto& fields) {
          if constexpr (requires { fields.attempt.task; }) {
            return static_cast<std::uint64_t>(fields.attempt.task) <= world_.tasks.size() ||
                   own_numbers_.contains(fields.attempt.task);
          }
          return true;
        },
        message);
    if (!is_known) {
      return scheduler_.receive(driver::WorkerId{link.number}, std::move(message));
    }
    note_answer(connection, message);
    const Stopwatch counted(scheduler_time_);
    scheduler_.receive(driver::WorkerId{link.number}, std::move(message));
  });
}

void Driver::note_answer(Connection& connection, const wire::Message& message) {
  const auto commit = [this](Task& task) {
    if (task.uncommitted != 0) {
      world_.tasks[*task.actor].checkpoint_held = std::exchange(task.uncommitted, 0);
    }
  };
  if (const auto* returned = std::get_if<wire::Returned>(&message)) {
    Task& task = task_of(returned->attempt.task);
    // Other ranks may have started.
    task.mishaps +=
        (returned->started || task.options.ranks > 0) && task.options.retries == 0 ? 1 : 0;
    connection.unanswered.erase(returned->attempt.task);
  } else if (const auto* failure = std::get_if<wire::Failure>(&message)) {
    if (failure->kind != ErrorKind::task_crashed) {
      commit(task_of(failure->attempt.task));
    }
    // Three executors in a row were crashed as they loaded an old build.
    for (Task* task : tasks_of(failure->attempt.task)) {
      task->mishaps += failure->message.ends_with("no longer loads") ? 1 : 0;
    }
  } else if (const auto* progress = std::get_if<wire::RunProgress>(&message)) {
    own_numbers_.at(progress->attempt.task) += progress->done;
    run_lengths_.at(progress->attempt.task) = progress->kept;
  } else if (const auto* lingering = std::get_if<wire::Lingering>(&message)) {
    commit(task_of(lingering->attempt.task));
  } else if (std::holds_alternative<wire::Reloaded>(message)) {
    scheduler_.unpin_all();
  } else if (const auto* checkpoint = std::get_if<wire::Checkpoint>(&message)) {
    Task& task = task_of(checkpoint->attempt.task);
    (task.actor ? task.uncommitted : task.checkpoint_held) = number_in(checkpoint->value);
    if (task.options.retries == 0) {
      commit(task);
    }
  } else if (const auto* result = std::get_if<wire::Result>(&message)) {
    commit(task_of(result->attempt.task));
  }
}

void Driver::link_closed(const Link& link, bool drained) {
  feed([&] {
    const Connection connection = std::move(connections_.extract(link.number).mapped());
    connected_.erase(&link.worker);
    disturbed_at_ = world_.time.now();
    world_.had_loss = true;
    for (const auto& [id, attempt] : connection.unanswered) {
      for (Task* task : tasks_of(id)) {
        if (!drained || (task->options.ranks > 0 && task->options.retries == 0)) {
          task->add_mishap(attempt);
        }
      }
    }
    if (connection.welcomed) {
      scheduler_.worker_lost(driver::WorkerId{link.number}, "lost", drained);
    }
  });
}

void Driver::crash() {
  alive_ = false;
  for (const auto& [number, connection] : std::exchange(connections_, {})) {
    connection.link->hang_up(Link::at_worker);
  }
}

bool Driver::undisturbed_since(Time when) const { return alive_ && disturbed_at_ <= when; }

std::vector<std::shared_ptr<Link>> Driver::links() const {
  std::vector<std::shared_ptr<Link>> links;
  for (const auto& [number, connection] : connections_) {
    links.push_back(connection.link);
  }
  return links;
}

void Driver::check_nothing_leaked() const {
  require(!alive_ || scheduler_.holds_nothing(),
          "a driver still has a task, an actor or an object at the end");
}

Task& Driver::task_of(wire::TaskId id) {
  const auto own = own_numbers_.find(id);
  return world_.tasks[own != own_numbers_.end() ? own->second : static_cast<std::uint64_t>(id) - 1];
}

std::vector<Task*> Driver::tasks_of(wire::TaskId id) {
  std::vector<Task*> tasks{&task_of(id)};
  while (tasks[0]->is_row && tasks.size() < run_lengths_.at(id)) {
    tasks.push_back(&world_.tasks[own_numbers_.at(id) + tasks.size()]);
  }
  return tasks;
}

std::uint64_t Driver::wall_time() {
  return static_cast<std::uint64_t>(world_.time.now().time_since_epoch().count());
}

void Driver::note_call(std::uint64_t link, const wire::Call& call) {
  const wire::TaskId id = call.attempt.task;
  if (call.arguments.empty()) {
    require(call.rank && call.rank->master_port == 0, "a call has no arguments");
    return;
  }
  Task& task = world_.tasks[number_in(call.arguments)];
  if (static_cast<std::uint64_t>(id) > world_.tasks.size()) {
    own_numbers_[id] = number_in(call.arguments);
  }
  ++world_.calls_sent;
  if (task.is_row) {
    run_lengths_[id] = std::max(call.rows, 1U);
    require(std::ranges::all_of(tasks_of(id), std::logical_not(), &Task::settlements),
            "a settled row is sent out");
  }
  task.uncommitted = 0;
  const bool is_replica = task.options.replicas > 1;
  require(task.settlements == 0 || is_replica || (task.has_large_result && !task.actor),
          "a settled task is sent out, although it has no result that could be lost");
  require(task.settlements == 0 || is_replica || !task.error, "a task that has failed is sent out");
  require(task.settlements > 0 || number_in(call.checkpoint) == task.checkpoint_held,
          "an attempt lacks the latest checkpoint");
  if (const auto before = connections_.find(std::exchange(task.link, link));
      before != connections_.end()) {
    before->second.unanswered.erase(id);
  }
  connections_.at(link).unanswered[id] = call.attempt.number;
}

void Driver::note_reply(const wire::Reply& reply) {
  const bool has_failed = reply.kind == wire::Reply::Kind::failure;
  const Cause cause = has_failed ? driver::decode_cause(reply.details) : Cause();
  require(!has_failed || !world_.is_calm ||
              (world_.may_deadlock &&
               (cause.kind == ErrorKind::limit_exceeded || cause.kind == ErrorKind::cancelled)),
          "a child failed without cause");
  if (reply.number < first_spare_number) {
    Task& child = world_.tasks[reply.number - 1];
    require(++child.settlements == 1, "a child settled twice");
    child.error = has_failed ? std::optional(cause.kind) : std::nullopt;
  }
}

void Driver::send(driver::WorkerId id, wire::Message&& message) {
  const Stopwatch uncounted(scheduler_time_, -1);
  const auto connection = connections_.find(static_cast<std::uint64_t>(id));
  require(connection != connections_.end(), "a driver writes to a worker that it has lost");
  if (const auto* call = std::get_if<wire::Call>(&message)) {
    note_call(connection->first, *call);
  } else if (const auto* reply = std::get_if<wire::Reply>(&message)) {
    note_reply(*reply);
  } else if (const auto* object = std::get_if<wire::Object>(&message)) {
    world_.bytes_from_drivers += object->value.size();
  }
  connection->second.link->send(Link::at_worker, std::move(message));
}

Task& Driver::settle(std::uint64_t number) {
  Task& task = world_.tasks[number];
  require(++task.settlements == 1, "a task settled twice");
  task.settled_at = world_.time.now();
  return task;
}

bool Driver::has_met_loss() const {
  return world_.had_loss || std::any_of(world_.workers.begin(), world_.workers.end(),
                                        [](const Worker& worker) { return !worker.serving(); });
}

void Driver::succeed(const driver::ResultSlot& slot,
                     const std::shared_ptr<const std::string>& /*worker*/, wire::Result&& result) {
  if (auto* row = dynamic_cast<RowTicket*>(slot.get())) {
    row->value = result.value;
  } else {
    check_success(ticket_of(slot).number, result.value);
  }
}

void Driver::check_success(std::uint64_t number, const wire::Payload& value) {
  require(settle(number).starts > 0, "a task succeeded without running");
  require(value.empty() || number_in(value) == right_answer(number), "a task got a wrong value");
}

driver::ResultSlot Driver::make_slot(wire::TaskId /*id*/) { return std::make_shared<RowTicket>(); }

void Driver::rows_succeeded(const driver::RowRange& rows, wire::Payload results,
                            Duration /*time*/) {
  const Stopwatch uncounted(scheduler_time_, -1);
  const std::size_t each = results.size() / rows.count;
  for (std::uint32_t row = 0; row < rows.count; ++row) {
    check_success(first_number(rows) + row,
                  wire::Payload(results.piece(0).slice(row * each, each)));
  }
}

void Driver::rows_settled(const driver::RowRange& rows, const driver::ResultSlot& slot) {
  const auto& ticket = static_cast<const RowTicket&>(*slot);
  for (std::uint64_t number = first_number(rows); number < first_number(rows) + rows.count;
       ++number) {
    ticket.error ? check_failure(number, *ticket.error) : check_success(number, ticket.value);
  }
}

void Driver::fail(const driver::ResultSlot& slot, ErrorKind kind, const std::string& /*message*/) {
  if (auto* row = dynamic_cast<RowTicket*>(slot.get())) {
    row->error = kind;
    return;
  }
  if (ticket_of(slot).is_fetch) {
    --world_.tasks[ticket_of(slot).number].fetches_due;
    require(kind == ErrorKind::object_lost && has_met_loss(), "a fetch failed without cause");
    return;
  }
  check_failure(ticket_of(slot).number, kind);
}

void Driver::check_failure(std::uint64_t number, ErrorKind kind) {
  Task& task = settle(number);
  task.error = kind;
  // It may have the error of the child whose future it returned, or have lost its retries to one.
  if (task.levels > 0 && !world_.is_calm) {
    return;
  }
  const bool out_of_retries = task.mishaps > task.options.retries;
  const auto failed_alike = [&](std::uint64_t other) { return world_.tasks[other].error == kind; };
  if (std::any_of(task.inputs.begin(), task.inputs.end(), failed_alike) ||
      (task.actor && failed_alike(*task.actor))) {
    return;
  }
  if (kind == ErrorKind::object_lost) {
    require(!task.inputs.empty() && has_met_loss(), "an input was lost with no worker");
  } else if (kind == ErrorKind::limit_exceeded) {
    require(world_.disks_fill || world_.may_deadlock,
            "a task found no room although there would be some");
  } else if (kind == ErrorKind::cancelled) {
    require(task.cancelled, "a task was cancelled unasked");
  } else if (kind == ErrorKind::task_timeout) {
    require(task.options.timeout || task.options.run_timeout, "a task with no timeout timed out");
  } else if (kind == ErrorKind::task_failed) {
    require(task.behaviour == Task::Behaviour::throws &&
                (out_of_retries || !task.options.retry_exceptions),
            "a task failed without cause");
  } else {
    require(kind == ErrorKind::task_crashed || kind == ErrorKind::worker_lost,
            "a task got an error that nothing here can cause");
    require(out_of_retries, "a task lost an attempt through no fault of its own or its worker's");
  }
}

}  // namespace callsign::simulation
