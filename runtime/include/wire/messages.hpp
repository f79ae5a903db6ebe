// The protocol's messages as plain structs. schemas/protocol.capnp says what each field means.
#pragma once

#include "resources.hpp"
#include "wire/payload.hpp"

#include <callsign/error.hpp>

#include <cstdint>
#include <optional>
#include <string>
#include <tuple>
#include <variant>

namespace callsign::wire {

inline constexpr std::uint32_t oldest_protocol = 4;
inline constexpr std::uint32_t newest_protocol = 4;

enum class TaskId : std::uint64_t {};
enum class VariantName : std::uint64_t { none };
enum class KernelOrigin : std::uint8_t { none, compiled, disk, memory };

struct Attempt {
  TaskId task{};
  std::uint32_t number = 0;

  friend bool operator==(const Attempt&, const Attempt&) = default;
};

struct ObjectName {
  std::uint64_t high = 0;
  std::uint64_t low = 0;

  explicit operator bool() const { return high != 0 || low != 0; }
  friend bool operator==(const ObjectName&, const ObjectName&) = default;
  friend bool operator<(const ObjectName& a, const ObjectName& b) {
    return a.high != b.high ? a.high < b.high : a.low < b.low;
  }
};

ObjectName name_by_content(const Payload& payload);

struct Hello {
  std::uint32_t oldest_version = oldest_protocol;
  std::uint32_t newest_version = newest_protocol;
  std::string driver;
  bool is_worker = false;
  bool is_observer = false;
  bool wants_output = false;
  bool wants_timings = false;
};

struct Goodbye {
  ErrorKind kind = ErrorKind::worker_lost;
  std::string reason;
  bool drained = false;
};

struct Load {
  std::uint32_t others_cpus = 0;
  std::uint32_t busy_cpus = 0;
  std::uint32_t queued = 0;
  std::uint32_t drivers = 0;
  std::uint64_t finished = 0;
  Resources others_resources{};
  std::uint32_t objects = 0;
  std::uint64_t stored_bytes = 0;
  std::uint64_t spilled_bytes = 0;
  std::uint64_t bytes_from_peers = 0;
  std::uint32_t actors_cpus = 0;
  Resources actors_resources{};
  std::uint32_t actors_cpu_share = 0;
  std::uint32_t stalled_cpus = 0;
  std::uint32_t stalled_cpu_share = 0;
  Resources stalled_resources{};

  friend bool operator==(const Load&, const Load&) = default;
};

/// What a worker can take from one driver.
struct Capacity {
  std::uint32_t cpus = 0;
  std::uint32_t max_calls = 0;
  std::uint64_t credit_bytes = 0;
  std::uint64_t max_payload_bytes = 0;
  Resources resources{};

  /// Whether a driver with `calls` unanswered calls, totalling `bytes`, may send `more_bytes`.
  bool admits(std::size_t calls, std::uint64_t bytes, std::uint64_t more_bytes) const {
    return calls < max_calls && (calls <= cpus || bytes == 0 || bytes + more_bytes <= credit_bytes);
  }
};

struct Health {
  std::string version{};
  std::string compiler{};
  std::string problems{};
  std::string edited{};
};

/// Where a session may connect for its large payloads. The token is empty if it may not.
struct BulkOffer {
  std::string token{};
  std::uint16_t port = 0;
  std::uint16_t main_port = 0;
};

struct Welcome {
  std::uint32_t version = newest_protocol;
  std::string worker;
  std::string host;
  std::uint32_t pid = 0;
  Capacity capacity;
  Payload catalog;
  Load load;
  std::vector<VariantName> variants{};
  Health health{};
  BulkOffer bulk{};
};

/// Orders gangs by age, the same way at every worker.
struct GangAge {
  std::uint64_t nanos = 0;
  std::uint64_t driver = 0;
  TaskId task{};

  friend bool operator<(const GangAge& a, const GangAge& b) {
    return std::tie(a.nanos, a.driver, a.task) < std::tie(b.nanos, b.driver, b.task);
  }
};

struct Rank {
  GangAge gang{};
  std::uint32_t rank = 0;
  std::uint32_t ranks = 1;
  std::uint32_t local_rank = 0;
  std::uint32_t local_ranks = 1;
  std::uint32_t host_rank = 0;
  std::string master_host{};
  /// 0 in a call that only reserves a place.
  std::uint16_t master_port = 0;
  std::string own_host{};
  std::string host_gpus{};
};

enum class CacheStep : std::uint8_t { none, probe, run };

struct Call {
  Attempt attempt;
  std::uint32_t function = 0;
  Payload arguments;
  Payload checkpoint;
  std::uint32_t cpus = 1;
  std::chrono::milliseconds run_timeout{0};
  Resources resources{};
  Payload inputs{};
  std::vector<ObjectName> stored{};
  ObjectName result_name{};
  TaskId actor{};
  VariantName variant{};
  std::uint32_t trial = 0;
  std::uint32_t seed = 0;
  std::chrono::milliseconds grace = bounds::grace;
  std::uint32_t cpu_share = 0;
  bool fresh_process = false;
  CacheStep cache_step = CacheStep::none;
  TaskId parent{};
  std::uint32_t depth = 0;
  /// 0 unless it is a run.
  std::uint32_t rows = 0;
  std::uint32_t rows_done = 0;
  std::shared_ptr<const Rank> rank{};

  /// The task's number as people see it: a rank has its gang's, and each row of a run has its own.
  std::uint64_t shown_number() const {
    return static_cast<std::uint64_t>(rank ? rank->gang.task : attempt.task) + rows_done;
  }

