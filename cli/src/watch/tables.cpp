#include "watch/tables.hpp"

#include "resources.hpp"
#include "text/wording.hpp"

#include <fmt/core.h>

namespace callsign::cli {
namespace {

std::string text(const Value& dict, const char* key) {
  const Value& value = dict.at(key);
  const auto* words = value.get_if<std::string>();
  return words == nullptr ? cell(value) : words->empty() ? "-" : *words;
}

std::string bytes(const Value& dict, const char* key) {
  return dict.at(key).is_none() ? "-" : describe_bytes(dict.at(key).as<std::uint64_t>());
}

std::string age(const Value& dict) { return describe_seconds(dict.at("seconds").as<double>()); }

/// What goes before a child's name. Past a few levels, it gives the number.
std::string branch(std::size_t level) {
  constexpr std::size_t deepest_shown = 8;
  return level == 0 ? ""
                    : std::string(2 * std::min(level - 1, deepest_shown), ' ') +
                          (level > deepest_shown ? fmt::format("└{} ", level) : "└ ");
}

/// Memory is listed only while tasks have reserved some.
std::string resources_in_use(const Value& worker) {
  auto used = worker.at("used_resources").as<std::map<std::string, double>>();
  std::vector<std::string> parts;
  for (const auto& [name, amount] : worker.at("resources").as<std::map<std::string, double>>()) {
    if (name != memory_resource) {
      parts.push_back(fmt::format("{} {:g}/{:g}", name, used[name], amount));
    } else if (used[name] > 0) {
      parts.push_back(fmt::format("memory {}/{}",
                                  describe_bytes(static_cast<std::uint64_t>(used[name])),
                                  describe_bytes(static_cast<std::uint64_t>(amount))));
    }
  }
  return parts.empty() ? "-" : join(parts);
}

std::string store_in_use(const Value& worker) {
  const auto objects = worker.at("objects").as<std::uint64_t>();
  const bool has_spilled = worker.at("spilled_bytes").as<std::uint64_t>() > 0;
  return objects == 0
             ? "empty"
             : fmt::format("{} in {}{}", bytes(worker, "stored_bytes"), counted(objects, "object"),
                           has_spilled ? ", " + bytes(worker, "spilled_bytes") + " on disk" : "");
}

}  // namespace

std::vector<Row> worker_rows(const Survey& survey) {
  std::vector<Row> rows{{"worker", "host", "pid", "address", "cpus", "resources", "queued",
                         "finished", "drivers", "store", "cache", "state"}};
  for (const Value& worker : survey.workers) {
    Row row{text(worker, "id"), text(worker, "host"),
            worker.at("pid").as<int>() > 0 ? text(worker, "pid") : "-", text(worker, "address")};
    if (answers(worker)) {
      row.insert(row.end(),
                 {text(worker, "busy_cpus") + "/" + text(worker, "cpus"), resources_in_use(worker),
                  text(worker, "queued"), text(worker, "finished"), text(worker, "drivers"),
                  store_in_use(worker), bytes(worker, "cache_bytes"), text(worker, "state")});
    } else {
      row.resize(rows[0].size() - 1, "-");
      row.push_back("unreachable: " + text(worker, "problem"));
    }
    rows.push_back(std::move(row));
  }
  return rows;
}

std::vector<Row> running_rows(const Survey& survey) {
  std::vector<Row> rows{{"function", "task", "for", "worker", "driver", "holds", "state"}};
  for (const Value& task : survey.running) {
    const auto attempt = task.at("attempt").as<std::uint64_t>();
    rows.push_back(
        {branch(task.at("level").as<std::size_t>()) + text(task, "function"), name_task(task),
         age(task), text(task, "worker"), text(task, "driver"), text(task, "holds"),
         text(task, "state") + (attempt > 0 ? fmt::format(", attempt {}", attempt + 1) : "")});
  }
  return rows;
}

std::vector<Row> waiting_rows(const Survey& survey) {
  std::vector<Row> rows{{"function", "tasks", "for", "at", "driver", "waiting for"}};
  for (const Value& group : survey.waiting) {
    rows.push_back({text(group, "function"), text(group, "tasks"), age(group),
                    group.at("worker").is_none() ? "driver" : text(group, "worker"),
                    text(group, "driver"), text(group, "waits_for")});
  }
  return rows;
}

std::string headline(const Survey& survey) {
  std::uint64_t workers = 0;
  std::uint64_t busy_cpus = 0;
  std::uint64_t cpus = 0;
  for (const Value& worker : survey.workers) {
    if (answers(worker)) {
      ++workers;
      busy_cpus += worker.at("busy_cpus").as<std::uint64_t>();
      cpus += worker.at("cpus").as<std::uint64_t>();
    }
  }
  const std::size_t silent = survey.workers.size() - workers;
  return fmt::format("{}{}, {} of {} busy, {} running, {} waiting", counted(workers, "worker"),
                     silent > 0 ? fmt::format(" ({} more unreachable)", silent) : "", busy_cpus,
                     counted(cpus, "CPU"), counted(survey.running.size(), "task"),
                     survey.waiting_tasks());
}

std::string name_task(const Value& task) {
  return (task.at("trial").is_none() ? text(task, "task") : "trial " + text(task, "trial")) +
         (task.at("rank").is_none() ? "" : " rank " + text(task, "rank"));
}

std::string describe_seconds(double seconds) {
  constexpr std::pair<double, const char*> units[] = {
      {3600, "h"}, {60, "min"}, {1, "s"}, {1e-3, "ms"}, {1e-6, "µs"}};
  const auto* unit = std::find_if(std::begin(units), std::end(units) - 1,
                                  [&](const auto& each) { return seconds >= each.first; });
  const double number = seconds / unit->first;
  return fmt::format("{:.{}f} {}", number, number < 9.95 ? 1 : 0, unit->second);
}

}  // namespace callsign::cli
