#pragma once

#include "bounds.hpp"
#include "files/checkpoint.hpp"

#include <callsign/value.hpp>

#include <functional>
#include <map>
#include <memory>
#include <optional>

namespace callsign {

class NestedCalls;

using Metrics = std::map<std::string, double>;

/// What an executor offers to the task that it is running, whatever the task's language.
class TaskContext {
 public:
  virtual ~TaskContext() = default;

  virtual std::uint32_t attempt() const = 0;
  virtual std::uint32_t cpus() const = 0;
  virtual std::optional<std::uint32_t> trial() const { return std::nullopt; }
  virtual std::uint32_t seed() const { return 0; }
  virtual std::uint32_t rank() const { return 0; }
  virtual std::uint32_t ranks() const { return 1; }
  /// Throws BadOption if this process can make no calls.
  virtual std::shared_ptr<NestedCalls> nested_calls() {
    throw BadOption("only a task that a worker runs has a cluster");
  }
  /// The time between cancelling the task and killing it.
  virtual Duration grace() const { return bounds::grace; }
  /// If `elements` are those of a tensor in a stored object, returns a name that stands for their
  /// contents for ever. Otherwise it is empty.
  virtual std::string name_of(const void* /*elements*/) const { return ""; }
  virtual bool cancelled() const = 0;
  virtual bool draining() const = 0;

  /// Returns once the driver holds the checkpoint, or the task is cancelled. A trial that is ended
  /// at this checkpoint, as in population training, gets Cancelled.
  virtual void checkpoint(files::Checkpoint saved) = 0;
  /// Like `checkpoint`, for a program. `update` is a FolderCheckpoint without the driver's pieces.
  virtual void checkpoint_folder(const Value& /*update*/) {}
  virtual std::optional<files::Checkpoint> restore() const = 0;
  /// Blocks like `checkpoint`. `step` may be abi::next_step. Throws LimitExceeded or NotData, or
  /// Cancelled if the task was already cancelled at its previous report.
  virtual void report(Index step, const Metrics& metrics) = 0;
  /// For a trial of a sweep: tells its driver what docs/protocol.md calls a note. Blocks like
  /// `checkpoint`. Throws LimitExceeded or NotData.
  virtual void note(const Dict& /*fields*/) {}

  /// Returns once there is room for the next item. Throws Cancelled, or SignatureMismatch.
  virtual void yield(Value item) = 0;

  virtual void parallel_for(Index count, Index grain,
                            const std::function<void(Index, Index)>& body) = 0;
};

/// Thrown out of a call whose task handed back, because its worker or its sweep is stopping.
struct TaskHandedBack {};

}  // namespace callsign
