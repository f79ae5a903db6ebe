// What the scheduler is given, and where it leaves the outcome.
#pragma once

#include "files/folder_checkpoint.hpp"
#include "schedule/function_directory.hpp"
#include "schedule/result_cache.hpp"
#include "wire/messages.hpp"
#include "wire/value_codec.hpp"

#include <forward_list>
#include <set>

namespace callsign::driver {

/// Names one connection to a worker. A worker that comes back gets another.
enum class WorkerId : std::uint64_t {};

struct Cause {
  ErrorKind kind;
  std::string message;
  /// As in wire::Failure.
  std::string exception{};
};

/// What a task has come to, or what was put. Other tasks take these as inputs. The scheduler's
/// owner derives from it, so that it needs no table; only the scheduler's thread uses these fields.
struct Outcome : detail::Referent {
  enum class Phase : std::uint8_t { pending, small, stored, failed };

  /// A small value goes along with each call that takes it.
  wire::Payload small_value{};
  /// A stored one stays on workers for as long as some `use` of it lives.
  wire::ObjectName name{};
  std::shared_ptr<void> use{};
  /// The first in the chain of failures that led here.
  std::shared_ptr<const Cause> cause{};
  /// The newest first.
  std::forward_list<wire::TaskId> dependents{};
  /// Null unless a cached call makes it or waits for it.
  std::unique_ptr<CacheNote> note{};
  /// Last, so that a future's flags fit in the padding after it.
  Phase phase = Phase::pending;
};

using ResultSlot = std::shared_ptr<Outcome>;

/// Sets the options that `changes` gives, and leaves the rest. Throws BadOption.
void override_options(CallOptions& options, const CallOptions& changes);

/// CallOptions, with the defaults filled in.
struct TaskOptions {
  /// Throws BadOption if they don't suit the function.
  static TaskOptions from(const CallOptions& given, const PinnedFunction& function);

  int cpus = 1;
  int retries = 3;
  bool retry_exceptions = false;
  /// Only the caller will use the result, so it comes straight back however large it is.
  bool by_value = false;
  bool fresh_process = false;
  bool cache = false;
  /// For an actor with no whole CPU: the thousandths of one that it holds.
  std::uint32_t cpu_share = 0;
  /// In floats, since every pending task has these.
  std::optional<std::chrono::duration<float>> timeout{};
  std::optional<std::chrono::duration<float>> run_timeout{};
  Resources resources{};
  std::chrono::milliseconds grace = bounds::grace;
  /// A child that has none takes its parent's.
  std::optional<int> priority{};
  /// 0 unless it is a gang.
  int ranks = 0;
  int replicas = 1;
};

/// A reference or an actor that a task gets as such, to use in calls of its own.
struct Handle {
  /// Its place among the task's inputs.
  std::uint32_t input;
  ResultSlot slot;
  /// The task that builds the actor, or 0 for a reference.
  wire::TaskId actor;
};

/// Rows of a map that were submitted together. The scheduler's owner derives from it, and keeps a
/// task id for each row, counting up from that of the task that they come as.
struct RowGroup {
  /// The tasks that have its rows now. Only the scheduler's thread uses this.
  std::set<wire::TaskId> tasks;
};

/// The rows that a task stands for. Their arguments lie end to end, as in wire/rows.hpp.
struct RowRange {
  /// Null for a task that is submitted by itself.
  std::shared_ptr<RowGroup> group{};
  std::uint32_t first = 0;
  std::uint32_t count = 1;
};

struct TaskRequest {
  wire::TaskId id{};
  const PinnedFunction* function = nullptr;
  wire::Payload arguments;
  TaskOptions options;
  Time submitted_at{};
  ResultSlot slot;
  /// What the references in the arguments stand for.
  std::vector<ResultSlot> inputs{};
  /// For a method: the task that builds its actor.
  wire::TaskId actor{};
  ResultSlot actor_slot{};
  std::vector<Handle> handles{};
  RowRange rows{};

  // The scheduler sets the rest.

  /// For a method of a pool: the pool. `actor` is then the replica that has the call, if one has.
  wire::TaskId pool{};
  /// For a child: the task that submitted it, the one at the top that the program submitted, and
  /// how far below that it is. For rows, `root` is the task that their group came as.
  wire::TaskId parent{};
  wire::TaskId root{};
  std::uint32_t depth = 0;
  /// The scheduler made the slot, so its owner is told nothing about this task.
  bool is_internal = false;

  /// `builder` is the task whose slot that is, if it is passed as an actor.
  void add_input(ResultSlot input, wire::References::Found::As as, wire::TaskId builder);
};

/// Follows one task for whoever submitted it. It is called on the scheduler's thread.
class TaskListener {
 public:
  virtual ~TaskListener() = default;

  /// An attempt is about to go to the worker with this id. The listener may add to the call.
  virtual void sending(wire::Call& call, std::string_view worker) = 0;
  /// After these two, the task waits until `Scheduler::acknowledge` or a cancel. For a program,
  /// `folder` is the checkpoint, decoded.
  virtual void checkpointed(const wire::Attempt& attempt, wire::Payload checkpoint,
                            std::shared_ptr<const files::FolderCheckpoint> folder) = 0;
  virtual void reported(const wire::Attempt& attempt, wire::Payload metrics) = 0;
  /// The end of what an attempt printed.
  virtual void printed(const wire::Attempt& attempt, wire::Payload text) = 0;

  /// The task, or one below it, is about to start a child that may run only once.
  virtual void may_not_repeat() {}

  /// What `sending` adds that the result may depend on.
  virtual std::string cache_setting() const { return ""; }
  /// False if the submitter needs more of the task than its result, as a cache would give it.
  virtual bool may_be_cached() const { return true; }
};

/// For a task whose submitter keeps its reports and checkpoints, as a sweep does.
struct Supervision {
  /// It is kept until no worker has the task.
  std::shared_ptr<TaskListener> listener;
  /// What an earlier driver's attempts have left.
  std::uint32_t attempts = 0;
  wire::Payload checkpoint{};
};

/// The workers that could run some kind of task.
struct Room {
  std::uint64_t workers = 0;
  /// How many such tasks they could run at once, if they had nothing else.
  std::uint64_t slots = 0;
};

Seconds worker_wait_of(const DriverOptions& options);

}  // namespace callsign::driver
