#pragma once

#include "dispatch/dispatcher.hpp"
#include "health.hpp"
#include "link/log.hpp"
#include "node/sources.hpp"

#include <deque>
#include <future>

namespace callsign::worker {

/// A node's code: the snapshots that its executors start from, and the loading of a new build,
/// at the start and at each reload. A build is one image for each language.
class Builds {
 public:
  /// Called when a load ends. `problem` is empty if the new build is now being served.
  using Ended = std::function<void(const std::string& problem)>;

  Builds(const Sources& sources, std::uint32_t cpus, Dispatcher& dispatcher, HealthCheck& health,
         Log& log, Ended ended);

  /// These two start a load; none may be under way. `load_from_disk` takes its snapshots on a
  /// thread, since compiling is slow and the node must keep serving.
  void load(std::vector<Snapshot> snapshots);
  void load_from_disk();
  bool loading() const { return reading() || !pending_.empty(); }
  /// Whether that thread is running. If so, a child of the node may be a compiler, not an executor.
  bool reading() const { return reading_.valid(); }
  /// Waits briefly for the thread. Returns whether it is still at work.
  bool still_reading() const;

  /// Whether a load waits for this image's first executor.
  bool awaits(ImageId image) const;
  /// Throws BadMessage.
  void image_loaded(ImageId image, const wire::Payload& loaded);
  /// Abandons the load. The current build is still served.
  void fail(const std::string& problem);
  /// Takes an executor's entry for ExecutorSetup::variants_in_use.
  void note_variant_in_use(std::string entry);
  /// Call every bounds::tick.
  void tick();

  const Snapshot& snapshot(ImageId image) const { return snapshots_.at(image); }
  void forget(ImageId image) { snapshots_.erase(image); }
  /// The catalog of the build that is being served.
  const wire::Payload& catalog() const { return catalog_; }

 private:
  void finish();

  const Sources& sources_;
  std::uint32_t cpus_;
  Dispatcher& dispatcher_;
  HealthCheck& health_;
  Log& log_;
  Ended ended_;

  std::map<ImageId, Snapshot> snapshots_;
  std::uint64_t images_made_ = 0;
  wire::Payload catalog_;

  std::future<std::vector<Snapshot>> reading_;
  /// The images of the build that is loading, each with its catalog once that has arrived.
  std::map<ImageId, std::optional<Catalog>> pending_;
  Time deadline_{};
  /// When each entry came, the latest first.
  std::deque<std::pair<Time, std::string>> variants_in_use_;
};

}  // namespace callsign::worker
