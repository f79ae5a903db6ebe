// Functions that let tests see inside a worker, and break things there.
#include <callsign/module.hpp>

#include <unistd.h>

#include <atomic>
#include <chrono>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <mutex>
#include <numeric>
#include <set>
#include <sstream>
#include <thread>

namespace {

using callsign::Index;
using callsign::Value;

void pause_briefly() { std::this_thread::sleep_for(std::chrono::milliseconds(1)); }

void append_pid(const std::string& path) {
  if (std::FILE* file = std::fopen(path.c_str(), "a")) {
    std::fprintf(file, "%d\n", ::getpid());
    std::fclose(file);
  }
}

/// Signs in at `path`, and waits there until it is opened or gone, or `leave` says so.
template <class Leave>
void wait_at_gate(const std::string& path, const Leave& leave) {
  append_pid(path);
  while (::access((path + ".open").c_str(), F_OK) != 0 && ::access(path.c_str(), F_OK) == 0 &&
         !leave()) {
    pause_briefly();
  }
}

Index gate(const std::string& path, bool heeds_cancel) {
  if (!path.empty()) {
    wait_at_gate(path, [&] { return heeds_cancel && callsign::context().cancelled(); });
  }
  return ::getpid();
}

/// Dies in the way named, unless this is attempt `survives_at` or `how` is empty. Returns the
/// attempt.
Index die(const std::string& how, Index survives_at) {
  if (how.empty() || callsign::context().attempt() >= survives_at) {
    return callsign::context().attempt();
  }
  if (how == "throw") {
    throw std::out_of_range("as asked");
  }
  if (how == "throw int") {
    throw 7;
  }
  std::fputs("last words\n", stderr);
  if (how == "abort") {
    std::abort();
  }
  if (how == "exit") {
    std::exit(0);
  }
  std::raise(how == "kill" ? SIGKILL : SIGSEGV);
  return -1;
}

/// Starts a child, and a grandchild that leaves its session. All three wait at the gate.
Index gate_with_children(const std::string& path) {
  if (::fork() == 0) {
    if (::fork() == 0) {
      ::setsid();
    }
    gate(path, false);
    std::_Exit(0);
  }
  return gate(path, false);
}

/// The first attempt checkpoints and waits at the gate. A later one returns what it restores.
Value resume(const std::string& path, const Value& state, bool hands_back) {
  const callsign::Context task = callsign::context();
  if (const std::optional<Value> restored = task.restore<Value>()) {
    return *restored;
  }
  task.checkpoint(Value("an older checkpoint"));
  task.checkpoint(state);
  wait_at_gate(path, [&] { return hands_back && task.draining(); });
  if (task.draining()) {
    task.hand_back();
  }
  return "not interrupted";
}

std::thread leftover;
std::atomic<bool> is_woken = false;

void leave_thread() {
  leftover = std::thread([] {
    while (!is_woken) {
      pause_briefly();
    }
    callsign::context().report(2, {{"loss", 0}});
    callsign::context().checkpoint(Value("the leftover thread's"));
  });
}

/// Both a thread of its own and the leftover one checkpoint. Its next attempt returns the result.
Value wake_thread() {
  if (const std::optional<Value> restored = callsign::context().restore<Value>()) {
    callsign::context().report(1, {{"loss", 1}});
    return *restored;
  }
  std::thread([] { callsign::context().checkpoint(Value("its own thread's")); }).join();
  is_woken = true;
  leftover.join();
  std::abort();
}

Index mix(Index x, Index micros) {
  const auto end = std::chrono::steady_clock::now() + std::chrono::microseconds(micros);
  while (std::chrono::steady_clock::now() < end) {
  }
  return x * 31 + 7;
}

void hog(Index mebibytes) {
  const callsign::Array<std::uint8_t, 2> held(mebibytes, 1 << 20);
  while (true) {
    pause_briefly();
  }
}

/// Each range waits until as many threads as the task has CPUs have come, so fewer would hang.
std::pair<Index, Index> threads_and_sum(Index count) {
  std::mutex mutex;
  std::set<std::thread::id> threads;
  std::atomic<Index> sum = 0;
  const auto arrive = [&] {
    const std::lock_guard lock(mutex);
    threads.insert(std::this_thread::get_id());
    return static_cast<int>(threads.size()) >= callsign::context().cpus();
  };
  callsign::parallel_for(count, [&](Index begin, Index end) {
    while (!arrive()) {
      pause_briefly();
    }
    sum += (begin + end - 1) * (end - begin) / 2;
  });
  return {static_cast<Index>(threads.size()), sum};
}

/// A byte that depends on its position is put, and looked for, at every stride.
constexpr Index mark_stride = 1'000'003;

callsign::Array<std::uint8_t, 1> marked(Index n) {
  callsign::Array<std::uint8_t, 1> bytes(n);
  for (Index at = n - 1; at >= 0; at -= mark_stride) {
    bytes[at] = static_cast<std::uint8_t>(at % 251 + 1);
  }
  return bytes;
}

Index count_marks(callsign::View<const std::uint8_t, 1> bytes) {
  Index found = 0;
  for (Index at = bytes.size() - 1; at >= 0; at -= mark_stride) {
    found += bytes[at] == at % 251 + 1 ? 1 : 0;
  }
  return found;
}

/// Each element is `value`, plus the first element of each of the others. Signs in at `path`.
callsign::Array<Index, 1> filled(Index n, Index value, const std::vector<callsign::Tensor>& others,
                                 const std::string& path) {
  append_pid(path);
  for (const callsign::Tensor& other : others) {
    value += other.view<Index, 1>()[0];
  }
  callsign::Array<Index, 1> elements(n);
  std::fill(elements.begin(), elements.end(), value);
  return elements;
}

Index total(callsign::View<const Index, 1> x, Index micros) {
  std::this_thread::sleep_for(std::chrono::microseconds(micros));
  return std::accumulate(x.begin(), x.end(), Index{0});
}

/// The inode and the name of the file in which a tensor lies.
std::tuple<Index, std::string> file_of(const callsign::Tensor& x) {
  std::ifstream maps("/proc/self/maps");
  for (std::string line; std::getline(maps, line);) {
    std::istringstream fields(line);
    std::uintptr_t start = 0;
    std::uintptr_t end = 0;
    char dash = 0;
    Index inode = 0;
    std::string word;
    fields >> std::hex >> start >> dash >> end >> word >> word >> word >> std::dec >> inode >> word;
    if (const auto at = reinterpret_cast<std::uintptr_t>(x.data()); start <= at && at < end) {
      return {inode, word};
    }
  }
  return {};
}

/// Keeps its argument, and returns the first element of the one that it kept before.
Index swap_kept(callsign::Tensor x) {
  static callsign::Tensor kept = callsign::Tensor::of<Index>({-1});
  return std::exchange(kept, std::move(x)).view<Index, 1>()[0];
}

/// Signs in at `path` before each item, and dies once, after that many.
void count_up(Index n, Index item_size, const std::string& path, Index dies_after,
              bool checkpoints) {
  const callsign::Context task = callsign::context();
  for (Index at = task.restore<Index>().value_or(0); at < n; ++at) {
    if (at == dies_after && task.attempt() == 0) {
      std::raise(SIGKILL);
    }
    task.yield(filled(item_size, at, {}, path));
    if (checkpoints && at % 3 == 0) {
      task.checkpoint(at + 1);
    }
  }
}

class Counter {
 public:
  explicit Counter(Index start) : sum_(callsign::context().restore<Index>().value_or(start)) {
    if (start < 0) {
      throw std::invalid_argument("a negative start");
    }
  }

