#pragma once

#include "allocations.hpp"
#include "client/call.hpp"
#include "driver_loop.hpp"

#include <callsign/cluster.hpp>

namespace callsign::driver {

/// What the caller's own thread does for a call or a put: it checks and encodes the values, and
/// hands them to the loop. Any thread may use it. Driver describes these methods.
class CallBuilder {
 public:
  explicit CallBuilder(DriverLoop& loop) : loop_(loop) {}

  /// For a method, `actor` is the future of its actor's constructor.
  SubmittedCall call(const PinnedFunction& function, Arguments arguments,
                     const CallOptions& options, const CallMode& how,
                     const std::shared_ptr<FutureState>& actor);
  Ref put(const Value& value, bool by_content, bool must_copy);
  Value share(const Value& value, bool must_copy);
  Allocations& allocations() { return allocations_; }

 private:
  std::vector<ResultSlot> own_inputs(const wire::References& references) const;
  std::shared_ptr<FutureState> hold(wire::Payload payload, bool by_content,
                                    std::optional<Value> known);

  DriverLoop& loop_;
  std::atomic<std::uint64_t> tasks_made_ = 0;
  Allocations allocations_;
};

}  // namespace callsign::driver
