#include "arenas.hpp"

#include <oneapi/tbb/blocked_range.h>
#include <oneapi/tbb/global_control.h>
#include <oneapi/tbb/parallel_for.h>
#include <oneapi/tbb/task_arena.h>

#include <map>
#include <mutex>
#include <optional>

namespace callsign::worker {

struct Arenas::State {
  tbb::task_arena& arena_for(std::uint32_t cpus) {
    const std::lock_guard lock(mutex);
    if (!limit) {
      // By default oneTBB uses no more threads than it sees cores. --cpus overrides that.
      limit.emplace(tbb::global_control::max_allowed_parallelism, max_cpus);
    }
    return arenas.try_emplace(cpus, static_cast<int>(cpus)).first->second;
  }

  std::uint32_t max_cpus = 1;
  std::mutex mutex;
  std::optional<tbb::global_control> limit;
  std::map<std::uint32_t, tbb::task_arena> arenas;
};

Arenas::Arenas(std::uint32_t max_cpus) : state_(std::make_unique<State>()) {
  state_->max_cpus = max_cpus;
}

Arenas::~Arenas() = default;

void Arenas::parallel_for(std::uint32_t cpus, Index count, Index grain,
                          const std::function<void(Index, Index)>& body) {
  if (cpus == 1 || count <= grain) {
    body(0, count);
    return;
  }
  const tbb::blocked_range<Index> whole(0, count,
                                        static_cast<std::size_t>(std::max<Index>(grain, 1)));
  state_->arena_for(cpus).execute([&] {
    tbb::parallel_for(
        whole, [&](const tbb::blocked_range<Index>& part) { body(part.begin(), part.end()); });
  });
}

}  // namespace callsign::worker
