// The entry points for libFuzzer. FUZZ_TARGET picks the parser, and FUZZ_CORPUS is given its seeds.
#include "fuzz/targets.hpp"

#include <callsign/error.hpp>

#include <cstdio>
#include <cstdlib>
#include <fstream>

namespace {

void (*parse)(std::string_view) = nullptr;

}  // namespace

extern "C" int LLVMFuzzerInitialize(int* /*argc*/, char*** /*argv*/) {
  const char* name = std::getenv("FUZZ_TARGET");
  const char* corpus = std::getenv("FUZZ_CORPUS");
  for (const callsign::fuzz::Target& target : callsign::fuzz::targets()) {
    if (name == nullptr) {
      std::puts(target.name);
    } else if (std::string_view(name) == target.name) {
      parse = target.parse;
      for (std::size_t at = 0; corpus != nullptr && at < target.seeds.size(); ++at) {
        std::ofstream(std::string(corpus) + "/seed-" + std::to_string(at)) << target.seeds[at];
      }
    }
  }
  if (parse == nullptr) {
    std::exit(name == nullptr ? 0 : 2);
  }
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const char* data, std::size_t size) {
  try {
    parse({data, size});
  } catch (const callsign::Error&) {
    return 0;
  }
  return 0;
}
