#include "sessions.hpp"

#include "text/digest.hpp"
#include "text/wording.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace callsign::worker {
namespace {

/// A Welcome lists changed files, but waits only this long for a slow file server.
constexpr std::chrono::milliseconds welcome_time{500};

std::string version_range(std::uint32_t oldest, std::uint32_t newest) {
  return oldest == newest ? fmt::format("version {}", newest)
                          : fmt::format("versions {} to {}", oldest, newest);
}

}  // namespace

Sessions::Sessions(transport::Network& network, const transport::Address& address,
                   const wire::Capacity& capacity, Listener& listener, Log& log)
    : network_(network),
      capacity_(capacity),
      listener_(listener),
      log_(log),
      segments_(std::make_shared<wire::SegmentPool>(std::min<std::uint64_t>(
          bounds::max_reused_bytes, amount_of(capacity.resources, memory_resource) / 8))),
      socket_(network, address, [this](const auto& peer, auto frame, auto chunk) {
        receive(session_of(peer), frame, chunk, {});
      }) {}

void Sessions::listen_locally(const std::string& address) {
  try {
    local_.emplace(network_.loop(), network_.local_name(address),
                   [this](os::Descriptor connected) { accept(std::move(connected)); });
  } catch (const std::system_error& error) {
    log_.note(fmt::format("drivers on this host will use TCP: {}", error.what()));
  }
}

void Sessions::listen_for_bulk(std::uint16_t port) {
  try {
    bulk_.emplace(
        network_.loop(), network_.bulk_threads(), transport::Address{socket_.address().host, port},
        [this](const std::string& token, auto link) { accept_bulk(token, std::move(link)); });
  } catch (const std::system_error& error) {
    log_.note(fmt::format("large values will take the slower connection: {}", error.what()));
  }
}

DriverId Sessions::add_session() {
  const DriverId id{sessions_started_++};
  wire::Channel channel(wire::Channel::Storage::segments, capacity_.max_payload_bytes);
  channel.reuse_segments(segments_);
  sessions_.emplace(id, Session{std::move(channel)});
  return id;
}

DriverId Sessions::session_of(const transport::Listener::Peer& peer) {
  const auto [entry, is_new] = ids_.try_emplace(peer);
  if (is_new) {
    entry->second = add_session();
    sessions_.at(entry->second).peer = peer;
  }
  return entry->second;
}

void Sessions::accept(os::Descriptor connected) {
  const DriverId id = add_session();
  Session& session = sessions_.at(id);
  try {
    session.local = std::make_unique<transport::LocalSocket>(
        network_.loop(), std::move(connected),
        [this, id](transport::ByteSpan frame, os::Descriptor segment) {
          receive(id, frame, {}, std::move(segment));
        },
        [this, id] { end(id, "is gone"); });
  } catch (const std::system_error&) {
    sessions_.erase(id);
    return;
  }
  session.channel.pass_segments([&session](const os::Buffer& frame, const wire::Payload& payload) {
    session.local->send(frame, payload);
  });
}

template <class Work>
void Sessions::guarded(DriverId id, const Work& work) {
  try {
    work();
  } catch (const Error& error) {
    refuse(id, error.kind(), error.what());
  } catch (const std::system_error& error) {
    refuse(id, ErrorKind::limit_exceeded, fmt::format("the worker {}", error.what()));
  }
}

void Sessions::receive(DriverId id, transport::ByteSpan frame, transport::ByteSpan chunk,
                       os::Descriptor segment) {
  Session& session = sessions_.at(id);
  guarded(id, [&] {
    std::vector<wire::Message> messages = session.channel.receive(frame, chunk, std::move(segment));
    if (!session.joined && !session.hello && messages.empty()) {
      throw BadMessage("a connection must start with a Hello");
    }
    deliver(id, std::move(messages));
  });
}

void Sessions::accept_bulk(const std::string& token, std::unique_ptr<transport::BulkLink> link) {
  const auto found = std::ranges::find_if(
      sessions_, [&](const auto& entry) { return entry.second.bulk_token == token; });
  if (token.empty() || found == sessions_.end() || found->second.bulk) {
    return;
  }
  const DriverId id = found->first;
  Session& session = found->second;
  session.bulk = std::move(link);
  session.bulk->accept(
      session.channel.site(),
      {nullptr, [this, id, &session] { guarded(id, [&] { session.channel.bulk_ended(); }); },
       [&session] { session.channel.bulk_sent(); },
       [this, id](wire::ObjectName name, wire::Payload unfinished) {
         listener_.arriving(id, name, std::move(unfinished));
       },
       [this, id, &session](wire::Payload payload, std::uint64_t size) {
         guarded(id, [&] { deliver(id, session.channel.receive_bulk(std::move(payload), size)); });
       }});
  session.channel.use_bulk(
      [&session](wire::BulkPayload payload) { session.bulk->send(std::move(payload)); });
}

void Sessions::deliver(DriverId id, std::vector<wire::Message> messages) {
  Session& session = sessions_.at(id);
  for (wire::Message& message : messages) {
    if (std::holds_alternative<wire::Goodbye>(message)) {
      return end(id, "left");
    }
    if (session.hello) {
      welcome(id, session);
    }
    if (session.joined) {
      listener_.received(id, std::move(message));
    } else {
      take_hello(id, session, message);
    }
  }
  // Unsent messages are at most an answer, a RecallRefused, a checkpoint and a Timing per call, a
  // stream's items per CPU, and a Holding and a value per object. Output is paused before it
  // exceeds that.
  if (session.channel.unsent_messages() > 5 * std::size_t{capacity_.max_calls} +
                                              bounds::max_transfers +
                                              2 * listener_.stored_objects()) {
    throw LimitExceeded("the driver keeps sending, but doesn't read the answers");
  }
}

