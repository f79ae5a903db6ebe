#pragma once

#include "schedule/request.hpp"

#include <deque>
#include <list>

namespace callsign::driver {

/// How a result was made: its task, and how far that has got through its attempts.
struct Lineage {
  TaskRequest request;
  std::uint32_t attempt;
  int failures;
};

/// Remembers how stored results were made, so that a lost one can be made again. Past its limits,
/// it forgets the oldest.
class LineageTable {
 public:
  /// An input of a remembered task. Unlike a ResultSlot, it keeps no object on any worker.
  struct Source {
    wire::Payload small_value;
    wire::ObjectName name;
  };

  struct Record {
    /// Without its slot and inputs.
    Lineage lineage;
    std::vector<Source> sources;
    std::uint64_t bytes;
    std::list<wire::ObjectName>::iterator place;
  };

  /// It adds to `changed` the objects that it may have stopped needing.
  explicit LineageTable(std::deque<wire::ObjectName>& changed) : changed_(changed) {}

  void remember(wire::ObjectName name, const Lineage& lineage);
  /// Null if there is none. Then `why_missing` completes "it can't be computed again: ...".
  const Record* find(wire::ObjectName name);
  const char* why_missing(wire::ObjectName name) { return entries_[name].why_missing; }
  /// Whether a remembered task takes this object as an input.
  bool is_input(wire::ObjectName name) { return entries_[name].dependents > 0; }
  /// Counts the object's record against the limits, with any value that is kept only for lineage.
  void account(wire::ObjectName name, std::uint64_t value_bytes);
  void erase(wire::ObjectName name);

 private:
  struct Entry {
    std::optional<Record> record{};
    const char* why_missing = "";
    std::size_t dependents = 0;
    std::uint64_t counted_bytes = 0;
  };

  void forget(Entry& entry);

  std::deque<wire::ObjectName>& changed_;
  std::map<wire::ObjectName, Entry> entries_;
  /// The objects that have a record, oldest first.
  std::list<wire::ObjectName> remembered_;
  std::uint64_t bytes_ = 0;
};

}  // namespace callsign::driver
