#include <callsign/kernel.hpp>

CALLSIGN_MODULE(registry) {
  registry.add("bench.increment(x: int) -> int", [](std::int64_t x) { return x + 1; });
}
