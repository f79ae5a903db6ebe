// Callsign's side of files.py: `bench_files SOURCE TARGET` times one round, and prints it as JSON.
#include "stopwatch.hpp"
#include "text/json.hpp"

#include <callsign/files.hpp>

#include <algorithm>
#include <cstdio>
#include <functional>

namespace {

using bench::seconds_for;
using callsign::Value;

double best_of_three(const std::function<double()>& trial) {
  return std::min({trial(), trial(), trial()});
}

void run(const std::string& source, const std::string& target) {
  const Value model = callsign::load(source);
  callsign::Dict times;
  const auto time_save = [&](const char* name, const std::string& path,
                             const callsign::SaveOptions& options) {
    times.set(name, best_of_three([&] {
                std::filesystem::remove(path);
                return seconds_for([&] { callsign::save(path, model, options); });
              }));
  };
  const auto time_load = [&](const char* name, const std::function<Value()>& load) {
    times.set(name, best_of_three([&] {
                Value loaded;
                const double seconds = seconds_for([&] { loaded = load(); });
                return loaded == model ? seconds
                                       : throw std::runtime_error("the model came back changed");
              }));
  };
  time_save("save", target, {.checksum = false, .durable = false});
  time_save("save with checksums", target, {.durable = false});
  time_save("save with checksums and fsync", target, {});
  time_load("load", [&] { return callsign::load(target, {.verify = false}); });
  time_load("map with checksums", [&] { return callsign::load(target, {.mmap = true}); });
  std::filesystem::remove(target);
  time_save("save npz", target + ".npz", {.durable = false});
  time_load("load npz", [&] { return callsign::load(target + ".npz"); });
  std::filesystem::remove(target + ".npz");
  std::puts(callsign::to_json(times).c_str());
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 3) {
    throw std::runtime_error("run bench/files.py instead");
  }
  run(argv[1], argv[2]);
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
