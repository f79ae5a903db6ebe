#pragma once

#include "worker_session.hpp"

namespace callsign::driver {

/// Keeps a session for every worker that discovery finds, and gives each that joins a WorkerId.
class Connections final : WorkerSession::Owner {
 public:
  class Listener {
   public:
    virtual ~Listener() = default;
    /// These two may throw an Error, which ends the connection.
    virtual void joined(WorkerId worker, const wire::Welcome& welcome) = 0;
    virtual void received(WorkerId worker, wire::Message&& message) = 0;
    virtual void lost(WorkerId worker, const std::string& reason, bool drained) = 0;
  };

  Connections(transport::EventLoop& loop, const transport::ClusterKey& key, WorkerSource source,
              wire::Hello hello, Duration worker_timeout, wire::SegmentPool& segments,
              Listener& listener);

  void send(WorkerId worker, wire::Message&& message) {
    joined_.at(worker)->send(std::move(message));
  }
  /// Some of the connected workers.
  std::vector<WorkerId> some_workers(std::size_t most = SIZE_MAX) const;
  /// Returns the workers that it went to.
  std::vector<WorkerId> send_to_all(const wire::Message& message);
  /// Sends what has piled up, and closes the connections that have ended. Returns whether a worker
  /// was lost meanwhile.
  bool flush();
  /// Call every bounds::tick.
  void tick();

  Discovery& discovery() { return discovery_; }
  Census census() const { return context_.census; }
  const std::shared_ptr<const std::string>& id_of(WorkerId worker) const {
    return joined_.at(worker)->id();
  }
  int descriptor_of(WorkerId worker) const { return joined_.at(worker)->descriptor(); }
  /// For other workers to dial.
  const std::string& address_of(WorkerId worker) const {
    return joined_.at(worker)->address_for_workers();
  }
  const wire::Hello& hello() const { return context_.hello; }
  std::vector<WorkerInfo> workers() const;
  /// Of the connected workers, by id.
  std::map<std::string, wire::Health> health() const;
  /// How many an elastic pool may come to have. 0 without one.
  std::uint64_t most_workers() const { return most_workers_; }
  /// A line, after a line break, for each worker that can't be used.
  std::string describe_absent() const;
  /// Throws Unauthorized or Unreachable, with each worker's reason.
  [[noreturn]] void explain_absence() const;

 private:
  void take_findings(Discovery::Findings findings);

  WorkerId joined(WorkerSession& session, const wire::Welcome& welcome) override;
  void received(WorkerId worker, wire::Message&& message) override {
    listener_.received(worker, std::move(message));
  }
  void lost(WorkerId worker, const std::string& reason, bool drained) override;
  void needs_flush(WorkerSession& session) override { unflushed_.push_back(&session); }

  Listener& listener_;
  Discovery discovery_;
  WorkerSession::Context context_;
  std::vector<WorkerSession*> unflushed_;
  /// By their places, as Discovery::Findings has them.
  std::map<std::string, WorkerSession> sessions_;
  std::unordered_map<WorkerId, WorkerSession*> joined_;
  std::set<std::string> joined_ids_;
  std::vector<std::string> source_problems_;
  std::uint64_t workers_joined_ = 0;
  std::uint64_t most_workers_ = 0;
  Duration since_discovery_{0};
  Duration since_refresh_{0};
};

}  // namespace callsign::driver
