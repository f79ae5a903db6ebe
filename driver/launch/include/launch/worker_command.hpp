// The command line of a worker, and the script that starts one in a shell.
#pragma once

#include "bounds.hpp"
#include "directory/cluster_directory.hpp"
#include "launch/bundle.hpp"
#include "launch/working_folder.hpp"
#include "os/process.hpp"
#include "text/digest.hpp"
#include "text/words.hpp"

#include <callsign/options.hpp>

namespace callsign::driver {

inline constexpr const char* arguments_prefix = "arguments-";

/// What `--sync` sends, and where to.
struct Delivery {
  std::shared_ptr<const Bundle> bundle;
  WorkingFolder folder;
  /// The paths that are sent even though git ignores them.
  std::set<std::string> include;
};

/// What `up` is to do.
struct Plan {
  WorkerOptions workers;
  UpOptions where;
  ClusterDirectory directory;
  /// Whether the workers belong to one program, and stop with it.
  bool is_private = false;
  /// The file, in the directory or its Secret, where jobs and pods find the script's arguments.
  std::string arguments_file = arguments_prefix + to_hex(random_bytes(4));
  /// Set by `launch`.
  std::optional<Delivery> delivery{};
  /// For each worker's command line.
  Words more_flags{};
};

using Say = std::function<void(const std::string&)>;

/// Finds `callsign`: $CALLSIGN_COMMAND, else the one installed with this code, else on the PATH.
std::string find_command();
/// Starts a command whose program is `find_command()`. Throws Unreachable.
os::Process start_callsign(const os::Command& command);

/// The arguments after `callsign`. `launch` says how the worker reports. Both throw BadOption.
Words worker_arguments(const WorkerOptions& options, const char* launch);
/// Also adds the flags from the plan's UpOptions, except --cluster.
Words worker_arguments(const Plan& plan, const char* launch);
/// A script's arguments may hold secrets, so this flag says only where to read them: a path, or "-"
/// for the input line before the key. Returns no flag if there are no arguments.
Words script_arguments_flag(const WorkerOptions& options, const std::string& source);
/// The --cpus, --gpus and --memory-mib flags, for the options that are set.
Words resource_flags(const WorkerOptions& options);
std::string in_mebibytes(std::uint64_t bytes);

/// Lines of bash that change to the copy of a synced folder. The path must be shell-quoted.
std::string enter_copy(const Delivery& delivery, const std::string& quoted_path);
/// For a dry run: a shell comment that describes the bundle and the command that unpacks it.
std::string describe_delivery(const Bundle& bundle, const Words& command);

/// Lines of bash that export the variables and run the setup commands. Throws BadOption.
std::string preparation(const UpOptions& where);
/// `preparation`, then lines that exec the worker with stdin and stdout untouched. Over SSH or
/// after setup commands, it runs the PATH's `callsign`, or else the one at this host's path.
std::string worker_script(const UpOptions& where, const Words& arguments);
/// Other users can see a command's arguments, so a script passed as an argument must not set the
/// variables. The first removes them, and throws BadOption. The second lists them as NAME=VALUE.
UpOptions without_environment(UpOptions where);
Words environment_entries(const UpOptions& where);
/// The command with those variables, as a user would type it.
std::string line_with_environment(const UpOptions& where, const Words& command);
/// The command with its input as a here-document, as a user would type it.
std::string with_input(const Words& command, const std::string& input);

}  // namespace callsign::driver
