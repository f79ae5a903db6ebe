"""Against a real slurmctld and slurmd."""

import json
import os
import re
import shlex
import sys

import pytest
from site_of_hosts import Site
from support import CALLSIGN, eventually, module, write, write_script_with_flag

SETTINGS = """
    ClusterName=test
    SlurmctldHost=localhost
    SlurmUser=root
    AuthType=auth/none
    CredType=cred/none
    ProctrackType=proctrack/linuxproc
    TaskPlugin=task/none
    MpiDefault=none
    SelectType=select/cons_tres
    SelectTypeParameters=CR_CPU
    SchedulerParameters=batch_sched_delay=0,sched_interval=1
    SlurmdParameters=config_overrides
    ReturnToService=2
    StateSaveLocation={0}/state
    SlurmdSpoolDir={0}/spool
    SlurmctldLogFile={0}/slurmctld.log
    SlurmdLogFile={0}/slurmd.log
    NodeName=localhost CPUs=4 RealMemory=4000 Gres=gpu:4
    GresTypes=gpu
    PreemptType=preempt/partition_prio
    PreemptMode=CANCEL
    PartitionName=main Nodes=localhost Default=YES State=UP
    PartitionName=urgent Nodes=localhost PriorityTier=2 State=UP
    PartitionName=closed Nodes=localhost State=DOWN
"""
TASKS = ["--module", "my tasks.py"]
LAB = ["--cluster", "./lab's 100%j \\x"]


@pytest.fixture(scope="module")
def slurm(tmp_path_factory):
    site = Site(tmp_path_factory.mktemp("slurm"), ["slurmctld", "slurmd", "sbatch", "ip"])
    try:
        settings = write(site.folder / "slurm.conf", SETTINGS.format(site.folder))
        write(site.folder / "cgroup.conf", "CgroupPlugin=cgroup/v1\n")
        # Slurm wants a device for each GPU. These are /dev/null's, in the site's own /dev.
        write(site.folder / "gres.conf", "Name=gpu File=/dev/nvidia[0-3]\n")
        site.shell("""
            mkdir /run/dev
            cp -a /dev/{null,zero,random,urandom,tty,fd,stdin,stdout,stderr} /run/dev
            mount -o remount,dev /run; mkdir /run/dev/{shm,pts}
            ln -s pts/ptmx /run/dev/ptmx
            for n in 0 1 2 3; do mknod /run/dev/nvidia$n c 1 3; done
            mount --bind /run/dev /dev; mount -t devpts none /dev/pts""")
        site.environment["SLURM_CONF"] = str(settings)
        # Its resolver wants a second address.
        site.shell(f"cd {site.folder}; mkdir state spool; ip address add 127.0.0.2/8 dev lo")
        site.shell("cd /; slurmctld; slurmd")
        eventually(lambda: "idle" in site.run("sinfo", check=False).stdout)
        yield site
    finally:
        site.close()


def jobs(site):
    return site.run("squeue", "--noheader", "--format=%T").stdout.split()


def serving(site):
    status = site.callsign("status", "--json", *LAB, check=False).stdout
    workers = json.loads(status)["workers"] if status else []
    return [worker for worker in workers if worker["state"] == "serving"]


@pytest.fixture
def site(slurm):
    yield slurm
    slurm.callsign("down", *LAB)
    eventually(lambda: not jobs(slurm))
    slurm.await_no_worker()


def test_each_worker_is_a_job_and_down_cancels_only_its_own(site):
    other = site.run("sbatch", "--parsable", "--hold", "--wrap=true").stdout.strip()
    flags = ["--time", "5", "--account", "ml", "--slurm-flags=--comment='a b' --nice=1"]
    site.callsign("up", *TASKS, *LAB, "--slurm", "1", "--cpus", "2", *flags, "--env", "A=b c")
    site.callsign("up", *TASKS, *LAB, "--slurm", "2", "--partition", "main", "--env", "A=b c")
    assert sorted(worker["cpus"] for worker in serving(site)) == [1, 1, 2]
    assert "5:00 ml a b" in site.run("squeue", "--format=%l %a %k").stdout
    place = site.json("call", "where", *LAB)
    assert (place["cwd"], place["env"]["A"]) == (str(site.project), "b c")
    assert "stopped 3 workers" in site.callsign("down", *LAB).stdout
    eventually(lambda: jobs(site) == ["PENDING"])
    site.run("scancel", other)


