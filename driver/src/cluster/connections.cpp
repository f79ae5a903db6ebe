// A driver's sessions with its workers. connections_finding.cpp finds those.
#include "cluster/connections.hpp"

#include "os/allotment.hpp"
#include "text/wording.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace callsign::driver {
namespace {

std::uint64_t max_payload_bytes() {
  static const std::uint64_t bytes = os::Allotment::detect().memory_bytes;
  return bytes;
}

constexpr std::chrono::milliseconds discovery_interval{500};
constexpr std::chrono::milliseconds first_backoff{100};
constexpr std::chrono::seconds longest_backoff{2};

void show_load(WorkerInfo& info, const wire::Load& load) {
  info.busy_cpus = static_cast<int>(load.busy_cpus);
  info.queued = static_cast<int>(load.queued);
  info.drivers = static_cast<int>(load.drivers);
  info.finished = load.finished;
  info.objects = load.objects;
  info.stored_bytes = load.stored_bytes;
  info.spilled_bytes = load.spilled_bytes;
  info.bytes_from_peers = load.bytes_from_peers;
}

}  // namespace

Connections::Connections(transport::EventLoop& loop, const transport::ClusterKey& key,
                         WorkerSource source, wire::Hello hello, Duration worker_timeout,
                         wire::SegmentPool& segments, Listener& listener)
    : network_(loop, key),
      key_fingerprint_(key.fingerprint()),
      discovery_(loop, std::move(source),
                 [this](Discovery::Findings findings) { take_findings(std::move(findings)); }),
      hello_(std::move(hello)),
      worker_timeout_(worker_timeout),
      segments_(segments),
      listener_(listener) {}

Connections::~Connections() {
  for (auto& [worker, peer] : joined_) {
    peer->client->close({ErrorKind::cancelled, "the driver is done"});
    for (const auto& [task, arguments] : peer->lent) {
      arguments.spoil();
    }
  }
}

void Connections::dial(Peer& peer) {
  try {
    if (!peer.records.empty() &&
        std::none_of(peer.records.begin(), peer.records.end(), [&](const WorkerRecord& record) {
          return record.key_fingerprint == key_fingerprint_;
        })) {
      throw Unauthorized("it was started with another key than this driver has");
    }
    const std::string* route = peer.routes.current();
    if (route == nullptr) {
      return;  // The next tick looks again.
    }
    peer.client = std::make_unique<transport::Client>(
        network_, peer.info.address,
        wire::Channel(wire::Channel::Storage::private_memory, max_payload_bytes()),
        transport::Client::Callbacks{
            [this, &peer](wire::Message&& message) { handle(peer, std::move(message)); },
            [this, &peer](transport::Dialer::End how) { on_hang_up(peer, how); },
            [this, &peer](ErrorKind kind, const std::string& reason) { end(peer, kind, reason); },
            [this, &peer] { touch(peer); }},
        *route);
    peer.client->send(wire::Hello(hello_));
    touch(peer);
  } catch (const Error& error) {
    end(peer, error.kind(), error.what());
  }
}

void Connections::handle(Peer& peer, wire::Message&& message) {
  if (const auto* goodbye = std::get_if<wire::Goodbye>(&message)) {
    end(peer, goodbye->kind, goodbye->reason, goodbye->drained);
  }
  if (peer.ended) {
    return;
  }
  if (!peer.worker) {
    welcome(peer, message);
    return;
  }
  if (const auto* load = std::get_if<wire::Load>(&message)) {
    show_load(peer.info, *load);
  } else if (std::holds_alternative<wire::Draining>(message) && peer.info.problem.empty()) {
    peer.info.problem = "it is stopping";
    --census_.joined;
  }
  if (!peer.lent.empty()) {
    take_back_arguments(peer, message);
  }
  listener_.received(*peer.worker, std::move(message));
}

void Connections::lend_arguments(Peer& peer, wire::Call& call) {
  if (call.arguments.segment() < 0) {
    call.arguments = segments_.copy(call.arguments).value_or(call.arguments);
  }
  if (call.arguments.is_reusable()) {
    peer.lent[call.attempt.task] = call.arguments;
  }
}

