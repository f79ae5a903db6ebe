#include "commands/target.hpp"

#include "bounds.hpp"
#include "files/reference.hpp"
#include "launch/slurm.hpp"
#include "resources.hpp"
#include "terminal/table.hpp"

#include <fmt/core.h>

#include <sstream>

namespace callsign::cli {
namespace {

std::map<std::string, double> parse_resources(const std::vector<std::string>& words) {
  std::map<std::string, double> resources;
  for (const std::string& word : words) {
    const auto [name, amount] = parse_resource(word);
    resources[name] = amount;
  }
  return resources;
}

}  // namespace

void declare_cluster_name(Flags& flags, std::string& name) {
  flags.text("--cluster", "NAME", name,
             "The cluster; with a slash, its directory (default: default)");
}

void CompilerFlags::declare(Flags& flags) {
  flags.text("--compiler", "COMMAND", command_,
             "For C++ source modules, with any flags (default: $CXX, or c++)");
  flags.seconds("--compile-timeout", timeout_, "For each run of the compiler (default: 300)");
}

void CompilerFlags::apply_to(WorkerOptions& options) const {
  options.compiler = command_;
  options.compile_timeout = std::optional<Seconds>(timeout_);
}

worker::CompilerSettings CompilerFlags::settings() const {
  if (timeout_ == 0.0) {
    throw BadOption("--compile-timeout must be more than 0");
  }
  return {command_, timeout_ ? to_duration(Seconds(*timeout_)) : bounds::compile_time};
}

void AheadFlags::declare(Flags& flags) {
  compiler_.declare(flags);
  flags.list("--gpu-arch", "ARCH", gpu_architectures_, false,
             "For CUDA modules, as sm_90; may be repeated (default: those of this host's GPUs)");
}

worker::CompilerSettings AheadFlags::settings() const {
  worker::CompilerSettings settings = compiler_.settings();
  settings.needs_gpu_architecture = true;
  for (const std::string& given : gpu_architectures_) {
    std::istringstream names(given + ",");
    for (std::string name; std::getline(names, name, ',');) {
      if (!name.starts_with("sm_") || name.size() < 5 ||
          name.find_first_not_of("0123456789af", 3) != std::string::npos) {
        throw BadOption(fmt::format("--gpu-arch takes names such as sm_90, not '{}'", name));
      }
      settings.gpu_architectures.push_back(name);
    }
  }
  return settings;
}

void WorkerFlags::declare(Flags& flags, bool makes_calls) {
  WorkerOptions& options = options_;
  const bool greedy_modules = !makes_calls;
  flags.list("--module", "FILE", options.modules, greedy_modules,
             greedy_modules ? "Python files or names, C++ or CUDA source files, or shared libraries"
                            : "Use private workers that serve this module; may be repeated");
  flags.list("--program", "'NAME(KEY: TYPE, ...)=COMMAND'", options.programs, false,
             "Serve an existing program, which gets --KEY=VALUE; may be repeated");
  flags.list("--metric-pattern", "NAME=REGEX", options.metric_patterns, false,
             "Finds a metric in what programs print; may be repeated");
  flags.text("--program-dir", "DIR", options.program_directory, "Where programs run");
  flags.number("--cpus", options.cpus, 1, "CPUs for each worker (default: all, shared out)");
  flags.number("--gpus", gpus_, 0,
               "GPUs for each worker (default: all that are visible, shared out)");
  if (!makes_calls) {
    flags.number("--memory-mib", memory_mebibytes_, 1, "Memory for each worker's tasks to ask for");
  }
  flags.list("--resource", "NAME=N", resources_, false,
             "A custom resource of each worker; may be repeated");
  flags.number("--store-mib", store_mebibytes_, 1,
               "Objects that a worker keeps in memory (default: 30% of that)");
  flags.text("--spill-dir", "DIR", options.spill_directory,
             "Where the rest go (default: $TMPDIR, or /var/tmp)");
  flags.number("--max-calls", options.max_calls, 0, "Replace an executor after this many calls");
  compiler_.declare(flags);
  flags.text("--python", "PROGRAM", options.python,
             "For Python modules (default: the one that has this command, or python3)");
  flags.list("--import-path", "DIR", options.import_path, false,
             "A folder for Python to search first; may be repeated");
}

WorkerOptions WorkerFlags::options() const {
  WorkerOptions options = options_;
  compiler_.apply_to(options);
  options.gpus = gpus_ >= 0 ? std::optional(gpus_) : std::nullopt;
  options.memory_bytes = static_cast<std::uint64_t>(memory_mebibytes_) * mebibyte;
  options.store_bytes = static_cast<std::uint64_t>(store_mebibytes_) * mebibyte;
  options.resources = parse_resources(resources_);
  return options;
}

bool WorkerFlags::any_setting() const {
  return options_.cpus != 0 || gpus_ >= 0 || store_mebibytes_ != 0 || !resources_.empty() ||
         !options_.spill_directory.empty() || options_.max_calls != 0 || compiler_.any() ||
         !options_.python.empty() || !options_.import_path.empty() ||
         !options_.metric_patterns.empty() || !options_.program_directory.empty();
}

void WorkerFlags::add_program(const std::string& program, const std::string& directory) {
  options_.programs.push_back(program);
  if (options_.program_directory.empty()) {
    options_.program_directory = directory;
  }
}

void Target::declare_running(Flags& flags) {
  declare_cluster_name(flags, name_);
  flags.list("--address", "HOST:PORT", addresses_, false,
             "A worker to use instead of the cluster's records; may be repeated");
  flags.text("--key-file", "FILE", key_file_, "The key, if not the one in the cluster's directory");
}

void Target::declare(Flags& flags) {
  declare_running(flags);
  local_.declare(flags, true);
  flags.number("--workers", workers_, 1, "How many private workers (default: 1)");
  flags.seconds("--wait", wait_, "How long a call waits for a worker that can serve it");
  flags.flag("--allow-mixed-builds", allow_mixed_builds_, "Use workers whatever their build");
  flags.flag("--no-output", hides_output_, "Don't show what tasks print");
  flags.text("--timeline", "FILE", timeline_,
             "Write each task's phases there, for Perfetto to open");
  flags.text("--results", "DIR", results_, "Keep cached results here (default: in $CALLSIGN_HOME)");
}

bool Target::is_chosen() const {
  return local_.serves_any() || !name_.empty() || !addresses_.empty() || !key_file_.empty();
}

DriverOptions Target::driver_options() const {
  DriverOptions driver;
  driver.wait_for_worker = std::optional<Seconds>(wait_);
  driver.allow_mixed_builds = allow_mixed_builds_;
  driver.notice = [](const std::string& text) { say("callsign: " + text); };
  driver.show_output = !hides_output_;
  driver.timeline = timeline_;
  driver.results = results_;
  driver.explain_cache = true;
  return driver;
}

ConnectOptions Target::connect_options() const { return {addresses_, key_file_, driver_options()}; }

WorkerOptions Target::launched_workers() const {
  if (!name_.empty() || !addresses_.empty() || !key_file_.empty()) {
    throw BadOption(
        "--module starts private workers, so it can't go with --cluster, --address or --key-file");
  }
  WorkerOptions workers = local_.options();
  workers.workers = launch_.is_given() ? launch_.count() : workers_;
  workers.driver = driver_options();
  return workers;
}

void Target::refuse_driver_files() const {
  if (!timeline_.empty() || !results_.empty()) {
    throw BadOption(
        "a job is never sent a path, so --timeline and --results can't go with --detach");
  }
}

std::string Target::as_flags() const {
  Words flags;
  for (const auto& [flag, text] : {std::pair("--cluster", name_), {"--key-file", key_file_}}) {
    flags = text.empty() ? flags : flags + Words{flag, text};
  }
  for (const std::string& address : addresses_) {
    flags = flags + Words{"--address", address};
  }
  return flags.empty() ? "" : " " + shell_line(flags);
}

Cluster Target::open() const {
  files::read_tables_with(local_.options().python);
  if (!local_.serves_any()) {
    if (workers_ != 1 || local_.any_setting() || launch_.is_given() || launch_.any_setting()) {
      throw BadOption(
          "--workers, --slurm, --cpus, --gpus, --compiler and the like set up private workers, so "
          "they need --module; for what a call needs, give --task-cpus or --task-gpus");
    }
    return Cluster::connect(name(), connect_options());
  }
  const WorkerOptions local = launched_workers();
  UpOptions where = launch_.options();
  if (!launch_.is_given() && !launch_.any_setting()) {
    return Cluster::local(local);
  }
  auto* slurm = std::get_if<Slurm>(&where.on);
  if (slurm != nullptr && !slurm->min && !driver::is_step(*slurm)) {
    // Use an elastic pool: the work may outlast a job, and may not need every job until the end.
    slurm->min = 0;
  }
  const GracefulInterrupt interrupt;
  return Cluster::up(local, where);
}

std::optional<ClusterDirectory> Target::directory() const {
  return addresses_.empty() ? std::optional(ClusterDirectory(name())) : std::nullopt;
}

void CallFlags::declare(Flags& flags) {
  flags.number("--task-cpus", cpus_, 1, "CPUs for each call (default: 1)");
  flags.text("--task-gpus", "N", gpus_, "GPUs for each call, or a share of one");
  flags.list("--task-resource", "NAME=N", resources_, false,
             "A custom resource for each call; may be repeated");
  flags.number("--ranks", ranks_, 1, "Run each call as a gang of this many processes");
  flags.flag("--fresh-process", fresh_process_, "Give each call a new process");
  flags.flag("--cache", cache_, "Reuse the results of unchanged calls, and say why others run");
  flags.flag("--no-cache", no_cache_, "Run even a function that is registered with cache=True");
  flags.number("--retries", retries_, 0,
               "Further attempts after a crash or a lost worker (default: 3)");
  flags.flag("--retry-exceptions", retry_exceptions_, "Also retry a function that throws");
  flags.seconds("--timeout", timeout_, "For each call, waiting included");
  flags.seconds("--run-timeout", run_timeout_, "For each attempt, from its start");
  flags.seconds("--grace", grace_, "From a call's timeout or pruning to its kill (default: 30)");
  flags.number("--memory-mib", memory_mebibytes_, 1,
               "Set this aside for each call, and kill one that holds more");
}

CallOptions CallFlags::applied_to(CallOptions options) const {
  options.cpus = cpus_ > 0 ? cpus_ : options.cpus;
  options.retries = retries_ >= 0 ? retries_ : options.retries;
  options.ranks = ranks_ > 0 ? ranks_ : options.ranks;
  options.fresh_process = fresh_process_;
  if (cache_ && no_cache_) {
    throw BadOption("give --cache or --no-cache, not both");
  }
  options.cache = cache_ || no_cache_ ? std::optional(cache_) : options.cache;
  options.retry_exceptions = retry_exceptions_;
  options.timeout = timeout_ ? std::optional(Seconds(*timeout_)) : std::nullopt;
  options.run_timeout = run_timeout_ ? std::optional(Seconds(*run_timeout_)) : std::nullopt;
  options.grace = grace_ ? std::optional(Seconds(*grace_)) : std::nullopt;
  if (memory_mebibytes_ > 0) {
    options.memory_bytes = static_cast<std::uint64_t>(memory_mebibytes_) * mebibyte;
  }
  options.gpus = gpus_.empty() ? options.gpus : parse_resource("--task-gpus=" + gpus_).second;
  for (const auto& [name, amount] : parse_resources(resources_)) {
    options.resources[name] = amount;
  }
  return options;
}

}  // namespace callsign::cli
