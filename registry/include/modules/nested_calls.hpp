// What stands between an executor and the calls that its tasks make. The driver's library makes
// those calls, and the executor, which is not built on that library, only carries them.
#pragma once

#include "signature/signature.hpp"
#include "wire/messages.hpp"

#include <functional>
#include <memory>

namespace callsign {

/// An executor's way to the driver of the task that it is running.
class DriverLink {
 public:
  virtual ~DriverLink() = default;

  /// One thread at a time may call each of these two.
  virtual void send(const wire::Request& request) = 0;
  /// Empty if no reply comes within the limit.
  virtual std::optional<wire::Reply> receive(Duration limit) = 0;
  /// Whether the running task or method has been told to stop.
  virtual bool is_cancelled() = 0;
};

/// The calls that one task makes, or an actor in all its life. Any thread may use it.
class NestedCalls {
 public:
  virtual ~NestedCalls() = default;

  /// The reference or actor that has this position among the running call's handles.
  virtual Ref adopt(std::uint64_t position) = 0;
  /// Waits for the futures in a result, and puts their values in their places. With `may_forward`,
  /// a result that is one future may be left to the driver instead: then this returns false.
  virtual bool resolve(Value& result, const Signature& signature, bool may_forward) = 0;
  /// Carries out an operation of <callsign/operations.hpp>. Throws an Error.
  virtual Value serve(const Value& operation) = 0;
  /// For an actor, after its constructor and after each method.
  virtual void end_call() = 0;
  /// Nothing is sent after this, and the futures that are unfinished fail here.
  virtual void close() = 0;
};

/// An executor calls the first of these once, if any of its tasks needs it, and the second for
/// each such task.
using OpenNestedCalls = std::function<std::shared_ptr<NestedCalls>()>;
using ConnectNestedCalls = OpenNestedCalls (*)(std::shared_ptr<DriverLink> link);

/// In a call's inputs, a value with this tag stands for the handle at the position that it holds.
inline constexpr const char* handle_tag = "handle";

}  // namespace callsign
