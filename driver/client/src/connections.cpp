#include "connections.hpp"

#include "text/wording.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace callsign::driver {

Connections::Connections(transport::EventLoop& loop, const transport::ClusterKey& key,
                         WorkerSource source, wire::Hello hello, Duration worker_timeout,
                         wire::SegmentPool& segments, Listener& listener)
    : listener_(listener),
      discovery_(loop, std::move(source),
                 [this](Discovery::Findings findings) { take_findings(std::move(findings)); }),
      context_{*this,          {loop, key}, key.fingerprint(), std::move(hello),
               worker_timeout, segments,    discovery_} {}

void Connections::take_findings(Discovery::Findings findings) {
  since_discovery_ = {};
  source_problems_ = std::move(findings.problems);
  context_.census.more_can_come = findings.more_can_come;
  most_workers_ = findings.most_workers;
  context_.census.looks_ended = discovery_.looks_ended();
  for (auto& [place, session] : sessions_) {
    const auto found = findings.places.extract(place);
    session.set_records(found ? &found.mapped() : nullptr);
  }
  std::erase_if(sessions_, [](const auto& entry) { return entry.second.is_obsolete(); });
  for (const auto& [place, records] : findings.places) {
    try {
      sessions_.try_emplace(place, context_, place, records);
    } catch (const BadOption& error) {
      source_problems_.push_back(
          fmt::format("worker {}: {}", records.empty() ? "" : records.front().id, error.what()));
    }
  }
}

WorkerId Connections::joined(WorkerSession& session, const wire::Welcome& welcome) {
  if (joined_ids_.contains(welcome.worker)) {
    throw Unreachable(fmt::format("it is worker {} again, under another address", welcome.worker));
  }
  const WorkerId worker{++workers_joined_};
  listener_.joined(worker, welcome);
  joined_[worker] = &session;
  joined_ids_.insert(welcome.worker);
  return worker;
}

void Connections::lost(WorkerId worker, const std::string& reason, bool drained) {
  joined_ids_.erase(*id_of(worker));
  joined_.erase(worker);
  listener_.lost(worker, reason, drained);
}

std::vector<WorkerId> Connections::some_workers(std::size_t most) const {
  std::vector<WorkerId> workers;
  for (auto entry = joined_.begin(); entry != joined_.end() && workers.size() < most; ++entry) {
    workers.push_back(entry->first);
  }
  return workers;
}

std::vector<WorkerId> Connections::send_to_all(const wire::Message& message) {
  std::vector<WorkerId> workers = some_workers();
  for (const WorkerId worker : workers) {
    send(worker, wire::Message(message));
  }
  return workers;
}

bool Connections::flush() {
  const std::size_t joined_before = joined_.size();
  // Flushing one session may end it, and so give others more to send.
  while (!unflushed_.empty()) {
    WorkerSession& session = *unflushed_.back();
    unflushed_.pop_back();
    session.flush();
  }
  return joined_.size() != joined_before;
}

void Connections::tick() {
  constexpr std::chrono::milliseconds discovery_interval{500};
  context_.memory->trim(Clock::now());
  since_discovery_ += bounds::tick;
  if (discovery_.source().directory && since_discovery_ >= discovery_interval &&
      !discovery_.is_looking()) {
    discovery_.look();
  }
  if ((since_refresh_ += bounds::tick) >= bounds::record_life / 6) {
    since_refresh_ = {};
    for (const auto& [worker, session] : joined_) {
      session->refresh_record();
    }
  }
  for (auto& [place, session] : sessions_) {
    session.tick();
  }
}

std::vector<WorkerInfo> Connections::workers() const {
  std::vector<WorkerInfo> workers;
  for (const auto& [place, session] : sessions_) {
    if (session.is_known()) {
      workers.push_back(session.info());
    }
  }
  return workers;
}

std::map<std::string, wire::Health> Connections::health() const {
  std::map<std::string, wire::Health> by_id;
  for (const auto& [worker, session] : joined_) {
    by_id[*session->id()] = session->health();
  }
  return by_id;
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
  const bool refused = std::ranges::any_of(sessions_, [](const auto& entry) {
    return entry.second.problem() == ErrorKind::unauthorized;
  });
  detail::raise(refused ? ErrorKind::unauthorized : ErrorKind::unreachable,
                fmt::format("no worker{} answers:{}", cluster, reasons));
}

}  // namespace callsign::driver
