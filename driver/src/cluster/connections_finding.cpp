// What a driver does with the workers that it has found, and what it says of those that it can't
// use.
#include "cluster/connections.hpp"

#include "text/wording.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace callsign::driver {

void Connections::take_findings(Discovery::Findings findings) {
  since_discovery_ = {};
  source_problems_ = std::move(findings.problems);
  census_.more_can_come = findings.more_can_come;
  census_.looks_ended = discovery_.looks_ended();
  std::map<std::string, std::vector<WorkerRecord>>& found = findings.places;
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

void Connections::refresh_record(const Peer& peer) {
  for (const WorkerRecord& record : peer.records) {
    if (!record.ssh.empty() && record.id == *peer.id) {
      discovery_.refresh(record);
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
  if (discovery_.is_stalled()) {
    lines += "\n  the cluster's directory, or its name server, does not answer";
  }
  return abridge(lines, 4 * kibibyte);
}

void Connections::explain_absence() const {
  const std::optional<ClusterDirectory>& directory = discovery_.source().directory;
  const std::string cluster = directory ? " of the cluster in " + directory->path().string() : "";
  const std::string reasons = describe_absent();
  if (reasons.empty()) {
    throw Unreachable(fmt::format("there is no worker{}; {}", cluster,
                                  directory ? directory->how_to_start() : "name one"));
  }
  const bool refused = std::any_of(peers_.begin(), peers_.end(), [](const auto& entry) {
    return entry.second.problem == ErrorKind::unauthorized;
  });
  detail::raise(refused ? ErrorKind::unauthorized : ErrorKind::unreachable,
                fmt::format("no worker{} answers:{}", cluster, reasons));
}

}  // namespace callsign::driver
