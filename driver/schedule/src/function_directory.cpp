#include "schedule/function_directory.hpp"

#include "text/digest.hpp"
#include "text/wording.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace callsign::driver {
namespace {

std::string some_of(const std::set<std::string>& names) {
  constexpr std::size_t most_shown = 4;
  const std::vector<std::string> shown(
      names.begin(),
      std::next(names.begin(), static_cast<Index>(std::min(names.size(), most_shown))));
  return join(shown) +
         (names.size() > most_shown ? fmt::format(" and {} more", names.size() - most_shown) : "");
}

std::string describe_build(const Signature& signature, const std::string& build) {
  return fmt::format("{}, build {}", signature.text(), build);
}

}  // namespace

GroupId FunctionDirectory::add(const std::string& worker, const wire::Payload& catalog,
                               std::uint32_t cpus, const Resources& resources) {
  std::string key = std::to_string(cpus);
  for (const auto& [name, amount] : resources) {
    key += fmt::format(" {}={}", name, amount);
  }
  return join(worker, catalog, Group{cpus, resources, key});
}

GroupId FunctionDirectory::add_reloaded(const std::string& worker, const wire::Payload& catalog,
                                        GroupId before) {
  const Group& old = groups_.at(before);
  return join(worker, catalog, Group{old.cpus, old.resources, old.key, old.builds, old.functions});
}

GroupId FunctionDirectory::join(const std::string& worker, const wire::Payload& catalog,
                                Group before) {
  const std::string key = digest({os::as_text(catalog.contiguous().bytes()), before.key});
  if (!group_by_digest_.contains(key)) {
    Offers offers;
    for (CatalogEntry& entry : decode_catalog(catalog)) {
      const std::string name = entry.signature.name;
      const std::string fingerprint = entry.signature.fingerprint();
      if (first_result_keys_.try_emplace({name, entry.build}, entry.result_keys).first->second !=
          entry.result_keys) {
        has_uniform_result_keys_ = false;
      }
      offers.emplace(name, Offer{before.functions++, std::move(entry), fingerprint});
    }
    before.key = key;
    before.builds.push_front(std::make_shared<const Offers>(std::move(offers)));
    before.builds.resize(std::min(before.builds.size(), bounds::max_builds_per_driver));
    group_by_digest_[key] = GroupId{++groups_made_};
    groups_.emplace(GroupId{groups_made_}, std::move(before));
  }
  const GroupId id = group_by_digest_.at(key);
  groups_.at(id).workers.insert(worker);
  return id;
}

void FunctionDirectory::remove(GroupId group, const std::string& worker) {
  std::set<std::string>& workers = groups_.at(group).workers;
  workers.erase(worker);
  if (workers.empty()) {
    groups_.erase(group);
    std::erase_if(group_by_digest_, [&](const auto& entry) { return entry.second == group; });
  }
}

const FunctionDirectory::Offer* FunctionDirectory::offer_of(const Group& group,
                                                            std::string_view name) {
  const Offers& offers = *group.builds.front();
  const auto found = offers.find(name);
  return found != offers.end() ? &found->second : nullptr;
}

bool FunctionDirectory::serves(const Offer& offer, const PinnedFunction& function) const {
  return offer.fingerprint == function.fingerprint &&
         (allow_mixed_builds_ || offer.entry.build == function.build);
}

const PinnedFunction& FunctionDirectory::pin(std::string_view name) {
  if (const auto pinned = pins_.find(name); pinned != pins_.end()) {
    return *pinned->second;
  }
  std::optional<PinnedFunction> chosen;
  for (const auto& [id, group] : groups_) {
    const Offer* offer = offer_of(group, name);
    if (offer != nullptr && !chosen) {
      chosen = pinned_from(*offer);
    } else if (offer != nullptr && !serves(*offer, *chosen)) {
      throw BuildMismatch(
          fmt::format("the workers disagree about {}:{}\n  put the same code on each and run "
                      "`callsign reload`{}",
                      name, describe_offers(name),
                      offer->fingerprint == chosen->fingerprint
                          ? ", give them one --build-id, or allow mixed builds"
                          : ""));
    }
  }
  if (!chosen) {
    refuse_unknown(name);
  }
  return *pins_.emplace(name, &pinned_.emplace_back(std::move(*chosen))).first->second;
}

const PinnedFunction& FunctionDirectory::pin_build(const std::string& name,
                                                   const std::string& fingerprint,
                                                   const std::string& build) {
  const auto key = std::tie(name, fingerprint, build);
  if (const auto pinned = builds_pins_.find(key); pinned != builds_pins_.end()) {
    return *pinned->second;
  }
  const Offer* offer = find_offer(name, fingerprint, build);
  if (offer == nullptr) {
    throw BuildMismatch(fmt::format("no worker has build {} of {}, which its parent uses{}",
                                    abridge(build, 64), abridge(name, 256), describe_offers(name)));
  }
  return *builds_pins_.emplace(key, &pinned_.emplace_back(pinned_from(*offer))).first->second;
}

const FunctionDirectory::Offer* FunctionDirectory::find_offer(std::string_view name,
                                                              std::string_view fingerprint,
                                                              std::string_view build) const {
  for (const auto& [id, group] : groups_) {
    for (const auto& offers : group.builds) {
      const auto found = offers->find(name);
      if (found != offers->end() && found->second.fingerprint == fingerprint &&
          found->second.entry.build == build) {
        return &found->second;
      }
    }
  }
  return nullptr;
}

