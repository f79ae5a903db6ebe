#include "support/checks.hpp"

#include <unistd.h>

#include <cmath>
#include <set>

namespace callsign::test {
namespace {

Dict config_of(const std::string& method, const std::string& more) {
  return json(R"({"metric": {"name": "loss"}, "method": ")" + method + "\", " + more + "}")
      .as<Dict>();
}

constexpr const char* square =
    R"("parameters": {"x": {"min": -1.0, "max": 1.0}, "y": {"min": -1.0, "max": 1.0}})";

double x_of(const Trial& trial) { return trial.params.at("x").as<double>(); }
double y_of(const Trial& trial) { return trial.params.at("y").as<double>(); }
double bowl(const Trial& trial) {
  return std::pow(x_of(trial) - 0.3, 2) + std::pow(y_of(trial) + 0.4, 2);
}

Trial next_of(const Study& study) { return study.ask().value_or(Trial{UINT64_MAX}); }
Trial best_of(const Study& study) { return study.best().value_or(Trial{UINT64_MAX}); }

void solve(const Study& study) {
  while (const std::optional<Trial> trial = study.ask()) {
    study.tell(trial->number, bowl(*trial));
  }
}

/// The iteration at which a trial with these losses is pruned, or 0.
int pruned_at(const Study& study, const std::vector<double>& losses) {
  const std::uint64_t number = next_of(study).number;
  for (int at = 0; at < std::ssize(losses); ++at) {
    if (study.report(number, 10 * at, {{"loss", losses[static_cast<std::size_t>(at)]}})) {
      return at + 1;
    }
  }
  study.tell(number, {});
  return 0;
}

}  // namespace

TEST_SUITE_BEGIN("study");

TEST_CASE("the models come far nearer to a minimum than chance would") {
  // Of 50 random points, the nearest has a loss of about 0.02.
  for (const auto& [method, limit] : {std::pair("tpe", 4e-3), {"bayes", 1e-5}}) {
    const Study study = Study::create(config_of(method, square), {.trials = 50, .seed = 1});
    solve(study);
    CHECK(bowl(best_of(study)) < limit);
  }
}

TEST_CASE("trials that run at once differ") {
  for (const char* method : {"tpe", "bayes"}) {
    const Study study = Study::create(config_of(method, square), {.seed = 2});
    for (int told = 0; told < 12; ++told) {
      const Trial trial = next_of(study);
      study.tell(trial.number, bowl(trial));
    }
    std::vector<Trial> running;
    while (running.size() < 6) {
      const Trial trial = next_of(study);
      for (const Trial& other : running) {
        CHECK(std::hypot(x_of(trial) - x_of(other), y_of(trial) - y_of(other)) > 0.01);
      }
      running.push_back(trial);
    }
  }
}

TEST_CASE("failed and non-finite trials never win, and steer the search away") {
  for (const char* method : {"tpe", "bayes"}) {
    const Study study = Study::create(config_of(method, square), {.trials = 50, .seed = 3});
    int late_failures = 0;
    while (const std::optional<Trial> trial = study.ask()) {
      if (x_of(*trial) >= 0) {
        study.tell(trial->number, bowl(*trial));
        continue;
      }
      late_failures += trial->number >= 10 ? 1 : 0;
      y_of(*trial) < 0 ? study.fail(trial->number, "no") : study.tell(trial->number, -INFINITY);
    }
    CHECK(late_failures < 10);
    CHECK(x_of(best_of(study)) >= 0);
  }
}

TEST_CASE("a model tries each point of a finite space once") {
  for (const char* method : {"tpe", "bayes"}) {
    const Study study =
        Study::create(config_of(method, R"("parameters": {"a": {"values": ["p", "q", "r"]},
        "b": {"min": 1, "max": 9, "when": {"a": ["p", "q"]}}, "c": {"value": 0}})"));
    std::set<std::string> points;
    while (const std::optional<Trial> trial = study.ask()) {
      points.insert(to_json(trial->params));
      study.tell(trial->number, trial->params.size());
    }
    CHECK(points.size() == 19);
    CHECK(study.trials().size() == 19);
  }
}

