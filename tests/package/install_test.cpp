#include "support/checks.hpp"

namespace callsign::test {
TEST_SUITE_BEGIN("package");

TEST_CASE("a module and a driver build against the installed copy, outside the checkout") {
  if (skipped_if(sanitized, "only a sanitized program can load a sanitized library")) {
    return;
  }
  const Folder folder;
  const auto succeed = [](const Words& command, const Words& environment = {}) {
    const Output output = run_program(command, environment);
    REQUIRE_MESSAGE(output.status == 0, (output.out + output.err));
    return output.out;
  };
  succeed({"cmake", "--install", built(""), "--prefix", folder / "staged"});
  std::filesystem::rename(folder / "staged", folder / "moved prefix");
  std::filesystem::copy(source("examples/hello"), folder / "hello");
  succeed({"cmake", "-G", "Ninja", "-S", folder / "hello", "-B", folder / "build",
           "-DCMAKE_PREFIX_PATH=" + folder / "moved prefix"});
  succeed({"cmake", "--build", folder / "build"});
  CHECK(folder.read("build/build.ninja") != has(source("")));

  CHECK(succeed({folder / "build/hello", folder / "build/stats.so"}) == "2.5\n");
  CHECK(succeed({folder / "build/hello", folder / "hello/stats.cpp"}) == "2.5\n");
  CHECK(succeed({folder / "moved prefix/bin/callsign", "call", "stats.mean", "[1, 2]", "--module",
                 folder / "build/stats.so"}) == "1.5\n");
}

TEST_CASE("public headers need no ZeroMQ, Cap'n Proto, Boost or oneTBB header") {
  const Folder folder;
  const std::string file = folder.write("all.cpp",
                                        "#include <callsign/cluster.hpp>\n#include "
                                        "<callsign/files.hpp>\n#include <callsign/module.hpp>\n");
  const Output headers =
      run_program({"c++", "-std=c++20", "-M", file, "-I" + source("runtime/include"),
                   "-I" + source("registry/include"), "-I" + source("driver/include")});
  CHECK(headers.out == has("future.hpp"));
  for (const char* heavy : {"zmq.h", "/capnp/", "/boost/", "/tbb/", "/fmt/"}) {
    CHECK(headers.out.find(heavy) == std::string::npos);
  }
}

TEST_SUITE_END();
}  // namespace callsign::test
