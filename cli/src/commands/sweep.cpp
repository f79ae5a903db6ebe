#include "commands/commands.hpp"
#include "commands/signals.hpp"
#include "commands/target.hpp"
#include "directory/job_store.hpp"
#include "jobs/detach_sweep.hpp"
#include "jobs/sweep_job.hpp"
#include "report/report.hpp"
#include "sweep/open_study.hpp"
#include "sweep/runner.hpp"
#include "terminal/table.hpp"
#include "text/json.hpp"
#include "text/number.hpp"
#include "text/wording.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <csignal>

namespace callsign::cli {
namespace {

using driver::StudyState;
using driver::SweepFile;

/// A dry run has no results to learn from, so an adaptive sampler spreads its points evenly.
void print_dry_run(SweepFile file) {
  constexpr std::uint64_t shown_of_endless = 10;
  if (file.is_defined_by_run) {
    throw BadFile(file.place(0) + "the sweep has no parameters, so a dry run has nothing to show");
  }
  std::optional<std::uint64_t> most =
      file.population ? std::optional(file.population->size) : std::nullopt;
  StudyState state(std::move(file), {}, say);
  state.begin(nullptr);
  if (!most && !state.tally().total) {
    say(fmt::format("with no run_cap or --trials it runs until it is stopped; here are {} points",
                    shown_of_endless));
    most = shown_of_endless * state.file().repeats;
  }
  for (std::optional<Trial> trial; most != 0U && (trial = state.ask());) {
    print_line(to_json(trial->params));
    most = most ? std::optional(*most - 1) : std::nullopt;
  }
}

class SweepCommand final : public Command {
 public:
  void declare(Flags& flags) override {
    flags.describe("Run the trials of a sweep file. With --study, the same command resumes it.",
                   "callsign sweep sweep.yaml --module mlp.cpp --study runs/lr");
    flags.text("FILE", "", path_, "The sweep file, in YAML or JSON");
    flags.text("--encoding", "NAME", options_.encoding,
               "Of FILE, as iconv names it (default: UTF-8)");
    flags.text("--function", "NAME", options_.function, "The function, instead of the file's");
    flags.text(
        "--study", "DIR", study_,
        "Keep the trials here, or resume from here (default: a new one under $CALLSIGN_HOME)");
    flags.flag("--retry-failed", options_.retry_failed,
               "Run the study's failed trials again, from their checkpoints");
    flags.number("--trials", trials_, 1,
                 "Stop once the study has this many, instead of the file's run_cap");
    flags.text("--seed", "N", seed_, "Instead of the file's (default: the study's, or a new one)");
    flags.flag("--accept-changes", options_.accept_changes,
               "Add to a study though its parameters, inputs or function have changed");
    flags.flag("--dry-run", dry_run_, "Print each trial's parameters as JSON, and run nothing");
    flags.flag("--json", json_, "Print JSON");
    flags.flag("--detach", detach_, "Leave the sweep running as a job; see `callsign jobs`");
    flags.text("--job", "NAME", job_,
               "That job's name; the same name resumes it (default: a new one)");
    flags.text("--job-folder", "", job_folder_, "");
    flags.text("--driver-time", "TIME", driver_time_,
               "With --slurm: that job's time limit (default: the partition's)");
    target_.declare(flags);
    target_.declare_launchers(flags);
    call_flags_.declare(flags);
  }

  int run() override {
    SweepFile file = read_file();
    if (file.function.empty() && !dry_run_) {
      throw BadFile(fmt::format(
          "{} names no function; add `function: NAME` to it, or give --function{}", path_,
          file.command.empty() ? ""
                               : ". Its program is run only by workers that the sweep starts for "
                                 "it: give no --cluster or --module"));
    }
    for (const std::string& notice : file.notices()) {
      say(notice);
    }
    if (dry_run_) {
      print_dry_run(std::move(file));
      return exit_success;
    }
    Dict inputs = driver::load_inputs(file);
    if (!job_folder_.empty()) {
      return run_as_job(std::move(file), std::move(inputs));
    }
    if (detach_) {
      detach_sweep({job_, file, options_, std::move(inputs), driver_time_}, target_);
      return exit_success;
    }
    if (!job_.empty() || !driver_time_.empty()) {
      throw BadOption("--job and --driver-time go with --detach");
    }
    return run_trials(std::make_shared<StudyState>(std::move(file), options_, say),
                      std::move(inputs), nullptr);
  }