def test_a_pending_job_is_explained_and_cancelled_when_up_gives_up(site):
    with site.start(CALLSIGN, "up", *TASKS, *LAB, "--slurm", "2", "--partition", "closed") as up:
        assert re.search("pending.*PartitionDown", up.stderr.readline())
        assert "PartitionDown" in site.callsign("status", *LAB, check=False).stderr
        site.run("kill", "-INT", up.id)
        assert up.wait() == 1
    assert jobs(site) == []
    late = site.callsign("up", *TASKS, *LAB, "--slurm", "5", "--timeout", "4", check=False)
    assert re.search("of 5 workers were ready in time", late.stderr)
    eventually(lambda: not jobs(site))


def test_a_worker_may_come_and_go_while_up_waits_for_another(site):
    # Each job takes the whole node, so the second starts only once the first has left.
    flags = ["--slurm", "2", "--cpus", "4", "--idle-timeout", "2"]
    assert "started 1 worker" in site.callsign("up", *TASKS, *LAB, *flags).stdout


def test_a_job_that_fails_or_is_refused_says_why(site):
    broken = site.callsign("up", "--module", "nowhere.py", *LAB, "--slurm", "2", check=False)
    assert re.search(r"job \d+ has ended.*\n.*nowhere.py", broken.stderr)
    refused = site.callsign("up", *TASKS, *LAB, "--slurm", "1", "--partition", "no", check=False)
    assert "invalid partition" in refused.stderr


def test_a_pool_stops_resubmitting_after_three_failures(site):
    setup = ["--setup", "echo tried >>tries; exit 3"]
    failed = site.callsign("up", *TASKS, *LAB, "--slurm", "1", "--min", "1", *setup, check=False)
    assert "3 in a row have failed" in failed.stderr
    assert (site.project / "tries").read_text() == "tried\n" * 3


def test_a_pool_grows_with_the_backlog_shrinks_after_it_and_replaces_a_lost_job(site):
    sizes = ["--slurm", "1", "--min", "1", "--max", "3", "--idle-timeout", "2"]
    site.callsign("up", *TASKS, *LAB, *sizes)
    assert jobs(site) == ["RUNNING"]
    # The backlog stays until three workers have each done some of it.
    site.python(f"""
        import callsign
        with callsign.Cluster.connect({LAB[1]!r}) as cluster:
            seen = set()
            for place in cluster.map("where", [0.1] * 1000):
                seen.add(place["env"]["SLURM_JOB_ID"])
                if len(seen) == 3:
                    break
            assert len(seen) == 3""")
    assert len(jobs(site)) <= 3
    eventually(lambda: jobs(site) == ["RUNNING"])
    (first,) = serving(site)
    site.run("scancel", "--full", site.run("squeue", "--noheader", "--format=%i").stdout.strip())
    eventually(lambda: [worker["id"] != first["id"] for worker in serving(site)] == [True])


def test_a_call_wakes_a_pool_that_has_shrunk_to_nothing(site):
    site.callsign("up", *TASKS, *LAB, "--slurm", "1", "--min", "0", "--idle-timeout", "2")
    eventually(lambda: not jobs(site))
    assert site.json("call", "where", "--wait", "0", *LAB)["host"] == "localhost"


def test_a_new_pool_is_not_kept_by_the_old_ones_autoscaler_too(site):
    pool = ["up", *TASKS, *LAB, "--slurm", "1", "--min", "0", "--idle-timeout", "2"]
    site.callsign(*pool)
    # Until it has become squeue, a child of the autoscaler has the same command line.
    (old,) = eventually(lambda: len(found := site.processes("--autoscaler")) == 1 and found)
    site.run("kill", "-STOP", old)
    site.callsign("down", *LAB)
    site.callsign(*pool)
    site.run("kill", "-CONT", old)
    eventually(lambda: old not in site.processes("--autoscaler"))


def test_inside_an_allocation_workers_are_a_step_of_it(site):
    script = """
        "$1" up --module 'my tasks.py' --slurm 2 "${@:2}" >&2
        squeue --noheader --format=%i >&2
        "$1" up --module nowhere.py --slurm 1 --slurm-flags=--overlap "${@:2}" 2>refusal || true
        srun --ntasks=1 --overlap "$1" worker --module 'my tasks.py' "${@:2}" &
        until [ "$("$1" status "${@:2}" | grep -c serving)" = 3 ]; do sleep 0.1; done
        "$1" call where "${@:2}"
        "$1" down "${@:2}" >&2
        wait"""
    result = site.run("salloc", "--ntasks=2", "bash", "-ec", script, "bash", CALLSIGN, *LAB)
    assert "SLURM_STEP_ID" in json.loads(result.stdout)["env"]
    assert len(re.findall(r"^\d+$", result.stderr, re.MULTILINE)) == 1
    assert "nowhere.py" in (site.project / "refusal").read_text()


