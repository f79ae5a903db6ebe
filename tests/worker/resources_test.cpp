#include "os/allotment.hpp"
#include "support/checks.hpp"

#include <sched.h>

namespace callsign::test {
namespace {

using Allotted = std::tuple<Index, std::string, std::string, std::string>;

Future<Allotted> ask(const Cluster& cluster, const CallOptions& options,
                     const std::string& gate = "") {
  return cluster.options(options).function<Allotted(std::string)>("probe.resources").submit(gate);
}

os::Allotment narrowed(const Folder& root, const std::map<std::string, std::string>& variables) {
  os::Allotment allotment{64, 64 * kibibyte * mebibyte};
  allotment.narrow(root / "", [&](const char* name) {
    return variables.contains(name) ? std::optional(variables.at(name)) : std::nullopt;
  });
  return allotment;
}

}  // namespace

TEST_SUITE_BEGIN("resources");

TEST_CASE("a worker takes the least that cgroups of either version and Slurm allow") {
  const Folder two;
  two.write("proc/self/cgroup", "0::/jobs/mine\n");
  two.write("sys/fs/cgroup/jobs/cpu.max", "850000 100000\n");
  two.write("sys/fs/cgroup/jobs/memory.max", "max\n");
  two.write("sys/fs/cgroup/jobs/mine/cpu.max", "max 100000\n");
  two.write("sys/fs/cgroup/jobs/mine/memory.max", "8589934592\n");
  CHECK(narrowed(two, {}).cpus == 8);
  CHECK(narrowed(two, {}).memory_bytes == 8192 * mebibyte);
  const os::Allotment job = narrowed(
      two,
      {{"SLURM_CPUS_ON_NODE", "16"}, {"SLURM_CPUS_PER_TASK", "4"}, {"SLURM_MEM_PER_CPU", "500"}});
  CHECK(job.cpus == 4);
  CHECK(job.memory_bytes == 2000 * mebibyte);

  const Folder one;
  one.write("proc/self/cgroup", "5:cpu,cpuacct:/docker/abc\n4:memory:/docker/abc\n");
  one.write("sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us", "50000\n");
  one.write("sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us", "100000\n");
  one.write("sys/fs/cgroup/memory/memory.limit_in_bytes", "9223372036854771712\n");
  CHECK(narrowed(one, {}).cpus == 1);
  CHECK(narrowed(one, {}).memory_bytes == 65536 * mebibyte);

  for (const char* device : {"dev/nvidia2", "dev/nvidia5", "dev/nvidiactl", "dev/nvidia-uvm"}) {
    one.write(device, "");
  }
  CHECK(narrowed(one, {}).gpus == Words{"0", "1"});
  CHECK(narrowed(one, {{"CUDA_VISIBLE_DEVICES", "3, GPU-8f2,-1,4"}}).gpus == Words{"3", "GPU-8f2"});
  CHECK(narrowed(one, {{"CUDA_VISIBLE_DEVICES", ""}}).gpus.empty());
}

TEST_CASE("a real worker heeds its affinity, Slurm and CUDA_VISIBLE_DEVICES") {
  const std::string command = built("bin/callsign");
  const Words call{command,       "call", "probe.resources", "--module", built("lib/probe.so"),
                   "--task-gpus", "2",    "--wait",          "0"};
  CHECK(run_program(call, {"CUDA_VISIBLE_DEVICES=5,7"}).out == has(R"("5,7", "1", "unset")"));
  Words pinned{"taskset", "--cpu-list", std::to_string(::sched_getcpu())};
  pinned.insert(pinned.end(), call.begin(), call.end());
  CHECK(run_program(pinned, {"CUDA_VISIBLE_DEVICES=5", "SLURM_MEM_PER_NODE=512"}).err ==
        has("LimitExceeded", "it needs 1 CPU, 2 GPUs, and the workers have",
            ": 1 CPU, 1 GPU, 512 MiB of memory"));
}

TEST_CASE("a worker takes no argument that is larger than the memory that it may use") {
  const Lab lab;
  const Worker worker(lab.path, {}, {"env", "SLURM_MEM_PER_NODE=16"});
  const Cluster cluster = lab.connect();
  const auto send = [&](std::size_t mebibytes) {
    return error_of([&] {
      cluster
          .submit("probe.count_marks", Tensor::of(std::vector<std::uint8_t>(mebibytes * mebibyte)))
          .get();
    });
  };
  CHECK(send(17) == has("LimitExceeded", "16 MiB"));
  CHECK(send(1) == "no error");
}

TEST_CASE("under a scheduler a worker offers only the GPUs that were granted") {
  const Folder host;
  for (const char* device : {"dev/nvidia0", "dev/nvidia1", "dev/nvidia2"}) {
    host.write(device, "");
  }
  for (const char* job : {"SLURM_JOB_ID", "PBS_JOBID", "LSB_JOBID", "KUBERNETES_SERVICE_HOST"}) {
    CHECK(narrowed(host, {{job, "7"}}).gpus.empty());
    CHECK(narrowed(host, {{job, "7"}, {"CUDA_VISIBLE_DEVICES", "2"}}).gpus == Words{"2"});
  }
  CHECK(error_of([&] {
          narrowed(host, {{"SLURM_JOB_ID", "7"}}).gpus_for(1);
        }) == has("BadOption", "was granted 0"));
  CHECK(narrowed(host, {{"SLURM_JOB_ID", "7"}, {"SLURM_JOB_GPUS", "1"}}).gpus == Words{"1"});
  CHECK(narrowed(host, {{"SLURM_JOB_ID", "7"}, {"SLURM_JOB_GPUS", "4,5,6"}}).gpus ==
        Words{"0", "1", "2"});
  const auto in_pod = [&](const char* visible) {
    return narrowed(host, {{"KUBERNETES_SERVICE_HOST", "x"}, {"NVIDIA_VISIBLE_DEVICES", visible}})
        .gpus;
  };
  CHECK(in_pod("all").empty());
  CHECK(in_pod("GPU-8f2") == Words{"GPU-8f2"});
  CHECK(in_pod("/var/run/nvidia-container-devices").size() == 3);
}

TEST_CASE("the tasks that srun or mpirun starts on a host share it") {
  const auto share = [](const std::map<std::string, std::string>& variables) {
    os::Allotment allotment{64, 6000 * mebibyte, {"0", "1", "2", "3"}};
    allotment.share_with_other_tasks([&](const char* name) {
      return variables.contains(name) ? std::optional(variables.at(name)) : std::nullopt;
    });
    return allotment;
  };
  std::map<std::string, std::string> step{
      {"SLURM_GTIDS", "0,2,4"}, {"SLURM_LOCALID", "1"}, {"SLURM_CPUS_ON_NODE", "6"}};
  CHECK(share(step).cpus == 2);
  CHECK(share(step).memory_bytes == 2000 * mebibyte);
  CHECK(share(step).gpus == Words{"1"});
  step["SLURM_GPUS_PER_TASK"] = "1";
  CHECK(share(step).gpus == Words{"1"});
  step["SLURM_GPUS_PER_TASK"] = "a100:4";
  CHECK(share(step).gpus.size() == 4);
  CHECK(share({{"OMPI_COMM_WORLD_LOCAL_SIZE", "2"}, {"OMPI_COMM_WORLD_LOCAL_RANK", "0"}}).gpus ==
        Words{"0", "2"});
  CHECK(share({{"SLURM_GTIDS", "0"}}).memory_bytes == 6000 * mebibyte);
}

TEST_CASE("tasks see only their own GPUs, shares are packed, and threads follow CPUs") {
  const Lab lab;
  const Worker worker(lab.path, {"--cpus", "8", "--gpu-ids", "4,6"});
  const Cluster cluster = lab.connect();
  const Gate gate;
  const std::array futures{ask(cluster, {.gpus = 0.5}, gate.path()),
                           ask(cluster, {.gpus = 0.5}, gate.path()),
                           ask(cluster, {.cpus = 3, .gpus = 1}, gate.path())};
  gate.await_arrival(3);
  const Future<Allotted> waiting = ask(cluster, {.gpus = 0.25});
  const auto [pid, visible, threads, fraction] = ask(cluster, {}).get();
  CHECK(visible + "|" + threads == "|1");
  CHECK(!waiting.done());
  gate.open();
  for (const std::size_t half : {0U, 1U}) {
    CHECK(std::get<1>(futures.at(half).get()) == "4");
    CHECK(std::get<3>(futures.at(half).get()) == "0.375");
  }
  CHECK(std::get<1>(futures[2].get()) + "|" + std::get<2>(futures[2].get()) == "6|3");
  waiting.get();

  // Those that had the GPUs are gone before another gets them.
  const Allotted both = ask(cluster, {.gpus = 2}).get();
  CHECK(std::get<1>(both) == "4,6");
  for (const Future<Allotted>& future : futures) {
    CHECK(!is_running(static_cast<pid_t>(std::get<0>(future.get()))));
  }
  CHECK(ask(cluster, {.gpus = 2}).get() == both);
}

TEST_CASE("private workers share out their GPUs") {
  const Cluster cluster =
      Cluster::local({.modules = {built("lib/probe.so")}, .workers = 2, .cpus = 2, .gpus = 1});
  const Gate gate;
  const std::array futures{ask(cluster, {.gpus = 1}, gate.path()),
                           ask(cluster, {.gpus = 1}, gate.path())};
  gate.await_arrival(2);
  gate.open();
  CHECK(std::get<1>(futures[0].get()) != std::get<1>(futures[1].get()));
}

TEST_CASE("memory and custom resources limit what runs at once, across drivers") {
  const Lab lab;
  const Worker plain(lab.path, {"--cpus", "4", "--memory-mib", "100"});
  const Worker special(lab.path,
                       {"--cpus", "4", "--memory-mib", "1000", "--resource", "licence=2"});
  for (const CallOptions& options :
       {CallOptions{.memory_bytes = 400 * mebibyte}, CallOptions{.resources = {{"licence", 1}}}}) {
    const std::array drivers{lab.connect(), lab.connect(), lab.connect()};
    const Gate gate;
    const std::array futures{ask(drivers[0], options, gate.path()),
                             ask(drivers[1], options, gate.path()),
                             ask(drivers[2], options, gate.path())};
    gate.await_arrival(2);
    CHECK(eventually([&] {
      const std::vector<WorkerInfo> workers = drivers[0].workers();
      return workers[0].queued + workers[1].queued == 1;
    }));
    CHECK(gate.arrivals() == 2);
    gate.open();
    for (const Future<Allotted>& future : futures) {
      CHECK(future.record().worker == special.record().id);
    }
  }
}

TEST_CASE("amounts that make no sense are refused") {
  const Cluster cluster = probe_cluster();
  CHECK(error_of([&] { cluster.options({.gpus = 1.5}); }) == has("BadOption", "share of one"));
  CHECK(error_of([&] { cluster.options({.gpus = -1}); }) == has("BadOption", "gpus must be"));
  CHECK(error_of([&] {
          cluster.options({.resources = {{"memory", 1}}});
        }) == has("option of its own"));
  for (const auto& [flag, message] :
       std::map<std::string, std::string>{{"--resource=licence", "NAME=AMOUNT"},
                                          {"--gpu-ids=0,x", "numbers or UUIDs"},
                                          {"--spill-dir=/absent", "cannot spill to /absent"}}) {
    CHECK(run({"worker", "--module", built("lib/probe.so"), flag}).err == has(message));
  }
}

TEST_SUITE_END();
}  // namespace callsign::test
