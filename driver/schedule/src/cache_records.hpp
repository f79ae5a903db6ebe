// What the scheduler keeps for calls whose results are cached.
#pragma once

#include "schedule/request.hpp"

#include <unordered_map>

namespace callsign::driver::schedule {

/// What the tasks below a cached call have used, which its own key doesn't cover.
struct CalleeLog {
  /// A witness of 0 is of a function that can't be cached.
  Callees functions{};
  /// The paths that cached calls among them were given.
  std::set<std::string> paths{};

  void include(const CalleeLog& other) {
    functions.insert(other.functions.begin(), other.functions.end());
    paths.insert(other.paths.begin(), other.paths.end());
  }
};

struct CachedCall {
  enum class Phase : std::uint8_t {
    /// Until each input has its value or its summary.
    gathering,
    /// Until the ResultCache answers.
    asking,
    /// Until a worker has digested the files behind its paths.
    probing,
    /// Its large result is found, and is read only once something wants it. Until then, the task
    /// stays, to run if the entry proves damaged.
    dormant,
    /// Until an identical call ends.
    following,
    running,
    /// It has run, and settles once the entry is written.
    storing,
    done
  };

  Phase phase = Phase::gathering;
  std::size_t inputs_gathered = 0;
  CallKey key{};
  /// Its large inputs, and the digest of each that is in the key. One that was only found may have
  /// to be made again, and then may differ.
  std::vector<std::pair<ResultSlot, std::string>> keyed_inputs{};
  /// The key's digest, once it has missed. Empty if the result is not to be stored.
  std::string entry{};
  /// The outcome of its probe, or of the call that it follows.
  ResultSlot awaited{};
  std::shared_ptr<CalleeLog> log = std::make_shared<CalleeLog>();

  /// Whether it has yet to be let through to a worker, or to be given a result.
  bool is_held() const { return phase < Phase::running; }
};

struct CacheTable {
  /// The call that runs for each entry.
  std::unordered_map<std::string, wire::TaskId> leaders{};
  std::set<wire::TaskId> dormant{};
  /// The inputs that are being summarized, by ticket.
  std::map<std::uint64_t, ResultSlot> summarizing{};
  std::uint64_t tickets = 0;

  void forget(wire::TaskId id, const CachedCall& call) {
    dormant.erase(id);
    if (const auto leader = leaders.find(call.entry);
        leader != leaders.end() && leader->second == id) {
      leaders.erase(leader);
    }
  }
};

}  // namespace callsign::driver::schedule
