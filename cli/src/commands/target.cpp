#include "commands/target.hpp"

#include "bounds.hpp"
#include "terminal/table.hpp"

namespace callsign::cli {

void declare_cluster_name(Flags& flags, std::string& name) {
  flags.text("--cluster", "NAME", name,
             "The cluster; with a slash, its directory (default: default)");
}

void declare_worker_flags(Flags& flags, LocalOptions& options, bool greedy_modules) {
  flags.list("--module", "FILE", options.modules, greedy_modules,
             greedy_modules ? "Python files or names, C++ source files or shared libraries"
                            : "Use private workers that serve this module; may be repeated");
  flags.number("--cpus", options.cpus, 1, "CPUs for each worker (default: all, shared out)");
  flags.number("--max-calls", options.max_calls, 0, "Replace an executor after this many calls");
  flags.text("--compiler", "COMMAND", options.compiler,
             "For C++ source modules (default: $CXX, or c++)");
  flags.text("--python", "PROGRAM", options.python,
             "For Python modules (default: the one that has this command, or python3)");
  flags.list("--import-path", "DIR", options.import_path, false,
             "A folder for Python to search first; may be repeated");
}

void Target::declare_running(Flags& flags) {
  declare_cluster_name(flags, name_);
  flags.list("--address", "HOST:PORT", addresses_, false,
             "A worker to use instead of the cluster's records; may be repeated");
  flags.text("--key-file", "FILE", key_file_, "The key, if not the one in the cluster's directory");
}

void Target::declare(Flags& flags) {
  declare_running(flags);
  declare_worker_flags(flags, local_, false);
  flags.number("--workers", local_.workers, 1, "How many private workers (default: 1)");
  flags.seconds("--wait", wait_, "How long a call waits for a worker that can serve it");
  flags.flag("--allow-mixed-builds", allow_mixed_builds_, "Use workers whatever their build");
}

Cluster Target::open() const {
  const bool is_private = !local_.modules.empty();
  DriverOptions driver = is_private ? local_.driver : DriverOptions();
  driver.wait_for_worker = wait_ ? Seconds(*wait_) : driver.wait_for_worker;
  driver.allow_mixed_builds = allow_mixed_builds_;
  driver.notice = [](const std::string& text) { say("callsign: " + text); };
  if (!is_private) {
    if (local_.workers != 1 || local_.cpus != 0 || local_.max_calls != 0 ||
        !local_.compiler.empty() || !local_.python.empty() || !local_.import_path.empty()) {
      throw BadOption(
          "--workers, --cpus, --max-calls, --compiler, --python and --import-path set up private "
          "workers, so they need --module; for the CPUs of a call, give --task-cpus");
    }
    return Cluster::connect(name_.empty() ? "default" : name_, {addresses_, key_file_, driver});
  }
  if (!name_.empty() || !addresses_.empty() || !key_file_.empty()) {
    throw BadOption(
        "--module starts private workers, so it can't go with --cluster, --address or --key-file");
  }
  LocalOptions local = local_;
  local.driver = driver;
  return Cluster::local(local);
}

void CallFlags::declare(Flags& flags) {
  flags.number("--task-cpus", cpus_, 1, "CPUs for each call (default: 1)");
  flags.number("--retries", retries_, 0,
               "Further attempts after a crash or a lost worker (default: 3)");
  flags.flag("--retry-exceptions", retry_exceptions_, "Also retry a function that throws");
  flags.seconds("--timeout", timeout_, "For each call, waiting included");
  flags.seconds("--run-timeout", run_timeout_, "For each attempt, from its start");
  flags.number("--memory-mib", memory_mebibytes_, 1,
               "Kill a call that holds more memory than this");
}

CallOptions CallFlags::applied_to(CallOptions options) const {
  options.cpus = cpus_ > 0 ? cpus_ : options.cpus;
  options.retries = retries_ >= 0 ? retries_ : options.retries;
  options.retry_exceptions = retry_exceptions_;
  options.timeout = timeout_ ? std::optional(Seconds(*timeout_)) : std::nullopt;
  options.run_timeout = run_timeout_ ? std::optional(Seconds(*run_timeout_)) : std::nullopt;
  options.memory_bytes = static_cast<std::uint64_t>(memory_mebibytes_) * mebibyte;
  return options;
}

}  // namespace callsign::cli
