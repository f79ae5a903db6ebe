#include "sweep/sweep_file.hpp"

#include "resources.hpp"
#include "sweep/yaml_tree.hpp"
#include "text/json.hpp"
#include "text/wording.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

namespace callsign::driver {
namespace {

using Names = std::vector<std::string>;

bool contains(const Names& names, const std::string& name) {
  return std::find(names.begin(), names.end(), name) != names.end();
}

/// Drops the last bits that repeated addition leaves, so that 3 * 0.1 is 0.3.
double tidied(double number) {
  return parse_json(fmt::format("{:.14e}", number)).value_or(number).as<double>();
}

class Reader {
 public:
  explicit Reader(const std::filesystem::path& path) { file_.path = path; }

  SweepFile read() {
    const YamlNode root = read_yaml(file_.path);
    const Names service_keys{"program",     "command",    "project", "entity",    "name",
                             "description", "controller", "job",     "scheduler", "apiVersion"};
    Names keys{"function",   "inputs",  "method", "metric",
               "parameters", "run_cap", "seed",   "resources"};
    keys.insert(keys.end(), service_keys.begin(), service_keys.end());
    if (root.kind != YamlNode::Kind::mapping) {
      refuse(root, "a sweep file is a mapping, with keys such as function, method and parameters");
    }
    for (const YamlNode& entry : root.children) {
      if (entry.key == "early_terminate" || entry.key == "repeats") {
        refuse(entry, entry.key + " is not supported");
      }
      if (contains(service_keys, entry.key)) {
        file_.ignored_keys.push_back(entry.key);
      }
    }
    allow_only(root, keys);
    if (root.find("method") == nullptr) {
      refuse(root, "the file has no method; add `method: grid`");
    }
    choice(*root.find("method"), {"grid"});
    read_settings(root);
    read_parameters(required(root, "parameters"), {});
    return std::move(file_);
  }

 private:
  [[noreturn]] void refuse(const YamlNode& node, const std::string& problem) const {
    throw BadFile(file_.place(node.line) + problem);
  }

  const YamlNode& required(const YamlNode& node, const char* key) const {
    const YamlNode* child = node.find(key);
    if (child == nullptr) {
      refuse(node, fmt::format("{} has no {}", node.key.empty() ? "the file" : node.key, key));
    }
    return *child;
  }

  const std::vector<YamlNode>& entries(const YamlNode& node) const {
    if (node.kind != YamlNode::Kind::mapping) {
      refuse(node, node.key + " must be a mapping of names to settings");
    }
    return node.children;
  }

  void allow_only(const YamlNode& node, const Names& keys) const {
    for (const YamlNode& entry : entries(node)) {
      if (!contains(keys, entry.key)) {
        const std::string near = suggestion(entry.key, keys);
        refuse(entry, fmt::format("unknown key {}{}", entry.key,
                                  near.empty() ? "; the keys here are " + join(keys) : near));
      }
    }
  }

  template <class T>
  T scalar(const YamlNode& node, const char* what) const {
    try {
      return node.to_value().as<T>();
    } catch (const SignatureMismatch&) {
      refuse(node, fmt::format("{} must be {}, not {}", node.key, what,
                               abridge(to_json(node.to_value()), 80)));
    }
  }

  int positive(const YamlNode& node) const {
    const int number = scalar<int>(node, "a whole number");
    if (number < 1) {
      refuse(node, node.key + " must be at least 1");
    }
    return number;
  }

  std::string choice(const YamlNode& node, const Names& choices) const {
    auto word = scalar<std::string>(node, "a word");
    if (!contains(choices, word)) {
      refuse(node, fmt::format("{} must be {}, not {}", node.key, join(choices, " or "), word));
    }
    return word;
  }

  void read_settings(const YamlNode& root) {
    if (const YamlNode* function = root.find("function")) {
      file_.function = scalar<std::string>(*function, "a function's name");
    }
    if (const YamlNode* cap = root.find("run_cap")) {
      file_.run_cap = positive(*cap);
    }
    if (const YamlNode* seed = root.find("seed")) {
      scalar<std::int64_t>(*seed, "a whole number");
    }
    if (const YamlNode* inputs = root.find("inputs")) {
      for (const YamlNode& input : entries(*inputs)) {
        file_.inputs.push_back({input.key, input.to_value(), input.line});
      }
    }
    if (const YamlNode* resources = root.find("resources")) {
      read_resources(*resources);
    }
    if (const YamlNode* metric = root.find("metric")) {
      allow_only(*metric, {"name", "goal", "target"});
      const YamlNode* goal = metric->find("goal");
      const YamlNode* target = metric->find("target");
      file_.metric = Metric{
          scalar<std::string>(required(*metric, "name"), "a word"),
          goal != nullptr && choice(*goal, {"minimize", "maximize"}) == "maximize",
          target != nullptr ? std::optional(scalar<double>(*target, "a number")) : std::nullopt,
          metric->line};
    }
  }

