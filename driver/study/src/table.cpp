#include "study/table.hpp"

#include <algorithm>

namespace callsign::driver {
namespace {

using Kind = StudyTable::Column::Kind;

Value text(const std::string& given) { return given.empty() ? Value() : Value(given); }

class Builder {
 public:
  Builder(const SweepFile& file, const std::deque<Entry>& entries, const Standings& standings)
      : file_(file), entries_(entries), standings_(standings) {
    table_.rows.resize(entries.size());
  }

  StudyTable build() {
    add("trial", Kind::fact, [](const Entry& entry) { return entry.trial.number; });
    if (file_.repeats > 1) {
      add("point", Kind::fact,
          [this](const Entry& entry) { return entry.trial.number / file_.repeats; });
    }
    if (file_.population) {
      add("member", Kind::fact, [](const Entry& entry) { return entry.ancestry.member; });
      add("parent", Kind::fact, [](const Entry& entry) { return to_value(entry.trial.parent); });
    }
    add_parameters();
    add_results();
    if (!file_.bounds.empty()) {
      add("feasible", Kind::fact, [this](const Entry& entry) {
        const Point& point = standings_.history()[entry.trial.number / file_.repeats];
        return point.state == TrialState::complete ? Value(point.is_feasible()) : Value();
      });
    }
    if (file_.metrics.size() > 1) {
      add("front", Kind::fact, [this](const Entry& entry) {
        return standings_.is_on_front(entry.trial.number / file_.repeats);
      });
    }
    add("state", Kind::fact, [](const Entry& entry) { return name_of(entry.trial.state); });
    if (file_.repeats > 1) {
      std::map<std::uint64_t, std::uint64_t> complete;
      for (const Entry& entry : entries_) {
        complete[entry.trial.number / file_.repeats] +=
            entry.trial.state == TrialState::complete ? 1 : 0;
      }
      add("complete_repeats", Kind::fact,
          [&](const Entry& entry) { return complete[entry.trial.number / file_.repeats]; });
    }
    add("seed", Kind::fact, [](const Entry& entry) { return entry.trial.seed; });
    add("worker", Kind::fact, [](const Entry& entry) { return text(entry.trial.record.worker); });
    add("seconds", Kind::fact, [](const Entry& entry) {
      return entry.trial.state > TrialState::running ? Value(entry.trial.record.run_time.count())
                                                     : Value();
    });
    add("kernel", Kind::fact,
        [](const Entry& entry) { return text(name_of(entry.trial.record.kernel)); });
    add("error", Kind::fact, [](const Entry& entry) { return text(entry.trial.error); });
    if (std::ranges::any_of(
            entries_, [this](const Entry& entry) { return entry.build != entries_[0].build; })) {
      add("build", Kind::fact, [](const Entry& entry) { return text(entry.build); });
    }
    return std::move(table_);
  }

 private:
  /// Adds a column, and prefixes its name if that is taken. User columns win over built-in ones,
  /// except "trial" and "state", which programs rely on.
  void add(std::string name, Kind kind, const std::function<Value(const Entry&)>& cell_of) {
    if (kind == Kind::fact) {
      table_.facts[table_.columns.size()] = name;
    }
    const auto is_taken = [&] {
      return names_.contains(name) || (name == "state" && kind != Kind::fact);
    };
    while (is_taken()) {
      name.insert(
          0, kind == Kind::fact ? "trial." : (kind == Kind::parameter ? "params." : "result."));
    }
    names_.insert(name);
    table_.columns.push_back({name, kind});
    for (const Entry& entry : entries_) {
      table_.rows[entry.trial.number].push_back(cell_of(entry));
    }
  }

  static Value found(const Value* value) { return value != nullptr ? *value : Value(); }

  void add_parameters() {
    std::set<Key> shown;
    for (const Dimension& dimension : file_.space.dimensions) {
      shown.insert(dimension.path.front());
      add(dimension.name(), Kind::parameter,
          [&](const Entry& entry) { return found(dimension.find_in(entry.trial.params)); });
    }
    // Add the parameters that only earlier versions of the space had.
    for (const Entry& each : entries_) {
      for (const Dict::Entry& param : each.trial.params) {
        if (const auto* name = std::get_if<std::string>(&param.first);
            name != nullptr && shown.insert(*name).second) {
          add(*name, Kind::parameter,
              [&](const Entry& entry) { return found(entry.trial.params.find(*name)); });
        }
      }
    }
  }

