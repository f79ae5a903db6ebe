// What the scheduler is given, and where it leaves the outcome.
#pragma once

#include "files/folder_checkpoint.hpp"
#include "scheduler/roster.hpp"
#include "wire/messages.hpp"
#include "wire/value_codec.hpp"

#include <forward_list>

namespace callsign::driver {

/// Names one connection to a worker. A worker that comes back gets another.
enum class WorkerId : std::uint64_t {};

struct Cause {
  ErrorKind kind;
  std::string message;
};

/// What a task has come to, or what was put. Other tasks take these as inputs. The scheduler's
/// owner derives from it, so that it needs no table; only the scheduler's thread uses these fields.
struct Outcome : detail::Referent {
  enum class Phase : std::uint8_t { pending, small, stored, failed };

  Phase phase = Phase::pending;
  /// A small value goes along with each call that takes it.
  wire::Payload small_value{};
  /// A stored one stays on workers for as long as some `use` of it lives.
  wire::ObjectName name{};
  std::shared_ptr<void> use{};
  /// The first in the chain of failures that led here.
  std::shared_ptr<const Cause> cause{};
  /// The newest first.
  std::forward_list<wire::TaskId> dependents{};
};

using Receipt = std::shared_ptr<Outcome>;

/// CallOptions, with the defaults filled in.
struct TaskOptions {
  static TaskOptions from(const CallOptions& given, const PinnedFunction& function);

  int cpus = 1;
  int retries = 3;
  bool retry_exceptions = false;
  /// Only the caller will use the result, so it comes straight back however large it is.
  bool by_value = false;
  std::optional<Seconds> timeout{};
  std::optional<Seconds> run_timeout{};
  Resources resources{};
  std::chrono::milliseconds grace = bounds::grace;
};

struct TaskRequest {
  wire::TaskId id{};
  const PinnedFunction* function = nullptr;
  wire::Payload arguments;
  TaskOptions options;
  Time submitted_at{};
  Receipt receipt;
  /// What the references in the arguments stand for.
  std::vector<Receipt> inputs{};
  /// For a method: the task that builds its actor.
  wire::TaskId actor{};
  Receipt actor_receipt{};
};

/// What makes a task a trial of a sweep.
struct TrialOrder {
  struct News {
    /// After a checkpoint or metrics, the task waits until `Scheduler::acknowledge` or a cancel.
    /// With `sent`, the payload is the worker's id.
    enum class Kind : std::uint8_t { sent, checkpoint, metrics, output };

    Kind kind;
    wire::Attempt attempt;
    wire::Payload payload;
    /// A program's checkpoint, as the payload has it.
    std::shared_ptr<const files::FolderCheckpoint> folder{};
  };

  std::uint32_t number = 0;
  std::uint32_t seed = 0;
  /// What an earlier driver's attempts have left.
  std::uint32_t attempts = 0;
  wire::Payload checkpoint{};
  /// It is kept until no worker has the task.
  std::function<void(News&&)> hear{};
};

/// Gives the user a notice.
void tell(const DriverOptions& options, const std::string& text);

/// Rounds up, and stays clear of overflow.
Duration to_duration(Seconds seconds);
Seconds worker_wait_of(const DriverOptions& options);

}  // namespace callsign::driver
