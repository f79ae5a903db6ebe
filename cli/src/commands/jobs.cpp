#include "client/job_handle.hpp"
#include "commands/commands.hpp"
#include "commands/result_file.hpp"
#include "commands/target.hpp"
#include "jobs/detach_sweep.hpp"
#include "jobs/slurm_job.hpp"
#include "os/file.hpp"
#include "report/report.hpp"
#include "terminal/table.hpp"
#include "text/json.hpp"
#include "text/wording.hpp"
#include "watch/job_rows.hpp"

#include <fmt/core.h>
#include <unistd.h>

namespace callsign::cli {
namespace {

using driver::JobClient;
using driver::JobHandle;

std::string text_of(const Dict& status, const char* key) {
  return status.at(key).as<std::string>();
}

Dict json_of(const Dict& status) {
  Dict fields;
  for (const char* key : {"name", "state", "function", "submitted_at", "ended_at", "host",
                          "attempts", "error", "kept_on", "kept_in", "study"}) {
    fields.set(key, status.at(key));
  }
  return fields;
}

class JobsCommand final : public Command {
 public:
  void declare(Flags& flags) override {
    flags.describe("List detached jobs. With a NAME, show that job, or follow or cancel it.",
                   "callsign jobs night --wait");
    flags.rest(names_);
    flags.flag("--wait", wait_, "Wait for it to end, and print its result or its error");
    flags.flag("--logs", logs_, "Print its output, and follow that until it ends");
    flags.flag("--cancel", cancel_, "Stop it");
    flags.flag("--remove", remove_, "Delete the result, log and study that its folder holds");
    flags.text("--out", "FILE", out_.path, "With --wait: save the result instead of printing it");
    flags.flag("--json", json_, "Print JSON");
    target_.declare_running(flags);
  }

  int run() override {
    const int actions = int{wait_ || logs_} + int{cancel_} + int{remove_};
    if (names_.size() > 1 || actions > std::ssize(names_)) {
      throw BadOption("give one job's name, and one of --wait, --logs, --cancel and --remove");
    }
    if (!out_.path.empty() && !wait_) {
      throw BadOption("--out goes with --wait");
    }
    out_.check();
    if (names_.empty()) {
      list();
      return exit_success;
    }
    const std::string own = own_cluster_of(names_[0]);
    const bool has_own = std::filesystem::exists(ClusterDirectory(own).path());
    if (!has_own && !target_.is_chosen() &&
        !std::filesystem::exists(ClusterDirectory(target_.name()).path())) {
      throw BadOption(fmt::format(
          "there is no job {}; if a cluster has it, name that with --cluster", names_[0]));
    }
    cluster_ = has_own && !target_.is_chosen() ? own : target_.name();
    return act_on(JobHandle::find(client_of(cluster_), names_[0]));
  }

 private:
  std::shared_ptr<JobClient> client_of(const std::string& cluster) const {
    const ConnectOptions options = target_.connect_options();
    auto [key, source] = driver::locate_cluster(cluster, options);
    settle(cluster);
    return std::make_shared<JobClient>(std::move(key), std::move(source), options.driver);
  }

  static void settle(const std::string& cluster) {
    const ClusterDirectory directory(cluster);
    if (directory.path().filename().native().starts_with(own_cluster_prefix)) {
      for (const JobFolder& job : JobStore(directory.path()).all()) {
        settle_slurm_job(directory, job.path().parent_path().filename());
      }
    }
  }

  /// With no cluster named: the default one, and those that were launched for sweeps.
  Words clusters() const {
    if (target_.is_chosen()) {
      return {target_.name()};
    }
    Words names;
    for (const std::filesystem::path& entry : os::entries_of(callsign_home())) {
      const std::string name = entry.filename();
      if ((name == "default" || name.starts_with(own_cluster_prefix)) &&
          std::filesystem::exists(entry / "key")) {
        names.push_back(name);
      }
    }
    return names;
  }

  void list() const {
    std::multimap<double, Dict> by_time;
    for (const std::string& cluster : clusters()) {
      for (const Dict& status : client_of(cluster)->list()) {
        by_time.emplace(status.at("submitted_at").as<double>(), status);
      }
    }
    List described;
    std::vector<Dict> statuses;
    for (const auto& [time, status] : by_time) {
      described.emplace_back(json_of(status));
      statuses.push_back(status);
    }
    if (json_) {
      print_line(to_json(described));
    } else if (by_time.empty()) {
      say("there are no jobs; `call --detach NAME` and `sweep --detach` start one");
    } else {
      print_table(job_rows(statuses));
    }
  }

  int act_on(const Job& job) const {
    if (cancel_) {
      say(fmt::format("the job {} {}", job.name(), job.cancel() ? "is cancelled" : "had ended"));
      settle(cluster_);
    } else if (remove_) {
      remove(job);
    } else if (wait_ || logs_) {
      follow(job);
      return wait_ ? print_outcome(job) : exit_success;
    } else {
      show(JobHandle::of(job).status());
    }
    return exit_success;
  }

  void show(const Dict& status) const {
    if (json_) {
      return print_line(to_json(json_of(status)));
    }
    print_table(job_rows({status}));
    print_line(fmt::format("\nit is kept in {} on {}", text_of(status, "kept_in"),
                           text_of(status, "kept_on")));
    for (const char* key : {"study", "error"}) {
      if (const std::string text = text_of(status, key); !text.empty()) {
        print_line(fmt::format("its {}: {}", key, text));
      }
    }
  }

  /// Beside a result, the log goes to standard error.
  void follow(const Job& job) const {
    constexpr std::chrono::seconds slurm_interval{10};
    const JobHandle& handle = JobHandle::of(job);
    std::uint64_t position = 0;
    const auto is_over = [&](const Dict& status) {
      for (std::string text; logs_ && !(text = handle.read_log(position, false)).empty();) {
        os::write_all(wait_ ? STDERR_FILENO : STDOUT_FILENO, text);
      }
      return logs_ ? JobHandle::has_stopped(status) : JobHandle::has_ended(status);
    };
    const bool is_on_slurm = handle.first_status().at("slurm_job") != Value("");
    while (!handle.await(is_over,
                         is_on_slurm ? std::optional<Seconds>(slurm_interval) : std::nullopt)) {
      settle(cluster_);
    }
  }

  int print_outcome(const Job& job) const {
    Value result;
    try {
      result = job.result();
    } catch (const Error& error) {
      say(describe(error));
      return exit_failed;
    }
    const std::string study = job.status().study;
    if (!out_.path.empty()) {
      out_.keep(result);
    } else if (!study.empty() && !json_ && JobHandle::of(job).is_here()) {
      print_summary(Study::open(study));
    } else {
      print_line(to_json(result));
    }
    return !study.empty() && result.at("failed").as<bool>() ? exit_failed : exit_success;
  }

  /// A cluster that was launched for the job goes with it.
  void remove(const Job& job) const {
    job.remove();
    if (cluster_ == own_cluster_of(job.name()) && client_of(cluster_)->list().empty()) {
      Cluster::down(cluster_);
      std::filesystem::remove_all(ClusterDirectory(cluster_).path());
    }
    say("removed the job " + job.name());
  }

  std::vector<std::string> names_;
  std::string cluster_;
  bool wait_ = false;
  bool logs_ = false;
  bool cancel_ = false;
  bool remove_ = false;
  bool json_ = false;
  ResultFile out_;
  Target target_;
};

}  // namespace

std::unique_ptr<Command> jobs_command() { return std::make_unique<JobsCommand>(); }

}  // namespace callsign::cli
