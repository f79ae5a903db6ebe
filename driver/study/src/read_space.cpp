#include "read_space.hpp"

#include "text/json.hpp"
#include "text/wording.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <set>

namespace callsign::driver {
namespace {

using Family = Distribution::Family;

class DistributionReader {
 public:
  DistributionReader(const SettingsReader& reader, const SettingNode& node, bool is_grid)
      : reader_(reader), node_(node), is_grid_(is_grid) {}

  Distribution read() {
    allow({"value", "values", "probabilities", "min", "max", "q", "mu", "sigma", "a", "b"});
    const SettingNode* named = node_.find("distribution");
    std::string name =
        named == nullptr
            ? implied_name()
            : reader_.choice(*named, {"constant", "categorical", "categorical_w_probabilities",
                                      "int_uniform", "uniform", "q_uniform", "log_uniform",
                                      "q_log_uniform", "inv_log_uniform", "log_uniform_values",
                                      "q_log_uniform_values", "inv_log_uniform_values", "normal",
                                      "q_normal", "log_normal", "q_log_normal", "beta", "q_beta"});
    if (name.starts_with("q_")) {
      name.erase(0, 2);
      const SettingNode* q = node_.find("q");
      read_.step = q != nullptr ? above_zero(*q) : 1;
      read_.step_is_integer = q == nullptr || reader_.number(*q).kind() == Value::Kind::integer;
    }
    read_.is_log = name.find("log_") != std::string::npos;
    if (name.starts_with('c')) {
      read_listed(name);
    } else if (name == "int_uniform") {
      read_integers();
    } else if (name.find("uniform") != std::string::npos) {
      read_uniform(name);
    } else {
      read_shaped(name == "beta");
    }
    return std::move(read_);
  }

 private:
  void allow(Words keys) const {
    if (read_.step != 0) {
      keys.emplace_back("q");
    }
    reader_.allow_only(node_, keys + Words{"distribution", "when"});
  }

  std::string implied_name() const {
    if (node_.find("value") != nullptr || node_.find("values") != nullptr) {
      return node_.find("value") != nullptr ? "constant" : "categorical";
    }
    if (node_.find("min") == nullptr && node_.find("max") == nullptr) {
      reader_.refuse(node_,
                     node_.key + " needs a value, values, a min and a max, or a distribution");
    }
    const auto is_integer = [&](const char* key) {
      return reader_.number(reader_.required(node_, key)).kind() == Value::Kind::integer;
    };
    return node_.find("q") != nullptr
               ? "q_uniform"
               : (is_integer("min") && is_integer("max") ? "int_uniform" : "uniform");
  }

  double above_zero(const SettingNode& setting) const {
    const double number = reader_.real(setting);
    if (number <= 0) {
      reader_.refuse(setting, fmt::format("the {} of {} must be above 0, not {}", setting.key,
                                          node_.key, number));
    }
    return number;
  }

  List list_in(const SettingNode& setting) const {
    Value given = setting.to_value();
    if (given.kind() == Value::Kind::tensor) {
      given = parse_json(to_json(given)).value_or(Value());
    }
    if (given.items() == nullptr || given.items()->empty()) {
      reader_.refuse(setting, fmt::format("the {} of {} must be a list of at least one",
                                          setting.key, node_.key));
    }
    return std::move(*given.items());
  }

  void read_listed(const std::string& name) {
    allow(name == "constant" ? Words{"value"} : Words{"values", "probabilities"});
    read_.values = name == "constant" ? List(1, reader_.required(node_, "value").to_value())
                                      : list_in(reader_.required(node_, "values"));
    std::vector<double> weights(read_.values.size(), 1);
    if (name.ends_with("probabilities") || node_.find("probabilities") != nullptr) {
      const SettingNode& setting = reader_.required(node_, "probabilities");
      weights.clear();
      for (const Value& each : list_in(setting)) {
        weights.push_back(as_number(each).value_or(-1));
      }
      if (weights.size() != read_.values.size() || *std::ranges::min_element(weights) < 0 ||
          !(std::abs(std::reduce(weights.begin(), weights.end()) - 1) < 0.02)) {
        reader_.refuse(
            setting,
            fmt::format(
                "the probabilities of {} must be one for each value, none negative, and sum to 1",
                node_.key));
      }
    }
    if (is_grid_) {
      drop_repeated_values();
      weights.assign(read_.values.size(), 1);
    }
    std::partial_sum(weights.begin(), weights.end(), std::back_inserter(read_.cumulative));
    for (double& sum : read_.cumulative) {
      sum /= read_.cumulative.back();
    }
  }

