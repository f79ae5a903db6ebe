// simulate COUNT [FIRST]: runs both kinds of scenario for COUNT seeds, from FIRST on.
#include "simulation/world.hpp"

#include <cstdio>
#include <cstdlib>

int main(int argc, char** argv) {
  const unsigned long long count = argc > 1 ? std::strtoull(argv[1], nullptr, 10) : 0;
  const unsigned long long first = argc > 2 ? std::strtoull(argv[2], nullptr, 10) : 0;
  if (count == 0) {
    std::fputs("usage: simulate COUNT [FIRST]\n", stderr);
    return 2;
  }
  unsigned long long failed = 0;
  unsigned long long trace = 0;
  for (unsigned long long seed = first; seed < first + count; ++seed) {
    try {
      trace = trace * 31 + callsign::simulation::run_scenario(seed);
      trace = trace * 31 + callsign::simulation::run_shapes_scenario(seed);
    } catch (const std::exception& error) {
      std::printf("seed %llu: %s; replay it with: simulate 1 %llu\n", seed, error.what(), seed);
      ++failed;
    }
  }
  std::printf("%llu of %llu seeds broke a promise; their messages hash to %016llx\n", failed, count,
              trace);
  return failed == 0 ? 0 : 1;
}
