#include "support/checks.hpp"
#include "support/modules.hpp"

#include <callsign/kernel.hpp>

namespace callsign::test {
namespace {

std::string refusal_of(const Words& modules) {
  return error_of([&] { Cluster::local({.modules = modules, .workers = 2}); });
}

std::string refusal_of_source(const std::string& text) {
  return refusal_of({Folder().write("bad.cpp", text)});
}

}  // namespace

TEST_SUITE_BEGIN("modules");

TEST_CASE("a module built by clang runs in this executor, and links nothing of Callsign") {
  const Folder folder;
  // With the old string layout, any standard type that crossed the ABI would be misread.
  const std::string library = build_library("clang++", source("tests/modules/probe.cpp"),
                                            folder / "probe.so", {"-D_GLIBCXX_USE_CXX11_ABI=0"});
  CHECK(folder.read("probe.so") == has("clang version"));
  const std::string needs = run_program({"readelf", "--dynamic", library}).out;
  CHECK(needs == has("libc.so"));
  CHECK(needs != has("libcallsign"));
  CHECK(needs != has("libtbb"));

  const Cluster cluster = Cluster::local({.modules = {library}, .cpus = 2});
  const Value value =
      Dict{{"text", std::string(100, 'x')},
           {7, Tuple{{Tensor::of<float>({1, 2}), Bytes(3), Value(), List{true, 0.5}}}}};
  CHECK(cluster.submit("probe.echo", value).get() == value);
  CHECK(error_of(cluster.submit("probe.die", "throw")) ==
        has("TaskFailed", "std::out_of_range: as asked"));
  CHECK(cluster.options({.cpus = 2}).submit("probe.threads_and_sum", 1000).get() ==
        Value(Tuple{{2, 499'500}}));
}

TEST_CASE("a module that callsign_add_module built exports no unique symbols") {
  const std::string symbols =
      run_program({"readelf", "--dyn-syms", "--wide", built("lib/probe.so")}).out;
  CHECK(symbols == has("callsign_module", "callsign_abi_version"));
  CHECK(symbols != has("UNIQUE"));
}

TEST_CASE("one worker serves libraries and sources together") {
  const Cluster cluster =
      Cluster::local({.modules = {built("lib/probe.so"), source("examples/hello/stats.cpp")}});
  CHECK(cluster.submit("probe.add", 1).get() == Value(11));
  CHECK(cluster.submit("stats.mean", Tensor::of<float>({1, 2})).get() == Value(1.5));
}

TEST_CASE("a library finds the libraries beside it") {
  const Folder folder;
  const std::string module = build_library("c++", write_module_with_helper(folder), folder / "m.so",
                                           {"-L" + folder / "", "-lhelper", "-Wl,-rpath,$ORIGIN"});
  CHECK(Cluster::local({.modules = {module}}).submit("f").get() == Value(5));
}

TEST_CASE("a module that can't be used is refused with its cause") {
  const Folder folder;
  CHECK(refusal_of({folder / "absent.cpp"}) == has("BadFile", "absent.cpp", "No such file"));
  CHECK(refusal_of({folder.write("notes.txt", "hello")}) ==
        has("BadFile", "notes.txt is not a module"));
  CHECK(refusal_of({folder.write("cut.so", "\177ELF")}) == has("BadFile", "cut.so"));
  CHECK(refusal_of({build_library("c++", folder.write("plain.cpp", "int x;"),
                                  folder / "plain.so")}) == has("plain.so", "no CALLSIGN_MODULE"));
  CHECK(refusal_of_source("int x;") == has("bad.cpp has no CALLSIGN_MODULE"));
  CHECK(refusal_of_source(module_text("undeclared();")) ==
        has("BadFile", "does not compile", "bad.cpp:5", "undeclared"));
  CHECK(refusal_of_source("#include \"absent.hpp\"") == has("does not compile", "absent.hpp"));
  CHECK(refusal_of_source(module_text("throw \"no licence\";")) ==
        has("bad.cpp", "threw no licence"));
  CHECK(refusal_of_source(module_text(
            "registry.add(\"f(x: f64[n]) -> none\", [](callsign::View<const float, 1>) {});")) ==
        has("BadFile", "bad.cpp", "the signature says f64[n], but the C++ type is f32[_]"));
  CHECK(error_of([] {
          Cluster::local(
              {.modules = {source("examples/hello/stats.cpp")}, .compiler = "no-such-compiler"});
        }) == has("no-such-compiler", "--compiler"));
}

TEST_CASE("a module for a later ABI, or with a kernel but no source, is refused") {
  const Folder folder;
  const std::string later = folder.write(
      "later.cpp",
      "#pragma GCC visibility push(default)\n"
      "extern \"C\" { unsigned callsign_abi_version = 99; void callsign_module() {} }");
  CHECK(refusal_of({build_library("c++", later, folder / "later.so")}) ==
        has("module ABI 99", "has 5"));
  const std::string kernel =
      folder.write("kernel.cpp", module_text("registry.add_kernel(\"f() -> none\", \"f<>\");"));
  CHECK(refusal_of({build_library("c++", kernel, folder / "kernel.so")}) ==
        has("f is a kernel", "source file"));
}

TEST_CASE("a duplicate name is an error that names both modules") {
  const Folder folder;
  CHECK(refusal_of({folder.write("one.cpp", answer_module(1)),
                    folder.write("two.cpp", answer_module(2))}) ==
        has("answer is registered by both", "one.cpp", "two.cpp"));
}

TEST_CASE("versions of a name coexist, and a bare name never means one of them") {
  const Folder folder;
  const Cluster cluster = Cluster::local({.modules = {folder.write("m.cpp", module_text(R"(
    registry.add("f@1() -> int", [] { return 1; });
    registry.add("f@2() -> int", [] { return 2; });)"))}});
  CHECK(cluster.submit("f@1").get() == Value(1));
  CHECK(cluster.submit("f@2").get() == Value(2));
  CHECK(error_of([&] { cluster.submit("f"); }) == has("UnknownFunction", "f@1", "f@2"));
}

TEST_CASE("a function's helpers also work outside a task") {
  Array<int, 2> squares(2, 3);
  parallel_for(squares.size(), [&](Index begin, Index end) {
    for (Index at = begin; at < end; ++at) {
      squares[at] += static_cast<int>(at * at);
    }
  });
  context().checkpoint(squares);
  CHECK(squares(1, 2) == 25);
  CHECK(context().cpus() == 1);
  CHECK_FALSE(context().cancelled());
}

TEST_SUITE_END();
}  // namespace callsign::test
