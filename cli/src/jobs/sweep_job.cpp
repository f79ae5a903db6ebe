#include "jobs/sweep_job.hpp"

#include "directory/job_store.hpp"
#include "report/report.hpp"
#include "study/table.hpp"
#include "sweep/runner.hpp"
#include "terminal/table.hpp"
#include "text/utf8.hpp"

namespace callsign::cli {

using driver::StudyState;

Dict describe_sweep(const driver::SweepFile& file, const SweepOptions& options, Dict inputs) {
  Dict settings = file.search;
  settings.set("run_cap", to_value(file.run_cap));
  settings.set("time_cap", file.time_cap ? Value(file.time_cap->count()) : Value());
  settings.set("max_concurrent", to_value(file.max_concurrent));
  settings.set("seed", to_value(file.seed));
  settings.set("keep_checkpoints", file.keep_checkpoints == UINT64_MAX
                                       ? Value("all")
                                       : to_value(file.keep_checkpoints));
  return {{"settings", std::move(settings)},
          {"inputs", std::move(inputs)},
          {"accept_changes", options.accept_changes},
          {"retry_failed", options.retry_failed}};
}

void drive_sweep(JobAttempt& attempt, const Cluster& cluster, const std::string& function,
                 const Value& sweep, const std::filesystem::path& study) {
  driver::SweepFile file = driver::read_settings(driver::SettingNode::of(sweep.at("settings")));
  const Dict inputs = sweep.at("inputs").as<Dict>();
  file.function = function;
  file.inputs.clear();
  for (const auto& [name, value] : inputs) {
    file.inputs.push_back({std::get<std::string>(name), Value(), 0});
  }
  const SweepOptions options{
      .study = study,
      .accept_changes = sweep.at("accept_changes").as<bool>(),
      .progress = true,
      .retry_failed = sweep.at("retry_failed").as<bool>() && attempt.progress().study.empty()};
  const auto state = std::make_shared<StudyState>(std::move(file), options, say);
  {
    driver::Runner runner(cluster, state, inputs);
    attempt.update([&](JobFolder::Progress& progress) { progress.study = state->path(); });
    JobStore::remove_earlier(attempt.folder());
    attempt.on_stop({state, &state->is_stopped});
    runner.run();
  }
  const bool is_finished = !state->is_stopped;
  if (is_finished || attempt.folder().has_ended()) {
    print_summary(StudyState::study_of(state));
  }
  if (is_finished) {
    attempt.succeed(result_of_sweep(state));
  }
}

bool has_failed(StudyState& state) {
  const StudyState::Tally tally = state.tally();
  bool has_error = false;
  state.inspect([&](const driver::StudyContents& contents, const driver::Standings& /*unused*/) {
    has_error = std::ranges::any_of(contents.entries, [](const driver::Entry& entry) {
      return driver::ending_of(entry.trial) == driver::Ending::error;
    });
  });
  return 2 * tally.failed > tally.ended || (has_error && state.file().method.is_grid());
}

Dict result_of_sweep(const std::shared_ptr<StudyState>& state) {
  const Study study = StudyState::study_of(state);
  List trials;
  state->inspect([&](const driver::StudyContents& contents, const driver::Standings& /*unused*/) {
    for (std::size_t at = 0; at < std::min(contents.entries.size(), bounds::max_job_trials); ++at) {
      trials.emplace_back(driver::describe_trial(contents.entries[at].trial));
    }
  });
  Value best;
  if (const std::optional<Trial> trial = state->best()) {
    Dict fields = driver::describe_trial(*trial);
    fields.set("result", study.result(trial->number));
    best = std::move(fields);
  }
  return {{"study", mend_utf8(study.path().string())},
          {"failed", has_failed(*state)},
          {"best", std::move(best)},
          {"front", to_value(numbers_of(study.front()))},
          {"trials", std::move(trials)}};
}

}  // namespace callsign::cli