TEST_CASE("Sobol points leave no cell empty") {
  const Study study = Study::create(config_of("sobol", square), {.trials = 64});
  std::set<std::pair<int, int>> cells;
  while (const std::optional<Trial> trial = study.ask()) {
    cells.emplace(static_cast<int>(4 * (x_of(*trial) + 1)),
                  static_cast<int>(4 * (y_of(*trial) + 1)));
  }
  CHECK(cells.size() == 64);
}

TEST_CASE("a study that is closed after every trial has the trials of one that isn't") {
  for (const char* method : {"random", "sobol", "tpe", "bayes"}) {
    const Folder folder;
    const Study whole = Study::create(config_of(method, square), {.trials = 26, .seed = 4});
    solve(whole);
    for (std::uint64_t count = 1; count <= 26; ++count) {
      const std::optional<std::int64_t> seed = count == 1 ? std::optional(4) : std::nullopt;
      Study::create(config_of(method, square),
                    {.study = folder / "s", .trials = count, .seed = seed})
          .ask();
      solve(Study::create(config_of(method, square), {.study = folder / "s", .trials = count}));
    }
    const std::vector<Trial> pieces = Study::open(folder / "s").trials();
    for (const Trial& trial : whole.trials()) {
      CHECK(Value(pieces.at(trial.number).params) == Value(trial.params));
      CHECK(pieces.at(trial.number).seed == trial.seed);
    }
  }
}