OFFERS = f"""
    import callsign, json
    with callsign.Cluster.connect({LAB[1]!r}) as cluster:
        workers = [worker.resources for worker in cluster.workers()]
        gpus = int(sum(each.get("gpus", 0) for each in workers))
        places = cluster.options(gpus=1).map("where", [0.5] * gpus) if gpus else []
        print(json.dumps([workers, sorted(each["env"]["CUDA_VISIBLE_DEVICES"] for each in places)]))
"""


@pytest.mark.parametrize(
    ("flags", "gpus"),
    [([], 0), (["--gpus", "1"], 1), (["--gpus", "0", "--slurm-flags=--gres=gpu:2"], 0)],
)
def test_a_job_offers_only_the_gpus_that_it_was_granted(site, flags, gpus):
    site.run("env", "CUDA_VISIBLE_DEVICES=2,3", CALLSIGN, "up", *TASKS, *LAB, "--slurm", 1, *flags)
    (offer,), devices = json.loads(site.python(OFFERS))
    assert offer.get("gpus", 0) == gpus and devices == ["0"] * gpus


@pytest.mark.parametrize(
    ("start", "gpus"),
    [
        ('"$1" up --slurm 2', 2),
        ('"$1" up --slurm 2 --gpus 1', 1),
        ('"$1" up --slurm 2 --gpus 0', 0),
        ('srun --ntasks=2 "$1" worker', 2),
    ],
)
def test_workers_in_one_allocation_share_its_gpus_and_memory(site, start, gpus):
    script = f"""
        {start} --module 'my tasks.py' "${{@:3}}" >&2 &
        until [ "$("$1" status "${{@:3}}" | grep -c serving)" = 2 ]; do sleep 0.1; done
        {sys.executable} "$2"
        "$1" down "${{@:3}}" >&2
        wait"""
    allocation = ["salloc", "--ntasks=2", "--cpus-per-task=2", "--gres=gpu:4", "--mem=2048"]
    program = write(site.folder / "offers.py", OFFERS)
    output = site.run(*allocation, "bash", "-ec", script, "-", CALLSIGN, program, *LAB).stdout
    offers, devices = json.loads(output)
    assert [(each.get("gpus", 0), each["memory"]) for each in offers] == [(gpus, 1 << 30)] * 2
    assert len(set(devices)) == len(devices) == 2 * gpus


def test_an_interactive_shell_has_its_whole_allocation(site):
    program = "import callsign; (w,) = callsign.Cluster.local('my tasks.py').workers()"
    program += "; print('offers', w.resources['gpus'])"
    srun = ["srun", "--ntasks=2", "--gres=gpu:4", "--pty", "bash", "-c"]
    only_first = f"[ $SLURM_PROCID != 0 ] || {shlex.join([sys.executable, '-c', program])}"
    output = site.python(f"import pty; pty.spawn({[*srun, only_first]})")
    assert "offers 4.0" in output


def test_a_preempted_step_drains_and_a_task_whose_child_died_runs_again(site):
    source = """
        import concurrent.futures, os, pathlib, time, callsign

        def load(name):
            pathlib.Path(name).touch()
            time.sleep(1000)

        @callsign.function("train")
        def train(has_child: bool) -> int:
            task = callsign.context()
            if task.attempt == 0 and has_child:
                with concurrent.futures.ProcessPoolExecutor(1) as pool:
                    pool.submit(load, "loading").result()
            elif task.attempt == 0:
                pathlib.Path("training").touch()
                while not task.draining:
                    time.sleep(0.01)
                time.sleep(2)
            return task.attempt
    """
    worker = [CALLSIGN, "worker", "--module", write(site.project / "pooled.py", source), *LAB]
    program = f"""if True:
        import callsign
        with callsign.Cluster.connect({LAB[1]!r}, wait_for_worker=120) as cluster:
            print(*cluster.map("train", [True, False]))"""
    with site.start("salloc", "--cpus-per-task=4", "srun", "--cpus-per-task=4", *worker):
        eventually(lambda: serving(site))
        with site.start(sys.executable, "-c", program) as driver:
            eventually(lambda: all((site.project / n).exists() for n in ("loading", "training")))
            site.callsign("up", *worker[2:], "--slurm", 1, "--partition", "urgent")
            assert driver.stdout.read() == "1 0\n", driver.stderr.read()


