#include "advice.hpp"

#include "text/cell.hpp"
#include "text/wording.hpp"

#include <fmt/core.h>

namespace callsign::driver {
namespace {

bool has_repeated_its_parents_steps(const StudyContents& contents, const Trial& trial) {
  const auto own = contents.reports.find(trial.number);
  const auto before = trial.parent ? contents.reports.find(*trial.parent) : contents.reports.end();
  return own != contents.reports.end() && before != contents.reports.end() &&
         !own->second.empty() && !before->second.empty() &&
         own->second.rbegin()->first <= before->second.rbegin()->first;
}

}  // namespace

std::string advice_at_end(const SweepFile& file, const TrialTable& trials, const Entry& entry,
                          bool prunes) {
  const Trial& trial = entry.trial;
  const bool is_first_member = file.population && entry.ancestry.member == 0;
  if (is_first_member && !entry.ancestry.goes_on && !trial.parent) {
    return fmt::format("trial {} ended with no exchange: pbt needs {} of {}, and then a checkpoint",
                       trial.number, counted(file.population->interval, "report"),
                       file.metric().name);
  }
  if (is_first_member && entry.ancestry.goes_on &&
      has_repeated_its_parents_steps(trials.contents(), trial)) {
    return fmt::format(
        "trial {} got no further than the trial that it continues. If it doesn't resume from its "
        "checkpoint, this sweep will never end",
        trial.number);
  }
  if (prunes && !trials.has_reported_metric(trial.number) &&
      trials.standings().count(TrialState::complete) == 0) {
    return fmt::format(
        "trial {} never reported {} as it ran, so early_terminate can't prune such trials",
        trial.number, file.metric().name);
  }
  return "";
}

std::string advice_on_given(const Trial& trial, const std::string& name, const Dict& settings,
                            const Value& value) {
  const Value* listed = settings.find("values");
  const List range =
      listed != nullptr ? listed->as<List>() : List{settings.at("min"), settings.at("max")};
  const std::optional<double> number = as_number(value);
  const auto is_below = [&](const Value& each) { return as_number(each) < number; };
  const auto is_above = [&](const Value& each) { return as_number(each) > number; };
  if (!number || !(std::ranges::all_of(range, is_below) || std::ranges::all_of(range, is_above))) {
    return "";
  }
  return fmt::format(
      "start_with gives {} the value {}, outside its range of {} to {}; trial {} uses it anyway",
      name, cell(value), cell(range.front()), cell(range.back()), trial.number);
}

Words advice_on_unused(const Trial& trial, const Dict& given) {
  Words asked;
  for (const Dict::Entry& param : trial.params) {
    asked.push_back(std::get<std::string>(param.first));
  }
  Words notices;
  for (const Dict::Entry& param : given) {
    if (const auto* name = std::get_if<std::string>(&param.first);
        name != nullptr && trial.params.find(*name) == nullptr) {
      notices.push_back(fmt::format("start_with gives {}, which trial {} never asked for{}", *name,
                                    trial.number, suggestion(*name, asked)));
    }
  }
  return notices;
}

}  // namespace callsign::driver