/// A task may keep its arguments after it returns. Only if it hasn't is their segment used again.
void Connections::take_back_arguments(Peer& peer, const wire::Message& answer) {
  const auto settle = [&](const wire::Attempt& attempt, bool is_free) {
    if (const auto lent = peer.lent.extract(attempt.task); lent && !is_free) {
      lent.mapped().spoil();
    }
  };
  if (const auto* result = std::get_if<wire::Result>(&answer)) {
    settle(result->attempt, result->run.arguments_free);
  } else if (const auto* returned = std::get_if<wire::Returned>(&answer)) {
    settle(returned->attempt, !returned->started);
  } else if (const auto* failure = std::get_if<wire::Failure>(&answer)) {
    settle(failure->attempt, false);
  } else if (const auto* started = std::get_if<wire::Started>(&answer)) {
    settle(started->attempt, false);
  }
}

void Connections::welcome(Peer& peer, const wire::Message& message) {
  const auto* welcome = std::get_if<wire::Welcome>(&message);
  if (welcome == nullptr) {
    throw BadMessage("it did not start with a Welcome");
  }
  if (welcome->version < wire::oldest_protocol || welcome->version > wire::newest_protocol) {
    throw Unreachable(
        fmt::format("the worker speaks protocol version {} and the driver speaks version {}; "
                    "upgrade the older one",
                    welcome->version, wire::newest_protocol));
  }
  if (peer.routes.is_one_of_several() &&
      std::none_of(peer.records.begin(), peer.records.end(),
                   [&](const WorkerRecord& record) { return record.id == welcome->worker; })) {
    throw Unreachable(fmt::format("another worker, {}, answers", welcome->worker));
  }
  if (joined_ids_.contains(welcome->worker)) {
    throw Unreachable(fmt::format("it is worker {} again, under another address", welcome->worker));
  }
  const WorkerId worker{++workers_joined_};
  listener_.joined(worker, *welcome);
  peer.worker = worker;
  peer.id = std::make_shared<const std::string>(welcome->worker);
  peer.backoff = {};
  peer.routes.worked();
  peer.health = welcome->health;
  refresh_record(peer);
  peer.info = {peer.info.address,
               "",
               welcome->worker,
               welcome->host,
               static_cast<int>(welcome->pid),
               static_cast<int>(welcome->capacity.cpus),
               in_user_units(welcome->capacity.resources),
               peer.client->is_local()};
  census_.local += peer.info.is_local ? 1 : 0;
  show_load(peer.info, welcome->load);
  joined_[worker] = &peer;
  joined_ids_.insert(welcome->worker);
  ++census_.joined;
  decide(peer);
}

void Connections::on_hang_up(Peer& peer, transport::Dialer::End how) {
  if (how == transport::Dialer::End::closed) {
    end(peer, ErrorKind::unreachable, "the connection closed");
  } else if (how == transport::Dialer::End::refused) {
    end(peer, ErrorKind::unreachable, "nothing accepts connections there");
  } else if (!peer.records.empty()) {
    // Its record names our key, so the key is not what is wrong.
    end(peer, ErrorKind::unreachable,
        peer.records.front().tunnel
            ? "the worker is not at the end of its tunnel, or the host allows no forwarding"
            : "something other than the recorded worker listens there");
  } else {
    end(peer, ErrorKind::unauthorized,
        "it broke off the key exchange: it has another key, or is not a Callsign worker");
  }
}

void Connections::end(Peer& peer, ErrorKind kind, const std::string& reason, bool drained) {
  if (std::exchange(peer.ended, true)) {
    return;
  }
  if (peer.client) {
    peer.client->close({kind, reason});
  }
  for (const auto& [task, arguments] : std::exchange(peer.lent, {})) {
    arguments.spoil();
  }
  census_.local -= std::exchange(peer.info.is_local, false) ? 1 : 0;
  census_.joined -= peer.info.problem.empty() ? 1 : 0;
  peer.problem = kind;
  touch(peer);
  const std::optional<WorkerId> worker = std::exchange(peer.worker, std::nullopt);
  if (!worker) {
    return fail_to_join(peer, reason.empty() ? "it said goodbye" : reason);
  }
  peer.info.problem = reason.empty() ? "it said goodbye" : reason;
  show_load(peer.info, {});
  peer.until_retry = peer.backoff = first_backoff;
  joined_.erase(*worker);
  joined_ids_.erase(*peer.id);
  listener_.lost(*worker, reason, drained);
}

