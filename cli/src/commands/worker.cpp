#include "node/worker.hpp"
#include "commands/commands.hpp"
#include "commands/target.hpp"
#include "os/allotment.hpp"

#include <fmt/core.h>

namespace callsign::cli {
namespace {

class WorkerCommand final : public Command {
 public:
  void declare(Flags& flags) override {
    flags.describe("Serve modules in the foreground. SIGTERM or Ctrl-C drains the worker.",
                   "callsign worker --module stats.cpp --cpus 8 --cluster lab");
    worker_flags_.declare(flags, false);
    flags.text("--gpu-ids", "LIST", gpu_ids_, "Its GPUs, as CUDA_VISIBLE_DEVICES would name them");
    declare_cluster_name(flags, options_.cluster);
    serving_flags_.declare(flags);
    flags.seconds("--driverless-timeout", driverless_timeout_, "");
    flags.text("--launch", "", launch_, "");
    flags.text("--for-job", "", options_.own_job, "");
    flags.text("--job-study", "", options_.own_study, "");
    flags.text("--script-arguments", "", options_.script_arguments_source, "");
  }

  int run() override {
    const WorkerOptions shared = worker_flags_.options();
    if (!worker_flags_.serves_any()) {
      throw BadOption("a worker needs at least one --module or --program");
    }
    if (shared.cpus > static_cast<int>(bounds::max_cpus)) {
      throw BadOption(fmt::format("--cpus can be at most {}", bounds::max_cpus));
    }
    options_.sources.modules = shared.modules;
    options_.sources.programs = shared.programs;
    options_.sources.metric_patterns = shared.metric_patterns;
    options_.sources.program_directory = shared.program_directory;
    options_.sources.compiler = worker_flags_.compiler().settings();
    options_.sources.python = shared.python;
    for (const std::string& folder : shared.import_path) {
      options_.sources.import_path.push_back(
          (std::filesystem::current_path() / folder / "").lexically_normal().parent_path());
    }
    options_.cpus = static_cast<std::uint32_t>(shared.cpus);
    options_.memory_bytes = shared.memory_bytes;
    options_.gpus = gpus(shared.gpus);
    options_.resources = shared.resources;
    options_.store_bytes = shared.store_bytes;
    options_.spill_directory = shared.spill_directory;
    options_.max_calls = static_cast<std::uint64_t>(shared.max_calls);
    const UpOptions serving = serving_flags_.options();
    const auto duration = [](const std::optional<Seconds>& time) {
      return time ? std::optional(to_duration(*time)) : std::nullopt;
    };
    options_.listen = serving.listen;
    options_.advertise = serving.advertise;
    options_.sources.build_id = serving.build_id;
    options_.drain_time = duration(serving.drain_time).value_or(options_.drain_time);
    options_.idle_time = duration(serving.idle_timeout);
    options_.driverless_time = duration(std::optional<Seconds>(driverless_timeout_));
    using worker::Launch;
    const std::map<std::string, Launch> launches{
        {"", Launch::by_hand},      {"owned", Launch::owned}, {"detached", Launch::detached},
        {"remote", Launch::remote}, {"job", Launch::job},     {"pod", Launch::pod}};
    if (!launches.contains(launch_)) {
      throw BadOption("this worker is of another release than its launcher; install the same one");
    }
    options_.launch = launches.at(launch_);
    return worker::run_worker(options_) ? exit_success : exit_failed;
  }

 private:
  std::optional<std::vector<std::string>> gpus(std::optional<int> count) const {
    if (gpu_ids_.empty()) {
      if (count > static_cast<int>(bounds::max_gpus)) {
        throw BadOption(fmt::format("--gpus can be at most {}", bounds::max_gpus));
      }
      return count ? std::optional(os::Allotment::detect_own_share().gpus_for(
                         static_cast<std::size_t>(*count)))
                   : std::nullopt;
    }
    std::vector<std::string> named = os::parse_gpu_list(gpu_ids_);
    if (count || std::ranges::count(gpu_ids_, ',') + 1 != std::ssize(named)) {
      throw BadOption(
          "--gpu-ids takes numbers or UUIDs with commas between, and stands in for --gpus");
    }
    return named;
  }

  WorkerFlags worker_flags_;
  std::string gpu_ids_;
  worker::WorkerSettings options_;
  ServingFlags serving_flags_;
  std::optional<double> driverless_timeout_;
  std::string launch_;
};

}  // namespace

std::unique_ptr<Command> worker_command() { return std::make_unique<WorkerCommand>(); }

}  // namespace callsign::cli
