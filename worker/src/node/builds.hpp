#pragma once

#include "node/dispatcher.hpp"
#include "node/health.hpp"
#include "node/log.hpp"
#include "node/sources.hpp"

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

  /// These two start a load, while none is under way. The second takes its snapshots on a thread,
  /// since compiling takes a while and the node must go on serving.
  void load(std::vector<Snapshot> snapshots);
  void load_from_disk();
  bool loading() const { return reading() || !pending_.empty(); }
  /// While this is so, the node has children, such as a compiler, that are not executors.
  bool reading() const { return reading_.valid(); }
  /// Waits briefly for the thread. Returns whether it is still at work.
  bool still_reading() const;

  /// Whether a load waits for this image's first executor.
  bool awaits(ImageId image) const;
  /// Throws BadMessage.
  void image_loaded(ImageId image, const wire::Payload& loaded);
  /// Ends the load. What was being served stays.
  void fail(const std::string& problem);
  /// Call every bounds::tick.
  void tick();

  const Snapshot& snapshot(ImageId image) const { return snapshots_.at(image); }
  void forget(ImageId image) { snapshots_.erase(image); }
  /// Of the build that is being served.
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
  /// The images of the build that is loading, with their catalogs as they come.
  std::map<ImageId, std::optional<Catalog>> pending_;
  Time deadline_{};
};

}  // namespace callsign::worker
