// The limits and default times that users can meet. docs/reliability.md repeats the limits.
#pragma once

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <cstdint>

namespace callsign {

using Clock = std::chrono::steady_clock;
using Time = Clock::time_point;
using Duration = Clock::duration;

/// Rounds up, and stays clear of overflow.
inline Duration to_duration(std::chrono::duration<double> time) {
  constexpr decltype(time) longest = std::chrono::years(50);
  return time.count() > 0 ? std::chrono::ceil<Duration>(std::min(time, longest)) : Duration(0);
}

inline constexpr std::size_t kibibyte = 1024;
inline constexpr std::size_t mebibyte = 1024 * kibibyte;

namespace bounds {

// Values.
inline constexpr int max_nesting = 64;
inline constexpr std::size_t max_items = 4 * mebibyte;
inline constexpr std::size_t max_signature_bytes = 16 * kibibyte;
inline constexpr std::size_t max_text_file_bytes = 16 * mebibyte;

// Files.
inline constexpr std::size_t max_safetensors_header_bytes = 100'000'000;  // The format's own.
inline constexpr std::size_t max_rows_file_bytes = 256 * mebibyte;

// Connections.
inline constexpr std::size_t max_frame_bytes = 2 * mebibyte;
inline constexpr std::size_t max_inline_bytes = 64 * kibibyte;
inline constexpr std::size_t chunk_bytes = mebibyte;
inline constexpr std::size_t window_bytes = 8 * mebibyte;
inline constexpr std::size_t max_error_bytes = 32 * kibibyte;
inline constexpr std::size_t max_exception_bytes = 512 * kibibyte;
inline constexpr std::size_t max_drivers = 1024;
/// Limits on connections that have not yet proved the key: their number, and the bytes each sends.
inline constexpr std::size_t max_handshakes = 256;
inline constexpr std::size_t max_handshake_bytes = 4 * kibibyte;
inline constexpr std::size_t max_bulk_handshakes = 64;
inline constexpr std::size_t max_alternative_addresses = 8;

// What one driver may have waiting at one worker.
inline constexpr std::uint32_t max_calls_per_cpu = 1024;
inline constexpr std::size_t credit_bytes = 64 * mebibyte;
inline constexpr std::size_t max_unsent_result_bytes = 64 * mebibyte;

// Runs of a map's rows: one row's arguments or result, and all the arguments of a run.
inline constexpr std::size_t max_packed_row_bytes = 4 * kibibyte;
inline constexpr std::size_t max_run_bytes = 32 * kibibyte;

// Objects.
inline constexpr std::size_t max_inlined_put_bytes = 4 * kibibyte;
inline constexpr std::size_t max_stored_inputs = 65536;
/// Objects with a file of their own. Each takes a descriptor and a mapping.
inline constexpr std::size_t max_mapped_objects = 32768;
inline constexpr std::size_t max_transfers = 2 * max_stored_inputs;
inline constexpr std::size_t max_history_bytes = 1024 * mebibyte;
inline constexpr std::size_t max_history_tasks = 100'000;
inline constexpr std::size_t max_rescued_bytes = 1024 * mebibyte;
inline constexpr std::size_t max_unread_result_bytes = 256 * mebibyte;
/// From this size, a worker passes an object on while it is still arriving, and to one worker only.
inline constexpr std::size_t least_relayed_bytes = 4 * mebibyte;
inline constexpr std::size_t max_reused_segments = 64;
inline constexpr std::size_t max_reused_bytes = 1024 * mebibyte;

// How far a stream may run ahead of the driver that reads it.
inline constexpr std::uint32_t max_untaken_items = 64;
inline constexpr std::size_t max_untaken_bytes = 16 * mebibyte;

// Nested tasks, gangs and pools.
/// How many tasks above one may be running or waiting. Each has a process.
inline constexpr std::uint32_t max_waiting_ancestors = 256;
/// At a worker, for each CPU: tasks of one function and depth that have waited for children.
inline constexpr std::uint32_t max_parents_per_cpu = 2;
/// The same, while nothing else can run.
inline constexpr std::uint32_t max_stuck_parents_per_cpu = 64;
inline constexpr int max_ranks = 4096;
inline constexpr int max_replicas = 4096;

// Workers.
inline constexpr std::size_t max_resource_kinds = 64;
inline constexpr std::size_t max_resource_name_bytes = 64;
inline constexpr std::uint32_t max_gpus = 1024;
inline constexpr std::uint32_t max_cpus = 4096;
inline constexpr int max_load_failures = 3;
inline constexpr std::size_t max_builds_per_driver = 16;
inline constexpr std::size_t max_waiting_reloads = 1024;
inline constexpr std::size_t stderr_tail_bytes = 4 * kibibyte;
inline constexpr std::size_t max_log_bytes = 16 * mebibyte;
inline constexpr std::size_t max_unwritten_log_bytes = 4 * mebibyte;
inline constexpr std::size_t max_executor_children = 256;
inline constexpr std::size_t max_old_logs = 64;

// Limits on the user's files that a build keeps, beyond those its modules are known to import.
inline constexpr std::size_t max_python_files = 2000;
inline constexpr std::size_t max_python_bytes = 16 * mebibyte;
inline constexpr std::size_t max_searched_entries = 10'000;
inline constexpr std::size_t max_own_library_bytes = 128 * mebibyte;

// Output, logs and status.
inline constexpr std::size_t max_output_line_bytes = 16 * kibibyte;
inline constexpr std::size_t output_burst_bytes = mebibyte;
inline constexpr std::size_t output_bytes_per_second = 32 * kibibyte;
inline constexpr std::size_t max_output_log_bytes = 128 * mebibyte;
inline constexpr std::size_t max_output_logs = 8;
inline constexpr std::size_t max_unlogged_output_bytes = 64 * mebibyte;
inline constexpr std::size_t kept_log_bytes = 2 * mebibyte;
inline constexpr std::size_t max_kept_failures = 20;
inline constexpr std::size_t max_wait_groups = 64;
inline constexpr std::size_t max_timeline_bytes = 512 * mebibyte;
inline constexpr std::chrono::seconds backlog_life{3};

// Launchers.
inline constexpr std::size_t max_launched_workers = 4096;
inline constexpr int max_job_failures = 3;
inline constexpr std::size_t max_synced_bytes = 512 * mebibyte;
inline constexpr std::size_t max_synced_files = 50'000;

// Kernels.
inline constexpr std::size_t max_constant_extents = 4;
inline constexpr std::size_t max_shaped_variants = 16;
inline constexpr std::size_t max_loaded_variants = 256;
inline constexpr std::size_t max_named_variants = 64;
/// The freed arrays that an executor keeps on its GPU, to use again.
inline constexpr std::size_t max_spare_device_blocks = 256;
inline constexpr std::size_t max_idle_array_bytes = 64 * mebibyte;
inline constexpr std::size_t max_compiled_bytes = 1024 * mebibyte;
inline constexpr std::size_t default_cache_bytes = 1024 * mebibyte;
inline constexpr std::size_t max_cache_entries = 8192;

// Cached results.
inline constexpr std::uint64_t default_results_bytes = 20480 * std::uint64_t{mebibyte};
/// The files and folders behind one call's paths.
inline constexpr std::size_t max_keyed_files = 1'000'000;

// Detached jobs.
inline constexpr std::size_t max_job_name_bytes = 64;
inline constexpr std::size_t max_kept_jobs = 10'000;
/// The jobs that one worker drives at once.
inline constexpr std::size_t max_hosted_jobs = 64;
/// The trials that a sweep's result lists. Its study has them all.
inline constexpr std::size_t max_job_trials = 100'000;

// What a task reports.
inline constexpr std::size_t max_metrics = 64;
inline constexpr std::size_t max_metric_name_bytes = 256;
inline constexpr std::size_t max_kept_report_bytes = 16 * mebibyte;

// Sweeps.
inline constexpr std::uint64_t max_trials = 10'000'000;
inline constexpr std::size_t max_swept_parameters = 1000;
inline constexpr std::size_t max_reported_steps = 100'000;
inline constexpr std::size_t max_result_columns = 256;
inline constexpr std::size_t max_result_row_bytes = 64 * kibibyte;
inline constexpr std::uint64_t kept_checkpoints = 5;
inline constexpr std::uint64_t least_kept_failures = 10;
inline constexpr std::size_t max_unranked_checkpoint_bytes = 1024 * mebibyte;

// Programs.
inline constexpr std::size_t max_folder_files = 10'000;
inline constexpr std::size_t max_folder_bytes = 4096 * mebibyte;
inline constexpr std::size_t max_metric_line_bytes = mebibyte;
inline constexpr std::size_t max_pattern_line_bytes = 4 * kibibyte;

// Times.
inline constexpr std::chrono::milliseconds tick{50};
inline constexpr std::chrono::milliseconds heartbeat{500};
/// How long memory is kept for the next large value.
inline constexpr std::chrono::seconds idle_memory_time{5};
inline constexpr std::chrono::seconds driver_silence{60};
inline constexpr std::chrono::seconds wait_for_worker{30};
/// Shorter, because a driver that started its own workers has little reason to expect others.
inline constexpr std::chrono::seconds wait_for_own_worker{3};
/// Default time for a cancelled task to end, and for an executor to run its `atexit` handlers.
inline constexpr std::chrono::seconds grace{30};
inline constexpr std::chrono::seconds least_exit_grace{5};
/// A task that runs this long after it was told to stop is lingering.
inline constexpr std::chrono::seconds linger_time{1};
/// The `timeout` command signals its child and then its group, so one signal may arrive twice.
inline constexpr std::chrono::milliseconds signal_echo_time{100};
/// How long a worker holds a rank's place with no word from its driver.
inline constexpr std::chrono::seconds reservation_lease{5};
/// The grace of a gang's other ranks when one has failed. They may be blocked in a collective.
inline constexpr std::chrono::seconds abort_grace{1};
inline constexpr std::chrono::seconds shutdown_grace{2};
inline constexpr std::chrono::seconds drain_time{25};
inline constexpr std::chrono::seconds record_life{60};
/// After this much silence, a study's writer or a job's driver on another host counts as dead.
inline constexpr std::chrono::seconds lock_life{10};
inline constexpr std::chrono::days unrefreshed_record_life{7};
inline constexpr std::chrono::minutes launch_time{10};
inline constexpr std::chrono::minutes driverless_time{10};
inline constexpr std::chrono::seconds compile_time{300};
inline constexpr std::chrono::hours variant_history{1};
inline constexpr std::chrono::seconds load_time{300};

}  // namespace bounds
}  // namespace callsign
