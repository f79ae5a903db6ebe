#include "watch/survey.hpp"

#include "wire/value_codec.hpp"

#include <algorithm>
#include <set>

namespace callsign::cli {
namespace {

constexpr std::chrono::seconds patience{3};

void append(List& to, const Value& items, const Dict& more) {
  for (const Value& item : items.as<List>()) {
    Dict entry = item.as<Dict>();
    for (const auto& [key, value] : more) {
      entry.set(key, value);
    }
    to.emplace_back(std::move(entry));
  }
}

/// Each driver reports its backlog to several workers, so keep only the newest report.
void take_backlogs(std::map<std::string, Value>& latest, const Value& backlogs) {
  for (const Bytes& bytes : backlogs.as<std::vector<Bytes>>()) {
    const Value backlog = wire::decode_value(wire::Payload(os::Buffer::copy_of(bytes)));
    Value& known = latest[backlog.at("id").as<std::string>()];
    if (known.is_none() || known.at("number").as<Index>() < backlog.at("number").as<Index>()) {
      known = backlog;
    }
  }
}

std::map<std::string, Tally> tallies_in(const Value& functions) {
  std::map<std::string, Tally> tallies;
  for (const auto& [name, tally] : functions.as<std::map<std::string, Value>>()) {
    tallies[name] = Tally::from(tally);
  }
  return tallies;
}

void sort_by_age(List& items, double direction) {
  std::ranges::stable_sort(items, [&](const Value& a, const Value& b) {
    return direction * a.at("seconds").as<double>() < direction * b.at("seconds").as<double>();
  });
}

/// Moves the ranks of each gang, in their order, to where the first of them is.
void gather_gangs(List& tasks) {
  const auto name_of = [](const Value& task) {
    return std::pair(task.at("driver").as<std::string>(), task.at("task").as<Index>());
  };
  std::map<std::pair<std::string, Index>, std::size_t> first_place;
  for (const Value& task : tasks) {
    first_place.emplace(name_of(task), first_place.size());
  }
  std::ranges::stable_sort(tasks, {}, [&](const Value& task) {
    return std::pair(first_place.at(name_of(task)), task.at("rank").as<std::optional<Index>>());
  });
}

/// Moves each task to just after its parent, if that is listed, and sets its "level" in that tree.
void nest_under_parents(List& tasks) {
  using Name = std::pair<std::string, Index>;
  const auto name_of = [](const Value& task, const char* key) {
    return Name(task.at("driver").as<std::string>(),
                task.at(key).as<std::optional<Index>>().value_or(0));
  };
  std::set<Name> listed;
  for (const Value& task : tasks) {
    listed.insert(name_of(task, "task"));
  }
  std::map<Name, List> children;
  std::vector<std::pair<Value, int>> stack;
  std::ranges::reverse(tasks);
  for (Value& task : tasks) {
    const Name parent = name_of(task, "parent");
    // A parent is older than its children, so there is no cycle.
    if (listed.contains(parent) && parent < name_of(task, "task")) {
      children[parent].push_back(std::move(task));
    } else {
      stack.emplace_back(std::move(task), 0);
    }
  }
  for (tasks.clear(); !stack.empty();) {
    auto [task, level] = std::move(stack.back());
    stack.pop_back();
    for (Value& child : std::exchange(children[name_of(task, "task")], {})) {
      stack.emplace_back(std::move(child), level + 1);
    }
    task.get_if<Dict>()->set("level", level);
    tasks.push_back(std::move(task));
  }
}

}  // namespace

std::unique_ptr<driver::Observer> observe(const Target& target) {
  const ConnectOptions options = target.connect_options();
  const auto [key, source] = driver::locate_cluster(target.name(), options);
  auto observer = std::make_unique<driver::Observer>(key, source, driver::Observer::As::observer,
                                                     options.driver);
  observer->meet_workers();
  return observer;
}

Survey Survey::take(driver::Observer& observer) {
  // List the workers first, so that one that joins in between isn't taken for unresponsive.
  const std::vector<WorkerInfo> known = observer.workers();
  const auto answers = observer.ask([](const auto& /*id*/) { return wire::Question(); }, patience);
  Survey survey;
  std::map<std::string, Value> backlogs;
  for (const WorkerInfo& info : known) {
    Dict worker{{"id", info.id}, {"host", info.host}, {"pid", info.pid}, {"address", info.address}};
    const auto answer = info.problem.empty() ? answers.find(info.id) : answers.end();
    if (answer == answers.end()) {
      worker.set("state", "unreachable");
      worker.set("problem", info.problem.empty() ? "it has stopped answering" : info.problem);
    }
    const Dict where{{"worker", info.id}, {"host", info.host}};
    for (const auto& [key, value] : answer != answers.end() ? answer->second.as<Dict>() : Dict()) {
      if (key == Key("running")) {
        append(survey.running, value, where);
      } else if (key == Key("waiting")) {
        append(survey.waiting, value, where);
      } else if (key == Key("failures")) {
        append(survey.failures, value, where);
      } else if (key == Key("functions")) {
        survey.tallies[info.id] = tallies_in(value);
      } else if (key == Key("backlogs")) {
        take_backlogs(backlogs, value);
      } else {
        worker.set(key, value);
      }
    }
    survey.workers.emplace_back(std::move(worker));
  }
  for (const auto& [id, backlog] : backlogs) {
    append(survey.waiting, backlog.at("waiting"),
           {{"driver", backlog.at("driver")}, {"worker", Value()}, {"host", Value()}});
  }
  sort_by_age(survey.running, -1);
  gather_gangs(survey.running);
  nest_under_parents(survey.running);
  sort_by_age(survey.waiting, -1);
  sort_by_age(survey.failures, 1);
  survey.failures.resize(std::min(survey.failures.size(), bounds::max_kept_failures));
  return survey;
}

Dict Survey::as_dict() const {
  return {{"workers", workers}, {"running", running}, {"waiting", waiting}, {"failures", failures}};
}

std::uint64_t Survey::waiting_tasks() const {
  std::uint64_t tasks = 0;
  for (const Value& group : waiting) {
    tasks += group.at("tasks").as<std::uint64_t>();
  }
  return tasks;
}

bool answers(const Value& worker) { return worker.at("state").as<std::string>() != "unreachable"; }

}  // namespace callsign::cli