  void drop_repeated_values() {
    std::set<std::string> seen;
    for (Value& value : std::exchange(read_.values, {})) {
      if (seen.insert(value.describe() + to_json(value)).second) {
        read_.values.push_back(std::move(value));
      }
    }
  }

  [[noreturn]] void refuse_range() const {
    reader_.refuse(
        node_,
        fmt::format("the range of {} is empty or endless: min is {} and max is {}", node_.key,
                    to_json(node_.find("min")->scalar), to_json(node_.find("max")->scalar)));
  }

  void read_integers() {
    allow({"min", "max"});
    read_.family = Family::integers;
    read_.first = reader_.integer(reader_.required(node_, "min"));
    const std::int64_t last = reader_.integer(reader_.required(node_, "max"));
    read_.count = static_cast<std::uint64_t>(last) - static_cast<std::uint64_t>(read_.first) + 1;
    if (last < read_.first || read_.count == 0) {
      refuse_range();
    }
  }

  void read_uniform(const std::string& name) {
    allow({"min", "max"});
    read_.family = Family::uniform;
    const bool takes_exponents = read_.is_log && !name.ends_with("_values");
    const auto bound = [&](const char* key) {
      const SettingNode& setting = reader_.required(node_, key);
      return read_.is_log && !takes_exponents ? above_zero(setting) : reader_.real(setting);
    };
    const double low = bound("min");
    const double high = bound("max");
    if (takes_exponents && std::max(-low, high) > 700) {
      reader_.refuse(node_, fmt::format("the min and max of {} are exponents of e; for the values "
                                        "themselves, write log_uniform_values",
                                        node_.key));
    }
    const bool is_inverse = name.starts_with("inv_");
    read_.a = takes_exponents ? std::exp(is_inverse ? -high : low) : low;
    read_.b = takes_exponents ? std::exp(is_inverse ? -low : high) : high;
    if (high < low || !std::isfinite(high - low)) {
      refuse_range();
    }
  }

  void read_shaped(bool is_beta) {
    allow(is_beta ? Words{"a", "b"} : Words{"mu", "sigma"});
    read_.family = is_beta ? Family::beta : Family::normal;
    const SettingNode* first = node_.find(is_beta ? "a" : "mu");
    const SettingNode* second = node_.find(is_beta ? "b" : "sigma");
    read_.a = first == nullptr ? (is_beta ? 1 : 0)
                               : (is_beta ? above_zero(*first) : reader_.real(*first));
    read_.b = second == nullptr ? 1 : above_zero(*second);
    const bool is_extreme =
        is_beta ? std::min(read_.a, read_.b) < 1e-3 || std::max(read_.a, read_.b) > 1e6
                : std::abs(read_.a) + 5 * read_.b > (read_.is_log ? 700 : 1e300);
    if (is_extreme) {
      reader_.refuse(node_,
                     fmt::format("the distribution of {} is too extreme to draw from", node_.key));
    }
  }

  const SettingsReader& reader_;
  const SettingNode& node_;
  bool is_grid_;
  Distribution read_;
};

class SpaceReader {
 public:
  SpaceReader(const SettingsReader& reader, bool is_grid) : reader_(reader), is_grid_(is_grid) {}

  Space read(const SettingNode& parameters) {
    gather(parameters, {}, {});
    for (Found& found : found_) {
      place(found);
    }
    return std::move(space_);
  }

 private:
  /// Entries of a `when`, each with the path of the parameter or group that has it.
  using Nodes = std::vector<std::pair<const SettingNode*, Words>>;