PinnedFunction FunctionDirectory::pinned_from(const Offer& offer) const {
  PinnedFunction function = PinnedFunction::of(offer.entry);
  function.sources = allow_mixed_builds_ ? nullptr : function.sources;
  return function;
}

void FunctionDirectory::refuse_unknown(std::string_view name) const {
  std::set<std::string> known;
  for (const auto& [id, group] : groups_) {
    for (const auto& [offered, offer] : *group.builds.front()) {
      known.insert(offered);
    }
  }
  const std::string near = suggestion(name, {known.begin(), known.end()});
  const std::string others =
      known.empty() ? "; they have none, so mark one with @callsign.function or registry.add"
                    : "; they have " + some_of(known);
  throw UnknownFunction(fmt::format("no worker has a function named {}{}",
                                    abridge(std::string(name), 256), near.empty() ? others : near));
}

std::string FunctionDirectory::describe_offers(std::string_view name) const {
  std::string lines;
  for (const auto& [id, group] : groups_) {
    if (const Offer* offer = offer_of(group, name)) {
      lines +=
          fmt::format("\n  {}: on {}", describe_build(offer->entry.signature, offer->entry.build),
                      some_of(group.workers));
    }
  }
  return lines;
}

std::vector<FunctionDirectory::Route> FunctionDirectory::routes(const PinnedFunction& function,
                                                                std::uint32_t cpus,
                                                                const Resources& resources) const {
  std::vector<Route> routes;
  for (const auto& [id, group] : groups_) {
    if (group.cpus < cpus || !covers(group.resources, resources)) {
      continue;
    }
    for (const auto& build : group.builds) {
      const auto found = build->find(function.signature.name);
      if (found != build->end() && serves(found->second, function)) {
        routes.push_back({id, found->second.index, build});
        break;
      }
    }
  }
  return routes;
}

FunctionDirectory::Obstacle FunctionDirectory::obstacle(const PinnedFunction& function,
                                                        std::uint32_t cpus,
                                                        const Resources& resources) const {
  std::uint32_t most_cpus = 0;
  std::string lines;
  for (const Route& route : routes(function, 0, {})) {
    const Group& group = groups_.at(route.group);
    most_cpus = std::max(most_cpus, group.cpus);
    lines +=
        fmt::format("\n  {}: {}", some_of(group.workers), describe(group.cpus, group.resources));
  }
  if (most_cpus > 0 && resources.empty()) {
    return {ErrorKind::limit_exceeded,
            fmt::format("it needs {}, and the largest worker that has it has {}",
                        counted(cpus, "CPU"), most_cpus)};
  }
  if (most_cpus > 0) {
    return {ErrorKind::limit_exceeded,
            fmt::format("it needs {}, and the workers have:{}", describe(cpus, resources),
                        abridge(lines, 4 * kibibyte))};
  }
  if (const std::string offers = describe_offers(function.signature.name); !offers.empty()) {
    return {ErrorKind::build_mismatch,
            fmt::format("this driver uses {}, and the workers have:{}",
                        describe_build(function.signature, function.build), offers)};
  }
  return {ErrorKind::unreachable,
          empty() ? "no worker is connected" : "no connected worker has it"};
}

std::vector<std::string> FunctionDirectory::disagreements(GroupId group) const {
  std::vector<std::string> lines;
  for (const auto& [name, function] : pins_) {
    const Offer* offer = offer_of(groups_.at(group), name);
    if (offer != nullptr && !serves(*offer, *function)) {
      lines.push_back(fmt::format("{}: it has {}; this driver uses {}", name,
                                  describe_build(offer->entry.signature, offer->entry.build),
                                  describe_build(function->signature, function->build)));
    }
  }
  return lines;
}

const ResultKeys* FunctionDirectory::result_keys(const PinnedFunction& function) const {
  if (has_uniform_result_keys_) {
    return &function.result_keys;
  }
  const ResultKeys* keys = nullptr;
  for (const Route& route : routes(function, 0, {})) {
    const ResultKeys& offered = route.build->at(function.signature.name).entry.result_keys;
    if (keys != nullptr && *keys != offered) {
      return nullptr;
    }
    keys = &offered;
  }
  return keys != nullptr ? keys : &function.result_keys;
}

const ResultKeys* FunctionDirectory::newest_result_keys(std::string_view name) const {
  const ResultKeys* keys = nullptr;
  for (const auto& [id, group] : groups_) {
    if (const Offer* offer = offer_of(group, name)) {
      if (keys != nullptr && *keys != offer->entry.result_keys) {
        return nullptr;
      }
      keys = &offer->entry.result_keys;
    }
  }
  return keys;
}

std::vector<FunctionInfo> FunctionDirectory::functions() const {
  std::map<std::tuple<std::string, std::string, std::string>, FunctionInfo> distinct;
  for (const auto& [id, group] : groups_) {
    for (const auto& [name, offer] : *group.builds.front()) {
      const CatalogEntry& entry = offer.entry;
      const FunctionInfo info{name,        entry.signature.text(), offer.fingerprint,
                              entry.build, entry.module,           entry.is_kernel};
      std::vector<std::string>& workers =
          distinct.try_emplace({name, offer.fingerprint, entry.build}, info).first->second.workers;
      for (const std::string& worker : group.workers) {
        workers.push_back(worker.substr(0, worker.find(' ')));
      }
    }
  }
  std::vector<FunctionInfo> functions;
  functions.reserve(distinct.size());
  for (auto& [key, info] : distinct) {
    functions.push_back(std::move(info));
  }
  return functions;
}

}  // namespace callsign::driver
