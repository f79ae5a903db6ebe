#include "cluster/connections.hpp"

#include "os/host.hpp"
#include "text/wording.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <thread>

namespace callsign::driver {
namespace {

constexpr std::chrono::milliseconds discovery_interval{500};
constexpr std::chrono::milliseconds first_backoff{100};
constexpr std::chrono::seconds longest_backoff{2};

/// A name server may take many seconds, for which the loop must not stand still.
std::future<std::optional<transport::Address>> look_up(const transport::Address& address) {
  std::packaged_task<std::optional<transport::Address>()> task(
      [address] { return address.resolved(); });
  auto answer = task.get_future();
  if (address.is_numeric()) {
    task();
  } else {
    std::thread(std::move(task)).detach();
  }
  return answer;
}

void show_load(WorkerInfo& info, const wire::Load& load) {
  info.busy_cpus = static_cast<int>(load.busy_cpus);
  info.queued = static_cast<int>(load.queued);
  info.drivers = static_cast<int>(load.drivers);
  info.finished = load.finished;
}

}  // namespace

Connections::Connections(transport::EventLoop& loop, const transport::ClusterKey& key,
                         WorkerSource source, Duration worker_timeout, Listener& listener)
    : network_(loop, key),
      key_fingerprint_(key.fingerprint()),
      source_(std::move(source)),
      worker_timeout_(worker_timeout),
      listener_(listener) {}

Connections::~Connections() {
  for (auto& [worker, peer] : joined_) {
    peer->channel->close({ErrorKind::cancelled, "the driver is done"}, sink_for(*peer));
  }
}

void Connections::discover() {
  since_discovery_ = {};
  unreadable_records_.clear();
  struct Listing {
    WorkerInfo info;
    bool key_differs;  ///< In every record of this address.
  };
  std::map<std::string, Listing> found;
  for (const std::string& address : source_.addresses) {
    found[address] = {{address}, false};
  }
  for (const WorkerRecord& record : source_.directory
                                        ? source_.directory->records(&unreadable_records_)
                                        : std::vector<WorkerRecord>()) {
    bool& differs = found
                        .try_emplace(record.address,
                                     Listing{{record.address, "", record.id, "", record.pid}, true})
                        .first->second.key_differs;
    differs = differs && record.key_fingerprint != key_fingerprint_;
  }
  for (auto& [address, peer] : peers_) {
    peer.listed = found.contains(address);
  }
  std::erase_if(peers_, [](const auto& entry) {
    return !entry.second.listed && !entry.second.undecided && !entry.second.dialer &&
           !entry.second.touched;
  });
  for (const auto& [address, listing] : found) {
    const auto [entry, is_new] = peers_.try_emplace(address, Peer{listing.info});
    entry->second.key_differs = listing.key_differs;
    if (is_new) {
      entry->second.info.problem = "it has not answered yet";
      ++census_.undecided;
      dial(entry->second);
    }
  }
}

void Connections::dial(Peer& peer) {
  try {
    if (peer.key_differs) {
      throw Unauthorized("it was started with another key than this driver has");
    }
    if (!peer.lookup.valid()) {
      peer.lookup = look_up(transport::Address::parse(peer.info.address));
    }
    if (peer.lookup.wait_for(Duration(0)) != std::future_status::ready) {
      return;  // The next tick looks again.
    }
    const std::optional<transport::Address> address = peer.lookup.get();
    if (!address) {
      throw Unreachable("its host name is unknown");
    }
    peer.dialer = std::make_unique<transport::Dialer>(
        network_, *address, [this, &peer](auto frame, auto chunk) { receive(peer, frame, chunk); },
        [this, &peer](auto how) { on_hang_up(peer, how); });
    peer.channel.emplace(wire::Channel::Storage::private_memory, os::physical_memory_bytes());
    peer.channel->send(wire::Hello{.driver = fmt::format("{} on {}", ::getpid(), os::host_name())});
    touch(peer);
  } catch (const Error& error) {
    end(peer, error.kind(), error.what());
  }
}

void Connections::receive(Peer& peer, transport::ByteSpan frame, transport::ByteSpan chunk) {
  if (peer.ended) {
    return;
  }
  touch(peer);
  try {
    for (wire::Message& message : peer.channel->receive(frame, chunk)) {
      handle(peer, std::move(message));
    }
  } catch (const Error& error) {
    end(peer, error.kind(), error.what());
  } catch (const std::system_error& error) {
    end(peer, ErrorKind::limit_exceeded, fmt::format("the driver {}", error.what()));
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
  listener_.received(*peer.worker, std::move(message));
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
  if (joined_ids_.contains(welcome->worker)) {
    throw Unreachable(fmt::format("it is worker {} again, under another address", welcome->worker));
  }
  const WorkerId worker{++workers_joined_};
  listener_.joined(worker, *welcome);
  peer.worker = worker;
  peer.id = std::make_shared<const std::string>(welcome->worker);
  peer.backoff = {};
  peer.info = {peer.info.address,
               "",
               welcome->worker,
               welcome->host,
               static_cast<int>(welcome->pid),
               static_cast<int>(welcome->capacity.cpus)};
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
  } else if (source_.directory) {
    // Its record names our key, so the key is not what is wrong.
    end(peer, ErrorKind::unreachable, "something other than the recorded worker listens there");
  } else {
    end(peer, ErrorKind::unauthorized,
        "it broke off the key exchange: it has another key, or is not a Callsign worker");
  }
}

void Connections::end(Peer& peer, ErrorKind kind, const std::string& reason, bool drained) {
  if (std::exchange(peer.ended, true)) {
    return;
  }
  if (peer.channel) {
    peer.channel->close({kind, reason}, sink_for(peer));
  }
  census_.joined -= peer.info.problem.empty() ? 1 : 0;
  peer.problem = kind;
  peer.info.problem = reason.empty() ? "it said goodbye" : reason;
  peer.backoff = std::clamp<Duration>(2 * peer.backoff, first_backoff, longest_backoff);
  peer.until_retry = peer.backoff;
  touch(peer);
  decide(peer);
  if (const std::optional<WorkerId> worker = std::exchange(peer.worker, std::nullopt)) {
    joined_.erase(*worker);
    joined_ids_.erase(*peer.id);
    listener_.lost(*worker, reason, drained);
  }
}

void Connections::decide(Peer& peer) {
  census_.undecided -= std::exchange(peer.undecided, false) ? 1 : 0;
}

void Connections::touch(Peer& peer) {
  if (!std::exchange(peer.touched, true)) {
    touched_.push_back(&peer);
  }
}

wire::Channel::Sink Connections::sink_for(Peer& peer) {
  return [&peer](const os::Buffer& frame, const os::Buffer& chunk) {
    peer.dialer->send(frame, chunk);
  };
}

void Connections::send(WorkerId worker, wire::Message&& message) {
  Peer& peer = *joined_.at(worker);
  peer.channel->send(std::move(message));
  touch(peer);
}

std::vector<WorkerId> Connections::send_to_all(const wire::Message& message) {
  std::vector<WorkerId> workers;
  for (const auto& [worker, peer] : joined_) {
    send(worker, wire::Message(message));
    workers.push_back(worker);
  }
  return workers;
}

void Connections::flush() {
  for (Peer* peer : touched_) {
    peer->touched = false;
    if (std::exchange(peer->ended, false)) {
      peer->dialer.reset();
      peer->channel.reset();
    } else if (peer->channel) {
      peer->channel->flush(sink_for(*peer));
    }
  }
  touched_.clear();
}

void Connections::tick() {
  since_discovery_ += bounds::tick;
  if (source_.directory && since_discovery_ >= discovery_interval) {
    discover();
  }
  for (auto& [address, peer] : peers_) {
    if (peer.channel && peer.channel->tick(sink_for(peer)) > worker_timeout_) {
      end(peer, ErrorKind::unreachable, "it was silent for " + describe_duration(worker_timeout_));
    } else if (!peer.channel && (peer.listed || peer.undecided) &&
               (peer.until_retry -= bounds::tick) <= Duration(0)) {
      dial(peer);
    }
  }
}

std::vector<WorkerInfo> Connections::workers() const {
  std::vector<WorkerInfo> workers;
  for (const auto& [address, peer] : peers_) {
    if (peer.listed || peer.worker) {
      workers.push_back(peer.info);
    }
  }
  return workers;
}

std::string Connections::describe_absent() const {
  std::string lines;
  for (const WorkerInfo& worker : workers()) {
    lines +=
        worker.problem.empty() ? "" : fmt::format("\n  {}: {}", worker.address, worker.problem);
  }
  for (const std::string& problem : unreadable_records_) {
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
