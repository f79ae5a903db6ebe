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
  /// If it was started by SSH: the command that reaches its host, which is the last word. Such a
  /// worker can't see its record.
  std::vector<std::string> ssh{};
  /// Drivers reach it through that command.
  bool tunnel = false;
  /// Where its host has the copy that `--sync` made.
  std::string synced{};

  Value to_value() const;
  /// Throws Error if `value` is not a record of a format that we know.
  static WorkerRecord from_value(const Value& value);

  /// Whether the worker is a process on this host that is still running.
  bool runs_here() const;
  /// Whether it was started on this host since it last booted.
  bool ran_here() const;
};

/// The files by which a cluster's members find and trust each other: `key`, `service`,
/// `workers/ID.json` and `logs/ID.log`.
class ClusterDirectory {
 public:
  /// A name with a slash is a directory. Any other lies under `callsign_home`.
  explicit ClusterDirectory(const std::string& name);

  const std::filesystem::path& path() const { return path_; }
  std::filesystem::path record_path(const std::string& worker) const;
  std::filesystem::path log_path(const std::string& worker) const;

  /// Advice for an error message.
  std::string how_to_start() const;

  /// Makes the directory and its key, unless they exist.
  void create() const;
  /// Throws Unreachable if there is no such cluster, and Unauthorized if its key can't be had.
  transport::ClusterKey key() const;

  /// A name, and its port, whose addresses are workers too. Throws BadFile or BadOption.
  std::optional<transport::Address> service() const;

  /// Skips files that are not records; `problems`, if given, gets a line for each.
  std::vector<WorkerRecord> records(std::vector<std::string>* problems = nullptr) const;
  void publish(const WorkerRecord& record) const;
  void withdraw(const std::string& worker) const;
  /// For the worker itself. Publishes the record anew if it has been taken for a dead one's.
  void refresh(const WorkerRecord& record) const;
  /// For a driver that can't reach the worker: withdraws its record, if that is old enough. One
  /// that its worker can't restore lasts long, since the fault may be this host's.
  void expire(const WorkerRecord& record) const;
  /// Removes all but the newest few logs of workers that have no record, if they are this old.
  void prune_logs(std::chrono::seconds age) const;

 private:
  std::string name_;
  std::filesystem::path path_;
};

/// Whether a file was last changed within this time. False if there is none.
bool is_fresh(const std::filesystem::path& path, std::chrono::seconds life);
/// Returns false if there is no such file.
bool freshen(const std::filesystem::path& path);

/// Throws Unauthorized if the file can't be read, or if other users can read it.
transport::ClusterKey read_key_file(const std::filesystem::path& path);

}  // namespace callsign
