#pragma once

#include "cluster/discovery.hpp"
#include "cluster/routes.hpp"
#include "scheduler/scheduler.hpp"
#include "transport/client.hpp"
#include "wire/segment_pool.hpp"

namespace callsign::driver {

/// Keeps a driver connected to every worker of its source: finds them, greets them, notices when
/// they go, and tries them again.
class Connections {
 public:
  class Listener {
   public:
    virtual ~Listener() = default;
    /// These two may throw an Error, which ends the connection.
    virtual void joined(WorkerId worker, const wire::Welcome& welcome) = 0;
    virtual void received(WorkerId worker, wire::Message&& message) = 0;
    virtual void lost(WorkerId worker, const std::string& reason, bool drained) = 0;
  };

  struct Census {
    /// Not counting those that drain.
    std::size_t joined = 0;
    /// Workers that have neither answered nor failed to, since they were found.
    std::size_t undecided = 0;
    std::size_t local = 0;
    /// An elastic pool will start workers for those who wait.
    bool more_can_come = false;
    /// As Discovery::looks_ended.
    std::uint64_t looks_ended = 0;

    friend bool operator==(const Census&, const Census&) = default;
  };

  Connections(transport::EventLoop& loop, const transport::ClusterKey& key, WorkerSource source,
              wire::Hello hello, Duration worker_timeout, wire::SegmentPool& segments,
              Listener& listener);
  Connections(const Connections&) = delete;
  Connections& operator=(const Connections&) = delete;
  /// Says goodbye.
  ~Connections();

  void send(WorkerId worker, wire::Message&& message);
  /// Some of those that are connected.
  std::vector<WorkerId> some_workers(std::size_t most = SIZE_MAX) const;
  /// Returns those that it went to.
  std::vector<WorkerId> send_to_all(const wire::Message& message);
  /// Sends what has piled up, and closes the connections that have ended. Returns whether a worker
  /// was lost meanwhile.
  bool flush();
  /// Call every bounds::tick.
  void tick();

  Discovery& discovery() { return discovery_; }
  Census census() const { return census_; }
  const std::shared_ptr<const std::string>& id_of(WorkerId worker) const {
    return joined_.at(worker)->id;
  }
  int descriptor_of(WorkerId worker) const { return joined_.at(worker)->client->descriptor(); }
  /// For other workers to dial.
  const std::string& address_of(WorkerId worker) const;
  const wire::Hello& hello() const { return hello_; }
  std::vector<WorkerInfo> workers() const;
  /// Of those that are connected, by id.
  std::map<std::string, wire::Health> health() const;
  /// A line, after a line break, for each worker that can't be used.
  std::string describe_absent() const;
  /// Throws Unauthorized or Unreachable, with each worker's reason.
  [[noreturn]] void explain_absence() const;

 private:
  struct Peer {
    WorkerInfo info;
    Routes routes;
    /// Several, if a worker has been restarted on a fixed port. None for a fixed address.
    std::vector<WorkerRecord> records{};
    wire::Health health{};
    bool listed = true;
    bool undecided = true;
    ErrorKind problem = ErrorKind::unreachable;
    Duration backoff{0};
    Duration until_retry{0};

    std::unique_ptr<transport::Client> client{};
    /// Arguments in reusable segments, until their calls are answered.
    std::unordered_map<wire::TaskId, wire::Payload> lent{};
    std::optional<WorkerId> worker{};
    std::shared_ptr<const std::string> id{};
    bool ended = false;  ///< The client is to be destroyed, outside its callbacks.
    bool touched = false;
  };

  // connections_finding.cpp
  void take_findings(Discovery::Findings findings);
  void refresh_record(const Peer& peer);

  void dial(Peer& peer);
  void lend_arguments(Peer& peer, wire::Call& call);
  static void take_back_arguments(Peer& peer, const wire::Message& answer);
  void handle(Peer& peer, wire::Message&& message);
  void welcome(Peer& peer, const wire::Message& message);
  void on_hang_up(Peer& peer, transport::Dialer::End how);
  void end(Peer& peer, ErrorKind kind, const std::string& reason, bool drained = false);
  void fail_to_join(Peer& peer, const std::string& reason);
  void decide(Peer& peer);
  void touch(Peer& peer);

  transport::Network network_;
  std::string key_fingerprint_;
  Discovery discovery_;
  wire::Hello hello_;
  Duration worker_timeout_;
  wire::SegmentPool& segments_;
  Listener& listener_;

  std::map<std::string, Peer> peers_;  ///< By all that says where they are.
  std::unordered_map<WorkerId, Peer*> joined_;
  std::set<std::string> joined_ids_;
  std::vector<Peer*> touched_;
  std::vector<std::string> source_problems_;
  Census census_;
  std::uint64_t workers_joined_ = 0;
  Duration since_discovery_{0};
  Duration since_refresh_{0};
};

}  // namespace callsign::driver
