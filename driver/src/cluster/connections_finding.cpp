// How a driver finds its workers, and what it says of those that it can't use.
#include "cluster/connections.hpp"

#include "text/wording.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace callsign::driver {

void Connections::discover() {
  since_discovery_ = {};
  source_problems_.clear();
  std::map<std::string, std::vector<WorkerRecord>> found;
  for (const std::string& address : source_.addresses) {
    found[address];
  }
  for (const std::string& address : addresses_of_service()) {
    found[address];
  }
  census_.more_can_come = source_.directory && PoolFiles(*source_.directory).is_kept();
  for (const WorkerRecord& record :
       source_.directory ? source_.directory->records(&source_problems_) : source_.records) {
    // Hosts may have one name, and one port.
    found[record.address + join(record.alternatives) + join(record.ssh)].push_back(record);
  }
  for (auto& [place, peer] : peers_) {
    peer.listed = found.contains(place);
  }
  std::erase_if(peers_, [](const auto& entry) {
    return !entry.second.listed && !entry.second.undecided && !entry.second.client &&
           !entry.second.touched;
  });
  for (auto& [place, records] : found) {
    if (const auto known = peers_.find(place); known != peers_.end()) {
      known->second.records = std::move(records);
      continue;
    }
    const WorkerRecord first = records.empty() ? WorkerRecord{"", place} : records.front();
    const WorkerInfo info{first.address, "it has not answered yet", first.id, "", first.pid};
    try {
      Peer& peer = peers_.emplace(place, Peer{info, Routes(first), records}).first->second;
      ++census_.undecided;
      dial(peer);
    } catch (const BadOption& error) {
      source_problems_.push_back(fmt::format("worker {}: {}", first.id, error.what()));
    }
  }
}

Words Connections::addresses_of_service() {
  try {
    if (const auto name =
            source_.directory && !service_ ? source_.directory->service() : std::nullopt) {
      service_.emplace(*name);
    }
  } catch (const Error& error) {
    source_problems_.emplace_back(error.what());
  }
  Words addresses;
  if (service_) {
    for (const transport::Address& address : service_->addresses()) {
      addresses.push_back(address.text());
    }
    if (addresses.empty()) {
      source_problems_.push_back(fmt::format(
          "the name {} has no address: no pod is ready, or this driver is outside their network",
          service_->name().host));
    }
  }
  return addresses;
}

/// For a worker that can't do so itself.
void Connections::refresh_record(const Peer& peer) const {
  for (const WorkerRecord& record : peer.records) {
    if (source_.directory && !record.ssh.empty() && record.id == *peer.id) {
      freshen(source_.directory->record_path(record.id));
    }
  }
}

std::string Connections::describe_absent() const {
  std::string lines;
  for (const WorkerInfo& worker : workers()) {
    lines +=
        worker.problem.empty() ? "" : fmt::format("\n  {}: {}", worker.address, worker.problem);
  }
  for (const std::string& problem : source_problems_) {
    lines += "\n  " + problem;
  }
  if (const std::string problem = source_.directory ? PoolFiles(*source_.directory).problem() : "";
      !problem.empty()) {
    lines += "\n  " + problem;
  }
  return abridge(lines, 4 * kibibyte);
}

void Connections::explain_absence() const {
  const std::string cluster =
      source_.directory ? " of the cluster in " + source_.directory->path().string() : "";
  const std::string reasons = describe_absent();
  if (reasons.empty()) {
    throw Unreachable(
        fmt::format("there is no worker{}; {}", cluster,
                    source_.directory ? source_.directory->how_to_start() : "name one"));
  }
  const bool refused = std::any_of(peers_.begin(), peers_.end(), [](const auto& entry) {
    return entry.second.problem == ErrorKind::unauthorized;
  });
  detail::raise(refused ? ErrorKind::unauthorized : ErrorKind::unreachable,
                fmt::format("no worker{} answers:{}", cluster, reasons));
}

}  // namespace callsign::driver
