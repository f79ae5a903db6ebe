#pragma once

#include "link/ids.hpp"
#include "link/log.hpp"
#include "transport/bulk.hpp"
#include "transport/local_socket.hpp"
#include "transport/sockets.hpp"
#include "wire/channel.hpp"

#include <map>
#include <unordered_map>

namespace callsign::worker {

/// A worker's incoming connections. Handles the handshake and heartbeats, and closes connections
/// that fail.
class Sessions {
 public:
  class Listener {
   public:
    virtual ~Listener() = default;
    /// A Hello has arrived. The listener calls `welcome_waiting` once it can build the Welcome.
    virtual void prepare_welcome() = 0;
    /// Returns the Welcome, or throws an Error to refuse the driver.
    virtual wire::Welcome joined(DriverId driver, const wire::Hello& hello) = 0;
    /// May throw an Error, which ends the session.
    virtual void received(DriverId driver, wire::Message&& message) = 0;
    /// An Object has begun to arrive, and may be passed on already.
    virtual void arriving(DriverId driver, wire::ObjectName name, wire::Payload unfinished) = 0;
    virtual std::size_t stored_objects() = 0;
    virtual void left(DriverId driver) = 0;
  };

  Sessions(transport::Network& network, const transport::Address& address,
           const wire::Capacity& capacity, Listener& listener, Log& log);

  std::uint16_t port() const { return socket_.address().port; }
  /// Also takes bulk connections, at this port or with 0 at a free one.
  void listen_for_bulk(std::uint16_t port);
  /// Also takes connections from this host, at the local socket for this address.
  void listen_locally(const std::string& address);
  std::size_t size() const { return sessions_.size(); }

  void welcome_waiting();
  /// Ends every session. Their drivers connect again.
  void drop_all(const std::string& reason);

  void send(DriverId driver, wire::Message&& message);
  /// As Channel::backlog_bytes.
  std::uint64_t unsent_bytes(DriverId driver) const;

  /// Sends the queued messages. Returns whether a session ended, which the dispatcher must act on.
  bool flush();
  /// Call every bounds::tick.
  void tick();
  /// Sends Goodbye to each driver that has nothing left unsent. Returns whether all have had it.
  bool send_goodbyes(const std::string& reason);

 private:
  struct Session {
    wire::Channel channel;
    /// A session uses either `peer` (TCP) or `local` (a Unix socket).
    transport::Listener::Peer peer{};
    std::unique_ptr<transport::LocalSocket> local{};
    /// Null unless a session by TCP has opened one, by giving its token.
    std::unique_ptr<transport::BulkLink> bulk{};
    std::string bulk_token{};
    std::string name{};
    /// The unanswered Hello, if any. It is answered by `welcome_by` at the latest.
    std::optional<wire::Hello> hello{};
    Time welcome_by = Time::max();
    bool joined = false;
    bool unreachable = false;
    bool told_goodbye = false;
  };

  DriverId add_session();
  DriverId session_of(const transport::Listener::Peer& peer);
  void accept(os::Descriptor connected);
  void receive(DriverId id, transport::ByteSpan frame, transport::ByteSpan chunk,
               os::Descriptor segment);
  void accept_bulk(const std::string& token, std::unique_ptr<transport::BulkLink> link);
  void deliver(DriverId id, std::vector<wire::Message> messages);
  void take_hello(DriverId id, Session& session, const wire::Message& first);
  void welcome(DriverId id, Session& session);
  /// Runs `work`, and ends the session if it throws.
  template <class Work>
  void guarded(DriverId id, const Work& work);
  wire::Channel::Sink sink_for(Session& session);
  void refuse(DriverId id, ErrorKind kind, const std::string& reason);
  void end(DriverId id, const std::string& why);

  transport::Network& network_;
  wire::Capacity capacity_;
  Listener& listener_;
  Log& log_;
  std::shared_ptr<wire::SegmentPool> segments_;
  std::map<DriverId, Session> sessions_;
  std::unordered_map<transport::Listener::Peer, DriverId> ids_;
  std::uint64_t sessions_started_ = 0;
  transport::Listener socket_;
  std::optional<transport::LocalListener> local_;
  std::optional<transport::BulkListener> bulk_;
};

}  // namespace callsign::worker
