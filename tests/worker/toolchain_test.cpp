#include "jit/compile_flags.hpp"
#include "support/kernels.hpp"

namespace callsign::test {
namespace {

namespace fs = std::filesystem;

/// Makes "lib dir/libnumber.a", whose function `number` returns this.
void write_archive(const Folder& folder, int number) {
  const std::string source =
      folder.write("lib dir/number.cpp", "int number() { return " + std::to_string(number) + "; }");
  REQUIRE(run_program({"c++", "-fPIC", "-c", source, "-o", source + ".o"}).status == 0);
  REQUIRE(run_program({"ar", "rcs", folder / "lib dir/libnumber.a", source + ".o"}).status == 0);
}

/// Its kernel `f` returns the library's number, plus 20 from a header, plus 300 from a macro, plus
/// k.
std::string write_module_with_archive(const Folder& folder) {
  write_archive(folder, 1);
  folder.write("third/number.hpp", "int number(); constexpr int twenty = 20;");
  return folder.write(
      "m.cpp", "// callsign: -I third -DMORE=300\n// callsign: -L'lib dir' -lnumber\n" +
                   module_text(R"(registry.add_kernel("f(k: static int = 0) -> int", "f<k>");)",
                               "#include <number.hpp>\n"
                               "template <Index K> Index f(Index) {"
                               "  return number() + twenty + MORE + K; }"));
}

}  // namespace

TEST_SUITE_BEGIN("toolchain");

TEST_CASE("a module names its own include paths, flags and libraries, and can move") {
  const FreshCache cache;
  const Folder here;
  const Folder there;
  const auto call = [](const std::string& module, const std::string& compiler) {
    return summary(Cluster::local({.modules = {module}, .compiler = compiler}).submit("f"));
  };
  CHECK(call(write_module_with_archive(here), "clang++ -Werror") == "321 compiled");
  CHECK(call(here / "m.cpp", "g++") == "321 compiled");
  fs::rename(here / "", there / "moved");
  CHECK(call(there / "moved/m.cpp", "g++") == "321 disk");
}

TEST_CASE("a static library counts as source: a change is a new build, and never mixed in") {
  const FreshCache cache;
  const Folder folder;
  const Cluster cluster = Cluster::local({.modules = {write_module_with_archive(folder)}});
  const std::string build = cluster.functions().at(0).build;
  CHECK(summary(cluster.submit("f")) == "321 compiled");
  write_archive(folder, 2);
  CHECK(error_of(cluster.submit("f", 1000)) == has("libnumber.a has changed", "callsign reload"));
  cluster.reload();
  CHECK(cluster.functions().at(0).build != build);
  // The reload itself has compiled it, in one of the executors.
  const std::string reloaded = summary(cluster.submit("f"));
  CHECK((reloaded == "322 memory" || reloaded == "322 disk"));
}

TEST_CASE("a static library is followed however it is named, or else refused") {
  const FreshCache cache;
  const Folder folder;
  const std::string module = folder.write(
      "m.cpp", "// callsign: '-Wl,--whole-archive,lib dir/libnumber.a,--no-whole-archive'\n" +
                   module_text("registry.add(\"f() -> int\", number);", "int number();"));
  for (const int number : {1, 2}) {
    write_archive(folder, number);
    CHECK(run({"call", "f", "--module", module}).out == std::to_string(number) + "\n");
  }
  fs::remove(folder / "lib dir/libnumber.a");
  run_program({"ar", "rcT", folder / "lib dir/libnumber.a", folder / "lib dir/number.cpp.o"});
  CHECK(run({"call", "f", "--module", module}).err == has("is a thin archive"));
}

TEST_CASE("the worker's command line can name a shared library, and overrule our flags") {
  const Folder folder;
  const std::string module = write_module_with_helper(folder);
  CHECK(Cluster::local(
            {.modules = {module}, .compiler = "c++ -Wl,--as-needed -lhelper -L" + folder / ""})
            .submit("f")
            .get() == Value(5));
  const std::string picky = folder.write(
      "picky.cpp",
      "#if defined(__OPTIMIZE__) || defined(__FAST_MATH__)\n#error optimised\n#endif\n" +
          answer_module(1));
  CHECK(run({"call", "answer", "--module", picky, "--compiler", "c++ -O0"}).out == "1\n");
}

TEST_CASE("a module's own shared libraries stay as they were loaded, and count in its build") {
  const Folder folder;
  const auto build_inner = [&](int number) {
    const std::string text =
        "[[gnu::visibility(\"default\")]] int inner() { return " + std::to_string(number) + "; }";
    build_library("c++", folder.write("inner.cpp", text), folder / "new.so");
    // In place, as cp does it.
    folder.write("libinner.so", folder.read("new.so"));
  };
  build_inner(1);
  const auto linking = [&](const char* flag) {
    return Words{"-L" + folder / "", flag, "-Wl,-rpath,$ORIGIN"};
  };
  build_library(
      "c++",
      folder.write("outer.cpp",
                   "int inner(); [[gnu::visibility(\"default\")]] int outer() { return inner(); }"),
      folder / "libouter.so", linking("-linner"));
  const std::string source = folder.write(
      "m.cpp", "// callsign: -L. -louter\n" +
                   module_text("registry.add(\"f() -> int\", outer);", "int outer();"));
  for (const std::string& module :
       {source, build_library("c++", source, folder / "m.so", linking("-louter"))}) {
    build_inner(1);
    const Cluster cluster =
        Cluster::local({.modules = {module}, .cpus = 1, .max_calls = 2}).options({.retries = 0});
    const std::string build = cluster.functions().at(0).build;
    CHECK(cluster.submit("f").get() == Value(1));
    build_inner(2);
    for (int call = 0; call < 3; ++call) {
      CHECK(cluster.submit("f").get() == Value(1));
    }
    cluster.reload();
    CHECK(cluster.functions().at(0).build != build);
    CHECK(cluster.submit("f").get() == Value(2));
  }
}

TEST_CASE("flags are read from a source file however it was saved") {
  const Words flags{"-Ia b", "-lz", "-DQ=\"x\""};
  for (const char* text :
       {"// callsign: -I\"a b\" -lz\n// callsign: '-DQ=\"x\"'",
        "\xEF\xBB\xBF// callsign: '-Ia b'\t-lz\r\n// callsign::sum isn't a flag\r\n"
        "  //callsign:-DQ='\"x\"' \r\nint x;  // callsign: -lnot\r\n"}) {
    CHECK(worker::flags_named_in(text) == flags);
  }
}

TEST_CASE("flags that can't be followed are refused with the reason") {
  const Folder folder;
  for (const auto& [flags, reason] :
       std::map<std::string, std::string>{{"-I'open", "a quote is left open"},
                                          {"-I", "-I needs a value"},
                                          {"helper.cpp", "to add a source file, #include it"},
                                          {"missing.a", "missing.a"},
                                          {"-lnowhere", "-lnowhere"}}) {
    const Output output =
        run({"functions", "--module",
             folder.write("m.cpp", "// callsign: " + flags + "\n" + answer_module(1))});
    CHECK(output.status == 2);
    CHECK(output.err == has(reason));
  }
}

TEST_CASE("a module with kernels is built ahead of time, and served with no compiler") {
  const Folder folder;
  for (const char* compiler : {"g++", "clang++"}) {
    const Output built = run({"build", write_kernel(folder), "n=2,_", "k=1,5", "on=false", "b=3",
                              "--out", folder / "k.so", "--compiler", compiler});
    REQUIRE_MESSAGE(built.status == 0, built.err);
    const Cluster cluster =
        Cluster::local({.modules = {folder / "k.so"}, .cpus = 1, .compiler = "/no/compiler"});
    CHECK(summary(cluster.submit("facts", matrix(2, 3))) == "[4, 2, 1, 0, 1] memory");
    CHECK(summary(cluster.submit("facts", matrix(7, 3, DType::i8), 5)) ==
          "[1, -1, 5, 0, 1] memory");
    CHECK(summary(cluster.submit("sizes", matrix(8, 3))) == "[-1, 3, 8, 3] memory");
    CHECK(cluster.submit("plain").get() == Value(7));
    CHECK(error_of(cluster.submit("sizes", matrix(8, 4))) ==
          has("no variant for a = 8, b = 4", "callsign build", "a = _, b = 3"));
  }
}

TEST_CASE("what is built ahead of time assumes nothing of this CPU") {
  const Folder folder;
  const std::string module = folder.write(
      "m.cpp", "#if defined(__AVX__) || defined(__ARM_FEATURE_SVE)\n#error native\n#endif\n" +
                   answer_module(1));
  CHECK(run({"build", module, "--out", folder / "m.so"}).status == 0);
}

TEST_CASE("a build that can't be made says why, and leaves the old library") {
  const Folder folder;
  const std::string out = folder.write("k.so", "old");
  for (const auto& [word, reason] :
       std::map<std::string, std::string>{{"n=2", "give its values: b=64,128"},
                                          {"T=f64", "T must be one of f32, i8"},
                                          {"n=-1", "n must be a length or _"},
                                          {"k=", "k must be an integer"},
                                          {"facts", "values are written"}}) {
    const Output output = run({"build", write_kernel(folder), word, "--out", out});
    CHECK(output.status == 2);
    CHECK(output.err == has(reason));
  }
  CHECK(run({"build", folder / "kernel.cpp", "--out", folder / "kernel.cpp"}).status == 2);
  CHECK(folder.read("k.so") == "old");
}

TEST_CASE("a build fingerprint covers the user's files, and not the place or the compiler") {
  const Folder here;
  const Folder there;
  const auto build = [](const std::string& module, const std::string& compiler) {
    return Cluster::local({.modules = {module}, .compiler = compiler}).functions().at(0).build;
  };
  const std::string original = build(write_kernel(here), "g++");
  CHECK(build(write_kernel(there), "clang++") == original);
  CHECK(build(write_kernel(here, 1), "g++") != original);
}

TEST_SUITE_END();
}  // namespace callsign::test
