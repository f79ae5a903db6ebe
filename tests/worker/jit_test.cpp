#include "jit/generate.hpp"
#include "jit/specialiser.hpp"
#include "support/kernels.hpp"

namespace callsign::test {
namespace {

namespace fs = std::filesystem;

std::ptrdiff_t count_compiled(const std::vector<Future<Value>>& futures) {
  return std::count_if(futures.begin(), futures.end(),
                       [](const auto& future) { return summary(future).ends_with("compiled"); });
}

}  // namespace

TEST_SUITE_BEGIN("jit");

TEST_CASE("a kernel is compiled once for each set of constants that it names") {
  const FreshCache cache;
  const Folder folder;
  for (const char* compiler : {"g++", "clang++"}) {
    const Cluster cluster =
        Cluster::local({.modules = {write_kernel(folder)}, .cpus = 1, .compiler = compiler});
    CHECK(summary(cluster.submit("facts", matrix(2, 3))) == "[4, 2, 1, 0, 1] compiled");
    CHECK(summary(cluster.submit("facts", matrix(2, 9))) == "[4, 2, 1, 0, 2] memory");
    CHECK(summary(cluster.submit("facts", matrix(5, 3, DType::i8), INT64_MIN, true)) ==
          "[1, 5, -9223372036854775808, 1, 1] compiled");
  }
}

TEST_CASE("a task's record says how long its kernel took to come") {
  const FreshCache cache;
  const Folder folder;
  const Cluster cluster = Cluster::local({.modules = {write_kernel(folder)}, .cpus = 1});
  const TaskRecord first = cluster.submit("facts", matrix(2, 3)).record();
  CHECK(first.kernel_time > Seconds(0));
  CHECK(first.kernel_time <= first.run_time);
  CHECK(cluster.submit("facts", matrix(2, 3)).record().kernel_time == Seconds(0));
  CHECK(cluster.submit("plain").record().kernel == KernelOrigin::none);
}

TEST_CASE("a thousand lengths cost five compiles on a host, whatever its executors") {
  const FreshCache cache;
  const Folder folder;
  for (const int expected : {5, 0}) {
    const Cluster cluster = Cluster::local(
        {.modules = {write_kernel(folder)}, .workers = 2, .cpus = 2, .max_calls = 100});
    std::vector<Future<Value>> futures;
    for (Index length = 1; length <= 1000; ++length) {
      futures.push_back(cluster.submit("sizes", matrix(length, 2)));
    }
    CHECK(count_compiled(futures) == expected);
    Index wrong = 0;
    for (Index length = 1; length <= 1000; ++length) {
      const auto sizes = futures[static_cast<std::size_t>(length - 1)].get().as<Tensor>();
      const auto got = sizes.view<Index, 1>();
      wrong += (got[0] != length && got[0] != -1) || got[1] != 2 || got[2] != length ? 1 : 0;
    }
    CHECK(wrong == 0);
  }
}

TEST_CASE("only a dimension that keeps changing, and that its template can do without, is freed") {
  const FreshCache cache;
  const Lab lab;
  const Worker worker(lab.path, {"--module", write_kernel(lab.folder)});
  const Cluster cluster = lab.connect();
  const auto sizes = [&](Index a, Index b) {
    return summary(cluster.submit("sizes", matrix(a, b)));
  };
  for (Index length = 1; length <= 4; ++length) {
    CHECK(sizes(length, length) == to_json(List(4, length)) + " compiled");
  }
  CHECK(sizes(5, 5) == "[-1, 5, 5, 5] compiled");
  CHECK(sizes(6, 5) == "[-1, 5, 6, 5] memory");
  CHECK(sizes(2, 2) == "[2, 2, 2, 2] memory");
  CHECK(eventually([&] { return worker.log() == has("sizes is compiled anew for each b"); }));
}

TEST_CASE("a dimension that must stay constant costs no further compile for another's lengths") {
  const FreshCache cache;
  const Folder folder;
  const Cluster cluster = Cluster::local(
      {.modules = {folder.write(
           "m.cpp", module_text(R"(registry.add_kernel("f(x: f32[d,n]) -> int", "f<d, n>");)",
                                "template <Index D, auto N> Index f(callsign::Shaped<const float, "
                                "D, N> x) { return D * x.extent(1); }"))},
       .cpus = 1});
  for (Index length = 1; length <= 5; ++length) {
    cluster.submit("f", matrix(length, length)).get();
  }
  CHECK(summary(cluster.submit("f", matrix(5, 20))) == "100 memory");
}

TEST_CASE("a constant may stand anywhere in a kernel's expression") {
  const Signature signature =
      parse_signature("f(scale: float, x: T[n,d], on: static bool) -> none");
  const KernelConstants constants =
      KernelConstants::used_by(signature, "on && n<8 ? scale<T> : x::d<T>");
  CHECK(constants.describe({1, 2, 0}) == "on = true, n = 2, T = bool");
}

TEST_CASE("a kernel resumes from a checkpoint that holds its arrays") {
  const Folder folder;
  const std::string module = folder.write("m.cpp", module_text(R"(
    registry.add_kernel("f(x: f32[n]) -> f32[n]", "f<n>");)",
                                                               R"(
    #include <callsign/module.hpp>
    template <auto N> auto f(callsign::Shaped<const float, N> x) {
      auto saved = callsign::context().restore<std::tuple<Index, callsign::ShapedArray<float, N>>>();
      auto [step, weights] = saved ? std::move(*saved) : std::tuple(Index{0}, copy_of(x));
      weights[step++] = 9;
      callsign::context().checkpoint(std::tie(step, weights));
      if (step == 1) __builtin_trap();
      return std::move(weights);
    })"));
  CHECK(Cluster::local({.modules = {module}}).submit("f", Tensor::of<float>({1, 2, 3})).get() ==
        Value(Tensor::of<float>({9, 9, 3})));
}

TEST_CASE("a comparison of lanes is never taken for a number") {
  const Folder folder;
  for (const std::string compiler : {"g++", "clang++"}) {
    const auto sum_over = [&](const std::string& term) {
      const std::string module = folder.write(
          "m.cpp", module_text(R"(registry.add_kernel("f(x: T[n]) -> T where T: f32", "f<T>");)",
                               "template <class T> T f(callsign::View<const T, 1> x) {"
                               "  return transform_sum([](auto v) { return " +
                                   term + "; }, x); }"));
      return run({"call", "f", "[1, 2]", "--module", module, "--compiler", compiler});
    };
    CHECK(sum_over("v > 1 ? v : 0").out == "2.0\n");
    CHECK(sum_over("v * (v > 1)").err == has("does not compile"));
    CHECK(sum_over("v > 1").err == has("does not compile"));
  }
}

TEST_CASE("code that uses a dimension as a number never sees a run-time one") {
  const FreshCache cache;
  const Folder folder;
  const Cluster cluster = Cluster::local(
      {.modules = {folder.write(
           "m.cpp", module_text(R"(registry.add_kernel("f(x: f32[n,_]) -> float", "f<n>");)",
                                "template <auto N> double f(callsign::View<const float, 2>) {"
                                "  return static_cast<double>(N); }"))}});
  for (Index length = 1; length <= 6; ++length) {
    CHECK(cluster.submit("f", matrix(length, 1)).get() == Value(static_cast<double>(length)));
  }
}

TEST_CASE("a kernel sees what the body of its module sets up") {
  const Folder folder;
  const std::string module = folder.write(
      "m.cpp",
      module_text(
          R"(scale = 2; registry.add("g() -> int", [] { return scale; });
                              registry.add_kernel("f(k: static int) -> int", "f<k>");)",
          "static Index scale = 0; template <Index K> Index f(Index) { return scale * K; }"));
  CHECK(Cluster::local({.modules = {module}}).submit("f", 21).get() == Value(42));

