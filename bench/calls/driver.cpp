// The workloads of drivers.py, with a C++ driver and C++ functions.
#include "../stopwatch.hpp"
#include "requests.hpp"
#include "work.hpp"

#include <callsign/cluster.hpp>

#include <algorithm>
#include <numeric>

namespace bench {
namespace {

using callsign::Tensor;
using Integer = std::int64_t;

class Driver {
 public:
  explicit Driver(Integer workers)
      : cluster_(callsign::Cluster::local(
            {.modules = {BENCH_MODULE}, .workers = static_cast<int>(workers), .cpus = 1})),
        increment_(cluster_.function<Integer(Integer)>("bench.increment")) {
    check(increment_(0), 1);
    const char* transport = std::getenv("CALLSIGN_TRANSPORT");
    check(cluster_.workers().at(0).is_local ? 1 : 0, transport == nullptr ? 1 : 0);
  }

  Figures run(const std::string& workload, const Numbers& numbers) {
    if (workload == "sleep") {
      return sleep(numbers);
    }
    if (workload == "largest_share") {
      return {largest_share()};
    }
    const Integer count = numbers.at(0);
    if (workload == "array") {
      return {pass_array(count, numbers.at(1))};
    }
    return {seconds_for([&] {
      if (workload == "round_trip") {
        one_at_a_time(count);
      } else if (workload == "submit") {
        submit_then_gather(count);
      } else if (workload == "map") {
        by_map(count);
      } else if (workload == "chain") {
        chain(count);
      } else if (workload == "work") {
        work_there(count, numbers.at(1));
      } else if (workload == "work_here") {
        work_here(count, numbers.at(1));
      } else {
        throw std::runtime_error("there is no workload " + workload);
      }
    })};
  }

 private:
  /// Of the bytes sent so far, the part that went to the busiest worker.
  double largest_share() const {
    double all = 0;
    double most = 0;
    for (const callsign::WorkerInfo& worker : cluster_.workers()) {
      all += static_cast<double>(worker.bytes_sent);
      most = std::max(most, static_cast<double>(worker.bytes_sent));
    }
    return most / all;
  }

  void one_at_a_time(Integer count) const {
    for (Integer x = 0; x < count; ++x) {
      check(increment_.submit(x).get(), x + 1);
    }
  }

  void submit_then_gather(Integer count) const {
    std::vector<callsign::Future<Integer>> futures;
    futures.reserve(static_cast<std::size_t>(count));
    for (Integer x = 0; x < count; ++x) {
      futures.push_back(increment_.submit(x));
    }
    Integer expected = 0;
    for (const auto& future : futures) {
      check(future.get(), ++expected);
    }
  }

  void by_map(Integer count) const {
    Numbers inputs(static_cast<std::size_t>(count));
    std::iota(inputs.begin(), inputs.end(), 0);
    Integer expected = 0;
    for (const Integer answer : increment_.map(inputs)) {
      check(answer, ++expected);
    }
    check(expected, count);
  }

  void chain(Integer count) const {
    callsign::Future<Integer> last = increment_.submit(0);
    for (Integer link = 1; link < count; ++link) {
      last = increment_.submit(last);
    }
    check(last.get(), count);
  }

  double pass_array(Integer count, Integer bytes) const {
    const auto sum_of_pages = cluster_.function<Integer(Tensor)>("bench.sum_of_pages");
    Tensor array = Tensor::uninitialized(callsign::DType::u8, {bytes});
    std::memset(array.mutable_data(), 1, array.byte_size());
    return seconds_for([&] {
      for (Integer call = 0; call < count; ++call) {
        Integer expected = bytes / page_bytes;
        for (Integer place = 0; place < bytes / stamp_bytes; ++place) {
          const auto stamp = static_cast<std::uint8_t>((call + place) % 251);
          array.mutable_view<std::uint8_t, 1>()[place * stamp_bytes] = stamp;
          expected += (1 + place) * stamp - 1;
        }
        check(sum_of_pages.submit(array).get(), expected);
      }
    });
  }

  void work_there(Integer count, Integer steps) const {
    const auto function = cluster_.function<Integer(Integer)>("bench.work");
    const Numbers answers = function.map(Numbers(static_cast<std::size_t>(count), steps));
    check(std::count(answers.begin(), answers.end(), steps), count);
  }

  static void work_here(Integer count, Integer steps) {
    // Or the compiler would make one call do for all.
    const volatile Integer given = steps;
    for (Integer call = 0; call < count; ++call) {
      check(work(given), steps);
    }
  }

  Figures sleep(const Numbers& micros) const {
    const auto function = cluster_.function<double(Integer)>("bench.sleep");
    Figures seconds;
    const double all = seconds_for([&] { seconds = function.map(micros); });
    seconds.insert(seconds.begin(), all);
    return seconds;
  }

  callsign::Cluster cluster_;
  callsign::Function<Integer(Integer)> increment_;
};

}  // namespace
}  // namespace bench

int main() {
  std::optional<bench::Driver> driver;
  return bench::serve_requests([&](const std::string& workload, const bench::Numbers& numbers) {
    return workload == "start"
               ? bench::Figures{bench::seconds_for([&] { driver.emplace(numbers.at(0)); })}
               : driver.value().run(workload, numbers);
  });
}
