#define DOCTEST_CONFIG_IMPLEMENT
#include <doctest/doctest.h>

#include "os/file.hpp"

#include <cstdlib>

int main(int argc, char** argv) try {
  // No test may touch the user's own clusters or cache.
  const callsign::os::TemporaryDirectory home;
  ::setenv("CALLSIGN_HOME", (home.path() / "home").c_str(), 1);
  ::setenv("CALLSIGN_CACHE", (home.path() / "cache").c_str(), 1);
  ::setenv("RC_PARAMS", "seed=1 max_success=300", 0);
  return doctest::Context(argc, argv).run();
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
