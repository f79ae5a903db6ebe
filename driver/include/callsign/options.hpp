#pragma once

#include <callsign/future.hpp>

#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <vector>

namespace callsign {

struct CallOptions {
  /// Held while the task runs. Also the number of threads that its `parallel_for` uses.
  int cpus = 1;
  /// Further attempts after a crash or a lost worker. With 0, the task runs at most once.
  int retries = 3;
  /// Whether an exception is worth a retry too.
  bool retry_exceptions = false;
  /// From `submit` to the result, waiting and retries included.
  std::optional<Seconds> timeout{};
  /// From the start of each attempt.
  std::optional<Seconds> run_timeout{};
  /// The most private memory that the task's process and its children may hold; 0 for no limit.
  std::uint64_t memory_bytes = 0;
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
  /// Shared libraries or C++ source files.
  std::vector<std::string> modules{};
  int workers = 1;
  /// For each worker. 0 shares out those that this process may use.
  int cpus = 0;
  /// Replace an executor after this many calls; 0 for never.
  int max_calls = 0;
  /// For source modules. By default $CXX, or c++.
  std::string compiler{};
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
