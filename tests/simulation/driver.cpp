#include "simulation/world.hpp"

#include <algorithm>

namespace callsign::simulation {

Driver::Driver(World& world)
    : world_(world), disturbed_at_(world.time.now()), scheduler_({.wait_for_worker = 1h}, *this) {
  connect_to_all();
  world.time.every(bounds::tick, [this] {
    connect_to_all();
    feed([&] { scheduler_.tick(); });
    return alive_;
  });
}

void Driver::feed(const std::function<void()>& event) {
  if (alive_) {
    scheduler_.advance(world_.time.now());
    event();
    scheduler_.dispatch();
  }
}

void Driver::connect_to_all() {
  for (Worker& worker : world_.workers) {
    const auto leads_there = [&](const auto& entry) {
      return &entry.second.link->worker == &worker;
    };
    if (alive_ && worker.serving() &&
        std::none_of(connections_.begin(), connections_.end(), leads_there)) {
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
  if (alive_ && scheduler_.roster().empty()) {
    world_.time.after(5ms, [this, number] { submit(number); });
    return;
  }
  feed([&] {
    const auto receipt = std::make_shared<std::uint64_t>(number);
    task.submitted = true;
    task.receipt = receipt;
    task.waiting_since = world_.time.now();
    scheduler_.submit({wire::TaskId{number}, &scheduler_.pin("f" + std::to_string(task.function)),
                       payload_of(number, task.argument_bytes), task.options, world_.time.now(),
                       receipt});
  });
}

void Driver::cancel(std::uint64_t task) {
  feed([&] {
    world_.tasks[task].cancelled = true;
    scheduler_.cancel(wire::TaskId{task});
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
    if (const auto* returned = std::get_if<wire::Returned>(&message)) {
      Task& task = world_.tasks[static_cast<std::uint64_t>(returned->attempt.task)];
      task.mishaps += returned->started && task.options.retries == 0 ? 1 : 0;
      connection.unanswered.erase(static_cast<std::uint64_t>(returned->attempt.task));
    } else if (std::holds_alternative<wire::Reloaded>(message)) {
      scheduler_.unpin_all();
    } else if (const auto* checkpoint = std::get_if<wire::Checkpoint>(&message)) {
      world_.tasks[static_cast<std::uint64_t>(checkpoint->attempt.task)].checkpoint_held =
          number_in(checkpoint->value);
    }
    scheduler_.receive(driver::WorkerId{link.number}, std::move(message));
  });
}

void Driver::link_closed(const Link& link, bool drained) {
  feed([&] {
    const Connection connection = std::move(connections_.extract(link.number).mapped());
    disturbed_at_ = world_.time.now();
    for (const std::uint64_t task : connection.unanswered) {
      world_.tasks[task].mishaps += drained ? 0 : 1;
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
  require(!alive_ || scheduler_.task_count() == 0, "a driver still has a task at the end");
}

void Driver::send(driver::WorkerId id, wire::Message&& message) {
  const auto connection = connections_.find(static_cast<std::uint64_t>(id));
  require(connection != connections_.end(), "a driver writes to a worker that it has lost");
  if (const auto* call = std::get_if<wire::Call>(&message)) {
    const auto number = static_cast<std::uint64_t>(call->attempt.task);
    require(world_.tasks[number].settlements == 0, "a settled task is sent out");
    require(number_in(call->checkpoint) == world_.tasks[number].checkpoint_held,
            "an attempt lacks the latest checkpoint");
    for (auto& [link, other] : connections_) {
      other.unanswered.erase(number);
    }
    connection->second.unanswered.insert(number);
  }
  connection->second.link->send(Link::at_worker, std::move(message));
}

Task& Driver::settle(const driver::Receipt& receipt) {
  Task& task = world_.tasks[*static_cast<const std::uint64_t*>(receipt.get())];
  require(++task.settlements == 1, "a task settled twice");
  task.settled_at = world_.time.now();
  return task;
}

void Driver::succeed(const driver::Receipt& receipt, driver::WorkerId /*id*/,
                     wire::Result&& result) {
  require(settle(receipt).starts > 0, "a task succeeded without running");
  require(
      number_in(result.value) == right_answer(*static_cast<const std::uint64_t*>(receipt.get())),
      "a task got a wrong value");
}

void Driver::fail(const driver::Receipt& receipt, ErrorKind kind, const std::string& /*message*/) {
  const Task& task = settle(receipt);
  const bool out_of_retries = task.mishaps > task.options.retries;
  if (kind == ErrorKind::cancelled) {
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
