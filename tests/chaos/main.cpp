// chaos TASKS [SEED] [--namespaces]: runs tasks with checkable answers on real workers, while
// workers and executors are killed and stopped at random. With --namespaces, each worker has a
// network of its own, and the cables are pulled too.
#include "chaos/hosts.hpp"
#include "os/process_table.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <csignal>
#include <deque>
#include <fstream>
#include <random>
#include <thread>

namespace callsign::test {
namespace {

using namespace std::chrono_literals;

constexpr int exit_skipped = 77;
constexpr std::size_t worker_count = 3;
constexpr Index task_micros = 300;
constexpr Seconds worker_timeout{1.5};

enum class Fault {
  kill_executor,
  stop_executor,
  kill_worker,
  drain_worker,
  stop_worker,
  partition
};
constexpr std::array fault_names{"executors killed", "executors stopped", "workers killed",
                                 "workers drained",  "workers stopped",   "partitions"};

class Chaos {
 public:
  Chaos(unsigned seed, bool namespaces) : random_(seed) {
    for (std::size_t number = 0; number < worker_count; ++number) {
      if (namespaces) {
        slots_[number].host.emplace(static_cast<int>(number));
      }
      start(slots_[number]);
    }
  }

  std::string cluster() const { return folder_ / "lab"; }

  /// Causes a fault. The first few are one of each kind, so that even a short run meets them all.
  void strike() {
    const std::size_t kinds = fault_names.size() - (slots_[0].host ? 0 : 1);
    const std::size_t kind = strikes_ < kinds ? kinds - 1 - strikes_ : random_() % kinds;
    Slot& slot = slots_[(strikes_ < kinds ? strikes_ : random_()) % worker_count];
    if (!slot.recover && cause(static_cast<Fault>(kind), slot)) {
      ++counts_.at(kind);
      ++strikes_;
    }
  }

  void heal(bool everything) {
    for (Slot& slot : slots_) {
      if (slot.recover && (everything || Clock::now() >= slot.recover_at)) {
        std::exchange(slot.recover, nullptr)();
      }
      if (!slot.recover && slot.worker->process().poll()) {
        start(slot);
      }
    }
  }

  bool met_every_fault() const { return strikes_ >= fault_names.size(); }

  /// Stops the workers, and returns how many of the processes that they ever had are still there.
  std::size_t count_survivors() {
    for (Slot& slot : slots_) {
      note_processes(slot);
      slot.worker->process().signal(SIGKILL);
    }
    const auto count = [&] {
      return std::count_if(seen_.begin(), seen_.end(), [](const auto& entry) {
        return os::process_identity(entry.first) == entry.second;
      });
    };
    eventually([&] { return count() == 0; });
    return static_cast<std::size_t>(count());
  }

  void print_counts() const {
    for (std::size_t kind = 0; kind < counts_.size(); ++kind) {
      fmt::print("{}{} {}", kind == 0 ? "" : ", ", counts_[kind], fault_names.at(kind));
    }
    fmt::print("\n");
  }

 private:
  struct Slot {
    std::optional<Host> host;
    std::optional<Worker> worker;
    std::function<void()> recover;
    Time recover_at;
  };

  void start(Slot& slot) {
    slot.worker.emplace(
        cluster(), Words{"--cpus", "2", "--listen", slot.host ? slot.host->address() : "127.0.0.1"},
        slot.host ? slot.host->prefix() : Words());
  }

  void note_processes(Slot& slot) {
    for (const pid_t pid : os::process_tree(slot.worker->process().pid())) {
      if (std::string identity = os::process_identity(pid); !identity.empty()) {
        seen_[pid] = std::move(identity);
      }
    }
  }

  bool cause(Fault fault, Slot& slot) {
    note_processes(slot);
    os::Process& process = slot.worker->process();
    std::vector<pid_t> executors = slot.worker->executors();
    // As a worker exits, LeakSanitizer gives it a child, and waits for ever if that is killed.
    std::erase_if(executors, [](pid_t child) {
      std::string name;
      std::ifstream(fmt::format("/proc/{}/comm", child)) >> name;
      return name != "callsign-exec";
    });
    const pid_t executor = executors.empty() ? 0 : executors[random_() % executors.size()];
    const auto signal_executor = [this, executor](int signal) {
      // Its id is ours to signal only while it is the process that we saw.
      return seen_.contains(executor) && os::process_identity(executor) == seen_[executor] &&
             ::kill(executor, signal) == 0;
    };
    // Some outages end before the driver gives up on the worker, and some after.
    const bool is_long =
        fault >= Fault::stop_worker && (strikes_ < fault_names.size() || random_() % 2 == 0);
    slot.recover_at = Clock::now() + (is_long ? 2500ms : 200ms);
    switch (fault) {
      case Fault::kill_executor:
        return signal_executor(SIGKILL);
      case Fault::stop_executor:
        slot.recover = [signal_executor] { signal_executor(SIGCONT); };
        return signal_executor(SIGSTOP);
      case Fault::kill_worker:
      case Fault::drain_worker:
        process.signal(fault == Fault::kill_worker ? SIGKILL : SIGTERM);
        break;
      case Fault::stop_worker:
        process.signal(SIGSTOP);
        slot.recover = [&process] { process.signal(SIGCONT); };
        break;
      case Fault::partition:
        slot.host->plug(false);
        slot.recover = [&slot] { slot.host->plug(true); };
        break;
    }
    return true;
  }

