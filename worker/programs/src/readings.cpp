#include "readings.hpp"

#include "bounds.hpp"

#include <algorithm>
#include <cmath>

namespace callsign::worker {
namespace {

constexpr std::size_t most_names = 4096;

/// Nested names are joined by dots. Many JSON writers have null for NaN.
void add_numbers(const Dict& entries, const Dict* before, const std::string& prefix,
                 Metrics& metrics) {
  for (const auto& [key, value] : entries) {
    const std::string name = prefix + std::get<std::string>(key);
    const Value* earlier = before != nullptr ? before->find(key) : nullptr;
    if (name.size() > bounds::max_metric_name_bytes || metrics.size() == most_names) {
      continue;
    }
    if (const auto* nested = value.get_if<Dict>()) {
      add_numbers(*nested, earlier != nullptr ? earlier->get_if<Dict>() : nullptr, name + ".",
                  metrics);
    } else if (const auto* integer = value.get_if<std::int64_t>()) {
      metrics[name] = static_cast<double>(*integer);
    } else if (const auto* real = value.get_if<double>()) {
      metrics[name] = *real;
    } else if (value.is_none() && earlier != nullptr && earlier->kind() == Value::Kind::real) {
      metrics[name] = NAN;
    }
  }
}

/// `newer`, but if both are dicts, with the entries of `older` that it lacks.
Value merged(const Value* older, const Value& newer) {
  if (older == nullptr || older->kind() != Value::Kind::dict || newer.kind() != Value::Kind::dict) {
    return newer;
  }
  Dict all = older->as<Dict>();
  for (const auto& [key, value] : *newer.get_if<Dict>()) {
    if (all.size() < most_names || all.find(key) != nullptr) {
      all.set(key, merged(all.find(key), value));
    }
  }
  return all;
}

}  // namespace

Readings::Readings(const Dict& notes) {
  if (!notes.empty()) {
    summary_ = notes.at("printed").as<Dict>();
    last_step_ = std::min<Index>(notes.at("step").as<Index>(), INT64_MAX / 2);
    counts_lines_ = notes.at("counts_lines").as<bool>();
  }
}

Dict Readings::to_notes() const {
  return {{"printed", summary_}, {"step", last_step_}, {"counts_lines", counts_lines_}};
}

/// Several lines may give different metrics for one step, and a resumed program may repeat steps.
Index Readings::step_for(const Metrics& metrics) {
  const std::optional<Index> named = std::exchange(named_step_, std::nullopt);
  const bool is_repeat = std::ranges::any_of(
      metrics, [this](const auto& metric) { return names_at_last_step_.contains(metric.first); });
  if (named && !names_at_last_step_.empty() &&
      (*named < last_step_ || (*named == last_step_ && is_repeat))) {
    counts_lines_ = true;
  }
  const Index step = named && !counts_lines_ ? *named : last_step_ + 1;
  if (std::exchange(last_step_, step) != step) {
    names_at_last_step_.clear();
  }
  for (const auto& [name, value] : metrics) {
    names_at_last_step_.insert(name);
  }
  return step;
}

/// A program may both print a metric and log it, or put its best value in W&B's summary as well.
/// Early stopping counts reports, so only the first source that logs or prints a metric gives them.
void Readings::drop_repeats(Metrics& metrics, Source source) {
  std::erase_if(metrics, [&](const auto& metric) {
    const auto known = sources_.find(metric.first);
    if (known == sources_.end() && source != Source::wandb_summary &&
        sources_.size() < most_names) {
      sources_.emplace(metric.first, source);
    }
    return known != sources_.end() && known->second != source;
  });
}

bool Readings::take(const Dict& entries, Source source, TaskContext& task) {
  Metrics metrics;
  add_numbers(entries, &summary_, "", metrics);
  for (const auto& [name, value] : entries) {
    if (summary_.size() == most_names && summary_.find(name) == nullptr) {
      continue;
    }
    if (source == Source::output) {
      printed_.insert(std::get<std::string>(name));
      summary_.set(name, value);
    } else if (source == Source::wandb_summary || !printed_.contains(std::get<std::string>(name))) {
      summary_.set(name, merged(summary_.find(name), value));
    }
  }
  for (const char* name : {"epoch", "_step", "step"}) {
    if (const auto node = metrics.extract(name)) {
      const bool is_whole =
          std::abs(node.mapped()) < 0x1p53 && std::trunc(node.mapped()) == node.mapped();
      named_step_ = is_whole ? std::optional(static_cast<Index>(node.mapped())) : std::nullopt;
    }
  }
  const bool had_metrics = !metrics.empty();
  drop_repeats(metrics, source);
  if (metrics.empty()) {
    named_step_ = had_metrics ? std::nullopt : named_step_;
    return false;
  }
  for (const Index step = step_for(metrics); !metrics.empty() && !task.cancelled();) {
    Metrics some;
    while (!metrics.empty() && some.size() < bounds::max_metrics) {
      some.insert(metrics.extract(metrics.begin()));
    }
    task.report(step, some);
  }
  return true;
}

}  // namespace callsign::worker
