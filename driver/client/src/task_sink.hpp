#pragma once

#include "future_services.hpp"

namespace callsign::driver {

/// Where a CallBuilder's calls go: to the driver's loop, or from a task to its driver. Any thread
/// may use it. These throw Cancelled once it is closed.
class TaskSink {
 public:
  virtual ~TaskSink() = default;

  /// For a call or a put.
  virtual std::shared_ptr<FutureState> make_future() = 0;
  virtual bool has_made(const FutureState& future) const = 0;
  /// `supervision` may be null, and is moved from.
  virtual void submit(TaskRequest&& request, wire::VariantName variant,
                      Supervision* supervision) = 0;
  /// Makes the future stand for the value. Without a name, it gets one that is unique.
  virtual void put(FutureState& future, wire::Payload value, wire::ObjectName name) = 0;

  /// The stored result of a cached call, if that is small and can be had at once.
  virtual wire::Payload cached_result(const PinnedFunction& /*function*/,
                                      const List& /*arguments*/) {
    return {};
  }

  /// Copies a large payload to where it is quickest to send from.
  virtual wire::Payload copy_to_send(const wire::Payload& payload) = 0;
  virtual bool shares_memory_with_workers() = 0;
};

}  // namespace callsign::driver
