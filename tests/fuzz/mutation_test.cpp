// A short, seeded run of every fuzz target, so that none goes stale between runs of scripts/fuzz.
#include "fuzz/targets.hpp"
#include "support/checks.hpp"

#include <random>

namespace callsign::test {
TEST_SUITE_BEGIN("properties");

TEST_CASE(
    "every parser reads its seeds, and meets their mutants with nothing worse than an Error") {
  constexpr int mutants = 500;
  std::mt19937 random(1);
  for (const fuzz::Target& target : fuzz::targets()) {
    const std::string name = target.name;
    CAPTURE(name);
    int refused = 0;
    for (const std::string& seed : target.seeds) {
      CHECK(error_of([&] { target.parse(seed); }) == "no error");
      for (int round = 0; round < mutants; ++round) {
        std::string mutant = seed;
        mutant[random() % std::min<std::size_t>(seed.size(), 2000)] = static_cast<char>(random());
        mutant.resize(round % 4 == 0 ? random() % seed.size() : seed.size());
        refused += error_of([&] { target.parse(mutant); }) == "no error" ? 0 : 1;
      }
    }
    CHECK(refused > mutants / 10);
  }
}

TEST_SUITE_END();
}  // namespace callsign::test