  void read_resources(const YamlNode& node) {
    allow_only(node, {"cpus", "gpus", "memory_mib", "custom"});
    const auto amount = [&](const YamlNode& entry, const auto& check) {
      const auto number = scalar<double>(entry, "a number");
      try {
        check(number);
      } catch (const BadOption& error) {
        refuse(entry, error.what());
      }
      return number;
    };
    for (const YamlNode& entry : node.children) {
      if (entry.key == "cpus") {
        file_.options.cpus = positive(entry);
      } else if (entry.key == "gpus") {
        file_.options.gpus = amount(entry, gpu_amount);
      } else if (entry.key == "memory_mib") {
        file_.options.memory_bytes = static_cast<std::uint64_t>(positive(entry)) * mebibyte;
      } else {
        for (const YamlNode& custom : entries(entry)) {
          file_.options.resources[custom.key] =
              amount(custom, [&](double number) { return custom_amount(custom.key, number); });
        }
      }
    }
  }

  void read_parameters(const YamlNode& node, const Names& parent) {
    if (entries(node).empty()) {
      refuse(node, "parameters is empty");
    }
    for (const YamlNode& parameter : node.children) {
      Names path = parent;
      path.push_back(parameter.key);
      if (parameter.kind != YamlNode::Kind::mapping) {
        refuse(parameter,
               fmt::format("write {0}: {{value: ...}} or {0}: {{values: [...]}}", parameter.key));
      }
      if (const YamlNode* nested = parameter.find("parameters")) {
        allow_only(parameter, {"parameters"});
        read_parameters(*nested, path);
      } else {
        Axis axis{path, parameter.line};
        read_axis(parameter, axis);
        file_.grid.add(std::move(axis));
      }
    }
  }

  void read_axis(const YamlNode& node, Axis& axis) const {
    allow_only(node, {"value", "values", "distribution", "min", "max", "q", "probabilities", "mu",
                      "sigma", "a", "b"});
    std::string distribution =
        node.find("value") != nullptr
            ? "constant"
            : (node.find("values") != nullptr ? "categorical" : "int_uniform");
    if (const YamlNode* named = node.find("distribution")) {
      distribution = choice(*named, {"constant", "categorical", "int_uniform", "q_uniform"});
    }
    if (distribution == "constant" || distribution == "categorical") {
      const bool single = distribution == "constant";
      allow_only(node, {"distribution", single ? "value" : "values"});
      const YamlNode& given = required(node, single ? "value" : "values");
      if (!single && (given.kind != YamlNode::Kind::sequence || given.children.empty())) {
        refuse(given, fmt::format("the values of {} must be a list of at least one", node.key));
      }
      const List values = single ? List{given.to_value()} : given.to_value().as<List>();
      axis.size = values.size();
      axis.value_at = [values](std::uint64_t position) { return values[position]; };
      return;
    }
    axis.is_range = true;
    if (distribution == "int_uniform") {
      read_integers(node, axis);
    } else {
      read_steps(node, axis);
    }
  }

  void read_integers(const YamlNode& node, Axis& axis) const {
    allow_only(node, {"distribution", "min", "max"});
    const auto* low = required(node, "min").scalar.get_if<std::int64_t>();
    const auto* high = required(node, "max").scalar.get_if<std::int64_t>();
    if (low == nullptr || high == nullptr) {
      refuse(node, fmt::format("a grid can't cover the continuous range of {}; list its values, or "
                               "use q_uniform with a step q",
                               node.key));
    }
    axis.size = static_cast<std::uint64_t>(*high) - static_cast<std::uint64_t>(*low) + 1;
    if (*high < *low || axis.size == 0) {
      refuse(node, fmt::format("the range of {} is empty or endless: min is {} and max is {}",
                               node.key, *low, *high));
    }
    axis.value_at = [first = static_cast<std::uint64_t>(*low)](std::uint64_t position) {
      return static_cast<std::int64_t>(first + position);
    };
  }

  /// From min, in steps of q, up to but not including max.
  void read_steps(const YamlNode& node, Axis& axis) const {
    allow_only(node, {"distribution", "min", "max", "q"});
    const YamlNode* q = node.find("q");
    const auto low = scalar<double>(required(node, "min"), "a number");
    const auto high = scalar<double>(required(node, "max"), "a number");
    const double step = q != nullptr ? scalar<double>(*q, "a number") : 1;
    const double count = std::ceil((high - low) / step - 1e-9);
    if (!(step > 0 && count >= 1 && std::max({count, -low, high, step}) < 0x1p53)) {
      refuse(node,
             fmt::format("the range of {} is empty or endless: min is {}, max is {} and q is {}",
                         node.key, low, high, step));
    }
    const bool integers =
        (q == nullptr || q->scalar.kind() == Value::Kind::integer) && std::trunc(low) == low;
    axis.size = static_cast<std::uint64_t>(count);
    axis.value_at = [=](std::uint64_t position) {
      const double offset = static_cast<double>(position) * step;
      const double value = std::abs(low + offset) < step * 1e-9 ? 0 : low + offset;
      return integers ? Value(static_cast<std::int64_t>(value)) : Value(tidied(value));
    };
  }

  SweepFile file_;
};

}  // namespace

std::string SweepFile::place(int line) const { return fmt::format("{}:{}: ", path.string(), line); }

SweepFile read_sweep_file(const std::filesystem::path& path) { return Reader(path).read(); }

}  // namespace callsign::driver
