#pragma once

#include "node/dispatcher.hpp"
#include "node/log.hpp"
#include "transport/sockets.hpp"
#include "wire/channel.hpp"

#include <map>
#include <unordered_map>

namespace callsign::worker {

/// A worker's connections to drivers: the handshake, heartbeats, and ending the ones that go wrong.
class Sessions {
 public:
  class Listener {
   public:
    virtual ~Listener() = default;
    /// Returns the greeting, or throws an Error to refuse the driver.
    virtual wire::Welcome joined(DriverId driver) = 0;
    /// May throw an Error, which ends the session.
    virtual void received(DriverId driver, wire::Message&& message) = 0;
    virtual void left(DriverId driver) = 0;
  };

  Sessions(transport::Network& network, const transport::Address& address,
           const wire::Capacity& capacity, Listener& listener, Log& log);

  std::uint16_t port() const { return socket_.port(); }
  bool empty() const { return sessions_.empty(); }

  void send(DriverId driver, wire::Message&& message);
  std::uint64_t unsent_bytes(DriverId driver) const;

  /// Sends what has piled up. Returns whether a session ended, which is news for the dispatcher.
  bool flush();
  /// Call every bounds::tick.
  void tick();
  /// Says goodbye to each driver once all that it is owed has been sent. Returns whether all
  /// have been told.
  bool wind_up(const std::string& reason);

 private:
  struct Session {
    transport::Listener::Peer peer;
    wire::Channel channel;
    std::string name{};
    bool joined = false;
    bool unreachable = false;
    bool told_goodbye = false;
  };

  void receive(const transport::Listener::Peer& peer, transport::ByteSpan frame,
               transport::ByteSpan chunk);
  void greet(DriverId id, Session& session, const wire::Message& first);
  wire::Channel::Sink sink_for(Session& session);
  void refuse(DriverId id, ErrorKind kind, const std::string& reason);
  void end(DriverId id, const std::string& why);

  wire::Capacity capacity_;
  Listener& listener_;
  Log& log_;
  std::map<DriverId, Session> sessions_;
  std::unordered_map<transport::Listener::Peer, DriverId> ids_;
  std::uint64_t sessions_started_ = 0;
  transport::Listener socket_;
};

}  // namespace callsign::worker
