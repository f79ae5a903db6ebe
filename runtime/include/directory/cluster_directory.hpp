#pragma once

#include "transport/address.hpp"
#include "transport/cluster_key.hpp"

#include <callsign/value.hpp>

#include <sys/types.h>

#include <chrono>
#include <filesystem>
#include <string>
#include <vector>

namespace callsign {

/// $CALLSIGN_HOME, or ~/.callsign.
std::filesystem::path callsign_home();

/// How to reach one worker.
struct WorkerRecord {
  std::string id;
  std::string address;
  std::string key_fingerprint;
  pid_t pid = 0;
  std::string process_identity;
  /// Other addresses to try.
  std::vector<std::string> alternatives{};
  /// Its Slurm job, if any.
  std::string job{};
  /// For a worker started by SSH: the command that reaches its host, with the host as the last
  /// word. Such a worker can't see its own record.
  std::vector<std::string> ssh{};
  /// Whether drivers connect through an SSH tunnel made with that command.
  bool tunnel = false;
  /// The path, on the worker's host, of the copy that `--sync` made.
  std::string synced{};

  Value to_value() const;
  /// Throws Error if `value` is not a record of a format that we know.
  static WorkerRecord from_value(const Value& value);

  /// Whether the worker is a process on this host that is still running.
  bool runs_here() const;
  /// Whether the worker was started on this host since the last boot.
  bool ran_here() const;
};

/// The files by which a cluster's members find and trust each other: `key`, `service`,
/// `workers/ID.json` and `logs/ID.log`. A JobStore has the rest.
class ClusterDirectory {
 public:
  /// A name with a slash is a path. Any other name is a directory under `callsign_home`.
  explicit ClusterDirectory(const std::string& name);

  const std::filesystem::path& path() const { return path_; }
  std::filesystem::path record_path(const std::string& worker) const;
  std::filesystem::path log_path(const std::string& worker) const;

  /// Advice on starting workers, for error messages.
  std::string how_to_start() const;

  /// Makes the directory and its key, unless they exist.
  void create() const;
  /// Throws Unreachable if there is no such cluster, and Unauthorized if its key is unusable.
  transport::ClusterKey key() const;

  /// The NAME:PORT in `service`; each of its addresses is a worker. Throws BadFile or BadOption.
  std::optional<transport::Address> service() const;

  /// Skips files that are not records; `problems`, if given, gets a line for each.
  std::vector<WorkerRecord> records(std::vector<std::string>* problems = nullptr) const;
  void publish(const WorkerRecord& record) const;
  void withdraw(const std::string& worker) const;
  /// Called by the worker: touches its record, or publishes it again if it was removed as stale.
  void refresh(const WorkerRecord& record) const;
  /// Called by a driver that can't reach the worker: removes the record if it is old enough. An SSH
  /// worker can't restore its record and the fault may be this host's, so that lasts longer.
  void expire(const WorkerRecord& record) const;
  /// Removes logs older than `age` whose workers have no record, except for the newest few.
  void prune_logs(std::chrono::seconds age) const;

 private:
  std::string name_;
  std::filesystem::path path_;
};

/// Whether the file was modified within the last `life`. False if it doesn't exist.
bool is_fresh(const std::filesystem::path& path, std::chrono::seconds life);
/// Sets the file's modification time to now. Returns false if there is no such file.
bool freshen(const std::filesystem::path& path);

/// Throws Unauthorized if the file can't be read, or if other users can read it.
transport::ClusterKey read_key_file(const std::filesystem::path& path);

}  // namespace callsign