  Index add(Index x) { return sum_ += x; }
  Index add_all(callsign::View<const Index, 1> x) { return add(total(x, 0)); }
  void save() const { callsign::context().checkpoint(sum_); }
  Index pid() const { return ::getpid(); }
  Index wait(const std::string& path) const { return gate(path, false); }
  callsign::Array<Index, 1> spread(Index n) const { return filled(n, sum_, {}, ""); }
  void count_down(Index dies_at) {
    while (sum_ > 0) {
      if (sum_ == dies_at && callsign::context().attempt() == 0) {
        std::raise(SIGKILL);
      }
      callsign::context().yield(sum_--);
      save();
    }
  }

  /// Fails if a call is skipped or applied twice. Waits at `path`, if given, after its checkpoint.
  Index step(Index number, const std::string& path) {
    if (number != sum_++) {
      throw std::logic_error("a step was skipped or repeated");
    }
    save();
    if (!path.empty()) {
      gate(path, false);
    }
    return number * 31 + 7;
  }

 private:
  Index sum_;
};

/// Writes its file only as it is destroyed.
struct Testament {
  explicit Testament(std::string where) : path(std::move(where)) {}
  ~Testament() { append_pid(path); }

  std::string path;
};

/// Waits at the gate, and says which GPUs and how many threads it was given.
std::tuple<Index, std::string, std::string, std::string> allotted(const std::string& path) {
  const auto variable = [](const char* name) {
    return std::string(std::getenv(name) != nullptr ? std::getenv(name) : "unset");
  };
  return {path.empty() ? ::getpid() : gate(path, false), variable("CUDA_VISIBLE_DEVICES"),
          variable("OMP_NUM_THREADS"), variable("XLA_PYTHON_CLIENT_MEM_FRACTION")};
}

void add_data_functions(callsign::Registry& registry) {
  registry.add(
      "probe.filled(n: int, value: int, others: list[i64[_]] = [], path: str = \"\") -> i64[n]",
      filled);
  registry.add("probe.never_the_same(n: int) -> i64[n]",
               [](Index n) { return filled(n, ::getpid(), {}, ""); });
  registry.add("probe.total(x: i64[n], micros: int = 0) -> int", total);
  registry.add("probe.file_of(x: tensor) -> tuple[int,str]", file_of);
  registry.add("probe.swap_kept(x: i64[n]) -> int", swap_kept);
  registry.add("probe.resources(path: str = \"\") -> tuple[int,str,str,str]", allotted);
  registry.add(
      "probe.count_up(n: int, item_size: int = 1, path: str = \"\", dies_after: int = -1, "
      "checkpoints: bool = false) -> stream[i64[item_size]]",
      count_up);
  registry.add("probe.fickle_stream() -> stream[int]", [] {
    for (Index at = 0; at < 3; ++at) {
      callsign::context().yield(at + callsign::context().attempt());
    }
    if (callsign::context().attempt() == 0) {
      std::raise(SIGKILL);
    }
  });
  registry.add("probe.bad_stream() -> stream[int]", [] {
    callsign::context().yield(1);
    callsign::context().yield(1.5);
  });
  registry.add_actor<Testament, std::string>("probe.Testament(path: str)");
  registry.add_actor<Counter, Index>("probe.Counter(start: int = 0)")
      .method("add(x: int) -> int", &Counter::add)
      .method("add_all(x: i64[n]) -> int", &Counter::add_all)
      .method("save() -> none", &Counter::save)
      .method("pid() -> int", &Counter::pid)
      .method("wait(path: str) -> int", &Counter::wait)
      .method("spread(n: int) -> i64[n]", &Counter::spread)
      .method("count_down(dies_at: int = 0) -> stream[int]", &Counter::count_down)
      .method("step(number: int, path: str = \"\") -> int", &Counter::step);
}

using Table = std::map<std::string, std::vector<double>>;

std::tuple<Table, std::optional<std::string>> scale_table(Table table,
                                                          std::optional<double> factor) {
  for (auto& entry : table) {
    for (double& number : entry.second) {
      number *= factor.value_or(1);
    }
  }
  return {table, factor ? std::nullopt : std::optional<std::string>("unscaled")};
}

Value score(Index a, double b, const callsign::Dict& config) {
  if (a == 13) {
    throw std::runtime_error("unlucky");
  }
  return callsign::Dict{{"loss", static_cast<double>(a) / b}, {"config", config}};
}

}  // namespace

