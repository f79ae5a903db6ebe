#include "learned_space.hpp"

#include "bounds.hpp"
#include "read_space.hpp"

#include <callsign/convert.hpp>

#include <fmt/core.h>

#include <algorithm>

namespace callsign::driver {
namespace {

constexpr std::size_t most_trials_read = 500;
constexpr std::size_t most_parent_values = 64;
constexpr std::size_t most_listed_values = 4096;

bool has(const List& values, const Value& value) {
  return std::ranges::any_of(values, [&](const Value& each) { return is_same(each, value); });
}

bool are_numbers(const List& values) {
  return std::ranges::all_of(values,
                             [](const Value& value) { return as_number(value).has_value(); });
}

List union_of(List values, const List& more) {
  const std::size_t before = values.size();
  for (const Value& value : more) {
    if (values.size() < most_listed_values && !has(values, value)) {
      values.push_back(value);
    }
  }
  if (values.size() > before && are_numbers(values)) {
    std::ranges::stable_sort(values, {}, as_number);
  }
  return values;
}

Dict without_conditions(const Dict& settings) {
  Dict rest;
  for (const auto& [key, value] : settings) {
    if (key != Key("when")) {
      rest.set(key, value);
    }
  }
  return rest;
}

/// Empty if there are too many for it to be another's parent.
List values_of(const Dict& settings) {
  if (const Value* listed = settings.find("values")) {
    return listed->items()->size() <= most_parent_values ? *listed->items() : List();
  }
  List values;
  const auto* least = settings.at("min").get_if<std::int64_t>();
  const auto* most = settings.at("max").get_if<std::int64_t>();
  if (settings.find("distribution") == nullptr && least != nullptr && most != nullptr &&
      static_cast<double>(*most) - static_cast<double>(*least) < most_parent_values) {
    for (std::int64_t offset = 0; offset <= *most - *least; ++offset) {
      values.emplace_back(*least + offset);
    }
  }
  return values;
}

struct Explanation {
  /// The parent's values that the parameter is, or may be, taken with.
  List admitted;
  /// How many of the parent's values it rests on. With more, it may fit by chance.
  std::size_t seen;
};

std::optional<Explanation> explain(const Key& child, const Key& parent, const List& values,
                                   const std::vector<const Trial*>& trials) {
  List with;
  List without;
  for (const Trial* trial : trials) {
    const Value* value = trial->params.find(parent);
    const bool is_taken = trial->params.find(child) != nullptr;
    // A trial that was pruned may have stopped before it came to the parameter.
    if (!is_taken && (trial->state != TrialState::complete || value == nullptr)) {
      continue;
    }
    if (value == nullptr || has(is_taken ? without : with, *value)) {
      return std::nullopt;
    }
    if (List& seen = is_taken ? with : without; !has(seen, *value)) {
      seen.push_back(*value);
    }
  }
  Explanation explanation{values, with.size() + without.size()};
  std::erase_if(explanation.admitted, [&](const Value& value) { return has(without, value); });
  return without.empty() || explanation.admitted.empty() ? std::nullopt
                                                         : std::optional(explanation);
}

void learn_parameter(Dict& parameters, const std::string& name, const Dict& settings) {
  Value* found = parameters.find(name);
  if (found == nullptr) {
    parameters.set(name, settings);
    return;
  }
  Dict& known = *found->get_if<Dict>();
  if (known.find("values") != nullptr && settings.find("values") != nullptr) {
    known.set("values", union_of(known.at("values").as<List>(), settings.at("values").as<List>()));
  } else if (known.find("min") != nullptr && settings.find("min") != nullptr) {
    const bool is_log = known.find("distribution") != nullptr;
    const auto may_take = [&](const char* key) {
      return known.at(key).kind() == settings.at(key).kind() &&
             (!is_log || as_number(settings.at(key)) > 0.0);
    };
    if (may_take("min") && as_number(settings.at("min")) < as_number(known.at("min"))) {
      known.set("min", settings.at("min"));
    }
    if (may_take("max") && as_number(settings.at("max")) > as_number(known.at("max"))) {
      known.set("max", settings.at("max"));
    }
  }
}

void learn_conditions(Dict& parameters, const std::deque<Entry>& entries) {
  std::vector<const Trial*> trials;
  for (auto entry = entries.rbegin(); entry != entries.rend() && trials.size() < most_trials_read;
       ++entry) {
    if (entry->trial.state > TrialState::running) {
      trials.push_back(&entry->trial);
    }
  }
  Dict learned;
  for (const auto& [name, settings] : parameters) {
    Dict conditioned = without_conditions(settings.as<Dict>());
    std::size_t fewest = SIZE_MAX;
    for (const auto& [parent, parents_settings] : learned) {
      const List values = values_of(*parents_settings.get_if<Dict>());
      const std::optional<Explanation> found =
          values.empty() ? std::nullopt : explain(name, parent, values, trials);
      if (found && found->seen < fewest) {
        fewest = found->seen;
        conditioned.set("when", Dict{{parent, found->admitted}});
      }
    }
    learned.set(name, std::move(conditioned));
  }
  parameters = std::move(learned);
}

}  // namespace

Space space_of(const Dict& parameters, bool is_grid) {
  return parameters.empty() ? Space()
                            : read_space(SettingsReader(""), SettingNode::of(parameters), is_grid);
}

void SpaceLearner::suggested(std::uint64_t trial, const std::string& name, const Dict& settings,
                             bool is_grid) {
  asked_[trial].push_back(name);
  const Value* known = parameters_.find(name);
  if (known != nullptr && is_same(without_conditions(known->as<Dict>()), settings)) {
    return;
  }
  if (known == nullptr && parameters_.size() == bounds::max_swept_parameters) {
    throw BadOption(fmt::format("a sweep has at most {} parameters", parameters_.size()));
  }
  if (settings.find("values") == nullptr &&
      (settings.find("min") == nullptr || settings.find("max") == nullptr)) {
    throw BadOption(fmt::format("a trial has asked for {} with no values and no range", name));
  }
  space_of({{name, settings}}, is_grid);
  const Value before = known != nullptr ? *known : Value();
  learn_parameter(parameters_, name, settings);
  has_changed_ = has_changed_ || !is_same(before, parameters_.at(name));
}

void SpaceLearner::ending(Trial& trial) {
  const auto asked = asked_.extract(trial.number);
  Dict params;
  for (const std::string& name : asked ? asked.mapped() : std::vector<std::string>()) {
    params.set(name, trial.params.at(name));
  }
  trial.params = std::move(params);
}

bool SpaceLearner::ended(const Trial& trial, const Space& space, const std::deque<Entry>& entries) {
  if (!has_changed_ && space.position_of(trial.params)) {
    return false;
  }
  const Value before = parameters_;
  learn_conditions(parameters_, entries);
  return std::exchange(has_changed_, false) || !is_same(before, parameters_);
}

}  // namespace callsign::driver
