#include "support/checks.hpp"
#include "support/kernels.hpp"
#include "support/modules.hpp"

namespace callsign::test {

TEST_SUITE_BEGIN("reload");

TEST_CASE("a reload moves the driver that asks, and new ones, and leaves the rest their build") {
  const Folder folder;
  const Worker worker(folder / "lab", {"--module", folder.write("m.cpp", answer_module(1))});
  const Cluster asking = Cluster::connect(folder / "lab");
  const Cluster other = Cluster::connect(folder / "lab");
  const auto handle = asking.function<std::int64_t()>("answer");
  CHECK(handle() == 1);

  folder.write("m.cpp", answer_module(2));
  CHECK(asking.submit("answer").get() == Value(1));
  asking.reload();
  CHECK(asking.submit("answer").get() == Value(2));
  CHECK(handle() == 1);
  CHECK(other.submit("answer").get() == Value(1));
  CHECK(run({"call", "answer", "--cluster", folder / "lab"}).out == "2\n");

  other.close();
  asking.close();
  CHECK(eventually([&] { return worker.executors().size() == 1; }));
}

TEST_CASE("code that doesn't load is reported, and the old keeps serving") {
  const Folder folder;
  const Worker worker(folder / "lab", {"--module", folder.write("m.cpp", answer_module(1))});
  const Cluster cluster = Cluster::connect(folder / "lab");
  folder.write("m.cpp", module_text("no_such_function();"));
  CHECK(error_of([&] { cluster.reload(); }) ==
        has("BadFile", worker.record().id, "does not compile", "no_such_function"));
  folder.write("m.cpp", module_text("__builtin_trap();"));
  const Output crashed = run({"reload", "--cluster", folder / "lab"});
  CHECK(crashed.status == 2);
  CHECK(crashed.err == has("did not reload", "its process was killed"));
  CHECK(cluster.submit("answer").get() == Value(1));

  folder.write("m.cpp", answer_module(3));
  CHECK(run({"reload", "--cluster", folder / "lab"}).out == "reloaded 1 worker\n");
  CHECK(Cluster::connect(folder / "lab").submit("answer").get() == Value(3));
}

TEST_CASE("a reload that fails on one worker leaves the driver on the build that all have") {
  const Folder folder;
  const Worker one(folder / "lab", {"--module", folder.write("a/m.cpp", answer_module(1))});
  const Worker two(folder / "lab", {"--module", folder.write("b/m.cpp", answer_module(1))});
  const Cluster cluster = Cluster::connect(folder / "lab");
  CHECK(cluster.submit("answer").get() == Value(1));
  folder.write("a/m.cpp", answer_module(2));
  folder.write("b/m.cpp", "");
  CHECK(error_of([&] { cluster.reload(); }) == has("1 worker did not reload", two.record().id));
  CHECK(cluster.submit("answer").get() == Value(1));
}

TEST_CASE("a reload compiles the variants in use, and moves nobody if one no longer compiles") {
  const Folder folder;
  const Cluster cluster = Cluster::local({.modules = {write_kernel(folder)}, .cpus = 1});
  CHECK(summary(cluster.submit("facts", matrix(3, 1), 5)) == has("[4, 3, 5, 0, 1]"));
  const std::string before = os::read_file(folder / "kernel.cpp", mebibyte);
  const auto forbid = [&](const std::string& value) {
    folder.write("kernel.cpp", std::string(before).replace(before.find("13"), 2, value));
  };

  forbid("5");
  for (int tries = 0; tries < 2; ++tries) {
    CHECK(error_of([&] { cluster.reload(); }) ==
          has("did not reload", "T = f32, n = 3, k = 5", "does not compile", "is not allowed"));
  }
  CHECK(summary(cluster.submit("facts", matrix(3, 1), 5)) == "[4, 3, 5, 0, 2] memory");

  forbid("6");
  cluster.reload();
  CHECK(summary(cluster.submit("facts", matrix(3, 1), 5)) == has("[4, 3, 5, 0, 1]", "memory"));

  folder.write("kernel.cpp", answer_module(1));
  cluster.reload();
  CHECK(cluster.submit("answer").get() == Value(1));
}

TEST_CASE("a task that is running outlives a reload") {
  const Cluster cluster = probe_cluster(1, 2);
  const Gate gate;
  const Future<Value> held = cluster.submit("probe.gate", gate.path());
  gate.await_arrival();
  cluster.reload();
  CHECK(cluster.submit("probe.add", 1).get() == Value(11));
  gate.open();
  CHECK(held.record().attempts == 1);
}

TEST_CASE("a handle stops working, and says why, after more reloads than are kept") {
  const Folder folder;
  const Cluster cluster = Cluster::local(
      {.modules = {folder.write("m.cpp", answer_module(1))},
       .driver = {.wait_for_worker = Seconds(0), .notice = [](const std::string&) {}}});
  const auto handle = cluster.function<std::int64_t()>("answer");
  std::filesystem::copy_file(built("lib/probe.so"), folder / "m.cpp",
                             std::filesystem::copy_options::overwrite_existing);
  for (std::size_t reloads = 1; reloads < bounds::max_builds_per_driver; ++reloads) {
    cluster.reload();
  }
  CHECK(handle() == 1);
  CHECK(error_of([&] { cluster.submit("answer"); }) == has("UnknownFunction"));
  cluster.reload();
  CHECK(error_of(handle.submit()) == has("no connected worker has it"));
}

TEST_SUITE_END();
}  // namespace callsign::test