 private:
  SweepFile read_file() {
    options_.study = study_;
    options_.progress = true;
    options_.trials = trials_ > 0 ? std::optional<std::uint64_t>(trials_) : std::nullopt;
    if (!seed_.empty() && !read_number(seed_, options_.seed.emplace())) {
      throw BadOption(fmt::format("--seed needs a whole number of 64 bits, not '{}'", seed_));
    }
    SweepFile file = driver::read_sweep_file(std::filesystem::path(path_), options_);
    file.options = call_flags_.applied_to(file.options);
    WorkerFlags& workers = target_.private_workers();
    if (file.function.empty() && !file.command.empty() && !target_.is_chosen()) {
      const std::string program = file.register_command();
      if (!dry_run_) {
        workers.add_program(program, file.program_directory());
      }
    }
    if (workers.options().gpus > 0 && !file.options.gpus) {
      say("--gpus is for each worker. A trial gets one only if its function asks for it, or with "
          "`resources: {gpus: 1}` or --task-gpus 1");
    }
    const Words programs = workers.options().programs;
    if (file.function.empty() && programs.size() == 1) {
      file.function = trim(std::string_view(programs[0]).substr(0, programs[0].find('(')));
    }
    for (const driver::Metric& metric : file.metrics) {
      if (!metric.pattern.empty() && !programs.empty()) {
        workers.add_metric_pattern(metric.name + "=" + metric.pattern);
      } else if (!metric.pattern.empty() && !dry_run_) {
        say("metric.pattern is never sent to a running worker; start that with --metric-pattern");
      }
    }
    return file;
  }

  /// For the Slurm job that --detach has submitted.
  int run_as_job(SweepFile file, Dict inputs) {
    JobAttempt attempt(JobFolder(job_folder_), 0);
    if (attempt.folder().has_ended()) {
      throw Cancelled("the job was cancelled before it began");
    }
    try {
      options_.study =
          study_.empty() && !job_.empty() ? attempt.folder().study_path() : options_.study;
      const auto state = std::make_shared<StudyState>(std::move(file), options_, say);
      attempt.on_stop({state, &state->is_stopped});
      return run_trials(state, std::move(inputs), &attempt);
    } catch (const Error& error) {
      attempt.fail(error.kind(), error.what());
      throw;
    }
  }

  int run_trials(const std::shared_ptr<StudyState>& state, Dict inputs, JobAttempt* job) const {
    std::exception_ptr ending;
    {
      const Cluster cluster = target_.open();
      driver::Runner runner(cluster, state, std::move(inputs));
      if (job != nullptr) {
        job->update([&](JobFolder::Progress& progress) { progress.study = state->path(); });
        JobStore::remove_earlier(job->folder());
      }
      try {
        const StopOnSignal stop(state->is_stopped);
        runner.run();
      } catch (const Error&) {
        ending = std::current_exception();
      }
      cluster.close({.cancel = ending || StopOnSignal::caught != 0});
    }
    const Study study = StudyState::study_of(state);
    json_ ? print_line(study_as_json(study)) : print_summary(study);
    const StudyState::Tally tally = state->tally();
    if (const std::uint64_t begun = study.trials().size(); tally.total.value_or(0) > begun) {
      say(counted(tally.total.value_or(0) - begun, "trial") + " not started");
    }
    if (ending) {
      std::rethrow_exception(ending);
    }
    if (tally.failed > 0) {
      say(fmt::format("{} of {} failed; to retry them, {}{} --retry-failed", tally.failed,
                      counted(tally.ended, "trial"), state->resume_hint(),
                      study_.empty() ? "" : " with"));
    }
    if (job != nullptr) {
      state->is_stopped ? job->fail(ErrorKind::cancelled, "Slurm has stopped the job")
                        : job->succeed(result_of_sweep(state));
    }
    if (StopOnSignal::caught != 0) {
      if (tally.ended < tally.total.value_or(UINT64_MAX)) {
        say("stopped; to resume the sweep, " + state->resume_hint());
      }
      std::raise(StopOnSignal::caught);
    }
    return has_failed(*state) ? exit_failed : exit_success;
  }

  std::string path_;
  std::string study_;
  std::string seed_;
  SweepOptions options_;
  int trials_ = 0;
  bool dry_run_ = false;
  bool detach_ = false;
  std::string job_;
  std::string job_folder_;
  std::string driver_time_;
  bool json_ = false;
  Target target_;
  CallFlags call_flags_;
};

}  // namespace

std::unique_ptr<Command> sweep_command() { return std::make_unique<SweepCommand>(); }

}  // namespace callsign::cli
