// Calls one kernel as an executor does, but in this process: with no transport, as JAX has none.
//
//   bench_kernels MODULE FUNCTION ARGUMENTS RESULT THREADS
//
// Loads the module and prints how long that took. Then, for each number on standard input, it makes
// that many calls and prints their median time. The first round's last result is saved.
#include "executor/native_functions.hpp"
#include "jit/snapshot.hpp"
#include "stopwatch.hpp"
#include "text/json.hpp"

#include <callsign/files.hpp>

#include <algorithm>
#include <iostream>

namespace {

using namespace callsign;

class Task final : public TaskContext {
 public:
  Task(worker::Functions& functions, std::uint32_t cpus) : functions_(functions), cpus_(cpus) {}

  std::uint32_t attempt() const override { return 0; }
  std::uint32_t cpus() const override { return cpus_; }
  bool cancelled() const override { return false; }
  bool draining() const override { return false; }
  void checkpoint(files::Checkpoint /*saved*/) override {}
  std::optional<files::Checkpoint> restore() const override { return std::nullopt; }
  void report(Index /*step*/, const Metrics& /*metrics*/) override {}
  void yield(Value /*item*/) override {}
  void parallel_for(Index count, Index grain,
                    const std::function<void(Index, Index)>& body) override {
    functions_.parallel_for(cpus_, count, grain, body);
  }

 private:
  worker::Functions& functions_;
  std::uint32_t cpus_;
};

/// In memory that has been touched, as a peer's arrays are.
List read_arguments(const std::string& path) {
  List arguments = load(path).as<List>();
  for (Value& argument : arguments) {
    if (auto* tensor = argument.get_if<Tensor>()) {
      *tensor = Tensor::copy_of(tensor->dtype(), tensor->shape(), tensor->data());
    }
  }
  return arguments;
}

}  // namespace

int main(int argc, char** argv) {
  const std::vector<std::string> words(argv + 1, argv + argc);
  List arguments = read_arguments(words.at(2));
  worker::Snapshot snapshot;
  const auto functions = worker::make_native_functions([&](std::size_t module) {
    return worker::ModuleDescriptors{snapshot.modules[module].library.get(),
                                     snapshot.modules[module].source.get()};
  });
  Catalog catalog;
  std::cout << bench::seconds_for([&] {
    snapshot = worker::take_snapshot({words[0]}, {}, [](const std::string& /*line*/) {});
    snapshot.setup.cpus = static_cast<std::uint32_t>(std::stoul(words.at(4)));
    std::atomic<std::uint32_t> loading = 0;
    catalog = functions->load(snapshot.setup, loading).catalog;
  }) << std::endl;
  std::uint32_t index = 0;
  while (catalog.at(index).signature.name != words[1]) {
    ++index;
  }

  const Signature& signature = catalog[index].signature;
  wire::RunFacts facts;
  Value result;
  const auto call = [&] {
    Task task(*functions, snapshot.setup.cpus);
    result = Value();
    const Bindings bindings = check_arguments(signature, arguments);
    functions->prepare(index, bindings, arguments, facts);
    result = functions->call(index, arguments, task);
    check_result(signature, bindings, result);
  };
  bool saved = false;
  for (std::size_t count = 0; std::cin >> count && count > 0;) {
    std::vector<double> times(count);
    std::generate(times.begin(), times.end(), [&] { return bench::seconds_for(call); });
    std::sort(times.begin(), times.end());
    if (!std::exchange(saved, true)) {
      save(words.at(3), result, {.checksum = false, .durable = false});
    }
    std::cout << to_json(List{times[count / 2], static_cast<int>(facts.kernel)}) << std::endl;
  }
}
