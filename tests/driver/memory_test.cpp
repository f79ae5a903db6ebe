#include "os/host.hpp"
#include "support/checks.hpp"
#include "support/raw_driver.hpp"
#include "wire/value_codec.hpp"

#include <malloc.h>

#include <fstream>

namespace callsign::test {
namespace {

bool skipped_if_sanitized() {
  return skipped_if(sanitized, "sanitizers keep freed memory and add their own");
}

std::uint64_t peak_memory(pid_t pid) {
  std::ifstream status("/proc/" + std::to_string(pid) + "/status");
  for (std::string word; status >> word && word != "VmHWM:";) {
  }
  std::uint64_t kibibytes = 0;
  status >> kibibytes;
  return kibibytes * kibibyte;
}

std::size_t allocated() { return ::mallinfo2().uordblks + ::mallinfo2().hblkhd; }

/// How many payloads a process has mapped.
std::size_t mapped_payloads(pid_t pid) {
  std::ifstream maps("/proc/" + std::to_string(pid) + "/maps");
  std::size_t count = 0;
  for (std::string line; std::getline(maps, line);) {
    count += line == has("callsign-payload") ? 1 : 0;
  }
  return count;
}

}  // namespace

TEST_SUITE_BEGIN("memory");

TEST_CASE("a tensor past 4 GiB goes out and comes back, and the worker never looks dead") {
  if (skipped_if_sanitized() || skipped_if(os::physical_memory_bytes() < 16 * kibibyte * mebibyte,
                                           "it needs 16 GiB of memory")) {
    return;
  }
  constexpr Index size = (Index{1} << 32) + 12'345;
  const Cluster cluster =
      Cluster::local({.modules = {built("lib/probe.so")}, .driver = {.worker_timeout = Seconds(3)}})
          .options({.retries = 0});
  const auto marked = cluster.submit("probe.marked", size).get().as<Tensor>();
  CHECK(marked.size() == size);
  CHECK(marked.view<std::uint8_t, 1>()[size - 1] == (size - 1) % 251 + 1);
  CHECK(cluster.submit("probe.count_marks", marked).get() == Value(size / 1'000'003 + 1));
}

TEST_CASE("a million pending tasks cost the driver under 1 KiB each, and the worker nothing") {
  if (skipped_if_sanitized()) {
    return;
  }
  constexpr std::size_t count = 1'000'000;
  const Cluster cluster = probe_cluster();
  const auto add = cluster.function<Index(Index, Index)>("probe.add");
  add.map(std::vector<Index>(50'000), std::vector<Index>(50'000));
  const pid_t worker = cluster.workers().at(0).pid;
  const std::uint64_t worker_before = peak_memory(worker);

  const Gate gate;
  cluster.submit("probe.gate", gate.path());
  const std::size_t before = allocated();
  std::vector<Future<Index>> futures;
  futures.reserve(count);
  while (futures.size() < count) {
    futures.push_back(add.submit(static_cast<Index>(futures.size()), 1));
  }
  cluster.workers();  // By now the scheduler has taken them all in.
  MESSAGE("bytes a pending task: ", (allocated() - before) / count);
  CHECK((allocated() - before) / count < kibibyte);

  gate.open();
  Index expected = 0;
  CHECK(std::all_of(futures.begin(), futures.end(),
                    [&](const Future<Index>& future) { return future.get() == ++expected; }));
  CHECK(peak_memory(worker) < worker_before + 4 * mebibyte);
}

TEST_CASE("a driver that doesn't read its results can't fill a worker, and its data goes with it") {
  if (skipped_if_sanitized()) {
    return;
  }
  constexpr std::uint64_t calls = 200;
  constexpr std::size_t result_bytes = 8 * mebibyte;
  const Folder folder;
  Worker worker(folder / "lab");
  const Cluster other = Cluster::connect(folder / "lab");
  const pid_t node = worker.process().pid();
  {
    RawDriver slow(folder / "lab", worker.record().address);
    const std::uint32_t marked = slow.index_of("probe.marked");
    for (std::uint64_t task = 0; task < calls; ++task) {
      slow.send(
          wire::Call{{wire::TaskId{task}, 0}, marked, wire::encode_value(List{result_bytes})});
    }
    // Calls wait although the CPU is free.
    REQUIRE(eventually(
        [&] { return other.workers().at(0).queued > 0 && other.workers().at(0).busy_cpus == 0; }));
    CHECK(mapped_payloads(node) <=
          (bounds::max_unsent_result_bytes + bounds::window_bytes) / result_bytes + 2);
    CHECK(other.submit("probe.add", 1).get() == Value(11));
    for (int read = 0; read < 20; ++read) {
      CHECK(slow.next<wire::Result>().value.size() > result_bytes);
    }
  }
  CHECK(
      eventually([&] { return mapped_payloads(node) == 0 && other.workers().at(0).queued == 0; }));
}

TEST_SUITE_END();
}  // namespace callsign::test
