#include "study/drift.hpp"

#include "text/json.hpp"
#include "text/wording.hpp"

#include <fmt/core.h>

namespace callsign::driver {
namespace {

void compare_entries(const char* noun, const Dict& stored, const Dict& given, Words& phrases) {
  for (const auto& [key, value] : given) {
    const Value* before = stored.find(key);
    if (before == nullptr || !is_same(*before, value)) {
      phrases.push_back(fmt::format("the {} {} {}", noun, std::get<std::string>(key),
                                    before == nullptr ? "is new" : "has changed"));
    }
  }
  for (const auto& [key, value] : stored) {
    if (given.find(key) == nullptr) {
      phrases.push_back(fmt::format("the {} {} is gone", noun, std::get<std::string>(key)));
    }
  }
}

Dict settings_by_name(const Space& space) {
  Dict settings;
  for (const Dimension& dimension : space.dimensions) {
    settings.set(dimension.name(), dimension.settings);
  }
  return settings;
}

std::string describe_metrics(const SweepFile& file) {
  Words phrases = file.judged_names();
  for (std::size_t at = 0; at < phrases.size(); ++at) {
    phrases[at] += at >= file.metrics.size()
                       ? " to constrain"
                       : (file.metrics[at].maximize ? " to maximize" : " to minimize");
  }
  return phrases.empty() ? "none" : join(phrases, " and ");
}

}  // namespace

Drift search_drift(const SweepFile& stored, const SweepFile& given, const StudyContents& contents) {
  Drift drift;
  if (describe_metrics(stored) != describe_metrics(given)) {
    // A misspelt name fails every trial that has a result, and those can run again once it is
    // mended.
    const bool has_only_failed_results =
        std::ranges::none_of(contents.entries,
                             [](const Entry& entry) {
                               return entry.trial.state == TrialState::complete ||
                                      entry.trial.state == TrialState::pruned;
                             }) &&
        std::ranges::any_of(contents.entries,
                            [](const Entry& entry) { return !entry.result.is_none(); });
    (has_only_failed_results ? drift.harmless : drift.fatal)
        .push_back(fmt::format("the metric was {}, and is {}", describe_metrics(stored),
                               describe_metrics(given)));
  }
  if (stored.population.has_value() != given.population.has_value()) {
    drift.fatal.push_back(
        fmt::format("the method was {}, and is {}", stored.method.name, given.method.name));
  }
  if (stored.repeats != given.repeats) {
    drift.fatal.push_back(fmt::format("repeats was {}, and is {}", stored.repeats, given.repeats));
  }
  compare_entries("parameter", settings_by_name(stored.space), settings_by_name(given.space),
                  drift.doubtful);
  for (const char* key :
       {"method", "early_terminate", "constraints", "population", "interval", "perturb"}) {
    const auto setting = [&](const SweepFile& file) {
      return file.search.find(key) != nullptr ? file.search.at(key) : Value();
    };
    if (setting(stored) != setting(given)) {
      drift.harmless.push_back(fmt::format("{} was {}, and is {}", key, to_json(setting(stored)),
                                           to_json(setting(given))));
    }
  }
  if (given.seed && given.seed != stored.seed) {
    drift.harmless.push_back(
        fmt::format("the seed was {}, and is {}", stored.seed.value_or(0), *given.seed));
  }
  return drift;
}

void SweptCall::add_to(Dict& definition) const {
  definition.set("function", function);
  definition.set("signature", signature);
  definition.set("build", build);
  definition.set("code", keys.code);
  definition.set("inputs", inputs);
}

Drift call_drift(const Dict& stored, const SweptCall& given) {
  Drift drift;
  if (stored.find("function") == nullptr) {
    return drift;
  }
  const auto was = [&](const char* key) { return stored.at(key).as<std::string>(); };
  const bool has_same_code =
      was("build") == given.build ||
      (stored.find("code") != nullptr ? was("code") == given.keys.code
                                      : was("build") == given.keys.format1_build);
  if (was("function") != given.function) {
    drift.doubtful.push_back(
        fmt::format("the function was {}, and is {}", was("function"), given.function));
  } else if (was("signature") != given.signature) {
    drift.doubtful.emplace_back("the function's signature has changed");
  } else if (!has_same_code) {
    drift.doubtful.push_back(
        fmt::format("the function's code has changed (or a program's command or patterns): its "
                    "build was {}, and is {}",
                    was("build"), given.build));
  }
  compare_entries("input", stored.at("inputs").as<Dict>(), given.inputs, drift.doubtful);
  return drift;
}

}  // namespace callsign::driver
