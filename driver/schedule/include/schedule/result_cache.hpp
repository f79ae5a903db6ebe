// What the scheduler asks of the thread that reads and writes cached results.
#pragma once

#include "signature/catalog.hpp"
#include "value_summary.hpp"
#include "wire/messages.hpp"

namespace callsign::driver {

/// Everything that a call's result depends on.
struct CallKey {
  std::shared_ptr<const Signature> signature{};
  ResultKeys function{};
  /// The trial and the number of ranks, for a call that has either.
  std::string setting{};
  /// A digest for each, and what they hold in all.
  std::vector<std::string> arguments{};
  ValueSummary held{};
  /// The digest of the files behind its paths, as a worker sees them.
  std::string files{};

  /// Returns false, and sets nothing of use, if some argument is an unknown reference.
  bool set_arguments(const List& values);
  bool lacks_files() const {
    return files.empty() && (!held.paths.empty() || function.has_default_paths);
  }
  /// The name of its entry.
  std::string digest() const;
};

/// Maps each function that a call has used, besides its own, to the witness of its keys.
using Callees = std::map<std::string, std::uint64_t>;

/// Does the hashing and the I/O. It answers each request later, in order, by the Scheduler's method
/// that is named here.
class ResultCache {
 public:
  /// A small value, or else the summary of a large one.
  struct Input {
    wire::Payload value;
    std::shared_ptr<const ValueSummary> summary;
  };

  struct Query {
    CallKey key;
    /// Empty once the key has its arguments.
    wire::Payload arguments{};
    std::vector<Input> inputs{};
    /// Whether to read a large result, and not only to find it.
    bool is_wanted = false;
  };

  struct Finding {
    enum class Kind : std::uint8_t { unkeyed, needs_files, miss, found, hit };

    Kind kind;
    CallKey key{};
    /// For the last two. Only a hit has the value.
    std::shared_ptr<const ValueSummary> summary{};
    Callees callees{};
    wire::Payload value{};
    /// For a miss, if the driver explains them.
    std::string reason{};
  };

  virtual ~ResultCache() = default;

  /// `looked_up`.
  virtual void look_up(wire::TaskId task, Query query) = 0;
  /// `summarized`.
  virtual void summarize(std::uint64_t ticket, wire::Payload value) = 0;
  /// `stored`, whether or not that worked.
  virtual void store(wire::TaskId task, CallKey key, Callees callees, wire::Payload value) = 0;
  /// These two need no answer. They say why a call runs, and why its result won't be stored.
  virtual void missed(const std::string& function, const std::string& reason) = 0;
  virtual void declined(const std::string& function, const std::string& reason) = 0;
};

/// What the scheduler knows of an outcome that a cached call makes or takes.
struct CacheNote {
  enum class Want : std::uint8_t { none, by_task, by_reader };

  /// The cached call that makes it, or 0.
  wire::TaskId maker{};
  Want want = Want::none;
  bool is_being_summarized = false;
  /// It was made from other inputs or files than its key says, so no identical call may share it.
  bool is_off_key = false;
  /// Known early for a result that is found and not yet read.
  std::shared_ptr<const ValueSummary> summary{};
  /// The cached calls that wait for its summary or its end.
  std::vector<wire::TaskId> waiters{};
  /// The name of its entry, if it was never read before the cluster closed.
  std::string unread_entry{};
};

}  // namespace callsign::driver
