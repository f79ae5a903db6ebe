#pragma once

#include "client/worker_source.hpp"
#include "os/background.hpp"
#include "text/words.hpp"
#include "transport/event_loop.hpp"

#include <map>

namespace callsign::driver {

/// Accesses the cluster's directory and resolves a Kubernetes Service's name for the driver's loop.
/// It works on its own thread, since a file server or a name server may stall.
class Discovery {
 public:
  struct Findings {
    /// Worker records, keyed by all of their addresses and SSH command. A key has several records
    /// if a worker was restarted on a fixed port, and none if it is a bare address.
    std::map<std::string, std::vector<WorkerRecord>> places{};
    Words problems{};
    /// Whether an elastic pool will start workers for waiting calls.
    bool more_can_come = false;
    /// If so, the most that it will have.
    std::uint64_t most_workers = 0;
  };
  using Found = std::function<void(Findings findings)>;

  /// `found` is called on the loop.
  Discovery(transport::EventLoop& loop, WorkerSource source, Found found);

  /// Starts a scan for workers, or queues one if a scan is running. Returns the value that
  /// `looks_ended` will have when the requested scan ends.
  std::uint64_t look();
  std::uint64_t looks_ended() const { return looks_ended_; }
  bool is_looking() const { return is_looking_; }
  /// Whether the current scan has taken so long that nobody should wait for it.
  bool is_stalled() const;

  /// `refresh` keeps a record fresh for a worker that can't reach the directory itself.
  void refresh(const WorkerRecord& record);
  void expire(const WorkerRecord& record);
  /// Tells an elastic pool how many workers this driver could use.
  void want(const std::string& driver, std::uint64_t workers);

  const WorkerSource& source() const { return source_; }

 private:
  struct Reader;

  void end_look(Findings findings);
  /// Runs `job` on the thread. Callers repeat their jobs, so it is dropped if a scan is stalled.
  void with_directory(std::function<void(const ClusterDirectory&)> job);

  WorkerSource source_;
  Found found_;
  transport::EventLoop::Poster to_loop_;
  /// Only the background thread uses the Reader.
  std::shared_ptr<Reader> reader_;
  std::uint64_t looks_ended_ = 0;
  bool is_looking_ = false;
  bool must_look_again_ = false;
  Time look_began_at_{};
  /// Exists only if the source has a directory.
  std::optional<os::BackgroundThread> thread_;
};

}  // namespace callsign::driver
