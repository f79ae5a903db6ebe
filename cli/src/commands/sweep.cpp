#include "sweep/sweep.hpp"
#include "commands/commands.hpp"
#include "commands/target.hpp"
#include "launch/detach.hpp"
#include "terminal/table.hpp"
#include "text/json.hpp"
#include "text/wording.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <csignal>

namespace callsign::cli {
namespace {

using driver::SweepFile;
using driver::SweepOutcome;
using driver::Trial;

std::atomic<bool> interrupted = false;

/// The first Ctrl-C ends the sweep with a report of what was done. A second one ends the program.
void catch_interrupt() {
  struct sigaction action {};
  action.sa_flags = static_cast<int>(SA_RESETHAND | SA_RESTART);
  action.sa_handler = [](int /*number*/) { interrupted = true; };
  ::sigaction(SIGINT, &action, nullptr);
  // Slurm kills what is left of a job, so the sweep must stop its own workers.
  ::sigaction(SIGTERM, &action, nullptr);
}

const char* origin_name(KernelOrigin origin) {
  constexpr std::array names{"-", "compiled", "disk", "memory"};
  return names.at(static_cast<std::size_t>(origin));
}

std::size_t count_origin(const SweepOutcome& outcome, KernelOrigin origin) {
  return static_cast<std::size_t>(
      std::count_if(outcome.trials.begin(), outcome.trials.end(),
                    [&](const Trial& trial) { return trial.record.kernel == origin; }));
}

const Value& parameter_at(const Trial& trial, const driver::Axis& axis) {
  const Value* value = &trial.parameters.at(axis.path.front());
  for (std::size_t level = 1; level < axis.path.size(); ++level) {
    value = &value->at(axis.path[level]);
  }
  return *value;
}

std::string describe_parameters(const SweepFile& file, const Trial& trial) {
  std::vector<std::string> settings;
  for (const driver::Axis& axis : file.grid.axes()) {
    settings.push_back(join(axis.path, ".") + "=" + cell(parameter_at(trial, axis)));
  }
  return join(settings, " ");
}

std::string describe_outcome(const SweepFile& file, const Trial& trial) {
  if (!trial.error.empty()) {
    return "failed: " + trial.error;
  }
  return file.metric ? fmt::format("{} {}", file.metric->name, cell(trial.value.value_or(0)))
                     : cell(trial.result);
}

Value as_json(const Trial& trial) {
  const bool failed = !trial.error.empty();
  return Dict{{"number", trial.number},
              {"state", failed ? "failed" : "complete"},
              {"params", trial.parameters},
              {"value", to_value(trial.value)},
              {"result", trial.result},
              {"error", failed ? Value(trial.error) : Value()},
              {"worker", trial.record.worker},
              {"seconds", trial.record.run_time.count()},
              {"kernel", trial.record.kernel == KernelOrigin::none
                             ? Value()
                             : Value(origin_name(trial.record.kernel))}};
}

void print_json(const SweepOutcome& outcome) {
  List trials(outcome.trials.size());
  std::transform(outcome.trials.begin(), outcome.trials.end(), trials.begin(), as_json);
  Dict kernels;
  for (const KernelOrigin origin :
       {KernelOrigin::compiled, KernelOrigin::disk, KernelOrigin::memory}) {
    kernels.set(origin_name(origin), count_origin(outcome, origin));
  }
  print_line(to_json(Dict{{"trials", std::move(trials)},
                          {"best", outcome.best ? as_json(*outcome.best) : Value()},
                          {"kernels", kernels}}));
}

void print_report(const SweepFile& file, const SweepOutcome& outcome) {
  std::vector<Row> rows{{"trial"}};
  for (const driver::Axis& axis : file.grid.axes()) {
    rows[0].push_back(join(axis.path, "."));
  }
  rows[0].insert(rows[0].end(), {file.metric ? file.metric->name : "result", "state", "worker",
                                 "seconds", "kernel"});
  for (const Trial& trial : outcome.trials) {
    Row& row = rows.emplace_back(Row{std::to_string(trial.number)});
    for (const driver::Axis& axis : file.grid.axes()) {
      row.push_back(cell(parameter_at(trial, axis)));
    }
    if (trial.error.empty()) {
      row.insert(
          row.end(),
          {cell(trial.value ? Value(*trial.value) : trial.result), "complete", trial.record.worker,
           fmt::format("{:.2f}", trial.record.run_time.count()), origin_name(trial.record.kernel)});
    } else {
      row.insert(row.end(), {"-", "failed", "-", "-", "-"});
    }
  }
  print_table(rows);
  print_line("");
  if (outcome.best) {
    print_line(
        harmless(fmt::format("best {}, in trial {}: {}", describe_outcome(file, *outcome.best),
                             outcome.best->number, describe_parameters(file, *outcome.best))));
  }
  if (count_origin(outcome, KernelOrigin::none) < outcome.trials.size()) {
    const std::size_t disk = count_origin(outcome, KernelOrigin::disk);
    const std::size_t memory = count_origin(outcome, KernelOrigin::memory);
    print_line(fmt::format("kernels: {} compiled, {} found in the cache ({} on disk, {} in memory)",
                           count_origin(outcome, KernelOrigin::compiled), disk + memory, disk,
                           memory));
  }
}

class SweepCommand final : public Command {
 public:
  void declare(Flags& flags) override {
    flags.describe("Run a grid of trials from a sweep file.",
                   "callsign sweep sweep.yaml --module mlp.cpp --workers 2");
    flags.text("FILE", "", path_, "The sweep file, in YAML or JSON");
    flags.text("--function", "NAME", function_, "The function, instead of the file's");
    flags.number("--trials", trials_, 1, "Stop after this many, instead of the file's run_cap");
    flags.flag("--dry-run", dry_run_, "Print each trial's parameters as JSON, and run nothing");
    flags.flag("--json", json_, "Print JSON");
    flags.flag("--detach", detach_, "With --slurm: run the sweep itself as a job too");
    flags.text("--driver-time", "TIME", driver_time_,
               "That job's time limit (default: the partition's)");
    target_.declare(flags);
    target_.declare_launchers(flags);
    call_flags_.declare(flags);
  }

