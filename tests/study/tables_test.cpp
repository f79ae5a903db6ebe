#include "driver/study/src/retention.hpp"
#include "driver/study/src/search.hpp"
#include "support/checks.hpp"

#include <callsign/abi.hpp>
#include <cmath>

namespace callsign::driver {
namespace {

/// A study's tables, for a grid of four points.
struct StudyTables {
  explicit StudyTables(const std::string& more = "")
      : file(read_settings(
            SettingNode::of(test::json(R"({"method": "grid", "metric": {"name": "loss"},
          "parameters": {"x": {"values": [0, 1, 2, 3]}})" +
                                       more + "}")))) {}

  Entry& start(Search& search) {
    return trials.start(trials.add(search.propose().value_or(Entry())));
  }
  bool complete(Entry& entry, double loss) {
    entry.trial.value = loss;
    return trials.end(entry, TrialState::complete);
  }

  SweepFile file;
  TrialTable trials{file};
};

}  // namespace

TEST_SUITE_BEGIN("study_tables");

TEST_CASE_FIXTURE(StudyTables, "TrialTable requeues what was running, and on request what failed") {
  Search search(file, trials, nullptr);
  complete(start(search), 1);
  trials.end(start(search), TrialState::failed);
  start(search);
  CHECK(trials.running_count() == 1);
  CHECK_THROWS_AS(trials.running_at(0), BadOption);
  CHECK_THROWS_AS(trials.at(3), BadOption);
  StudyContents stored = trials.contents();
  TrialTable::reset_failed(stored);
  trials.load(stored);
  trials.requeue_running();
  CHECK(trials.pending() == std::set<std::uint64_t>{1, 2});
  CHECK(trials.start(1).trial.record.attempts == 2);
  CHECK(trials.standings().best_value() == 1);
}

TEST_CASE_FIXTURE(StudyTables, "TrialTable takes the metric from the result, or the last report") {
  const Trial& trial = trials.start(trials.add({{.params = {{"x", 0}}}})).trial;
  const auto loss_in = [&](const Value& result) {
    return values_of_trial(file, trial, result, trials.latest_of(0)).at("loss");
  };
  CHECK_THROWS_AS(loss_in(Dict()), SignatureMismatch);
  CHECK(trials.add_report(0, 5, {{"loss", 3}}) == 5);
  CHECK(trials.add_report(0, abi::next_step, {{"loss", 2}}) == 6);
  CHECK(loss_in(Dict()) == 2);
  CHECK(loss_in(Dict{{"loss", 1.5}}) == 1.5);
  CHECK_THROWS_AS(loss_in(std::nan("")), TaskFailed);
}

TEST_CASE("Search repeats each point, and stops at the cap") {
  StudyTables study(R"(, "repeats": 2, "run_cap": 5)");
  Search search(study.file, study.trials, nullptr);
  CHECK(search.total() == 4);
  CHECK(search.is_non_adaptive());
  for (const int x : {0, 0, 1, 1}) {
    CHECK(study.start(search).trial.params.at("x") == Value(x));
  }
  CHECK_FALSE(search.propose());
}

TEST_CASE("Search prunes by the reports that a resumed study has") {
  StudyTables study(R"(, "early_terminate": {"type": "median", "min_trials": 2})");
  Search before(study.file, study.trials, nullptr);
  for (const double loss : {1.0, 2.0}) {
    Entry& entry = study.start(before);
    study.trials.add_report(entry.trial.number, 0, {{"loss", loss}});
    study.complete(entry, loss);
  }
  Search resumed(study.file, study.trials, nullptr);
  CHECK(resumed.observe(2, 0, {{"loss", 9}}));
  CHECK_FALSE(resumed.observe(3, 0, {{"loss", 0}}));
  CHECK_FALSE(resumed.observe(3, 1, {{"other", 9}}));
}

TEST_CASE("CheckpointRetention keeps the best, and comes to the same from what is stored") {
  using Numbers = std::vector<std::uint64_t>;
  StudyTables study(R"(, "keep_checkpoints": 1)");
  Search search(study.file, study.trials, nullptr);
  CheckpointRetention retention(study.file);
  const auto run = [&](double loss) {
    Entry& entry = study.start(search);
    retention.saved(entry.trial.number, 100);
    study.complete(entry, loss);
    return retention.point_ended(study.trials, entry.trial.number);
  };
  CHECK(run(2).empty());
  CHECK(run(1) == Numbers{0});
  CHECK(run(3) == Numbers{2});
  study.start(search);
  CHECK(retention.restore(study.trials, {{0, 1}, {1, 1}, {2, 1}, {3, 1}, {9, 1}}) ==
        Numbers{0, 2, 9});
}

TEST_SUITE_END();

}  // namespace callsign::driver