TEST_CASE("hyperband passes the best third at each rung, counted in reports") {
  const Study study = Study::create(config_of(
      "random",
      square + std::string(R"(, "early_terminate": {"type": "hyperband", "max_iter": 18, "s": 2,
                         "strict": false})")));
  CHECK(pruned_at(study, {5, 5, 5, 5, 5, 5, 5}) == 0);
  CHECK(pruned_at(study, {9, 9, 1}) == 2);
  CHECK(pruned_at(study, {4, 8, 8, 8, 8, 1, 1}) == 0);
  CHECK(pruned_at(study, {3, 3, 3, 3, 3, 3, NAN}) == 7);
  CHECK(pruned_at(study, {4, 4, 4, 4, 4, 4, 4}) == 6);
  CHECK(best_of(study).number == 2);
  CHECK(study.trials()[1].value == 9);
}

TEST_CASE("by default hyperband judges a trial by its value at the rung, not by its best") {
  const Study study = Study::create(config_of(
      "random",
      square + std::string(R"(, "early_terminate": {"type": "hyperband", "min_iter": 2})")));
  CHECK(pruned_at(study, {5, 5, 5}) == 0);
  CHECK(pruned_at(study, {4, 8, 1}) == 2);
}

TEST_CASE("a grid whose study has a point twice still runs each of its other points") {
  const Folder folder;
  const char* values = R"("parameters": {"a": {"values": [1, 1, 2]}})";
  const char* only_one = R"("parameters": {"a": {"values": [1]}})";
  const Study first = Study::create(config_of("random", only_one), {.study = folder / "s"});
  first.tell(next_of(first).number, 1);
  first.tell(next_of(first).number, 1);
  first.close();
  const Study grid =
      Study::create(config_of("grid", values), {.study = folder / "s", .accept_changes = true});
  CHECK(next_of(grid).params.at("a") == Value(2));
  CHECK(!grid.ask());
}

TEST_CASE("a commit that was cut short is dropped, and those before it are kept") {
  const Folder folder;
  const Study live = Study::create(config_of("random", square), {.study = folder / "s"});
  for (int told = 0; told < 3; ++told) {
    live.tell(next_of(live).number, told);
  }
  std::filesystem::create_directory(folder / "copy");
  for (const std::string name : {"study.db", "snapshot.db", "changes.1"}) {
    std::filesystem::copy(folder / ("s/" + name), folder / ("copy/" + name));
  }
  const std::string log = folder / "copy/changes.1";
  std::filesystem::resize_file(log, std::filesystem::file_size(log) - 1);
  CHECK(Study::open(folder / "s").trials().at(2).value == 2);
  CHECK(Study::open(folder / "copy").trials().at(1).value == 1);
  std::filesystem::remove(folder / "copy/snapshot.db");
  CHECK(Study::open(folder / "copy").trials().at(1).value == 1);
  CHECK(next_of(Study::create(config_of("random", square), {.study = folder / "copy"})).number ==
        2);
}

TEST_CASE("the median rule waits for enough trials") {
  const Study study = Study::create(config_of(
      "random",
      square + std::string(
                   R"(, "early_terminate": {"type": "median", "min_iter": 2, "min_trials": 3})")));
  CHECK(pruned_at(study, {1, 1, 1}) == 0);
  CHECK(pruned_at(study, {5, 5, 5}) == 0);
  CHECK(pruned_at(study, {9, 6, 6}) == 2);
  CHECK(pruned_at(study, {9, 2, 2}) == 0);
}

TEST_CASE("with repeats, the best is the point with the best mean") {
  const Study study = Study::create(
      config_of("grid", R"("repeats": 2, "parameters": {"a": {"min": 0, "max": 2}})"));
  for (const double loss : {0.0, 10.0, 3.0, 5.0, -9.0, double{NAN}}) {
    study.tell(next_of(study).number, loss);
  }
  CHECK(!study.ask());
  CHECK(best_of(study).params.at("a") == Value(1));
  CHECK(best_of(study).value == 4);
  CHECK(best_of(study).standard_error == 1);
  CHECK(error_of([&] { study.tell(0, 1); }) == has("BadOption", "trial 0 is complete"));
}

TEST_CASE("a changed space is refused, or once accepted, a grid runs only its new points") {
  const Folder folder;
  const auto extend = [&](const char* values, bool accepts) {
    const Study study = Study::create(
        config_of("grid", R"("parameters": {"a": {"values": )" + std::string(values) + "}}"),
        {.study = folder / "s", .accept_changes = accepts});
    List tried;
    while (const std::optional<Trial> trial = study.ask()) {
      study.tell(trial->number, tried.emplace_back(trial->params.at("a")));
    }
    return to_json(tried);
  };
  CHECK(extend("[1, 2]", false) == "[1, 2]");
  CHECK(error_of([&] { extend("[3, 2]", false); }) ==
        has("BadFile", "the parameter a has changed"));
  CHECK(extend("[3, 2]", true) == "[3]");
  CHECK(extend("[3, 2]", false) == "[]");
  CHECK(best_of(Study::open(folder / "s")).value == 1);
}

TEST_CASE("a cluster runs a sweep, and a second writer is refused by name") {
  const Folder folder;
  const Dict config =
      config_of("grid", R"("function": "probe.score", "parameters": {"a": {"min": 1, "max": 3}})");
  const Cluster cluster = probe_cluster();
  {
    const Study first = Study::create(config, {.study = folder / "s"});
    CHECK(error_of([&] { cluster.sweep(config, {.study = folder / "s"}); }) ==
          has("being written by process " + std::to_string(::getpid())));
  }
  const Study study = cluster.sweep(config, {.study = folder / "s"});
  CHECK(best_of(study).params.at("a") == Value(1));
  CHECK(Study::open(folder / "s").result(2).at("loss") == Value(3.0));
}

TEST_CASE("a study of format 1 opens whole, and goes on") {
  const Folder folder;
  std::filesystem::copy(source("tests/files/study1"), folder / "s",
                        std::filesystem::copy_options::recursive);
  const Study study = Study::open(folder / "s");
  const std::vector<Trial> trials = study.trials();
  REQUIRE(trials.size() == 5);
  CHECK(trials[0].state == TrialState::complete);
  CHECK(trials[0].reports == Reports{{1, {{"loss", 4}}}, {2, {{"loss", 2}}}});
  CHECK(study.result(0).at("weights").as<Tensor>().describe() == "u8[70000]");
  CHECK(trials[1].state == TrialState::pruned);
  CHECK(trials[2].error == has("ValueError: unlucky"));
  CHECK(trials[2].log == "about to fail");
  CHECK(to_json(best_of(study).params) == R"({"a": 1, "n": {"b": "x"}})");
  CHECK(to_json(study.result(3)) == R"({"loss": 1.0, "note": "small"})");
  CHECK(study.best_checkpoint() == Value(Dict{{"a", 1}}));
  CHECK(trials[4].state == TrialState::pending);

  const Study resumed =
      Study::create(std::filesystem::path(folder / "s/sweep.yaml"), {.study = folder / "s"});
  CHECK(next_of(resumed).number == 4);
  CHECK(!resumed.ask());
}

TEST_SUITE_END();
}  // namespace callsign::test
