#include "os/host.hpp"
#include "support/checks.hpp"
#include "text/wording.hpp"

#include <csignal>

namespace callsign::test {
namespace {

/// A cluster made by `up`, which is taken down even if a check fails.
class Up {
 public:
  explicit Up(int workers)
      : output(
            in_it({"up", "--module", built("lib/probe.so"), "--local", std::to_string(workers)})) {}
  Up(const Up&) = delete;
  Up& operator=(const Up&) = delete;
  ~Up() { in_it({"down"}); }

  Output in_it(Words arguments) const {
    arguments.insert(arguments.begin() + 1, {"--cluster", "my lab"});
    return run(arguments, {"CALLSIGN_HOME=" + home / ""});
  }

  std::vector<pid_t> pids() const {
    std::vector<pid_t> found;
    for (const WorkerRecord& record : ClusterDirectory(home / "my lab").records()) {
      found.push_back(record.pid);
    }
    return found;
  }

  Folder home;
  Output output;
};

Output call(Words arguments) {
  arguments.insert(arguments.begin(), {"call", "--module", built("lib/probe.so")});
  return run(arguments);
}

}  // namespace

TEST_SUITE_BEGIN("cli");

TEST_CASE("up, status, functions, call and down work together") {
  const Up up(2);
  const Up neighbour(1);
  CHECK(up.output.status == 0);
  CHECK(up.in_it({"up", "--module", built("lib/probe.so"), "--local", "1", "--cpus", "5"}).status ==
        0);
  CHECK(json(up.in_it({"status", "--json"}).out).at("workers").as<List>().size() == 3);
  CHECK(up.in_it({"status"}).out == has("127.0.0.1:", "0/5", "serving"));
  CHECK(up.in_it({"functions"}).out == has("probe.so", "probe.add(a: int, b: int = 10) -> int"));
  CHECK(json(up.in_it({"functions", "--json"}).out)
            .as<List>()
            .at(0)
            .at("workers")
            .as<List>()
            .size() == 3);
  CHECK(up.in_it({"call", "probe.add", "1", "b=2"}).out == "3\n");

  const std::vector<pid_t> pids = up.pids();
  CHECK(up.in_it({"down"}).out == has("stopped 3 workers"));
  CHECK(std::none_of(pids.begin(), pids.end(), is_running));
  const Output after = up.in_it({"call", "probe.add", "1"});
  CHECK(after.status == 1);
  CHECK(after.err == has("Unreachable"));
  CHECK(neighbour.in_it({"call", "probe.add", "1"}).out == "11\n");
}

TEST_CASE("status shows a dead worker, and down clears it and a frozen one") {
  const Up up(3);
  const std::vector<pid_t> pids = up.pids();
  ::kill(pids.at(0), SIGKILL);
  REQUIRE(eventually([&] { return !is_running(pids[0]); }));
  CHECK(up.in_it({"status"}).out == has("unreachable", "serving"));
  ::kill(pids.at(1), SIGSTOP);
  const Output down = up.in_it({"down"});
  CHECK(down.status == 0);
  CHECK(down.out == has("stopped 2 workers", "1 had died before"));
  CHECK(std::none_of(pids.begin(), pids.end(), is_running));
  CHECK(up.pids().empty());
}

TEST_CASE("a detached worker's log takes its tasks' output, and is bounded") {
  const Up up(1);
  const Cluster cluster = Cluster::connect(up.home / "my lab");
  const std::string log = "my lab/logs/" + cluster.workers().at(0).id + ".log";
  REQUIRE(eventually([&] {
    cluster.submit("probe.print", std::string(mebibyte, '.')).get();
    // The log is renamed first, so for a moment there is none to read.
    return std::filesystem::exists(up.home / (log + ".1")) &&
           std::filesystem::exists(up.home / log);
  }));
  cluster.submit("probe.print", "the end").get();
  CHECK(eventually([&] { return up.home.read(log).ends_with("the end\n"); }));
  CHECK(up.home.read(log).size() <= bounds::max_log_bytes);
  CHECK(up.home.read(log + ".1").size() <= bounds::max_log_bytes);
}

TEST_CASE("up with a bad module starts nothing, and a dry run only prints") {
  const Folder folder;
  const Output failed = run({"up", "--local", "2", "--cluster", folder / "lab", "--module",
                             folder.write("bad.cpp", "#error unfinished")});
  CHECK(failed.status == 2);
  CHECK(failed.err == has("BadFile", "unfinished"));
  CHECK(ClusterDirectory(folder / "lab").records().empty());
  CHECK(
      run({"up", "--local", "1", "--dry-run", "--cluster", folder / "dry", "--module", "it's.cpp"})
          .out == has("callsign worker", R"('--module=it'"'"'s.cpp')"));
  CHECK_FALSE(std::filesystem::exists(folder / "dry"));
}

TEST_CASE("call reads JSON, bare words and files, and keeps results apart from other output") {
  CHECK(call({"probe.echo", R"({"a": [1, 2.0, null]})"}).out == "{\"a\": [1, 2.0, null]}\n");
  CHECK(call({"probe.add", "-3", "-4"}).out == "-7\n");
  CHECK(call({"probe.join@2", "12", "b=x=y"}).out == "\"12x=y\"\n");
  CHECK(call({"probe.join@2", "status", "\"@a\""}).out == "\"status@a\"\n");
  CHECK(call({"probe.join@2", "", "b=--x"}).out == "\"--x\"\n");
  CHECK(call({"probe.dot", "[1, 2]", "b=[3, 4.5]"}).out == "12.0\n");
  CHECK(call({"probe.echo", "@" + source("examples/digits/digits.npz:labels")})
            .out.starts_with("[0, 1, 2, 3,"));
  const Output printed = call({"probe.print", "hello"});
  CHECK(printed.out == "null\n");
  CHECK(printed.err == "[probe.print task 1 on " + os::host_name() + "] hello\n");
  CHECK(call({"probe.print", "hello", "--no-output"}).err.empty());
}

TEST_CASE("the exit status is 2 for wrong input and 1 for failed work") {
  const auto ends = [](const Output& output) {
    return std::to_string(output.status) + " " + output.out + output.err;
  };
  CHECK(ends(call({"probe.ad"})) == has("2 UnknownFunction", "probe.add"));
  CHECK(ends(call({"probe.add", "one"})) == has("2 SignatureMismatch", "got str \"one\""));
  CHECK(ends(call({"probe.echo", "@absent.npy"})) == has("2 BadFile", "absent.npy"));
  CHECK(ends(call({"probe.add", "--a", "1"})) == has("2 ", "no option --a"));
  CHECK(ends(call({"probe.add", "1", "--cluster", "lab"})) == has("2 BadOption"));
  CHECK(ends(call({"probe.add", "1", "--workers", "0"})) == has("2 ", "at least 1"));
  CHECK(ends(run({"call", "f", "--module", "absent.so"})) == has("2 BadFile", "absent.so"));
  CHECK(ends(run({"stauts"})) == has("2 ", "did you mean status"));
  CHECK(ends(run({})) == has("2 ", "sweep"));
  CHECK(ends(call({"probe.die", "throw"})) == has("1 TaskFailed", "as asked"));
  CHECK(ends(call({"probe.die", "segv", "--retries", "1"})) ==
        has("1 ", "TaskCrashed: after 2 attempts"));
  CHECK(ends(call({"probe.mix", "1", "100000000", "--timeout", "0.1"})) == has("1 TaskTimeout"));
  CHECK(ends(run({"up", "--local", "1", "--mem", "4"})) == has("2 ", "did you mean --memory-mib"));
  CHECK(ends(run({"up", "a.py", "b.py"})) == has("2 ", "'a.py'", "put --module before it"));
  CHECK(ends(run({"status", "--count=3"})) == has("2 ", "'--count'; see callsign status --help"));
}

TEST_CASE("every subcommand's help has an example of it") {
  const std::string help = run({"--help"}).out;
  int subcommands = 0;
  for_each_line(help.substr(help.find("Subcommands:")), [&](std::string_view line) {
    if (line.starts_with("  ") && line[2] != ' ') {
      const std::string name(line.substr(2, line.find(' ', 2) - 2));
      CHECK(run({name, "--help"}).out == has("Example:\n  callsign " + name));
      ++subcommands;
    }
  });
  CHECK(subcommands == 18);
}

TEST_CASE("a worker says so when its port is taken") {
  const Folder folder;
  const Worker first(folder / "lab");
  const Output second = run({"worker", "--module", built("lib/probe.so"), "--cluster",
                             folder / "lab", "--listen", first.record().address});
  CHECK(second.status == 2);
  CHECK(second.err == has("cannot listen on " + first.record().address, "in use"));
}

TEST_SUITE_END();
}  // namespace callsign::test
