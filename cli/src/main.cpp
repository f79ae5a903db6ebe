#include "client/task_cluster.hpp"
#include "commands/commands.hpp"
#include "executor/native_functions.hpp"
#include "jobs/job_process.hpp"
#include "launch/launch.hpp"
#include "launch/slurm_autoscaler.hpp"
#include "node/worker.hpp"
#include "os/host.hpp"
#include "programs/program_functions.hpp"
#include "terminal/table.hpp"
#include "text/wording.hpp"

#include <callsign/error.hpp>

#include <string_view>

namespace callsign::cli {
namespace {

int exit_status_for(ErrorKind kind) {
  switch (kind) {
    case ErrorKind::unknown_function:
    case ErrorKind::signature_mismatch:
    case ErrorKind::not_data:
    case ErrorKind::bad_file:
    case ErrorKind::structure_mismatch:
    case ErrorKind::bad_option:
      return exit_wrong_input;
    default:
      return exit_failed;
  }
}

int run(int argc, char** argv) {
  if (argc == 2 && std::string_view(argv[1]) == worker::executor_argument) {
    worker::run_native_executor(driver::connect_to_parent_driver);
  }
  if (argc == 2 && std::string_view(argv[1]) == worker::program_executor_argument) {
    worker::run_program_executor();
  }
  // A driver needs a few descriptors for each worker, and a worker for each executor.
  os::raise_descriptor_limit();
  if (argc == 3 && std::string_view(argv[1]) == driver::autoscaler_argument) {
    driver::SlurmAutoscaler::run(ClusterDirectory(argv[2]));
    return exit_success;
  }
  if (argc == 4 && std::string_view(argv[1]) == driver::guard_argument) {
    driver::PrivateCluster::guard(ClusterDirectory(argv[2]), std::stoi(argv[3]));
    return exit_success;
  }
  if (argc == 4 && std::string_view(argv[1]) == worker::job_argument) {
    run_job_process(JobFolder(argv[2]), ClusterDirectory(argv[3]));
    return exit_success;
  }
  Commands commands;
  commands.emplace_back("worker", worker_command());
  commands.emplace_back("up", up_command());
  commands.emplace_back("down", down_command());
  commands.emplace_back("status", status_command());
  commands.emplace_back("logs", logs_command());
  commands.emplace_back("dashboard", dashboard_command());
  commands.emplace_back("functions", functions_command());
  commands.emplace_back("reload", reload_command());
  commands.emplace_back("doctor", doctor_command());
  commands.emplace_back("call", call_command());
  commands.emplace_back("map", map_command());
  commands.emplace_back("sweep", sweep_command());
  commands.emplace_back("jobs", jobs_command());
  commands.emplace_back("results", results_command());
  commands.emplace_back("studies", studies_command());
  commands.emplace_back("inspect", inspect_command());
  commands.emplace_back("cache", cache_command());
  commands.emplace_back("build", build_command());
  return run_command_line(argc, argv, commands);
}

}  // namespace
}  // namespace callsign::cli

int main(int argc, char** argv) {
  try {
    return callsign::cli::run(argc, argv);
  } catch (const callsign::Error& error) {
    callsign::cli::say(callsign::describe(error));
    return callsign::cli::exit_status_for(error.kind());
  } catch (const std::exception& error) {
    callsign::cli::say(std::string("callsign: ") + error.what());
    return callsign::cli::exit_failed;
  }
}
