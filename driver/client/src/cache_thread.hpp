#pragma once

#include "client/result_store.hpp"
#include "loop_services.hpp"
#include "os/background.hpp"

namespace callsign::driver {

/// A driver's ResultCache. Its thread starts with the first cached call.
class CacheThread final : public ResultCache {
 public:
  CacheThread(std::shared_ptr<LoopServices> services, const DriverOptions& options);

  /// The short way to a small result, on the caller's thread. Empty unless the call is a hit that
  /// needs no worker to confirm it.
  wire::Payload find_at_once(const PinnedFunction& function, const List& arguments) const;

  // Only the thread that has the loop's lock may call these.
  void look_up(wire::TaskId task, Query query) override;
  void summarize(std::uint64_t ticket, wire::Payload value) override;
  void store(wire::TaskId task, CallKey key, Callees callees, wire::Payload value) override;
  void missed(const std::string& function, const std::string& reason) override;
  void declined(const std::string& function, const std::string& reason) override;

 private:
  struct Shared;

  void post(std::function<void()> job);

  std::shared_ptr<Shared> shared_;
  std::optional<os::BackgroundThread> thread_;
};

}  // namespace callsign::driver
