#pragma once

#include "directory/cluster_directory.hpp"

#include <set>

namespace callsign::driver {

/// Where a cluster's workers have their copy of a synced folder, and run their tasks. It outlasts
/// the cluster, so the next finds what tasks have written. Clusters that exist at the same time get
/// different ones, so that neither changes the other's code.
///
/// `$CALLSIGN_HOME/.code/NAME.json` says which cluster has each.
class WorkingFolder {
 public:
  /// The one that the cluster has for this source folder, or else the first that is free.
  WorkingFolder(ClusterDirectory cluster, std::filesystem::path source);

  /// Chooses again, and keeps that one for as long as the cluster's directory exists. Throws
  /// BadFile.
  void claim(const std::set<std::string>& include);
  bool is_claimed() const { return is_claimed_; }
  /// What the cluster last claimed it with: the paths that are sent though git ignores them.
  const std::set<std::string>& include() const { return include_; }

  std::string name() const;
  /// From the home of that host. Each has its own, since hosts may share a home.
  std::string path_by_ssh(const std::string& host) const;
  /// Beside or in the cluster's directory, which Slurm's nodes see.
  std::filesystem::path shared_path() const;

 private:
  void choose();
  std::string suffix() const { return number_ > 1 ? "-" + std::to_string(number_) : ""; }
  std::filesystem::path claim_file() const;

  ClusterDirectory cluster_;
  std::filesystem::path source_;
  /// Tells this $CALLSIGN_HOME from those of other machines, whose folders may have the same path.
  std::string home_id_;
  int number_ = 1;
  bool is_claimed_ = false;
  std::set<std::string> include_;
};

}  // namespace callsign::driver