void Connections::fail_to_join(Peer& peer, const std::string& reason) {
  const std::optional<std::string> reasons = peer.routes.failed(reason);
  if (!reasons) {
    peer.until_retry = {};
    return;
  }
  peer.info.problem = *reasons;
  // Each try of a tunnel is a login.
  const bool logs_in = !peer.records.empty() && peer.records.front().tunnel;
  peer.backoff = std::clamp<Duration>(2 * peer.backoff, first_backoff * (logs_in ? 20 : 1),
                                      longest_backoff * (logs_in ? 30 : 1));
  peer.until_retry = peer.backoff;
  for (const WorkerRecord& record : peer.records) {
    discovery_.expire(record);
  }
  decide(peer);
}

const std::string& Connections::address_of(WorkerId worker) const {
  const Peer& peer = *joined_.at(worker);
  return peer.info.is_local ? peer.info.address : peer.routes.for_workers();
}

void Connections::decide(Peer& peer) {
  census_.undecided -= std::exchange(peer.undecided, false) ? 1 : 0;
}

void Connections::touch(Peer& peer) {
  if (!std::exchange(peer.touched, true)) {
    touched_.push_back(&peer);
  }
}

void Connections::send(WorkerId worker, wire::Message&& message) {
  Peer& peer = *joined_.at(worker);
  if (auto* call = std::get_if<wire::Call>(&message);
      call != nullptr && peer.info.is_local && call->arguments.is_large()) {
    lend_arguments(peer, *call);
  }
  peer.client->send(std::move(message));
  touch(peer);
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
  // Flushing one may end it, and so touch others.
  while (!touched_.empty()) {
    Peer& peer = *touched_.back();
    touched_.pop_back();
    peer.touched = false;
    if (std::exchange(peer.ended, false)) {
      peer.client.reset();
    } else if (peer.client) {
      peer.client->flush();
    }
  }
  return joined_.size() != joined_before;
}

void Connections::tick() {
  since_discovery_ += bounds::tick;
  if (discovery_.source().directory && since_discovery_ >= discovery_interval &&
      !discovery_.is_looking()) {
    discovery_.look();
  }
  if ((since_refresh_ += bounds::tick) >= bounds::record_life / 6) {
    since_refresh_ = {};
    for (const auto& [worker, peer] : joined_) {
      refresh_record(*peer);
    }
  }
  for (auto& [place, peer] : peers_) {
    const Duration patience =
        peer.worker ? worker_timeout_ : std::min(worker_timeout_, peer.routes.patience());
    if (peer.client && peer.client->tick() > patience) {
      end(peer, ErrorKind::unreachable, "it was silent for " + describe_duration(patience));
    } else if (!peer.client && (peer.listed || peer.undecided) &&
               (peer.until_retry -= bounds::tick) <= Duration(0)) {
      dial(peer);
    }
  }
}

std::vector<WorkerInfo> Connections::workers() const {
  std::vector<WorkerInfo> workers;
  for (const auto& [address, peer] : peers_) {
    if (peer.listed || peer.worker) {
      WorkerInfo& info = workers.emplace_back(peer.info);
      info.bytes_sent = peer.client ? peer.client->channel().payload_bytes_sent() : 0;
      info.bytes_received = peer.client ? peer.client->channel().payload_bytes_received() : 0;
    }
  }
  return workers;
}

std::map<std::string, wire::Health> Connections::health() const {
  std::map<std::string, wire::Health> by_id;
  for (const auto& [worker, peer] : joined_) {
    by_id[*peer->id] = peer->health;
  }
  return by_id;
}

}  // namespace callsign::driver
