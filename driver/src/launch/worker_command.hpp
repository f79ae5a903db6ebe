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
  /// The paths that are sent though git ignores them.
  std::set<std::string> include;
};

/// What `up` is to do.
struct Plan {
  WorkerOptions workers;
  UpOptions where;
  ClusterDirectory directory;
  /// The workers belong to one program.
  bool is_private = false;
  /// Where in the directory, or in its Secret, jobs and pods find the script's arguments.
  std::string arguments_file = arguments_prefix + to_hex(random_bytes(4));
  /// `launch` adds this.
  std::optional<Delivery> delivery{};
};

using Say = std::function<void(const std::string&)>;

/// CALLSIGN_COMMAND, or the command that was installed with this code, or whatever is on the PATH.
std::string find_command();
/// Starts a command that begins with that. Throws Unreachable.
os::Process start_callsign(const os::Command& command);

/// What follows `callsign`. `launch` says how the worker reports. These throw BadOption.
Words worker_arguments(const WorkerOptions& options, const char* launch);
/// The same, with the plan's further flags, but not its cluster.
Words worker_arguments(const Plan& plan, const char* launch);
/// A script's arguments may hold secrets, so a command line says only where to read them: a path,
/// or
/// "-" for the line before the key. Empty if there are none.
Words script_arguments_flag(const WorkerOptions& options, const std::string& source);
/// For the CPUs, GPUs and memory that are given.
Words resource_flags(const WorkerOptions& options);
std::string in_mebibytes(std::uint64_t bytes);

/// Lines of bash that go to the copy of a synced folder, whose path is quoted for the shell.
std::string enter_copy(const Delivery& delivery, const std::string& quoted_path);
/// For a dry run: a comment with the command that gets the bundle.
std::string describe_delivery(const Bundle& bundle, const Words& command);

/// Lines of bash for the environment and the setup. Throws BadOption.
std::string preparation(const UpOptions& where);
/// Those, and lines that become the worker. They leave standard input and output to it. By SSH or
/// after a setup, the command is the PATH's, or else the one at this one's path.
std::string worker_script(const UpOptions& where, const Words& arguments);
/// Other users can see a command's arguments. So a script that is an argument is made without the
/// variables, and the command gets them as NAME=VALUE entries. The first throws BadOption.
UpOptions without_environment(UpOptions where);
Words environment_entries(const UpOptions& where);
/// Such a command, as one would type it.
std::string line_with_environment(const UpOptions& where, const Words& command);
/// A command and its input, as a shell would be given them.
std::string with_input(const Words& command, const std::string& input);

}  // namespace callsign::driver
