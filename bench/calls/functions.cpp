// The C++ twins of tasks.py.
#include "../stopwatch.hpp"
#include "work.hpp"

#include <callsign/kernel.hpp>

#include <thread>

CALLSIGN_MODULE(registry) {
  registry.add("bench.increment(x: int) -> int", [](std::int64_t x) { return x + 1; });
  registry.add("bench.sum_of_pages(x: u8[n]) -> int", [](callsign::View<const std::uint8_t, 1> x) {
    std::int64_t sum = 0;
    for (callsign::Index at = 0; at < x.size(); at += bench::page_bytes) {
      sum += x[at] * (at % bench::stamp_bytes == 0 ? 1 + at / bench::stamp_bytes : 1);
    }
    return sum;
  });
  registry.add("bench.work(steps: int) -> int",
               [](std::int64_t steps) { return bench::work(steps); });
  registry.add("bench.sleep(micros: int) -> float", [](std::int64_t micros) {
    return bench::seconds_for(
        [&] { std::this_thread::sleep_for(std::chrono::microseconds(micros)); });
  });
}
