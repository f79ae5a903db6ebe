#pragma once

#include <callsign/future.hpp>

#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <vector>

namespace callsign {

/// An option that is left out stays as it was, or as the function's author set it.
struct CallOptions {
  /// Held while the task runs; at first 1. Also the number of threads of its `parallel_for`.
  std::optional<int> cpus{};
  /// Further attempts after a crash or a lost worker; at first 3. With 0, it runs at most once.
  std::optional<int> retries{};
  /// Whether an exception is worth a retry too; at first not.
  std::optional<bool> retry_exceptions{};
  /// From `submit` to the result, waiting and retries included.
  std::optional<Seconds> timeout{};
  /// From the start of each attempt.
  std::optional<Seconds> run_timeout{};
  /// How much private memory the task may add to its process and children; 0 for no limit.
  std::optional<std::uint64_t> memory_bytes{};
};

struct DriverOptions {
  /// How long a call that no present worker can serve waits for one.
  Seconds wait_for_worker{30};
  /// How long a worker may be silent before it counts as lost. At least 1 s.
  Seconds worker_timeout{10};
  /// Use every worker that has a function's signature, whatever its build.
  bool allow_mixed_builds = false;
  /// Told why calls wait, and which workers are lost or left out. By default, standard error is.
  std::function<void(const std::string&)> notice{};
};

struct LocalOptions {
  /// C++ source files, shared libraries, Python files or importable names.
  std::vector<std::string> modules{};
  int workers = 1;
  /// For each worker. 0 shares out those that this process may use.
  int cpus = 0;
  /// Replace an executor after this many calls; 0 for never.
  int max_calls = 0;
  /// For C++ source modules. By default $CXX, or c++.
  std::string compiler{};
  /// For Python modules: an interpreter that has the callsign package. By default
  /// $CALLSIGN_PYTHON, or python3.
  std::string python{};
  /// Folders that Python searches before its usual ones.
  std::vector<std::string> import_path{};
  DriverOptions driver{.wait_for_worker = Seconds(3)};
};

struct ConnectOptions {
  /// HOST:PORT of each worker, to use instead of the records in the cluster's directory.
  std::vector<std::string> addresses{};
  /// The key, if not the one in the cluster's directory.
  std::filesystem::path key_file{};
  DriverOptions driver{};
};

}  // namespace callsign