  const auto sets_up = [](const std::string& body) {
    return worker::does_more_than_register("void callsign_declare([[a]] R&\n# 3 \"m\"\n(r)) {" +
                                           body + "} int later;");
  };
  CHECK(!sets_up(
      R"x(r.add("f(}", [] { a = '}'; b = 1'000; }); r.add_actor<A, B>(R"y(")y").method(m);)x"));
  CHECK(sets_up(R"(r.add("f", f); table[0] = 1;)"));
  CHECK(sets_up(R"(for (int k : ks) { r.add("f", f); })"));
  CHECK(sets_up(R"(r.add("f", f); { load(); })"));
}

TEST_CASE("a few values in each of several dimensions don't multiply without end") {
  const Folder folder;
  const worker::DiskCache cache({folder / "cache"});
  const Signature signature = parse_signature("f(x: f32[a,b,c], k: static int) -> none");
  const KernelConstants constants(signature, {"a", "b", "c", "k"});
  worker::Specialiser specialiser(constants);
  std::set<Variant> chosen;
  for (Index call = 0; call < 64; ++call) {
    chosen.insert(specialiser.choose({call % 4, call / 4 % 4, call / 16, 0}, cache, "f"));
  }
  CHECK(chosen.size() == bounds::max_shaped_variants + 1);
  for (Index k = 1; k < 9; ++k) {
    CHECK(specialiser.choose({0, 0, 0, k}, cache, "f").back() == k);
  }
}

TEST_CASE("a host compiles a variant once, and runs other tasks meanwhile") {
  for (const int workers : {1, 2}) {
    const FreshCache cache;
    const Folder folder;
    const HeldCompiler compiler;
    const Cluster cluster = Cluster::local({.modules = {write_kernel(folder)},
                                            .workers = workers,
                                            .cpus = 2 / workers,
                                            .compiler = compiler.command()})
                                .options({.memory_bytes = 200 * mebibyte});
    cluster.submit("facts", matrix(9, 3)).get();
    compiler.hold();
    const Value stored = cluster.put(matrix(2, 1 << 16));
    std::vector<Future<Value>> futures;
    while (futures.size() < 8) {
      futures.push_back(cluster.submit("facts", workers == 1 ? matrix(2, 3) : stored));
    }
    compiler.await_run();
    CHECK(error_of(cluster.submit("plain")) == "no error");
    CHECK(error_of(cluster.submit("facts", matrix(9, 3))) == "no error");
    compiler.release();
    CHECK(count_compiled(futures) == 1);
    CHECK(compiler.runs() == 1);
  }
}

TEST_CASE("two drivers that want one variant at once cost one compile") {
  const FreshCache cache;
  const Lab lab;
  const HeldCompiler compiler;
  const Worker worker(lab.path, {"--module", write_kernel(lab.folder), "--cpus", "2", "--compiler",
                                 compiler.command()});
  const Cluster one = lab.connect();
  const Cluster other = lab.connect();
  compiler.hold();
  const std::vector futures{one.submit("facts", matrix(2, 3)), other.submit("facts", matrix(2, 3))};
  compiler.await_run();
  REQUIRE(eventually([&] { return one.workers().at(0).busy_cpus == 2; }));
  compiler.release();
  CHECK(count_compiled(futures) == 1);
  CHECK(compiler.runs() == 1);
}

TEST_CASE("calls of one variant run side by side once it is there, though the first goes on") {
  const Folder folder;
  const std::string module = folder.write(
      "m.cpp", module_text(R"(registry.add_kernel("hang(k: static int) -> none", "hang<k>");)", R"(
        template <Index K> void hang(Index) {
          callsign::context().report(0, {{"running", 1}});
          while (!callsign::context().cancelled()) {}
        })"));
  const Cluster cluster = Cluster::local({.modules = {module}, .workers = 2, .cpus = 1});
  const std::vector futures{cluster.submit("hang", 1), cluster.submit("hang", 1)};
  CHECK(eventually([&] { return futures[0].reports().size() + futures[1].reports().size() == 2; }));
  cluster.close({.cancel = true});
}

TEST_CASE("a call goes to a free worker that has its variant, also from a new driver") {
  const Lab lab;
  const std::string module = write_kernel(lab.folder);
  const auto start = [&](const std::string& cache) {
    return Worker(lab.path, {"--module", module}, {"env", "CALLSIGN_CACHE=" + lab.folder / cache});
  };
  const Worker first = start("first");
  const Worker second = start("second");
  const auto only = [&](const Worker& worker) {
    return Cluster::connect(lab.path, {.addresses = {worker.record().address}});
  };
  only(first).submit("facts", matrix(1, 3)).get();
  only(second).submit("facts", matrix(2, 3)).get();
  const Cluster cluster = lab.connect();
  REQUIRE(eventually([&] { return serving(cluster) == 2; }));
  for (Index call = 0; call < 6; ++call) {
    const Tensor x = matrix(1 + call % 2, 3);
    const TaskRecord record =
        cluster.submit("facts", call < 4 ? Value(x) : cluster.put(x)).record();
    CHECK(record.worker == (call % 2 == 0 ? first : second).record().id);
    CHECK(record.kernel == KernelOrigin::memory);
  }
}

TEST_CASE("a compile that takes too long is killed, and fails its task") {
  const FreshCache cache;
  const Folder folder;
  const HeldCompiler compiler;
  // So that the limit can be short: the module itself comes from the cache.
  CHECK(run({"functions", "--module", write_kernel(folder), "--compiler", compiler.command()})
            .status == 0);
  const Cluster cluster = Cluster::local({.modules = {write_kernel(folder)},
                                          .compiler = compiler.command(),
                                          .compile_timeout = Seconds(4)});
  compiler.hold();
  CHECK(error_of(cluster.submit("facts", matrix(2, 3))) ==
        has("TaskFailed", "n = 2", "took longer than 4", "--compile-timeout"));
  CHECK(eventually([&] { return !is_running(compiler.await_run()); }));
  CHECK(cluster.submit("plain").get() == Value(7));
  compiler.release();
  CHECK(eventually([&] { return !cluster.submit("facts", matrix(2, 3)).error(); }));
}

TEST_CASE("an edit while a worker runs never reaches its kernels") {
  const FreshCache cache;
  const Folder folder;
  const Cluster cluster = Cluster::local({.modules = {write_kernel(folder)}});
  write_kernel(folder, 100);
  CHECK(summary(cluster.submit("facts", matrix(2, 3))) == "[4, 2, 1, 0, 1] compiled");
  fs::remove_all(folder / "");
  CHECK(summary(cluster.submit("facts", matrix(7, 3))) == "[4, 7, 1, 0, 1] compiled");
}

TEST_CASE("a variant that is wrong fails its task, and the others still run") {
  const Folder folder;
  const std::string others = folder.write("others.cpp", module_text(R"(
    registry.add_kernel("zeros(n: int, T: static dtype) -> T[n]", "zeros<T>");
    registry.add_kernel("lies(x: f32[n], y: f32[m]) -> none", "lies<n>");)",
                                                                    R"(
    template <class T> auto zeros(Index n, callsign::DType) { return callsign::Array<T, 1>(n); }
    template <Index N> void lies(callsign::Shaped<const float, N>, callsign::Shaped<const float, N>) {})"));
  const Cluster cluster = Cluster::local({.modules = {write_kernel(folder), others}});
  CHECK(error_of(cluster.submit("facts", matrix(2, 3), 13)) ==
        has("TaskFailed", "with T = f32, n = 2, k = 13, on = false", "thirteen is not allowed",
            "kernel.cpp:"));
  CHECK(error_of(cluster.submit("lies", Tensor::of<float>({1, 2}), Tensor::of<float>({1}))) ==
        has("TaskFailed", "parameter y", "f32[2]"));
  CHECK(cluster.submit("zeros", 3, DType::bf16).get().describe() == "bf16[3]");
}

TEST_CASE("a compiler that is killed costs one attempt, and is not taken for a compile error") {
  const FreshCache cache;
  const Folder folder;
  const std::string compiler =
      folder.write("cc", R"(if rm "$0.kill" 2>/dev/null; then kill -KILL $$; fi; exec c++ "$@")");
  const Cluster cluster =
      Cluster::local({.modules = {write_kernel(folder)}, .compiler = "sh " + compiler});
  folder.write("cc.kill", "");
  CHECK(cluster.submit("facts", matrix(2, 3)).record().attempts == 2);
}

TEST_CASE("only a static parameter can be a kernel's constant") {
  const Folder folder;
  const std::string module = folder.write(
      "m.cpp", module_text("registry.add_kernel(\"f(text: str) -> none\", \"f<text>\");"));
  CHECK(error_of([&] { Cluster::local({.modules = {module}}); }) ==
        has("BadFile", "mark that one static"));
}

TEST_SUITE_END();
}  // namespace callsign::test