  std::uint64_t payload_bytes() const {
    return arguments.size() + checkpoint.size() + inputs.size();
  }
};

struct RunFacts {
  Duration time{0};
  Duration kernel_time{0};
  KernelOrigin kernel = KernelOrigin::none;
  bool arguments_free = false;
  /// Only a driver sets this, for a result that no task ran for.
  bool is_cached = false;
  /// The checksum of a large result that may be stored; otherwise 0.
  std::uint64_t checksum = 0;
  std::uint64_t witness = 0;
};

struct Result {
  Attempt attempt;
  Payload value;
  RunFacts run;
  std::uint64_t stored_bytes = 0;
};

struct RunProgress {
  Attempt attempt;
  std::uint32_t done = 0;
  std::uint32_t kept = 1;
  Payload value{};
  Duration time{0};
};

/// In a failure's message, what the task printed comes after this.
inline constexpr std::string_view output_heading = "\nits last output:\n";

struct Failure {
  Attempt attempt;
  ErrorKind kind = ErrorKind::task_failed;
  std::string message;
  std::string exception{};
};

struct Lingering {
  Attempt attempt;
  ErrorKind kind = ErrorKind::cancelled;
  std::string message;
  bool freed_cpus = false;
  bool noticed = false;
};

struct Returned {
  Attempt attempt;
  bool started = false;
};

struct Checkpoint {
  Attempt attempt;
  Payload value;
  bool is_folder_update = false;
};

struct Item {
  Attempt attempt;
  Payload value;
};

struct Metrics {
  Attempt attempt;
  Payload value;
};

struct Output {
  Attempt attempt;
  Payload value;
};

struct Request {
  enum class Kind : std::uint8_t {
    submit,
    put,
    adopt,
    fetch,
    cancel,
    taken,
    drop,
    forward,
    look_up,
    count_cpus,
    want,
    waiting
  };

  Kind kind = Kind::submit;
  std::uint64_t number = 0;
  Payload details{};
  Payload value{};
  Attempt attempt{};
  TaskId caller{};
};

struct Reply {
  enum class Kind : std::uint8_t { result, stored, failure, item, metrics, answer };

  Kind kind = Kind::result;
  std::uint64_t number = 0;
  Payload details{};
  Payload value{};
  ObjectName object{};
  Attempt attempt{};
};

struct Stalled {
  Attempt attempt;
  bool is_stalled = false;
};

struct Reserved {
  Attempt attempt;
  std::uint16_t port = 0;
  std::string gpus{};
};

struct GangStep {
  enum class Step : std::uint8_t { renew, commit, abort };

  Attempt attempt;
  Step step = Step::renew;
};

struct Hold {
  ObjectName name;
  std::string source{};
};

struct Holding {
  ObjectName name;
  bool held = false;
  std::string problem{};
  bool is_arriving = false;
};

struct Object {
  ObjectName name;
  Payload value;
  bool found = true;
};

struct Fetch {
  ObjectName name;
};
struct Release {
  ObjectName name;
};

/// A message that only names an attempt. `Tag` tells the kinds apart.
template <class Tag>
struct AboutAttempt {
  Attempt attempt;
};
using Taken = AboutAttempt<struct TakenTag>;
using Started = AboutAttempt<struct StartedTag>;
using Prepared = AboutAttempt<struct PreparedTag>;
using Recall = AboutAttempt<struct RecallTag>;
using RecallRefused = AboutAttempt<struct RecallRefusedTag>;
using Cancel = AboutAttempt<struct CancelTag>;
using Suspend = AboutAttempt<struct SuspendTag>;
using Acknowledged = AboutAttempt<struct AcknowledgedTag>;

struct Draining {};
struct Shutdown {};
struct Reload {};

struct Reloaded {
  std::string problem;
  Payload catalog;
};

struct Printed {
  std::string task;
  std::string lines;
};

struct Timing {
  Attempt attempt;
  std::uint64_t executor = 0;
  Time arrived{};
  Time started{};
  RunFacts run{};
};

struct Backlog {
  Payload value;
};

struct Question {
  std::uint64_t number = 0;
  /// With neither of these, the question asks for the worker's status.
  std::optional<std::uint64_t> log_from{};
  /// A question about jobs.
  Payload value{};
};

struct Answer {
  std::uint64_t number = 0;
  Payload value;
};

using Message =
    std::variant<Hello, Goodbye, Welcome, Call, Result, Failure, Returned, Recall, RecallRefused,
                 Cancel, Checkpoint, Acknowledged, Load, Draining, Shutdown, Reload, Reloaded, Item,
                 Taken, Started, Hold, Holding, Fetch, Object, Release, Prepared, Metrics, Output,
                 Printed, Timing, Backlog, Question, Answer, Lingering, Suspend, Request, Reply,
                 Stalled, Reserved, GangStep, RunProgress>;

/// Calls `visit` on each payload of a message, in the order in which they are sent. Apart from a
/// Call's, they are named `details`, `value` or `catalog`.
template <class AnyMessage, class Visit>
void for_each_payload(AnyMessage& message, const Visit& visit) {
  if (auto* call = std::get_if<Call>(&message)) {
    visit(call->arguments);
    visit(call->checkpoint);
    visit(call->inputs);
    return;
  }
  const auto visit_only = [&](auto& fields) {
    if constexpr (requires { fields.details; }) {
      visit(fields.details);
    }
    if constexpr (requires { fields.value; }) {
      visit(fields.value);
    } else if constexpr (requires { fields.catalog; }) {
      visit(fields.catalog);
    }
  };
  std::visit(visit_only, message);
}

}  // namespace callsign::wire