def test_each_task_of_an_array_knows_its_time_limit_whatever_squeue_is_told(site):
    # The last task has the array's id. Slurm's shortest limit is a minute, which the shim shortens.
    worker = shlex.join([str(CALLSIGN), "worker", *TASKS, *LAB])
    shim = '#!/bin/sh\n/usr/bin/squeue "$@" | sed -E "s/[01]:[0-9]{2}$/0:04/"'
    write(site.folder / "hurried" / "squeue", shim).chmod(0o755)
    script = f"PATH={site.folder}/hurried:$PATH SQUEUE_PARTITION=closed exec {worker}"
    flags = ["--array=1-3", "--time=1", f"--output={site.folder}/array-%a"]
    site.run("sbatch", *flags, f"--wrap={script}")
    eventually(lambda: not jobs(site))
    for number in (1, 2, 3):
        assert "near its time limit" in (site.folder / f"array-{number}").read_text()


def test_jobs_that_start_later_get_the_synced_code_and_reload_sends_it_again(site):
    source = site.project / "src" / "answer.py"
    module(source, "import os\nreturn 1, os.getcwd()")
    pool = ["--slurm", 1, "--min", 0, "--idle-timeout", 2, "--sync", "src"]
    assert "sending 1 file" in site.callsign("up", "--module", source, *LAB, *pool).stderr
    module(source, "import os\nreturn 2, os.getcwd()")
    eventually(lambda: not jobs(site))
    number, folder = site.json("call", "answer", *LAB)
    assert number == 1 and "/code/" in folder
    site.callsign("reload", "--sync", "src", *LAB)
    assert site.json("call", "answer", *LAB) == [2, folder]


def test_a_script_and_a_sweep_run_from_their_synced_copies(site):
    script = """
        import sys, callsign

        @callsign.function("places")
        def places(x: int = 0) -> list[str]:
            return [__file__, *sys.path]

        if __name__ == "__main__":
            with callsign.Cluster.up(on=callsign.Slurm(sync="job")) as cluster:
                print(*cluster.submit(places).result(), sep="\\n")
    """
    path = write(site.project / "job" / "script.py", script)
    places = site.run(sys.executable, path).stdout.splitlines()
    assert places[0].startswith(f"{site.home}/.callsign/.code/") and str(path.parent) not in places
    write(path.parent / "sweep.yaml", "function: places\nmethod: grid\nparameters: {x: {value: 1}}")
    flags = ["--module", path, "--slurm", 1, "--sync", "job", "--json"]
    assert site.json("sweep", "job/sweep.yaml", *flags)["trials"][0]["result"][0] == places[0]


def test_a_detached_sweep_runs_the_code_that_was_submitted(site):
    program = write(site.project / "queued" / "train.py", """print('{"version": 1}')""")
    write(
        program.with_name("s.yaml"), "program: train.py\nmethod: grid\nparameters: {x: {value: 1}}"
    )
    sweep = ["sweep", "queued/s.yaml", "--slurm", 1, "--json", "--detach", "--sync"]
    assert "not a folder" in site.callsign(*sweep, "nowhere", check=False).stderr
    blocker = site.run("sbatch", "--parsable", "--cpus-per-task=4", "--wrap=sleep 99").stdout
    job = re.search(r"job (\d+)", site.callsign(*sweep, "queued").stdout)[1]
    program.write_text("""print('{"version": 2}')""")
    site.run("scancel", blocker.strip())
    eventually(lambda: not jobs(site))
    (trial,) = json.loads((site.project / f"callsign-{job}.out").read_text())["trials"]
    assert trial["result"] == {"version": 1}


def test_a_detached_sweep_is_a_job_that_can_be_followed_and_cancelled(site):
    write(site.project / "d.yaml", "function: where\nmethod: grid\nparameters: {wait: {value: 0}}")
    sweep = ["sweep", "d.yaml", *TASKS, "--slurm", 1, "--detach", "--job"]
    blocker = site.run("sbatch", "--parsable", "--cpus-per-task=4", "--wrap=sleep 99").stdout
    ids = [re.search(r"job (\d+)", site.callsign(*sweep, name).stdout)[1] for name in "abc"]
    assert "has not ended" in site.callsign(*sweep, "a", check=False).stderr
    site.callsign("jobs", "b", "--cancel")
    site.run("scancel", ids[2])
    eventually(lambda: len(jobs(site)) == 2)
    site.run("scancel", blocker.strip())
    assert "sweeping where" in site.callsign("jobs", "a", "--logs").stdout
    assert site.json("jobs", "a", "--wait", "--json")["trials"][0]["state"] == "complete"
    states = {job["name"]: job["state"] for job in site.json("jobs", "--json")}
    assert [states[name] for name in "abc"] == ["done", "cancelled", "failed"]
    eventually(lambda: not jobs(site))