  std::mt19937 random_;
  Folder folder_;
  std::array<Slot, worker_count> slots_;
  std::map<pid_t, std::string> seen_;
  std::array<int, fault_names.size()> counts_{};
  std::size_t strikes_ = 0;
};

/// Trees of large results, which faults lose, and an actor's steps, which must keep their order.
class DataWork {
 public:
  explicit DataWork(const Cluster& cluster)
      : cluster_(cluster),
        ones_(cluster.put(Tensor::of(std::vector<Index>(elements, 1)))),
        actor_(cluster.options({.restarts = 1000}).actor("probe.Counter")) {}

  /// Each round builds on the last one's result, so that recomputing goes some way back.
  void add_round() {
    const auto round = static_cast<Index>(checks_.size() / 2);
    List parts{ones_};
    for (const Future<Value>& last : last_) {
      parts.push_back(cluster_.submit("probe.filled", elements, 1, List{last}));
    }
    last_ = {cluster_.submit("probe.filled", elements, 0, parts)};
    checks_.emplace_back(cluster_.submit("probe.total", last_[0]), (2 * round + 1) * elements);
    checks_.emplace_back(actor_.submit("step", round), round * 31 + 7);
  }

  /// Waits for them all, and prints what is wrong.
  std::size_t count_wrong() const {
    return static_cast<std::size_t>(
        std::count_if(checks_.begin(), checks_.end(), [](const auto& check) {
          try {
            return !check.first.wait_for(patience) || check.first.get() != Value(check.second);
          } catch (const Error& error) {
            fmt::print("{}\n", error.what());
            return true;
          }
        }));
  }

  std::size_t size() const { return checks_.size(); }

 private:
  static constexpr Index elements = 20'000;

  Cluster cluster_;
  Ref ones_;
  Actor actor_;
  std::vector<Future<Value>> last_;
  std::vector<std::pair<Future<Value>, Index>> checks_;
};

void print_workers(const Cluster& cluster) {
  for (const WorkerInfo& worker : cluster.workers()) {
    fmt::print("{}: {}\n", worker.address, worker.problem.empty() ? "serving" : worker.problem);
  }
}

int run_chaos(std::size_t tasks, unsigned seed, bool namespaces) {
  Chaos chaos(seed, namespaces);
  std::deque<std::atomic<int>> settlements;
  std::atomic<std::size_t> settled = 0;
  std::atomic<std::size_t> wrong = 0;
  std::atomic<std::size_t> retried = 0;
  const DriverOptions options{.wait_for_worker = patience,
                              .worker_timeout = worker_timeout,
                              .notice = [](const std::string& /*expected*/) {}};
  const Cluster cluster =
      Cluster::connect(chaos.cluster(), {.driver = options}).options({.retries = 50});
  const auto mix = cluster.function<Index(Index, Index)>("probe.mix");
  std::optional<DataWork> data(cluster);

  const Time deadline = Clock::now() + patience + tasks * 2ms;
  // However fast the machine, there is work in flight until every kind of fault has struck.
  while ((settled < std::max(tasks, settlements.size()) || !chaos.met_every_fault()) &&
         Clock::now() < deadline) {
    while (settlements.size() < std::max(tasks, chaos.met_every_fault() ? 0 : settled + 2000)) {
      const auto x = static_cast<Index>(settlements.size());
      if (x % 100 == 0) {
        data->add_round();
      }
      mix.submit(x, task_micros)
          .on_done([&, x, &count = settlements.emplace_back(0)](const Future<Index>& future) {
            wrong += future.error() == nullptr && future.get() == x * 31 + 7 ? 0 : 1;
            retried += future.record().attempts > 1 ? 1 : 0;
            settled += ++count == 1 ? 1 : 0;
          });
    }
    data->add_round();
    chaos.heal(false);
    chaos.strike();
    std::this_thread::sleep_for(150ms);
  }
  const std::size_t lost = settlements.size() - settled;
  chaos.heal(true);
  const bool rejoined = eventually([&] {
    chaos.heal(true);
    return serving(cluster) == worker_count;
  });
  if (!rejoined) {
    print_workers(cluster);
  }
  wrong += data->count_wrong();
  fmt::print("{} checks of references and an actor; ", data->size());
  data.reset();
  const bool freed = eventually([&] {
    const std::vector<WorkerInfo> workers = cluster.workers();
    return std::all_of(workers.begin(), workers.end(), [](const WorkerInfo& worker) {
      return !worker.problem.empty() || (worker.objects == 0 && worker.busy_cpus == 0);
    });
  });
  cluster.close();
  const auto twice = std::count_if(settlements.begin(), settlements.end(),
                                   [](const std::atomic<int>& count) { return count > 1; });
  const std::size_t survivors = chaos.count_survivors();

  chaos.print_counts();
  fmt::print(
      "seed {}: {} tasks, {} retried; {} lost, {} wrong, {} settled twice; {} processes left; {} "
      "rejoined; {} freed\n",
      seed, settlements.size(), retried.load(), lost, wrong.load(), twice, survivors,
      rejoined ? "all" : "NOT all", freed ? "all" : "NOT all");
  const bool held = lost == 0 && wrong == 0 && twice == 0 && survivors == 0 && rejoined && freed;
  return held && chaos.met_every_fault() ? 0 : 1;
}

}  // namespace
}  // namespace callsign::test

int main(int argc, char** argv) try {
  std::vector<std::string> words(argv + 1, argv + argc);
  const bool namespaces = std::erase(words, "--namespaces") > 0;
  if (words.empty()) {
    std::fputs("usage: chaos TASKS [SEED] [--namespaces]\n", stderr);
    return 2;
  }
  if (namespaces && !callsign::test::enter_private_network()) {
    std::puts("SKIPPED network namespaces can't be made here");
    return callsign::test::exit_skipped;
  }
  return callsign::test::run_chaos(
      std::stoul(words[0]), words.size() > 1 ? static_cast<unsigned>(std::stoul(words[1])) : 1,
      namespaces);
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
