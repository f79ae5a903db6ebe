#pragma once

#include "allocations.hpp"
#include "client/call.hpp"
#include "task_sink.hpp"

#include <callsign/cluster.hpp>

namespace callsign::driver {

/// What the caller's own thread does for a call or a put: it checks and encodes the values, and
/// hands them on. Any thread may use it. Driver describes these methods.
class CallBuilder {
 public:
  struct Encoded {
    wire::Payload arguments;
    wire::References references;
    wire::VariantName variant{};
  };

  explicit CallBuilder(TaskSink& sink) : sink_(sink) {}

  /// For a method, `actor` is the future of its actor's constructor.
  SubmittedCall call(const PinnedFunction& function, Arguments arguments,
                     const CallOptions& options, const CallMode& how,
                     const std::shared_ptr<FutureState>& actor);
  /// The two halves of `call`, for a plain function that is not cached. The first leaves `row`
  /// empty, but with its capacity.
  Encoded encode_row(const PinnedFunction& function, Arguments& row, bool must_copy);
  SubmittedCall submit(const PinnedFunction& function, Encoded encoded, TaskOptions options,
                       const CallMode& how, const std::shared_ptr<FutureState>& actor);
  /// For a call that another driver will make.
  List resolved(const PinnedFunction& function, Arguments arguments) const;
  Ref put(const Value& value, bool by_content, bool must_copy);
  Value share(const Value& value, bool must_copy);
  /// Throws NotData if another cluster made it.
  std::shared_ptr<FutureState> future_of(detail::Referent& referent) const;
  Allocations& allocations() { return allocations_; }

 private:
  Encoded encode(const Value& values, bool must_copy);
  std::shared_ptr<FutureState> settled_with(const PinnedFunction& function,
                                            const wire::Payload& cached);
  std::shared_ptr<FutureState> hold(wire::Payload payload, bool by_content,
                                    std::optional<Value> known);

  TaskSink& sink_;
  Allocations allocations_;
};

}  // namespace callsign::driver