def test_a_private_clusters_jobs_end_with_a_program_that_is_killed(site):
    program = """if True:
        import callsign, time
        cluster = callsign.Cluster.up("my tasks.py", on=callsign.Slurm(time=5), workers=2)
        print(len(cluster.workers()), flush=True)
        time.sleep(99)"""
    with site.start(sys.executable, "-c", program) as driver:
        assert driver.stdout.readline() == "2\n", driver.stderr.read()
    eventually(lambda: not jobs(site) and not list(site.home.glob(".callsign/private-*")))


def test_a_scripts_arguments_reach_its_jobs_and_go_with_down(site):
    opening = f"callsign.Cluster.up(on=callsign.Slurm(), cluster={LAB[1]!r})"
    script = write_script_with_flag(site.project / "script.py", opening)
    assert site.run(sys.executable, script, "--token", "sesame", input="").stdout == "True\n"

    def holders():
        return site.run("grep", "-rl", "sesame", site.folder, check=False).stdout.splitlines()

    (file,) = holders()
    assert "/arguments-" in file and os.stat(file).st_mode & 0o077 == 0
    site.callsign("down", *LAB)
    assert holders() == []


def test_a_detached_sweep_finishes_across_the_end_of_its_first_allocation(site):
    write(
        site.project / "long.yaml",
        "function: count\nmethod: grid\nparameters: {steps: {value: 330}}",
    )
    # Slurm's shortest limit is a minute, of which the drain gets half.
    flags = ["--slurm", "1", "--time", "1", "--json", "--detach"]
    job = re.search(r"job (\d+)", site.callsign("sweep", "long.yaml", *TASKS, *flags).stdout)[1]
    eventually(lambda: not jobs(site))
    progress = (site.project / f"callsign-{job}.err").read_text()
    (trial,) = json.loads((site.project / f"callsign-{job}.out").read_text() or "0")["trials"]
    assert trial["result"]["jobs"] == 2, progress
    assert 0 < trial["result"]["resumed_at"] < 330
    assert "lost worker" not in progress


def test_a_sweep_grows_its_pool_and_sigterm_ends_its_jobs(site):
    write(site.project / "wide.yaml", "method: random\nparameters: {wait: {value: 99}}")
    flags = [
        "--function",
        "where",
        "--slurm",
        "1",
        "--max",
        "3",
        "--trials",
        "9",
        "--study",
        "wide",
    ]
    with site.start(CALLSIGN, "sweep", "wide.yaml", *TASKS, *flags) as sweep:
        eventually(lambda: "3 running" in site.callsign("results", "wide", check=False).stdout)
        assert jobs(site) == ["RUNNING"] * 3
        site.run("kill", "-TERM", sweep.id)
        assert "3 pending" in sweep.communicate()[0]
    eventually(lambda: not jobs(site))


def test_up_outlasts_a_controller_that_refuses_for_a_while(site):
    # Each refuses its second call.
    for name in ("squeue", "sbatch"):
        script = f"""#!/bin/sh
            echo >>"$0.calls"
            if [ "$(wc -l <"$0.calls")" = 2 ]; then echo 'Socket timed out' >&2; exit 1; fi
            exec /usr/bin/{name} "$@"
        """
        write(site.folder / "shaky" / name, script).chmod(0o755)
    shaky = ["env", f"PATH={site.folder}/shaky:{site.environment['PATH']}", CALLSIGN, "up"]
    refused = site.run(*shaky, *TASKS, *LAB, "--slurm", "2", check=False)
    assert refused.returncode == 1 and "Socket timed out" in refused.stderr
    eventually(lambda: not jobs(site))
    for calls in site.folder.glob("shaky/*.calls"):
        calls.unlink()
    assert "Socket timed out" in site.run(*shaky, *TASKS, *LAB, "--slurm", "1").stderr
    site.callsign("down", *LAB)
    (site.folder / "shaky" / "sbatch.calls").write_text("\n")
    site.run(*shaky, *TASKS, *LAB, "--slurm", "1", "--min", "1")
    assert len(serving(site)) == 1
