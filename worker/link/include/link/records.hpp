// What a node and its executors exchange. These are plain structs, so both sides must have the
// same `link_version`. A record's payloads follow it, unless they are large: then they are in
// segments, whose descriptors were sent on the socket first.
#pragma once

#include "link/ring.hpp"
#include "wire/messages.hpp"

namespace callsign::worker {

struct SharedArea {
  Ring orders;
  Ring reports;
  std::atomic<bool> draining;
  /// The executor is to exit, or is exiting. Either end may set it.
  std::atomic<bool> exiting;
  /// Counts the checkpoints and metrics that drivers have acknowledged.
  std::atomic<std::uint32_t> reports_acknowledged;
  /// Counts the reports with `left_output` that the node has read.
  std::atomic<std::uint32_t> outputs_read;
  /// The node adds to this before it reads the pipe of output unasked.
  std::atomic<std::uint32_t> pipe_reads;
  /// Which module the executor is loading, for the error if that kills it.
  std::atomic<std::uint32_t> loading_module;
};

/// An executor's descriptors. After these come a library and a source for each C++ module.
enum ExecutorDescriptor : int {
  setup_descriptor = 3,
  area_descriptor,
  executor_event_descriptor,
  node_event_descriptor,
  socket_descriptor,
  reply_descriptor,
  first_module_descriptor,
};

struct Order {
  /// The executor claims a queued order and the node revokes one, each by compare-and-swap. So
  /// after a crash the node knows exactly which task had started.
  enum class State : std::uint32_t { queued, started, revoked };

  std::atomic<State> state;
  std::atomic<bool> cancelled;
  std::uint32_t function;
  std::uint32_t attempt;
  std::uint32_t cpus;
  std::uint64_t argument_bytes;
  std::uint64_t checkpoint_bytes;
  std::uint64_t input_bytes;
  /// Describe StoredInputs. Their descriptors follow the large payloads', with the bundle's last.
  std::uint32_t stored_segments;
  bool bundle_is_in_ring;
  std::uint64_t bundle_bytes;
  /// Counts the items of a stream that its driver has read.
  std::atomic<std::uint64_t> items_taken;
  /// For a task with a memory limit: the executor's memory just before the function began, so that
  /// neither earlier tasks nor the compiler count against it. 0 until then. An actor's calls
  /// count from the start of its constructor.
  bool limits_memory;
  std::atomic<std::uint64_t> memory_at_start;
  /// The driver wants a `prepared` report once the kernel's variant is loaded.
  bool awaits_variant;
  /// As in wire::Call.
  std::uint32_t trial;
  std::uint32_t seed;
  /// A large result stays on this worker and may have to be recomputed, so it needs a checksum.
  bool stores_result;
  Duration grace;
  /// 0 and 1 outside a gang.
  std::uint32_t rank;
  std::uint32_t ranks;
  wire::CacheStep cache_step;
  /// The arguments are those of several rows of a map, of which this many are still to be claimed.
  /// The executor takes them one at a time, and the node takes back the rest by exchanging 0.
  bool is_run;
  std::atomic<std::int32_t> rows_left;
  /// The task has seen `cancelled`.
  std::atomic<bool> noticed = false;
  /// Set when the driver sends wire::Suspend.
  std::atomic<bool> suspended = false;
};

/// Every report but `ready` and `load_failed` is about the oldest unfinished order.
struct Report {
  enum class Kind : std::uint8_t {
    ready,
    load_failed,
    result,
    failure,
    handed_back,
    item,
    prepared,
    /// The payload is an entry for ExecutorSetup::variants_in_use.
    variant_in_use,
    metrics,
    checkpoint,
    folder_update,
    /// A wire::Request is one of these for its value, and then one `request` for its details. They
    /// may also come from an actor that has no order.
    request_value,
    request,
    /// The node makes this one itself, before a report that `ends_trial`.
    output,
    /// The node makes this one too, of the RowResults that it finds in a row.
    rows
  };

  Kind kind = Kind::ready;
  ErrorKind error = ErrorKind::task_failed;
  wire::RunFacts run{};
  /// The payload is LoadedModules, a message or a value.
  std::uint64_t payload_bytes = 0;
  Time started{};
  bool ends_trial = false;
  /// The pipe holds unread output. The executor starts no task until the node has read it, so the
  /// node knows which task printed it.
  bool left_output = false;
  /// In a failure, this many bytes of a wire::Failure's `exception` follow the message.
  std::uint32_t exception_bytes = 0;
  wire::Request::Kind request{};
  std::uint64_t request_number = 0;
  std::uint32_t rows = 0;

  bool is_last() const { return kind >= Kind::result && !is_interim(); }
  /// Whether the order keeps running after this report.
  bool is_interim() const { return kind >= Kind::item; }
};

/// Stands in place of a Report for a row that has only returned a small result, and whose run goes
/// on. After a Report of any kind, the executor claims no further row of that run.
struct RowResult {
  Report::Kind kind = Report::Kind::rows;
  std::uint32_t nanos = 0;
};

/// The bytes that a payload takes in the ring after its record. A large payload takes none.
constexpr std::size_t bytes_in_ring(std::uint64_t payload_bytes) {
  return payload_bytes > bounds::max_inline_bytes ? 0 : (payload_bytes + 7) / 8 * 8;
}

}  // namespace callsign::worker