void Sessions::take_hello(DriverId id, Session& session, const wire::Message& first) {
  const auto* hello = std::get_if<wire::Hello>(&first);
  if (hello == nullptr) {
    throw BadMessage("a connection must start with a Hello");
  }
  session.name = hello->is_worker || hello->is_observer ? "" : hello->driver;
  const std::uint32_t version = std::min(hello->newest_version, wire::newest_protocol);
  if (version < std::max(hello->oldest_version, wire::oldest_protocol)) {
    throw Unreachable(
        fmt::format("the driver speaks protocol {} and the worker speaks {}; upgrade the older one",
                    version_range(hello->oldest_version, hello->newest_version),
                    version_range(wire::oldest_protocol, wire::newest_protocol)));
  }
  if (sessions_.size() > bounds::max_drivers) {
    throw LimitExceeded(fmt::format("the worker already serves {} drivers", bounds::max_drivers));
  }
  session.hello = *hello;
  session.welcome_by = Clock::now() + welcome_time;
  hello->is_worker ? welcome(id, session) : listener_.prepare_welcome();
}

/// Does nothing unless a Hello is waiting.
void Sessions::welcome(DriverId id, Session& session) {
  const std::optional<wire::Hello> hello = std::exchange(session.hello, std::nullopt);
  if (!hello) {
    return;
  }
  wire::Welcome welcome = listener_.joined(id, *hello);
  welcome.version = std::min(hello->newest_version, wire::newest_protocol);
  if (bulk_ && !session.local && !hello->is_observer) {
    constexpr std::size_t token_bytes = 16;
    session.bulk_token = to_hex(random_bytes(token_bytes));
    welcome.bulk = {session.bulk_token, bulk_->port(), port()};
  }
  session.joined = true;
  session.channel.send(std::move(welcome));
  if (!session.name.empty()) {
    log_.note(fmt::format("driver {} joined", session.name));
  }
}

void Sessions::welcome_waiting() {
  for (auto entry = sessions_.begin(); entry != sessions_.end();) {
    const auto waiting = entry++;
    guarded(waiting->first, [&] { welcome(waiting->first, waiting->second); });
  }
}

void Sessions::drop_all(const std::string& reason) {
  while (!sessions_.empty()) {
    refuse(sessions_.begin()->first, ErrorKind::worker_lost, reason);
  }
}

void Sessions::send(DriverId driver, wire::Message&& message) {
  sessions_.at(driver).channel.send(std::move(message));
}

std::uint64_t Sessions::unsent_bytes(DriverId driver) const {
  const auto session = sessions_.find(driver);
  return session != sessions_.end() ? session->second.channel.backlog_bytes() : 0;
}

wire::Channel::Sink Sessions::sink_for(Session& session) {
  return [this, &session](const os::Buffer& frame, const os::Buffer& chunk) {
    if (session.local) {
      session.local->send(frame);
    } else {
      session.unreachable = session.unreachable || !socket_.send(session.peer, frame, chunk);
    }
  };
}

bool Sessions::flush() {
  const std::size_t before = sessions_.size();
  for (auto entry = sessions_.begin(); entry != sessions_.end();) {
    auto& [id, session] = *entry++;
    guarded(id, [this, id = id, &session = session] {
      session.channel.flush(sink_for(session));
      if (session.unreachable) {
        end(id, "is gone");
      }
    });
  }
  return sessions_.size() != before;
}

void Sessions::tick() {
  const Time now = Clock::now();
  segments_->trim(now);
  if (bulk_) {
    bulk_->tick();
  }
  if (std::ranges::any_of(sessions_, [&](const auto& entry) {
        return entry.second.hello && now >= entry.second.welcome_by;
      })) {
    welcome_waiting();
  }
  for (auto entry = sessions_.begin(); entry != sessions_.end();) {
    auto& [id, session] = *entry++;
    if (session.channel.tick(sink_for(session)) > bounds::driver_silence) {
      refuse(id, ErrorKind::worker_lost,
             "the worker heard nothing from the driver for " +
                 describe_duration(bounds::driver_silence));
    }
  }
}

bool Sessions::send_goodbyes(const std::string& reason) {
  bool all_told = true;
  for (auto& [id, session] : sessions_) {
    if (session.channel.unsent_bytes() == 0 && !std::exchange(session.told_goodbye, true)) {
      session.channel.close({ErrorKind::worker_lost, reason, true}, sink_for(session));
    }
    all_told = all_told && session.told_goodbye;
  }
  return all_told;
}

void Sessions::refuse(DriverId id, ErrorKind kind, const std::string& reason) {
  Session& session = sessions_.at(id);
  session.channel.close({kind, reason}, sink_for(session));
  end(id, "was dropped: " + reason);
}

void Sessions::end(DriverId id, const std::string& why) {
  const Session& session = sessions_.at(id);
  if (!session.name.empty()) {
    log_.note(fmt::format("driver {} {}", session.name, why));
  }
  if (session.joined) {
    listener_.left(id);
  }
  ids_.erase(session.peer);
  sessions_.erase(id);
}

}  // namespace callsign::worker
