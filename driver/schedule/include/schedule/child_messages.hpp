// The details of a task's requests and of its driver's replies, as both ends write and read them.
// docs/protocol.md lists them. Each `decode` throws an Error for anything else.
#pragma once

#include "schedule/request.hpp"

namespace callsign::driver {

/// For wire::Request::Kind::submit. The task knows its futures, references and actors by numbers of
/// its own choosing.
struct ChildCall {
  struct Input {
    std::uint64_t number;
    wire::References::Found::As as;
  };

  std::string name;
  std::string fingerprint;
  std::string build;
  TaskOptions options{};
  wire::VariantName variant{};
  /// For a method, the number of its actor.
  std::uint64_t actor = 0;
  std::vector<Input> inputs{};

  wire::Payload encode() const;
  static ChildCall decode(const wire::Payload& details);
};

/// For the replies `result` and `stored`.
struct ChildRun {
  std::string worker;
  std::uint32_t attempt = 0;
  wire::RunFacts run{};

  wire::Payload encode() const;
  static ChildRun decode(const wire::Payload& details);
};

/// For the reply `failure`.
wire::Payload encode_cause(const Cause& cause);
Cause decode_cause(const wire::Payload& details);

}  // namespace callsign::driver
