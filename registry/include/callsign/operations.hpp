// The operations on a task's cluster, as they cross the module ABI. nested.hpp includes this.
#pragma once

#include <callsign/call_options.hpp>
#include <callsign/value.hpp>

namespace callsign::detail {

/// What a module asks of abi::Host::use_cluster: a tuple of one of these and its operands. The
/// numbering is part of the module ABI.
enum class Operation : std::uint8_t {
  /// These four take a name, the arguments by position and by name, the options, and an actor or
  /// none. They give a Ref, except that `actor` gives the actor.
  submit,
  submit_by_value,
  stream,
  actor,
  /// These two take a value.
  put,
  share,
  /// These take a Ref or an actor.
  get,
  cancel,
  next_item,
  release,
  /// This takes a list of Refs, and seconds or none. It gives a position, or none.
  wait_any
};

/// Options cross the ABI as a dict of those that are set, with times in seconds.
inline Value options_value(const CallOptions& options) {
  Dict dict{{"resources", to_value(options.resources)}};
  for_each_option([&](const char* name, auto member) {
    if (const auto& option = options.*member) {
      if constexpr (requires { option->count(); }) {
        dict.set(name, option->count());
      } else {
        dict.set(name, *option);
      }
    }
  });
  return dict;
}

inline CallOptions options_from(const Value& value) {
  const auto dict = value.as<Dict>();
  CallOptions options{.resources = dict.at("resources").as<std::map<std::string, double>>()};
  for_each_option([&]<class T>(const char* name, std::optional<T> CallOptions::*member) {
    if (const Value* given = dict.find(name)) {
      options.*member = T(given->as<std::conditional_t<std::is_same_v<T, Seconds>, double, T>>());
    }
  });
  return options;
}

}  // namespace callsign::detail
