#include "launch/worker_command.hpp"

#include "os/host.hpp"
#include "resources.hpp"
#include "text/wording.hpp"

#include <dlfcn.h>
#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>

namespace callsign::driver {

namespace fs = std::filesystem;

std::string find_command() {
  if (const auto named = os::environment("CALLSIGN_COMMAND")) {
    return *named;
  }
  Dl_info library{};
  ::dladdr(reinterpret_cast<void*>(&find_command), &library);
  std::error_code ignored;
  // If this code is linked into a program, dladdr gives only argv[0], so try /proc/self/exe too.
  for (const char* file : {library.dli_fname, "/proc/self/exe"}) {
    const fs::path directory = fs::canonical(file != nullptr ? file : "", ignored).parent_path();
    for (const char* relative :
         {"bin/callsign", "../bin/callsign", "../../bin/callsign", "callsign"}) {
      const fs::path candidate = (directory / relative).lexically_normal();
      if (!directory.empty() && fs::is_regular_file(candidate, ignored) &&
          ::access(candidate.c_str(), X_OK) == 0) {
        return candidate;
      }
    }
  }
  return "callsign";
}

os::Process start_callsign(const os::Command& command) {
  try {
    return os::Process(command);
  } catch (const std::system_error& error) {
    throw Unreachable(fmt::format(
        "{}; put the callsign command on the PATH, or set CALLSIGN_COMMAND", error.what()));
  }
}

std::string in_mebibytes(std::uint64_t bytes) {
  return std::to_string(
      std::min<std::uint64_t>(bytes / mebibyte + (bytes % mebibyte != 0 ? 1 : 0), INT32_MAX));
}

Words worker_arguments(const WorkerOptions& options, const char* launch) {
  if (options.modules.empty() && options.programs.empty()) {
    throw BadOption("workers need at least one module or program");
  }
  if (options.workers < 1 || options.workers > static_cast<int>(bounds::max_launched_workers) ||
      options.cpus < 0 || options.cpus > static_cast<int>(bounds::max_cpus) ||
      options.max_calls < 0) {
    throw BadOption(fmt::format("workers must be 1 to {}, cpus 0 to {}, and max_calls at least 0",
                                bounds::max_launched_workers, bounds::max_cpus));
  }
  if (options.gpus.value_or(0) < 0 ||
      options.gpus.value_or(0) > static_cast<int>(bounds::max_gpus)) {
    throw BadOption(fmt::format("gpus must be 0 to {}", bounds::max_gpus));
  }
  Words command{"worker", fmt::format("--launch={}", launch)};
  for (const std::string& module : options.modules) {
    command.push_back("--module=" + module);
  }
  for (const std::string& program : options.programs) {
    command.push_back("--program=" + program);
  }
  for (const std::string& pattern : options.metric_patterns) {
    command.push_back("--metric-pattern=" + pattern);
  }
  if (!options.program_directory.empty()) {
    command.push_back("--program-dir=" + options.program_directory);
  }
  if (options.max_calls > 0) {
    command.push_back(fmt::format("--max-calls={}", options.max_calls));
  }
  if (!options.compiler.empty()) {
    command.push_back("--compiler=" + options.compiler);
  }
  if (options.compile_timeout) {
    command.push_back(fmt::format("--compile-timeout={}", options.compile_timeout->count()));
  }
  if (!options.python.empty()) {
    command.push_back("--python=" + options.python);
  }
  for (const std::string& folder : options.import_path) {
    command.push_back("--import-path=" + folder);
  }
  for (const auto& [name, amount] : options.resources) {
    custom_amount(name, amount);
    command.push_back(fmt::format("--resource={}={}", name, amount));
  }
  if (options.store_bytes > 0) {
    command.push_back("--store-mib=" + in_mebibytes(options.store_bytes));
  }
  if (!options.spill_directory.empty()) {
    command.push_back("--spill-dir=" + options.spill_directory);
  }
  return command;
}

Words worker_arguments(const Plan& plan, const char* launch) {
  const UpOptions& where = plan.where;
  Words words = worker_arguments(plan.workers, launch) + plan.more_flags;
  for (const auto& [flag, text] : {std::pair("--listen=", where.listen),
                                   {"--advertise=", where.advertise},
                                   {"--build-id=", where.build_id}}) {
    if (!text.empty()) {
      words.push_back(flag + text);
    }
  }
  // Private workers need a timeout: if the driver's host dies, nothing else would stop them.
  const auto driverless = plan.is_private && !std::holds_alternative<Kubernetes>(where.on)
                              ? std::optional<Seconds>(bounds::driverless_time)
                              : std::nullopt;
  for (const auto& [flag, time] : {std::pair("--drain-time", where.drain_time),
                                   {"--idle-timeout", where.idle_timeout},
                                   {"--driverless-timeout", driverless}}) {
    if (time) {
      words.push_back(fmt::format("{}={}", flag, time->count()));
    }
  }
  return words;
}

Words script_arguments_flag(const WorkerOptions& options, const std::string& source) {
  return options.script_arguments.empty() ? Words() : Words{"--script-arguments=" + source};
}

Words resource_flags(const WorkerOptions& options) {
  Words flags;
  if (options.cpus > 0) {
    flags.push_back(fmt::format("--cpus={}", options.cpus));
  }
  if (options.gpus) {
    flags.push_back(fmt::format("--gpus={}", *options.gpus));
  }
  if (options.memory_bytes > 0) {
    flags.push_back("--memory-mib=" + in_mebibytes(options.memory_bytes));
  }
  return flags;
}

std::string enter_copy(const Delivery& delivery, const std::string& quoted_path) {
  // These variables redirect an editable install's imports from the original folder to the copy.
  return fmt::format("cd {} || exit\nexport CALLSIGN_SYNCED_FROM={} CALLSIGN_SYNCED_TO=$PWD\n",
                     quoted_path, shell_quoted(delivery.bundle->files().folder));
}

std::string describe_delivery(const Bundle& bundle, const Words& command) {
  return std::string(trim(mark_lines("# ", bundle.describe(shell_line(command)) + "\n")));
}

std::string preparation(const UpOptions& where) {
  std::string script;
  for (const auto& [name, value] : where.environment) {
    const auto fits = [](unsigned char letter) {
      return std::isalnum(letter) != 0 || letter == '_';
    };
    if (name.empty() || std::isdigit(static_cast<unsigned char>(name[0])) != 0 ||
        !std::ranges::all_of(name, fits)) {
      throw BadOption(fmt::format("'{}' can't be the name of an environment variable", name));
    }
    script += fmt::format("export {}={}\n", name, shell_quoted(value));
  }
  for (const std::string& command : where.setup) {
    script +=
        fmt::format("eval {} </dev/null >&2 || {{ echo {} >&2; exit 1; }}\n", shell_quoted(command),
                    shell_quoted("this setup command failed: " + command));
  }
  return script;
}

std::string worker_script(const UpOptions& where, const Words& arguments) {
  const std::string script = preparation(where);
  if (where.setup.empty() && !std::holds_alternative<Ssh>(where.on)) {
    return script + "exec " + shell_line(Words{find_command()} + arguments) + "\n";
  }
  // Prefer the Python package's `callsign` script, which knows its interpreter.
  const fs::path script_of_package =
      fs::path(os::environment("CALLSIGN_PYTHON").value_or("")).parent_path() / "callsign";
  std::error_code ignored;
  const bool has_script = script_of_package.is_absolute() && fs::exists(script_of_package, ignored);
  return script +
         fmt::format(
             "callsign=$(command -v callsign || command -v {}) || {{ echo 'callsign is not "
             "on the PATH; install it, or put it there with --setup' >&2; exit 127; }}\n"
             "exec \"$callsign\" {}\n",
             shell_quoted(has_script ? script_of_package.string() : find_command()),
             shell_line(arguments));
}

UpOptions without_environment(UpOptions where) {
  preparation(where);  // Checks the variables' names.
  where.environment.clear();
  return where;
}

Words environment_entries(const UpOptions& where) {
  Words entries;
  for (const auto& [name, value] : where.environment) {
    entries.push_back(fmt::format("{}={}", name, value));
  }
  return entries;
}

std::string line_with_environment(const UpOptions& where, const Words& command) {
  return shell_line(
      where.environment.empty() ? command : Words{"env"} + environment_entries(where) + command);
}

std::string with_input(const Words& command, const std::string& input) {
  std::string end = "EOF";
  while (input.find(end) != std::string::npos) {
    end += "_";
  }
  return fmt::format("{} <<'{}'\n{}{}", shell_line(command), end, input, end);
}

}  // namespace callsign::driver
