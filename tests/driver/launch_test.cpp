// tests/python has the launchers that need servers.
#include "driver/launch/src/hosts.hpp"
#include "support/checks.hpp"
#include "support/modules.hpp"
#include "text/wording.hpp"
#include "worker/node/src/lifetime.hpp"

#include <csignal>

namespace callsign::test {
namespace {

namespace fs = std::filesystem;

std::string hosts_in(const std::string& text) {
  std::string hosts;
  const std::string error = error_of([&] { hosts = join(driver::expand_hosts(text), " "); });
  return hosts.empty() ? error : hosts;
}

}  // namespace

TEST_SUITE_BEGIN("launch");

TEST_CASE("hosts are a list, ranges or a file") {
  CHECK(hosts_in("a, me@b,a") == "a me@b");
  CHECK(hosts_in("r[1-2]n[09-10,7].x,[fd00::1]") ==
        "r1n09.x r1n10.x r1n7.x r2n09.x r2n10.x r2n7.x fd00::1");
  const Folder folder;
  CHECK(hosts_in(folder.write("h", "\xEF\xBB\xBF# GPUs\r\nn[1-2] slots=4\r\n\r\nn2\tn3 # old\r")) ==
        "n1 n2 n3");
  CHECK(hosts_in(folder.write("h", "a\n-oProxyCommand\n")) == has("line 2", "is not a host"));
  CHECK(hosts_in("n[5-1]") == has("backwards"));
  CHECK(hosts_in("n[1-") == has("is not a host"));
  CHECK(hosts_in("n[a-c]") == has("is not a range"));
  CHECK(hosts_in("n[1-999][1-999][1-999]") == has("more than 4096"));
  CHECK(hosts_in("a;b") == has("is not a host"));
  CHECK(hosts_in("a:22") == has("ssh -p"));
  CHECK(hosts_in("./hosts") == has("nor a file"));
  CHECK(hosts_in(folder.write("h", "# none\n")) == has("names no host"));
}

TEST_CASE("the time that a job has left is read as squeue writes it") {
  CHECK(worker::parse_time_left("0:59\n") == std::chrono::seconds(59));
  CHECK(worker::parse_time_left("2-03:04:05") == std::chrono::seconds(183845));
  for (const char* other : {"", "UNLIMITED", "INVALID", "1:2:3:4:5"}) {
    CHECK_FALSE(worker::parse_time_left(other));
  }
}

TEST_CASE("up gives a cluster that lasts until down, or else until it closes") {
  const Lab lab;
  const WorkerOptions workers{.modules = {built("lib/probe.so")}, .cpus = 1};
  Cluster::up(workers, {.cluster = lab.path});
  CHECK(Cluster::up(workers, {.cluster = lab.path}).workers().size() == 2);
  const pid_t lasting = lab.connect().workers().at(0).pid;
  const pid_t tied = Cluster::up(workers, {.setup = {"true"}}).workers().at(0).pid;
  CHECK_FALSE(is_running(tied));
  CHECK(is_running(lasting));
  Cluster::down(lab.path);
  CHECK_FALSE(is_running(lasting));
}

TEST_CASE("a local worker gets its variables, which are on no command line") {
  const Folder folder;
  const std::string setup = R"(printf %s "$WORD" >seen; cat /proc/$$/cmdline >line)";
  Cluster::up({.modules = {built("lib/probe.so")}, .cpus = 1},
              {.setup = {"cd " + shell_quoted(folder / ""), setup},
               .environment = {{"WORD", "open sesame"}}});
  CHECK(folder.read("seen") == "open sesame");
  CHECK(folder.read("line") == has("--module"));
  CHECK(folder.read("line").find("sesame") == std::string::npos);
}

TEST_CASE("a driver that started its workers waits 3 s for another, whatever else is set") {
  const Notices notices;
  const Cluster cluster =
      Cluster::local({.modules = {built("lib/probe.so")}, .cpus = 1, .driver = notices.options()});
  const auto unserved = cluster.options({.cpus = 64}).submit("probe.add", 1);
  CHECK(notices.eventually_say(has("waits up to 3 s")));
}

TEST_CASE("a dead worker's record expires, and a live one's comes back") {
  const Lab lab;
  const ClusterDirectory directory(lab.path);
  const Worker alive(lab.path);
  Worker dead(lab.path);
  dead.process().signal(SIGKILL);
  dead.process().wait_until(Clock::now() + patience);
  CHECK(lab.connect().workers().size() == 2);
  for (const WorkerRecord& record : directory.records()) {
    fs::last_write_time(directory.record_path(record.id),
                        fs::file_time_type::clock::now() - 2 * bounds::record_life);
  }
  lab.connect();
  CHECK(directory.records().size() == 1);
  directory.withdraw(alive.record().id);
  directory.refresh(alive.record());
  CHECK(serving(lab.connect()) == 1);
}

TEST_CASE("doctor passes a sound cluster, and names each thing that is wrong") {
  const Lab lab;
  const auto doctor = [&] { return run({"doctor", "--cluster", lab.path}); };
  const std::string cache = lab.folder / "cache";
  const Worker first(lab.path, {"--module", lab.folder.write("a/m.cpp", answer_module(1))},
                     {"env", "CALLSIGN_CACHE=" + cache});
  CHECK(doctor().status == 0);
  CHECK(doctor().out ==
        has("ok       key", "ok       workers", "ok       versions", "ok       builds"));

  const Worker second(lab.path, {"--module", lab.folder.write("b/m.cpp", answer_module(2))});
  fs::permissions(cache, fs::perms::all);
  const ClusterDirectory directory(lab.path);
  directory.publish({"ghost", "127.0.0.1:1", first.record().key_fingerprint});
  directory.publish({"stranger", "127.0.0.1:2", "another"});
  CHECK(doctor().status == 1);
  CHECK(doctor().out == has("PROBLEM  key", "127.0.0.1:2", "127.0.0.1:1: nothing accepts",
                            first.record().id + ": its cache is refused", "chmod 700",
                            second.record().id + ": answer() -> int, build", "callsign reload"));
  fs::permissions(directory.path() / "key", fs::perms::others_read, fs::perm_options::add);
  CHECK(json(run({"doctor", "--cluster", lab.path, "--json"}).out)
            .items()
            ->at(0)
            .at("detail")
            .as<std::string>() == has("chmod 600"));
}

TEST_CASE("flags of another launcher are refused before anything is made") {
  const Lab lab;
  for (const Words& flags : {Words{"--local", "1", "--tunnel"},
                             {"--ssh", "a", "--time", "5"},
                             {"--local", "1", "--slurm", "1"},
                             {"--kubernetes", "1"},
                             {"--slurm", "3", "--max", "2"},
                             {"--slurm", "1", "--slurm-flags=-Mother"},
                             {"--ssh", "a", "--env", "A B=c"}}) {
    CHECK(run(Words{"up", "--cluster", lab.path, "--module", "m.py"} + flags).status == 2);
  }
  CHECK_FALSE(fs::exists(lab.path));
}

TEST_SUITE_END();
}  // namespace callsign::test
