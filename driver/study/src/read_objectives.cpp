#include "read_objectives.hpp"

#include "bounds.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace callsign::driver {
namespace {

/// What Optuna calls the number that an objective returns.
constexpr const char* objectives_value = "value";

Metric read_metric(const SettingsReader& reader, const SettingNode& node, bool may_lack_name,
                   Words& ignored_keys) {
  reader.allow_only(node, {"name", "goal", "target", "pattern", "impute", "impute_while_running"});
  Metric metric{may_lack_name && node.find("name") == nullptr
                    ? objectives_value
                    : reader.word(reader.required(node, "name"))};
  metric.line = node.line;
  for (const SettingNode& entry : node.children) {
    if (entry.key == "goal") {
      metric.maximize = reader.choice(entry, {"minimize", "maximize"}) == "maximize";
    } else if (entry.key == "target") {
      metric.target =
          node.given("target") != nullptr ? std::optional(reader.real(entry)) : std::nullopt;
    } else if (entry.key == "pattern") {
      metric.pattern = reader.word(entry);
    } else if (entry.key != "name") {
      ignored_keys.push_back("metric." + entry.key);
    }
  }
  return metric;
}

void read_metrics(const SettingsReader& reader, const SettingNode& node, SweepFile& file) {
  if (node.kind != SettingNode::Kind::sequence || node.children.empty() ||
      node.children.size() > bounds::max_metrics) {
    reader.refuse(node, fmt::format("metrics must be a list of 1 to {}, each like {{name: loss, "
                                    "goal: minimize}}",
                                    bounds::max_metrics));
  }
  for (SettingNode item : node.children) {
    item.key = "an item of metrics";
    if (item.kind != SettingNode::Kind::mapping) {
      reader.refuse(item, "write each of the metrics like {name: loss, goal: minimize}");
    }
    Metric metric = read_metric(reader, item, false, file.ignored_keys);
    if (std::ranges::count(file.metrics, metric.name, &Metric::name) > 0) {
      reader.refuse(item, fmt::format("metrics has {} twice", metric.name));
    }
    file.metrics.push_back(std::move(metric));
  }
}

void read_constraint(const SettingsReader& reader, const SettingNode& node, SweepFile& file) {
  if (node.kind != SettingNode::Kind::mapping || node.children.empty()) {
    reader.refuse(node, fmt::format("write {0}: {{max: ...}} or {0}: {{min: ...}}", node.key));
  }
  reader.allow_only(node, {"min", "max"});
  if (node.children.size() == 2 &&
      reader.real(*node.find("min")) > reader.real(*node.find("max"))) {
    reader.refuse(node, fmt::format("the min of {} is above its max", node.key));
  }
  for (const SettingNode& side : node.children) {
    file.bounds.push_back({node.key, side.key == "min", reader.real(side), node.line});
  }
}

}  // namespace

void read_objectives(const SettingsReader& reader, const SettingNode& root, SweepFile& file) {
  const SettingNode* one = root.given("metric");
  const SettingNode* several = root.given("metrics");
  if (one != nullptr && several != nullptr) {
    reader.refuse(*several, "give metric or metrics, not both");
  }
  if (one != nullptr && one->kind == SettingNode::Kind::sequence) {
    reader.refuse(*one, "a list of several goes under metrics, not metric");
  }
  if (several != nullptr) {
    read_metrics(reader, *several, file);
  } else if (one != nullptr) {
    file.metrics = {read_metric(reader, *one, file.is_defined_by_run, file.ignored_keys)};
  } else if (file.is_defined_by_run) {
    file.metrics = {{objectives_value}};
  }
  if (const SettingNode* constraints = root.given("constraints")) {
    if (constraints->kind != SettingNode::Kind::mapping) {
      reader.refuse(*constraints, "write constraints like {memory_mib: {max: 512}}");
    }
    if (file.metrics.empty() || constraints->children.size() > bounds::max_metrics) {
      reader.refuse(*constraints,
                    fmt::format("constraints need a metric, and there can be {} of them",
                                bounds::max_metrics));
    }
    for (const SettingNode& constraint : constraints->children) {
      read_constraint(reader, constraint, file);
    }
  }
}

}  // namespace callsign::driver
