// Round trip and task throughput, beside a bare echo. Rounds of the two alternate, so that noise
// on the machine hits both alike, and each ratio is taken within a round.
#include "echo.hpp"
#include "stopwatch.hpp"

#include <callsign/cluster.hpp>

#include <fmt/core.h>

#include <algorithm>
#include <cstdlib>
#include <numeric>

namespace {

using bench::seconds_for;
using Increment = callsign::Function<std::int64_t(std::int64_t)>;

struct Sizes {
  int rounds;
  std::int64_t round_trips;
  std::int64_t tasks;
};

void check(std::int64_t answer, std::int64_t argument) {
  if (answer != argument + 1) {
    throw std::runtime_error(fmt::format("the answer for {} was {}", argument, answer));
  }
}

void one_at_a_time(const Increment& increment, std::int64_t count) {
  for (std::int64_t x = 0; x < count; ++x) {
    check(increment(x), x);
  }
}

void submit_then_gather(const Increment& increment, std::int64_t count) {
  std::vector<callsign::Future<std::int64_t>> futures;
  futures.reserve(static_cast<std::size_t>(count));
  for (std::int64_t x = 0; x < count; ++x) {
    futures.push_back(increment.submit(x));
  }
  std::int64_t x = 0;
  for (const auto& future : futures) {
    check(future.get(), x++);
  }
}

void by_map(const Increment& increment, std::int64_t count) {
  std::vector<std::int64_t> inputs(static_cast<std::size_t>(count));
  std::iota(inputs.begin(), inputs.end(), 0);
  std::int64_t x = 0;
  for (const std::int64_t answer : increment.map(inputs)) {
    check(answer, x++);
  }
}

class Comparison {
 public:
  void add(double ours, double echo) {
    ours_.push_back(ours);
    echo_.push_back(echo);
    ratios_.push_back(ours / echo);
  }

  void print(const char* workload, const char* unit) {
    fmt::print("{:<18} {:>9.0f} {:<3} {:>9.0f} {:<3} {:>6.2f}", workload, median(ours_), unit,
               median(echo_), unit, median(ratios_));
    fmt::print("  ({:.2f} to {:.2f})\n", ratios_.front(), ratios_.back());
  }

 private:
  static double median(std::vector<double>& samples) {
    std::sort(samples.begin(), samples.end());
    return samples[samples.size() / 2];
  }

  std::vector<double> ours_;
  std::vector<double> echo_;
  std::vector<double> ratios_;
};

void run(const Sizes& sizes, bool is_local) {
  constexpr std::int64_t echo_window = 1000;
  bench::Echo echo;
  ::setenv("CALLSIGN_TRANSPORT", is_local ? "" : "tcp", 1);
  const auto cluster =
      callsign::Cluster::local({.modules = {BENCH_MODULE}, .workers = 2, .cpus = 1});
  if (cluster.workers().at(0).is_local != is_local) {
    throw std::runtime_error("the cluster is not on the transport that is being measured");
  }
  const Increment increment = cluster.function<std::int64_t(std::int64_t)>("bench.increment");
  echo.exchange(sizes.round_trips, 1);
  submit_then_gather(increment, sizes.round_trips);

  Comparison round_trip;
  Comparison submitted;
  Comparison mapped;
  const auto micros = [&](double seconds) {
    return 1e6 * seconds / static_cast<double>(sizes.round_trips);
  };
  const auto rate = [&](double seconds) { return static_cast<double>(sizes.tasks) / seconds; };
  for (int round = 0; round < sizes.rounds; ++round) {
    const double echo_trip = micros(seconds_for([&] { echo.exchange(sizes.round_trips, 1); }));
    round_trip.add(micros(seconds_for([&] { one_at_a_time(increment, sizes.round_trips); })),
                   echo_trip);
    const double echo_rate = rate(seconds_for([&] { echo.exchange(sizes.tasks, echo_window); }));
    submitted.add(rate(seconds_for([&] { submit_then_gather(increment, sizes.tasks); })),
                  echo_rate);
    mapped.add(rate(seconds_for([&] { by_map(increment, sizes.tasks); })), echo_rate);
  }
  fmt::print("{:<18} {:>13} {:>13} {:>6}  (range over {} rounds)\n",
             is_local ? "By Unix socket" : "By TCP", "Callsign", "CURVE echo", "ratio",
             sizes.rounds);
  round_trip.print("round trip", "us");
  submitted.print("tasks by submit", "/s");
  mapped.print("tasks by map", "/s");
}

}  // namespace

int main(int argc, char** argv) try {
  const std::string_view argument = argc > 1 ? argv[1] : "";
  if (argument == bench::echo_argument) {
    bench::serve_echo();
  } else {
    for (const bool is_local : {false, true}) {
      run(argument == "--quick" ? Sizes{1, 100, 2000} : Sizes{9, 5000, 200'000}, is_local);
    }
  }
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
