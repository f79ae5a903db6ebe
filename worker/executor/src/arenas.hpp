#pragma once

#include <callsign/dtype.hpp>

#include <functional>
#include <memory>

namespace callsign::worker {

/// The oneTBB arenas of an executor, one for each number of CPUs that a task has asked for.
class Arenas {
 public:
  explicit Arenas(std::uint32_t max_cpus);
  Arenas(const Arenas&) = delete;
  Arenas& operator=(const Arenas&) = delete;
  ~Arenas();

  /// May be called from inside `body`. With one CPU, starts no thread.
  void parallel_for(std::uint32_t cpus, Index count, Index grain,
                    const std::function<void(Index, Index)>& body);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace callsign::worker
