"""Jobs whose submitters and hosts are killed, on hosts that are network namespaces."""

import json
import sys

import job_tasks
import pytest
from support import CALLSIGN, eventually, write
from two_hosts import two_hosts


@pytest.fixture
def site(tmp_path):
    with two_hosts(tmp_path, job_tasks.__file__) as made:
        yield made


def status(site, name):
    return site.json("jobs", name, "--json")


def await_log(site, name, text):
    log = site.home / ".callsign/default/detached" / name / "1" / "log"
    eventually(lambda: log.exists() and text in log.read_text())


def kill_host(site, host):
    """The cable goes first, so that no peer is told of the end."""
    site.shell(f"ip link set {host} down; kill -KILL $(ip netns pids {host}) || true")


def kill_driver(site, name):
    (driver,) = eventually(lambda: site.processes(f"detached/{name}/1 "))
    site.run("kill", "-KILL", driver)


def test_a_job_survives_its_submitter_and_then_the_host_of_its_driver(site):
    gate = site.folder / "open"
    program = f"""if True:
        import callsign, time
        cluster = callsign.Cluster.connect(worker_timeout=2)
        cluster.detach("night", "stages", {str(gate)!r})
        print("detached", flush=True)
        time.sleep(999)"""
    with site.start(sys.executable, "-c", program) as submitter:
        assert submitter.stdout.readline() == "detached\n", submitter.stderr.read()
    await_log(site, "night", "saved 1")
    first = status(site, "night")["host"]
    kill_host(site, first)
    await_log(site, "night", "saved 2")
    gate.touch()
    assert len(site.json("jobs", "night", "--wait")) == 2
    ended = status(site, "night")
    assert (ended["attempts"], ended["host"] != first) == (2, True)
    site.callsign("down", check=False)
    site.await_no_worker()
    assert len(site.json("jobs", "night", "--wait")) == 2


def test_each_loss_costs_a_retry_and_a_drain_costs_none(site):
    site.callsign("call", "stages", site.folder / "never", "--retries", "1", "--detach", "night")
    await_log(site, "night", "saved 1")
    host = status(site, "night")["host"]
    (worker,) = set(site.workers()) & set(site.shell(f"ip netns pids {host}").split())
    site.run("kill", "-TERM", worker)
    await_log(site, "night", "as attempt 2")
    eventually(lambda: worker not in site.workers())
    kill_driver(site, "night")
    await_log(site, "night", "as attempt 3")
    kill_driver(site, "night")
    failed = site.callsign("jobs", "night", "--wait", check=False)
    assert (failed.returncode, "lost 2 times" in failed.stderr) == (1, True), failed.stderr


@pytest.mark.parametrize(
    ("call", "reason"),
    [
        (["pipeline", "1", "never", "--retries", "0"], "no retries"),
        (["once", "never"], "retries=0"),
    ],
)
def test_what_may_run_only_once_is_not_run_again(site, call, reason):
    site.callsign("call", *call, "--detach", "night")
    await_log(site, "night", "began")
    kill_driver(site, "night")
    assert reason in site.callsign("jobs", "night", "--wait", check=False).stderr
    assert site.callsign("jobs", "night", "--logs").stdout.count("began") == 1


def test_a_sweep_survives_the_host_of_its_driver_and_repeats_no_finished_trial(site):
    settings = {"function": "bowl", "method": "grid", "metric": {"name": "loss"}}
    settings["inputs"] = {"folder": str(site.folder)}
    settings["parameters"] = {"x": {"values": list(range(6))}}
    write(site.project / "sweep.json", json.dumps(settings))
    site.callsign("sweep", "sweep.json", "--detach", "--job", "bowl")
    await_log(site, "bowl", "[3/6]")
    kill_host(site, status(site, "bowl")["host"])
    (site.folder / "open").touch()
    result = site.json("jobs", "bowl", "--wait", "--json")
    assert [trial["value"] for trial in result["trials"]] == [4, 1, 0, 1, 4, 9]
    runs = (site.folder / "runs").read_text().split()
    assert [runs.count(x) for x in "012"] == [1, 1, 1]


def test_a_job_whose_workers_all_die_goes_on_when_another_starts(site):
    gate = site.folder / "open"
    site.callsign("call", "pipeline", "3", gate, "--detach", "night")
    await_log(site, "night", "began")
    site.run("kill", "-KILL", *site.workers())
    site.await_no_worker()
    program = """if True:
        import callsign
        try:
            callsign.Cluster.connect(wait_for_worker=0.1).job("night").result()
        except callsign.Unreachable as error:
            print(error)"""
    assert "will go on when a worker starts" in site.python(program)
    gate.touch()
    with site.start(CALLSIGN, "worker", "--module", job_tasks.__file__):
        assert site.json("jobs", "night", "--wait") == {"total": 5}
