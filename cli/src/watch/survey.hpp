#pragma once

#include "commands/target.hpp"
#include "tally.hpp"

namespace callsign::cli {

/// A connection that only asks questions. No worker need answer yet.
std::shared_ptr<detail::Core> observe(const Target& target);

/// What a cluster is doing, by its workers' accounts. docs/protocol.md has the dicts' keys.
struct Survey {
  static Survey take(detail::Core& observer);

  /// All but the tallies.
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

/// Of one that doesn't, a survey knows only where it is and its "problem".
bool answers(const Value& worker);

}  // namespace callsign::cli