  int run() override {
    SweepFile file = driver::read_sweep_file(path_);
    file.function = function_.empty() ? file.function : function_;
    file.run_cap = trials_ > 0 ? std::optional<std::uint64_t>(trials_) : file.run_cap;
    file.options = call_flags_.applied_to(file.options);
    if (!file.ignored_keys.empty()) {
      say("ignoring keys that are meant for Weights & Biases: " + join(file.ignored_keys));
    }
    if (dry_run_) {
      for (std::uint64_t number = 0; number < file.trial_count(); ++number) {
        print_line(to_json(file.grid.point(number)));
      }
      return exit_success;
    }
    if (file.function.empty()) {
      throw BadFile(path_ + " names no function; add `function: NAME` to it, or give --function");
    }
    if (detach_ || !driver_time_.empty()) {
      driver::load_inputs(file);
      detach();
      return exit_success;
    }
    const SweepOutcome outcome = run_trials(file);
    json_ ? print_json(outcome) : print_report(file, outcome);
    const auto failed = static_cast<std::size_t>(
        std::count_if(outcome.trials.begin(), outcome.trials.end(),
                      [](const Trial& trial) { return !trial.error.empty(); }));
    if (failed > 0) {
      say(fmt::format("{} of {} failed", failed, counted(outcome.trials.size(), "trial")));
    }
    if (interrupted) {
      std::raise(SIGINT);
    }
    return failed == outcome.trials.size() ? exit_failed : exit_success;
  }

 private:
  void detach() const {
    const UpOptions where = target_.launch().options();
    const auto* slurm = std::get_if<Slurm>(&where.on);
    if (slurm == nullptr || !detach_) {
      throw BadOption("--detach goes with --slurm, and --driver-time with both");
    }
    const std::string job = driver::submit_this_command(*slurm, driver_time_);
    say("the sweep runs as a job; `scancel " + job + "` stops it and its workers");
    print_line(
        fmt::format("job {0} writes its results to callsign-{0}.out, and its progress to "
                    "callsign-{0}.err",
                    job));
  }

  SweepOutcome run_trials(const SweepFile& file) const {
    const Dict inputs = driver::load_inputs(file);
    const Cluster cluster = target_.open();
    const std::vector<WorkerInfo> workers = cluster.workers();
    const auto serving =
        std::count_if(workers.begin(), workers.end(),
                      [](const WorkerInfo& worker) { return worker.problem.empty(); });
    say(fmt::format("sweeping {}: {} on {}", file.function, counted(file.trial_count(), "trial"),
                    counted(static_cast<std::uint64_t>(serving), "worker")));
    std::uint64_t ended = 0;
    catch_interrupt();
    return driver::run_sweep(
        cluster, file, inputs, interrupted,
        [&](const Trial& trial, const std::optional<Trial>& best) {
          const std::string so_far = best && trial.error.empty()
                                         ? fmt::format(" (best {})", cell(best->value.value_or(0)))
                                         : "";
          say(fmt::format("[{}/{}] trial {} {}: {}{}", ++ended, file.trial_count(), trial.number,
                          describe_parameters(file, trial), describe_outcome(file, trial), so_far));
        });
  }

  std::string path_;
  std::string function_;
  int trials_ = 0;
  bool dry_run_ = false;
  bool detach_ = false;
  std::string driver_time_;
  bool json_ = false;
  Target target_;
  CallFlags call_flags_;
};

}  // namespace

std::unique_ptr<Command> sweep_command() { return std::make_unique<SweepCommand>(); }

}  // namespace callsign::cli
