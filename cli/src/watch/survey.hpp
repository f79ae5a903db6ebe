#pragma once

#include "client/observer.hpp"
#include "commands/target.hpp"
#include "tally.hpp"

namespace callsign::cli {

/// Opens an observer's connection, which only asks questions. Succeeds even if no worker answers.
std::unique_ptr<driver::Observer> observe(const Target& target);

/// What a cluster is doing, as its workers report it. docs/protocol.md lists the dicts' keys.
struct Survey {
  static Survey take(driver::Observer& observer);

  /// Returns everything except the tallies.
  Dict as_dict() const;
  std::uint64_t waiting_tasks() const;

  List workers;
  List running;
  List waiting;
  /// The newest first.
  List failures;
  /// By worker, and then by function.
  std::map<std::string, std::map<std::string, Tally>> tallies;
};

/// Whether a worker answered. If not, the survey has only its identity, address and "problem".
bool answers(const Value& worker);

}  // namespace callsign::cli
