#include "simulation/world.hpp"

#include "text/json.hpp"

#include <algorithm>

namespace callsign::simulation {

std::uint64_t World::add_task(Duration delay, const Task& task) {
  const std::uint64_t number = tasks.size();
  tasks.push_back(task);
  time.after(delay, [this, number] { drivers[tasks[number].driver].submit(number); });
  return number;
}

std::uint64_t World::add_map(Duration delay, std::vector<Task> rows) {
  const std::uint64_t first = tasks.size();
  for (Task& row : rows) {
    row.is_row = true;
    tasks.push_back(row);
  }
  time.after(delay, [this, first, count = static_cast<std::uint32_t>(rows.size())] {
    drivers[tasks[first].driver].submit_rows(first, count);
  });
  return first;
}

bool World::all_settled() const {
  return std::all_of(tasks.begin(), tasks.end(), [&](const Task& task) {
    return task.parent || (task.settlements > 0 && task.fetches_due == 0) ||
           !drivers[task.driver].alive();
  });
}

std::string World::describe() {
  std::string lines;
  const auto add = [&](const std::string& where, const List& items) {
    for (const Value& item : items) {
      lines += "\n  " + where + ": " + to_json(item);
    }
  };
  for (std::size_t number = 0; number < drivers.size(); ++number) {
    add("driver " + std::to_string(number),
        drivers[number].alive() ? drivers[number].waits() : List());
  }
  for (const Worker& worker : workers) {
    const Dict survey = worker.survey();
    for (const char* key : {"running", "waiting"}) {
      add("worker " + std::to_string(worker.number()) + " of " + std::to_string(worker.cpus()) +
              " CPUs",
          worker.serving() ? survey.at(key).as<List>() : List());
    }
  }
  return lines;
}

void World::inject_fault() {
  Worker& worker = workers[time.below(workers.size())];
  Driver& driver = drivers[time.below(drivers.size())];
  const std::vector<std::shared_ptr<Link>> links = driver.links();
  const std::uint32_t choice = time.below(20);
  if (choice < 6) {
    worker.crash_an_executor();
  } else if (choice < 8) {
    worker.exit(false);
  } else if (choice < 10) {
    worker.drain(time.between(1ms, 500ms));
  } else if (choice < 11) {
    driver.crash();
  } else if (choice < 15) {
    driver.reload();
  } else if (!links.empty()) {
    links[time.below(links.size())]->stall(time.between(silence_limit / 8, 3 * silence_limit));
  }
}

void World::check_nothing_leaked() const {
  for (const Driver& driver : drivers) {
    driver.check_nothing_leaked();
  }
  for (const Worker& worker : workers) {
    worker.check_nothing_leaked();
  }
  for (const Task& task : tasks) {
    require(task.running == 0 && (task.slot.expired() || !drivers[task.driver].alive()),
            "something of a task is left over");
  }
}

}  // namespace callsign::simulation
