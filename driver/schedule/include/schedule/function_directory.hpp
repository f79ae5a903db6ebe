#pragma once

#include "signature/catalog.hpp"

#include <callsign/cluster.hpp>

#include <deque>
#include <map>
#include <set>

namespace callsign {

/// The signature and the build of a function that this driver uses. They never change.
struct detail::PinnedFunction {
  static PinnedFunction of(const CatalogEntry& entry) {
    return {entry.signature,
            entry.signature.fingerprint(),
            entry.build,
            entry.defaults,
            entry.role,
            entry.is_kernel,
            entry.constants,
            entry.sources,
            entry.study_keys,
            entry.result_keys,
            std::make_shared<Signature>(entry.signature)};
  }

  Signature signature;
  std::string fingerprint;
  std::string build;
  FunctionDefaults defaults{};
  Role role = Role::function;
  bool is_kernel = false;
  KernelConstants constants{};
  /// What a Python driver's own files must match, if anything.
  std::shared_ptr<const FileDigests> sources{};
  StudyKeys study_keys{};
  ResultKeys result_keys{};
  /// For the keys of cached calls, which another thread may use after the driver has gone.
  std::shared_ptr<const Signature> shared_signature{};
};

namespace driver {

using detail::PinnedFunction;

enum class GroupId : std::uint64_t {};

/// Which workers offer which functions. Workers with the same catalog and resources form a group,
/// so that nothing here grows with the number of workers but a list of their names.
class FunctionDirectory {
 public:
  struct Offer {
    std::uint32_t index;
    CatalogEntry entry;
    std::string fingerprint;
  };
  /// The functions of one build, by name.
  using Offers = std::map<std::string, Offer, std::less<>>;

  struct Route {
    GroupId group;
    std::uint32_t function;  ///< Its index in the group's catalogs.
    std::shared_ptr<const Offers> build;
  };

  struct Obstacle {
    ErrorKind kind;
    std::string reason;
  };

  explicit FunctionDirectory(bool allow_mixed_builds) : allow_mixed_builds_(allow_mixed_builds) {}

  /// `worker` is its id, a space, and more about it. Throws BadMessage for a bad catalog.
  GroupId add(const std::string& worker, const wire::Payload& catalog, std::uint32_t cpus,
              const Resources& resources);
  /// The group of a worker of `before` that has reloaded. It stays in both until it is removed.
  GroupId add_reloaded(const std::string& worker, const wire::Payload& catalog, GroupId before);
  void remove(GroupId group, const std::string& worker);
  bool empty() const { return groups_.empty(); }

  /// Pins the function at first use. Throws UnknownFunction, or BuildMismatch if workers disagree.
  /// The result lives as long as the directory.
  const PinnedFunction& pin(std::string_view name);
  /// Like `pin`, for a child, which is of its parent's build whatever the program has pinned.
  /// Throws BuildMismatch if no worker has that build.
  const PinnedFunction& pin_build(const std::string& name, const std::string& fingerprint,
                                  const std::string& build);
  /// Some worker's entry for the function. Null if none has it.
  const Offer* find_offer(std::string_view name, std::string_view fingerprint,
                          std::string_view build) const;
  /// Lets each name be pinned anew.
  void unpin_all() { pins_.clear(); }

  std::vector<Route> routes(const PinnedFunction& function, std::uint32_t cpus,
                            const Resources& resources) const;
  /// Why there are no routes.
  Obstacle obstacle(const PinnedFunction& function, std::uint32_t cpus,
                    const Resources& resources) const;
  /// A line for each pinned function of which this group has another signature or build.
  std::vector<std::string> disagreements(GroupId group) const;

  /// Those of the workers that serve it now, which may have other packages than when it was pinned.
  /// Null if they disagree.
  const ResultKeys* result_keys(const PinnedFunction& function) const;
  /// The same for the newest builds. Null also if no worker has the function.
  const ResultKeys* newest_result_keys(std::string_view name) const;
  /// Whether every worker so far has had the keys that its functions are pinned with.
  bool has_uniform_result_keys() const { return has_uniform_result_keys_; }

  std::vector<FunctionInfo> functions() const;

 private:
  struct Group {
    std::uint32_t cpus;
    Resources resources;
    std::string key{};
    /// The newest first. The others serve what was pinned before a reload.
    std::deque<std::shared_ptr<const Offers>> builds{};
    std::uint32_t functions = 0;
    std::set<std::string> workers{};
  };

  GroupId join(const std::string& worker, const wire::Payload& catalog, Group before);
  /// In the group's newest build.
  static const Offer* offer_of(const Group& group, std::string_view name);
  bool serves(const Offer& offer, const PinnedFunction& function) const;
  PinnedFunction pinned_from(const Offer& offer) const;
  std::string describe_offers(std::string_view name) const;
  [[noreturn]] void refuse_unknown(std::string_view name) const;

  bool allow_mixed_builds_;
  bool has_uniform_result_keys_ = !allow_mixed_builds_;
  /// By name and build.
  std::map<std::pair<std::string, std::string>, ResultKeys> first_result_keys_;
  std::map<std::string, GroupId> group_by_digest_;
  std::map<GroupId, Group> groups_;
  std::uint64_t groups_made_ = 0;
  std::deque<PinnedFunction> pinned_;
  std::map<std::string, const PinnedFunction*, std::less<>> pins_;
  std::map<std::tuple<std::string, std::string, std::string>, const PinnedFunction*, std::less<>>
      builds_pins_;
};

}  // namespace driver
}  // namespace callsign
