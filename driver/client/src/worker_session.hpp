#pragma once

#include "discovery.hpp"
#include "routes.hpp"
#include "schedule/request.hpp"
#include "transport/client.hpp"
#include "wire/segment_pool.hpp"

#include <callsign/cluster.hpp>

#include <unordered_map>

namespace callsign::driver {

/// How many workers a driver has, and may expect.
struct Census {
  /// Those that are connected, and don't drain.
  std::size_t joined = 0;
  /// Those that have neither answered nor failed to, since they were found.
  std::size_t undecided = 0;
  std::size_t local = 0;
  /// An elastic pool will start workers when there is work.
  bool more_can_come = false;
  /// As Discovery::looks_ended.
  std::uint64_t looks_ended = 0;

  friend bool operator==(const Census&, const Census&) = default;
};

/// A driver's link to the worker at one place. It dials, checks the greeting, notices when the
/// worker goes, and dials again after a backoff.
class WorkerSession {
 public:
  class Owner {
   public:
    virtual ~Owner() = default;
    /// These two may throw an Error, which ends the connection.
    virtual WorkerId joined(WorkerSession& session, const wire::Welcome& welcome) = 0;
    virtual void received(WorkerId worker, wire::Message&& message) = 0;
    virtual void lost(WorkerId worker, const std::string& reason, bool drained) = 0;
    /// The owner must call `flush` at the end of this event.
    virtual void needs_flush(WorkerSession& session) = 0;
  };

  /// What all of a driver's sessions share. They keep the census up to date.
  struct Context {
    Owner& owner;
    transport::Network network;
    std::string key_fingerprint;
    wire::Hello hello;
    Duration worker_timeout;
    wire::SegmentPool& segments;
    Discovery& discovery;
    Census census{};
    /// For results that come by TCP.
    std::shared_ptr<os::MemoryPool> memory =
        std::make_shared<os::MemoryPool>(bounds::max_reused_bytes);
  };

  /// Dials at once. Throws BadOption if the place is no address.
  WorkerSession(Context& context, const std::string& place, std::vector<WorkerRecord> records);
  WorkerSession(const WorkerSession&) = delete;
  WorkerSession& operator=(const WorkerSession&) = delete;
  /// Says goodbye.
  ~WorkerSession();

  /// Takes what discovery now finds at this place. Null if it finds nothing.
  void set_records(std::vector<WorkerRecord>* records);
  /// Whether the place is no longer listed, and nothing is left to do for it.
  bool is_obsolete() const { return !is_listed_ && !is_undecided_ && !client_ && !needs_flush_; }
  bool is_known() const { return is_listed_ || worker_; }

  void send(wire::Message&& message);
  void flush();
  /// Call every bounds::tick.
  void tick();
  /// Keeps the record of a worker by SSH alive, since that worker can't reach it.
  void refresh_record();

  WorkerInfo info() const;
  ErrorKind problem() const { return problem_; }
  /// These four are for a worker that has joined.
  const std::shared_ptr<const std::string>& id() const { return id_; }
  const wire::Health& health() const { return health_; }
  int descriptor() const { return client_->descriptor(); }
  const std::string& address_for_workers() const {
    return info_.is_local ? info_.address : routes_.for_workers();
  }

 private:
  void dial();
  void handle(wire::Message&& message);
  void welcome(const wire::Message& message);
  void lend_arguments(wire::Call& call);
  void take_back_arguments(const wire::Message& answer);
  void on_hang_up(transport::Dialer::End how);
  void end(ErrorKind kind, const std::string& reason, bool drained = false);
  void fail_to_join(const std::string& reason);
  void decide();
  void ask_for_flush();

  Context& context_;
  /// There are several if a worker has been restarted on a fixed port, and none for a bare address.
  std::vector<WorkerRecord> records_;
  Routes routes_;
  WorkerInfo info_;
  wire::Health health_;
  ErrorKind problem_ = ErrorKind::unreachable;
  Duration backoff_{0};
  Duration until_retry_{0};

  std::unique_ptr<transport::Client> client_;
  /// Arguments in reusable segments, until their calls are answered.
  std::unordered_map<wire::TaskId, wire::Payload> lent_;
  std::optional<WorkerId> worker_;
  std::shared_ptr<const std::string> id_;
  bool is_listed_ = true;
  bool is_undecided_ = true;
  /// `flush` is to destroy the client, which its own callbacks must not do.
  bool has_ended_ = false;
  bool needs_flush_ = false;
};

}  // namespace callsign::driver
