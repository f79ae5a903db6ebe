#pragma once

#include "directory/cluster_directory.hpp"
#include "os/background.hpp"
#include "text/words.hpp"
#include "transport/event_loop.hpp"

#include <map>

namespace callsign::driver {

/// Where a driver's workers are: at fixed addresses, or wherever a directory's records say.
struct WorkerSource {
  std::vector<std::string> addresses;
  std::optional<ClusterDirectory> directory;
  /// Those that are in no directory yet.
  std::vector<WorkerRecord> records{};
};

/// Does all that a driver's loop needs of its cluster's directory and of a Service's name. It does
/// that on a thread, since a file server or a name server may stall.
class Discovery {
 public:
  struct Findings {
    /// By all that says where a worker is. There are several if one has been restarted on a fixed
    /// port, and none for a bare address.
    std::map<std::string, std::vector<WorkerRecord>> places{};
    Words problems{};
    /// An elastic pool will start workers for those who wait.
    bool more_can_come = false;
  };
  using Found = std::function<void(Findings findings)>;

  /// `found` is called on the loop.
  Discovery(transport::EventLoop& loop, WorkerSource source, Found found);

  /// Starts a look, or another after the present one. Returns what `looks_ended` will be once that
  /// has ended.
  std::uint64_t look();
  std::uint64_t looks_ended() const { return looks_ended_; }
  bool is_looking() const { return is_looking_; }
  /// Whether the present look has taken so long that nobody should wait for it.
  bool is_stalled() const;

  /// For a worker that can't reach its own record.
  void refresh(const WorkerRecord& record);
  void expire(const WorkerRecord& record);
  /// Tells an elastic pool how many workers this driver could use.
  void want(const std::string& driver, std::uint64_t workers);

  const WorkerSource& source() const { return source_; }

 private:
  struct Reader;

  void end_look(Findings findings);
  /// These jobs are all repeated, so they are dropped rather than piled up behind a stalled look.
  void with_directory(std::function<void(const ClusterDirectory&)> job);

  WorkerSource source_;
  Found found_;
  transport::EventLoop::Poster to_loop_;
  /// Only the thread uses what this points to.
  std::shared_ptr<Reader> reader_;
  std::uint64_t looks_ended_ = 0;
  bool is_looking_ = false;
  bool must_look_again_ = false;
  Time look_began_at_{};
  /// Only with a directory.
  std::optional<os::BackgroundThread> thread_;
};

}  // namespace callsign::driver
