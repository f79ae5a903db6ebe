#pragma once

#include "directory/cluster_directory.hpp"

#include <set>

namespace callsign::driver {

/// The folder where a cluster's workers keep their copy of a synced folder and run tasks. It
/// outlives the cluster, so the next cluster finds what tasks wrote. Clusters that exist at the
/// same time get different folders, so that neither changes the other's code.
///
/// `$CALLSIGN_HOME/.code/NAME.json` records which cluster has claimed each folder.
class WorkingFolder {
 public:
  /// Chooses the folder that the cluster has claimed for `source`, or else the first free one.
  WorkingFolder(ClusterDirectory cluster, std::filesystem::path source);

  /// Chooses again, and claims the folder while the cluster's directory exists. Throws BadFile.
  void claim(const std::set<std::string>& include);
  bool is_claimed() const { return is_claimed_; }
  /// The git-ignored paths to send, as given to the cluster's last `claim`.
  const std::set<std::string>& include() const { return include_; }

  std::string name() const;
  /// The path relative to `host`'s home. It differs by host, since hosts may share a home.
  std::string path_by_ssh(const std::string& host) const;
  /// The path on Slurm: beside or inside the cluster's directory, which the nodes can see.
  std::filesystem::path shared_path() const;

 private:
  void choose();
  std::string suffix() const { return number_ > 1 ? "-" + std::to_string(number_) : ""; }
  std::filesystem::path claim_file() const;

  ClusterDirectory cluster_;
  std::filesystem::path source_;
  /// Distinguishes this $CALLSIGN_HOME from other machines', whose folders may have the same path.
  std::string home_id_;
  int number_ = 1;
  bool is_claimed_ = false;
  std::set<std::string> include_;
};

}  // namespace callsign::driver