  struct Found {
    Dimension dimension;
    /// The parameter's own conditions, and those of its enclosing groups.
    Nodes conditions;
    bool is_being_placed = false;
    std::optional<std::size_t> index{};
  };

  void gather(const SettingNode& group, const Words& path, const Nodes& inherited) {
    if (reader_.entries(group).empty()) {
      reader_.refuse(group, "parameters is empty");
    }
    for (const SettingNode& node : group.children) {
      if (node.kind != SettingNode::Kind::mapping) {
        reader_.refuse(
            node, fmt::format("write {0}: {{value: ...}} or {0}: {{values: [...]}}", node.key));
      }
      Nodes conditions = inherited;
      if (const SettingNode* when = node.find("when")) {
        for (const SettingNode& condition : reader_.entries(*when)) {
          conditions.emplace_back(&condition, path + Words{node.key});
        }
      }
      if (const SettingNode* nested = node.find("parameters")) {
        reader_.allow_only(node, {"parameters", "when"});
        gather(*nested, path + Words{node.key}, conditions);
      } else {
        add(node, path + Words{node.key}, conditions);
      }
    }
  }

  void add(const SettingNode& node, const Words& path, const Nodes& conditions) {
    List settings{node.to_value()};
    for (const auto& [condition, owner] : conditions) {
      settings.emplace_back(Dict{{condition->key, condition->to_value()}});
    }
    Dimension dimension{
        path, node.line, DistributionReader(reader_, node, is_grid_).read(), {}, settings};
    if (is_grid_ && dimension.distribution.grid_size() == 0) {
      const Distribution& range = dimension.distribution;
      reader_.refuse(
          node, range.family == Family::uniform && range.step != 0 && !range.is_log
                    ? fmt::format("the range of {} is empty or endless: a grid leaves out the max",
                                  node.key)
                    : fmt::format("a grid can't cover the continuous range of {}; list its values, "
                                  "use q_uniform with a step q, or choose another method",
                                  node.key));
    }
    if (found_.size() == bounds::max_swept_parameters) {
      reader_.refuse(node, fmt::format("a sweep has at most {} parameters", found_.size()));
    }
    found_.push_back({std::move(dimension), conditions});
  }

  /// Looks up a condition's name among the parameter's siblings, then in each enclosing group.
  Found& parent_named(const SettingNode& condition, Words path) {
    Words names;
    while (!path.empty()) {
      path.pop_back();
      names.clear();
      for (Found& found : found_) {
        if (names.emplace_back(found.dimension.name()) == join(path + Words{condition.key}, ".")) {
          return found;
        }
      }
    }
    reader_.refuse(condition, fmt::format("when names {}, which is not a parameter{}",
                                          condition.key, suggestion(condition.key, names)));
  }

  std::size_t place(Found& found) {
    if (found.index) {
      return *found.index;
    }
    found.is_being_placed = true;
    for (const auto& [condition, owner] : found.conditions) {
      Found& parent = parent_named(*condition, owner);
      if (parent.is_being_placed) {
        reader_.refuse(*condition, fmt::format("the conditions of {} go round in a circle",
                                               found.dimension.name()));
      }
      const Distribution& source = parent.dimension.distribution;
      const Value given = condition->to_value();
      const List values =
          given.items() != nullptr && !source.grid_index(given) ? *given.items() : List(1, given);
      for (const Value& value : values.empty() ? List(1, given) : values) {
        if (source.family > Family::integers || !source.grid_index(value)) {
          reader_.refuse(*condition,
                         fmt::format("{} is not one of the listed values or integers of {}",
                                     abridge(to_json(value), 80), condition->key));
        }
      }
      found.dimension.conditions.push_back({place(parent), values});
    }
    found.is_being_placed = false;
    space_.dimensions.push_back(found.dimension);
    return found.index.emplace(space_.dimensions.size() - 1);
  }

  const SettingsReader& reader_;
  bool is_grid_;
  std::vector<Found> found_;
  Space space_;
};

}  // namespace

Space read_space(const SettingsReader& reader, const SettingNode& parameters, bool is_grid) {
  return SpaceReader(reader, is_grid).read(parameters);
}

}  // namespace callsign::driver
