#pragma once

#include "client/future_state.hpp"

namespace callsign::driver {

/// How a call is made.
struct CallMode {
  enum class As { call, stream, actor };

  As as = As::call;
  /// Only the caller will use the result.
  bool by_value = false;
  /// The arguments' tensors may change once the call returns.
  bool must_copy = false;
  /// For a method.
  const Actor* actor = nullptr;
  /// For a task whose submitter follows it, as a sweep does. It is moved from.
  Supervision* supervision = nullptr;
  /// The arguments are as `arrange_arguments` returns them.
  bool is_arranged = false;
};

struct SubmittedCall {
  std::shared_ptr<FutureState> state;
  std::uint64_t argument_bytes;
};

}  // namespace callsign::driver
