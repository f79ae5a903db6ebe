// The subcommands, each in the file of its name.
#pragma once

#include "terminal/command_line.hpp"

namespace callsign::cli {

std::unique_ptr<Command> build_command();
std::unique_ptr<Command> cache_command();
std::unique_ptr<Command> call_command();
std::unique_ptr<Command> dashboard_command();
std::unique_ptr<Command> doctor_command();
std::unique_ptr<Command> down_command();
std::unique_ptr<Command> functions_command();
std::unique_ptr<Command> inspect_command();
std::unique_ptr<Command> jobs_command();
std::unique_ptr<Command> logs_command();
std::unique_ptr<Command> map_command();
std::unique_ptr<Command> reload_command();
std::unique_ptr<Command> status_command();
std::unique_ptr<Command> studies_command();
std::unique_ptr<Command> sweep_command();
std::unique_ptr<Command> results_command();
std::unique_ptr<Command> up_command();
std::unique_ptr<Command> worker_command();

}  // namespace callsign::cli