  void add_results() {
    std::vector<Dict> scalars;
    Dict names;
    for (const Entry& entry : entries_) {
      const bool is_metric =
          file_.has_metric() && entry.result.kind() != Value::Kind::dict &&
          (entry.result.kind() != Value::Kind::tuple || file_.metrics.size() > 1);
      Dict& own = scalars.emplace_back(is_metric ? Dict() : scalars_of(entry.result));
      for (const auto& [name, value] : scalars_of(entry.trial.user_attrs)) {
        own.set(name, value);
      }
      for (const auto& [name, value] : entry.trial.user_attrs) {
        if (value.kind() == Value::Kind::list) {
          own.set(name, scalars_of(value).at("result"));
        }
      }
      for (const Dict::Entry& scalar : own) {
        if (names.size() < bounds::max_result_columns) {
          names.set(scalar.first, {});
        }
      }
    }
    const Words judged = file_.judged_names();
    for (std::size_t at = 0; at < judged.size(); ++at) {
      add(judged[at], at < file_.metrics.size() ? Kind::metric : Kind::scalar,
          [&](const Entry& entry) {
            const auto value = entry.trial.values.find(judged[at]);
            return value != entry.trial.values.end() ? Value(value->second) : Value();
          });
      add_statistics();
    }
    for (const Dict::Entry& name : names) {
      if (std::ranges::count(judged, std::get<std::string>(name.first)) == 0) {
        add(std::get<std::string>(name.first), Kind::scalar, [&](const Entry& entry) {
          return found(scalars[entry.trial.number].find(name.first));
        });
        add_statistics();
      }
    }
  }

  /// Adds each point's mean and standard error of the last column.
  void add_statistics() {
    std::map<std::uint64_t, std::vector<double>> numbers;
    for (const Entry& entry : entries_) {
      const std::optional<double> number =
          file_.repeats > 1 ? as_number(table_.rows[entry.trial.number].back()) : std::nullopt;
      if (number && entry.trial.state == TrialState::complete) {
        numbers[entry.trial.number / file_.repeats].push_back(*number);
      }
    }
    if (numbers.empty()) {
      return;
    }
    std::map<std::uint64_t, MeanAndError> means;
    for (const auto& [point, each] : numbers) {
      means.emplace(point, mean_of(each));
    }
    const std::string name = table_.columns.back().name;
    for (const bool is_mean : {true, false}) {
      add(name + (is_mean ? "_mean" : "_stderr"), Kind::statistic, [&](const Entry& entry) {
        const auto mean = means.find(entry.trial.number / file_.repeats);
        return mean == means.end()
                   ? Value()
                   : (is_mean ? Value(mean->second.mean) : to_value(mean->second.standard_error));
      });
    }
  }

  const SweepFile& file_;
  const std::deque<Entry>& entries_;
  const Standings& standings_;
  StudyTable table_;
  std::set<std::string> names_;
};

}  // namespace

StudyTable tabulate(StudyState& state) {
  StudyTable table;
  state.inspect([&](const StudyContents& contents, const Standings& standings) {
    table = Builder(state.file(), contents.entries, standings).build();
  });
  return table;
}

Dict describe_trial(const Trial& trial) {
  Dict reports;
  for (const auto& [step, metrics] : trial.reports) {
    reports.set(step, to_value(metrics));
  }
  return {{"number", trial.number},
          {"state", name_of(trial.state)},
          {"params", trial.params},
          {"value", to_value(trial.value)},
          {"values", to_value(trial.values)},
          {"parent", to_value(trial.parent)},
          {"user_attrs", trial.user_attrs},
          {"standard_error", to_value(trial.standard_error)},
          {"seed", trial.seed},
          {"error", text(trial.error)},
          {"log", text(trial.log)},
          {"reports", std::move(reports)},
          {"record", as_dict(trial.record)}};
}

}  // namespace callsign::driver