CALLSIGN_MODULE(registry) {
  registry.add("probe.echo(x) -> any", [](Value x) { return x; });
  registry.add("probe.add(a: int, b: int = 10) -> int", [](Index a, Index b) { return a + b; });
  registry.add("probe.join@2(a: str, b: str = \"!\") -> str",
               [](const std::string& a, const std::string& b) { return a + b; });
  registry.add("probe.dot(a: f32[n], b: f32[n]) -> f64",
               [](callsign::View<const float, 1> a, callsign::View<const float, 1> b) {
                 double sum = 0;
                 for (Index at = 0; at < a.size(); ++at) {
                   sum += a[at] * b[at];
                 }
                 return sum;
               });
  registry.add("probe.misalignment(x: tensor) -> int", [](const callsign::Tensor& x) {
    return reinterpret_cast<std::uintptr_t>(x.data()) % 64;
  });
  registry.add(
      "probe.scale_table(table: dict[str,list[float]], factor: float? = none) -> "
      "tuple[dict[str,list[float]],str?]",
      scale_table);
  registry.add("probe.too_long(x: f32[n]) -> f32[n]", [](callsign::View<const float, 1> x) {
    return callsign::Array<float, 1>(x.size() + 1);
  });
  registry.add("probe.complement(x: u64) -> u64", [](std::uint64_t x) { return ~x; });
  registry.add(
      "probe.row(name: str, learning_rate: float, steps: int = 1, on: bool? = none) -> tuple",
      [](const std::string& name, double rate, Index steps, std::optional<bool> on) {
        return std::tuple(name, rate, steps, on);
      });
  registry.add("probe.print(text: str) -> none",
               [](const std::string& text) { std::puts(text.c_str()); });
  registry.add("probe.gate(path: str = \"\", heeds_cancel: bool = false) -> int", gate);
  registry.add("probe.gate_with_children(path: str) -> int", gate_with_children);
  registry.add("probe.die(how: str, survives_at: int = 1000) -> int", die);
  registry.add("probe.resume(path: str, state: any, hands_back: bool = false) -> any", resume);
  registry.add("probe.leave_thread() -> none", leave_thread);
  registry.add("probe.wake_thread() -> any", wake_thread);
  registry.add("probe.mix(x: int, micros: int = 0) -> int", mix);
  registry.add("probe.leak(mebibytes: int) -> none", [](Index mebibytes) {
    static const callsign::Array<std::uint8_t, 2> kept(mebibytes, 1 << 20);
  });
  registry.add("probe.hog(mebibytes: int) -> none", hog);
  registry.add("probe.threads_and_sum(count: int) -> tuple[int,int]", threads_and_sum);
  registry.add("probe.throw_in_parallel() -> none", [] {
    callsign::parallel_for(
        1000, [](Index /*begin*/, Index /*end*/) { throw std::domain_error("from a thread"); });
  });
  registry.add("probe.marked(n: int) -> u8[n]", marked);
  registry.add("probe.count_marks(x: u8[n]) -> int", count_marks);
  registry.add("probe.score(a: int, b: float = 1.0, config: dict = {}) -> dict", score);
  registry.add("probe.leave_directory() -> bool",
               [] { return ::access("proc/self", F_OK) != 0 && ::chdir("/") == 0; });
  registry.add("probe.report_twice() -> none", [] {
    callsign::context().report(4, {{"loss", 2}});
    callsign::context().report({{"loss", 1}});
  });
  add_data_functions(registry);
  if (const char* path = std::getenv("PROBE_CRASH_IF_EXISTS");
      path != nullptr && ::access(path, F_OK) == 0) {
    append_pid(path);
    std::abort();
  }
}
