#include "read_plan.hpp"

#include "text/json.hpp"
#include "text/number.hpp"
#include "text/wording.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace callsign::driver {
namespace {

/// Reads "90", "45s" or "1h 30m".
std::optional<double> seconds_in(std::string_view text) {
  const std::map<std::string_view, double> units{
      {"s", 1}, {"m", 60}, {"min", 60}, {"h", 3600}, {"d", 86400}};
  double total = 0;
  if (callsign::read_number(text, total)) {
    return total;
  }
  total = 0;
  while (!(text = trim(text)).empty()) {
    const std::size_t digits = std::min(text.find_first_not_of("0123456789."), text.size());
    const std::string_view rest = trim(text.substr(digits));
    const auto unit = units.find(rest.substr(0, rest.find_first_of("0123456789 ")));
    double count = 0;
    if (unit == units.end() || !callsign::read_number(text.substr(0, digits), count)) {
      return std::nullopt;
    }
    total += count * unit->second;
    text = rest.substr(unit->first.size());
  }
  return total;
}

Seconds read_time(const SettingsReader& reader, const SettingNode& node) {
  const auto* text = node.scalar.get_if<std::string>();
  const std::optional<double> seconds =
      text != nullptr ? seconds_in(*text) : as_number(node.scalar);
  if (!(seconds > 0.0)) {
    reader.refuse(node, fmt::format("{} must be a time such as 90s, 45m, 2h or 1d, not {}",
                                    node.key, abridge(to_json(node.to_value()), 80)));
  }
  return Seconds(seconds.value_or(0));
}

std::size_t dimension_named(const SettingsReader& reader, const SettingNode& node, const char* key,
                            const std::string& name, const Space& space) {
  Words names;
  for (const Dimension& dimension : space.dimensions) {
    if (names.emplace_back(dimension.name()) == name) {
      return names.size() - 1;
    }
  }
  reader.refuse(node, fmt::format("{} names {}, which is not a parameter{}", key, name,
                                  suggestion(name, names)));
}

class StartReader {
 public:
  StartReader(const SettingsReader& reader, const SweepFile& file) : reader_(reader), file_(file) {}

  Dict read(const SettingNode& item) {
    gather(item, "");
    // A conditional parameter brings the first values that allow it, unless others are given.
    for (auto entry = given_.rbegin(); entry != given_.rend(); ++entry) {
      const Dimension& dimension = file_.space.dimensions[entry->first];
      for (const Dimension::Condition& condition : dimension.conditions) {
        if (!condition.admits(
                given_.try_emplace(condition.parent, condition.values[0]).first->second)) {
          reader_.refuse(
              item, fmt::format("start_with gives {}, which is not passed with that {}",
                                dimension.name(), file_.space.dimensions[condition.parent].name()));
        }
      }
    }
    Dict values;
    for (const auto& [index, value] : given_) {
      values.set(file_.space.dimensions[index].name(), value);
    }
    return values;
  }

 private:
  void gather(const SettingNode& group, const std::string& prefix) {
    for (const SettingNode& node : group.children) {
      const std::string name = prefix + node.key;
      const auto is_inside = [&](const Dimension& each) {
        return each.name().starts_with(name + ".");
      };
      if (node.kind == SettingNode::Kind::mapping &&
          std::ranges::any_of(file_.space.dimensions, is_inside)) {
        gather(node, name + ".");
      } else {
        const std::size_t index = dimension_named(reader_, node, "start_with", name, file_.space);
        given_[index] = value_in(node, file_.space.dimensions[index]);
      }
    }
  }

  /// A number takes the type that the parameter's own values have.
  Value value_in(const SettingNode& node, const Dimension& dimension) const {
    const Distribution& range = dimension.distribution;
    Value value =
        range.family == Distribution::Family::listed ? node.to_value() : reader_.number(node);
    const std::optional<double> number = as_number(value);
    const List examples = range.values.empty() ? List(1, range.at(0.5)) : range.values;
    for (const Value& example : number && !range.grid_index(value) ? examples : List()) {
      if (as_number(example) == number) {
        value = example;
      } else if (range.values.empty() && example.kind() == Value::Kind::real) {
        value = *number;
      } else if (range.values.empty()) {
        value = reader_.integer(node);
      }
    }
    if (file_.method.is_grid() ? !range.grid_index(value) : !range.position_of(value)) {
      reader_.refuse(node, fmt::format("start_with gives {} the value {}, which is outside {}",
                                       dimension.name(), abridge(to_json(value), 80),
                                       abridge(to_json(dimension.settings), 160)));
    }
    return value;
  }

  const SettingsReader& reader_;
  const SweepFile& file_;
  std::map<std::size_t, Value> given_;
};

void read_starts(const SettingsReader& reader, const SettingNode& node, SweepFile& file) {
  const auto is_mapping = [](const SettingNode& item) {
    return item.kind == SettingNode::Kind::mapping;
  };
  if (node.kind != SettingNode::Kind::sequence || !std::ranges::all_of(node.children, is_mapping)) {
    reader.refuse(node, "start_with must be a list of settings, such as [{rate: 0.001}]");
  }
  for (const SettingNode& item : node.children) {
    file.starts.push_back(file.is_defined_by_run ? item.to_value().as<Dict>()
                                                 : StartReader(reader, file).read(item));
  }
}

Population read_population(const SettingsReader& reader, const SettingNode& root,
                           const SweepFile& file) {
  for (const char* key : {"early_terminate", "repeats", "constraints"}) {
    if (const SettingNode* other = root.given(key)) {
      reader.refuse(*other, fmt::format("{} can't go with method pbt", key));
    }
  }
  if (file.metrics.size() > 1 || file.is_defined_by_run) {
    reader.refuse(*root.find("method"), "pbt needs parameters, and one metric");
  }
  Population population{.moving = file.space.searched()};
  if (const SettingNode* size = root.given("population")) {
    population.size = static_cast<std::size_t>(reader.positive(*size));
    if (population.size < 2) {
      reader.refuse(*size, "population must be at least 2");
    }
  }
  if (const SettingNode* interval = root.given("interval")) {
    population.interval = static_cast<std::size_t>(reader.positive(*interval));
  }
  if (const SettingNode* names = root.given("perturb")) {
    if (names->kind != SettingNode::Kind::sequence) {
      reader.refuse(*names, "perturb must be a list of parameters' names");
    }
    population.moving.clear();
    for (const SettingNode& name : names->children) {
      population.moving.push_back(
          dimension_named(reader, name, "perturb", reader.word(name), file.space));
    }
  }
  if (file.starts.size() > population.size) {
    reader.refuse(*root.find("start_with"), "start_with has more settings than the population");
  }
  return population;
}

}  // namespace

void read_plan(const SettingsReader& reader, const SettingNode& root, SweepFile& file) {
  if (const SettingNode* cap = root.given("time_cap")) {
    file.time_cap = read_time(reader, *cap);
  }
  if (const SettingNode* most = root.given("max_concurrent")) {
    file.max_concurrent = static_cast<std::uint64_t>(reader.positive(*most));
  }
  if (const SettingNode* starts = root.given("start_with")) {
    read_starts(reader, *starts, file);
  }
  if (file.method.is_population()) {
    file.population = read_population(reader, root, file);
  }
  for (const char* key : {"population", "interval", "perturb"}) {
    if (const SettingNode* setting = root.given(key); setting != nullptr && !file.population) {
      reader.refuse(*setting, fmt::format("{} goes with method pbt", key));
    }
  }
}

}  // namespace callsign::driver
