#pragma once

#include "directory/job_folder.hpp"

#include <optional>
#include <vector>

namespace callsign {

/// Throws BadOption unless it is a plain word, which is safe as a folder's name.
void check_job_name(const std::string& name);
/// Why a job can't have the name of this live one.
std::string live_job_message(const std::string& name);
inline constexpr const char* private_cluster_has_no_jobs =
    "a private cluster ends with its program, so it can't keep a job\n"
    "  start one that lasts, with `callsign up` or by giving Cluster.up a cluster's name, and "
    "connect to that";

/// The detached jobs of a cluster's directory. Each name has a folder, in which each job of that
/// name has the next number. Any process on any host may use it.
class JobStore {
 public:
  explicit JobStore(const std::filesystem::path& cluster_directory)
      : folder_(cluster_directory / "detached") {}

  /// Returns the job of the same id, if there is one. Throws BadOption if another job of that name
  /// is live.
  JobFolder add(const Dict& description, const Value& request) const;
  /// The newest job of this name.
  std::optional<JobFolder> find(const std::string& name) const;
  /// The newest of each name.
  std::vector<JobFolder> all() const;
  /// Those that have not ended. The time that this takes doesn't grow with the others.
  std::vector<JobFolder> live() const;
  /// For a job that has begun: removes the earlier ones of its name.
  static void remove_earlier(const JobFolder& job);
  /// The earlier jobs of the same name that are still stopping.
  static std::vector<JobFolder> still_stopping(const JobFolder& job);

  /// Does what a question of docs/protocol.md asks. Returns none if there is no such job. Throws an
  /// Error or std::system_error.
  Value answer(const Dict& question) const;

 private:
  void remove(const JobFolder& job) const;

  std::filesystem::path folder_;
};

}  // namespace callsign
