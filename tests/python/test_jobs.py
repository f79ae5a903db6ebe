"""Detached jobs on one host. test_job_faults.py takes their hosts away."""

import concurrent.futures
import json
import sys
from pathlib import Path

import job_tasks as tasks
import numpy as np
import pytest
from support import CALLSIGN, Lab, eventually, is_running, module, run, write

import callsign

SWEEP = """
    function: bowl
    method: grid
    metric: {name: loss}
    inputs: {shift: "@shift.npy"}
    parameters: {x: {values: [0, 1, 2, 3, 4]}}
"""


def start_lab(folder, served=tasks.__file__, *flags):
    lab = Lab(folder / "lab")
    lab.run(
        "up", "--local", "1", "--cpus", "2", "--module", served, "--python", sys.executable, *flags
    )
    return lab


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    started = start_lab(tmp_path_factory.mktemp("jobs"))
    yield started
    started.run("down")


@pytest.fixture
def sweep_file(tmp_path):
    np.save(tmp_path / "shift.npy", np.array([1, 2]))
    return write(tmp_path / "sweep.yaml", SWEEP)


def test_a_pipeline_goes_on_after_its_cluster_closes(lab, tmp_path):
    gate = tmp_path / "open"
    with lab.connect() as cluster:
        cluster.detach("night", tasks.pipeline, 4, gate=str(gate))
    job = lab.connect().job("night")
    lines = job.follow()
    assert next(lines).endswith("] began")
    assert (job.done(), job.status().state, job.status().function) == (False, "running", "pipeline")
    with pytest.raises(concurrent.futures.TimeoutError):
        job.result(timeout=0.01)
    gate.touch()
    assert [line.partition("] ")[2] for line in lines] == ["adding ±"]
    assert job.result() == tasks.Sum(14)
    assert not job.cancel()
    assert job.logs().count("\n") == 2
    assert "night" in [each.name for each in lab.connect().jobs()]


def test_large_arguments_and_futures_become_the_jobs_own(lab):
    array = np.arange(3_000_000)
    with lab.connect() as cluster:
        twice = cluster.detach("twice", tasks.reverse, cluster.submit(tasks.reverse, array))
        once = cluster.detach("put", tasks.reverse, cluster.put(array))
    assert np.array_equal(twice.result(), array)
    assert np.array_equal(once.result(), array[::-1])


def test_a_jobs_exception_is_raised_as_itself(lab):
    job = lab.connect().detach("wrong", tasks.look_up, "absent")
    with pytest.raises(KeyError) as raised:
        job.result()
    assert raised.value.args == ("absent",)
    assert "in look_up" in raised.value.remote_traceback
    assert job.status().state == "failed"
    assert "KeyError" in lab.run("jobs", "wrong", "--wait", status=1).stderr


def test_cancelling_stops_the_tasks_and_frees_the_name(lab, tmp_path):
    cluster = lab.connect()
    job = cluster.detach("again", tasks.pipeline, 1, str(tmp_path / "never"))
    eventually(job.logs)
    with pytest.raises(callsign.BadOption, match="the job again has not ended"):
        cluster.detach("again", tasks.square, 3)
    assert job.cancel()
    with pytest.raises(callsign.Cancelled):
        job.result()
    assert cluster.detach("again", tasks.square, 3).result() == 9
    eventually((tmp_path / "never.cancelled").exists)
    with pytest.raises(callsign.BadOption, match="replaced"):
        job.result()


def test_the_options_go_with_the_job(lab, tmp_path):
    timed = lab.connect().options(timeout=0.2)
    with pytest.raises(callsign.TaskTimeout):
        timed.detach("slow", tasks.pipeline, 1, str(tmp_path / "never")).result()


def test_mistakes_are_refused_before_anything_is_kept(lab, cluster):
    with pytest.raises(callsign.BadOption, match="private cluster.*\n.*callsign up"):
        cluster.detach("night", "probe.add", 1, 2)
    running = lab.connect()
    with pytest.raises(callsign.BadOption, match="can't be a job's name"):
        running.detach("../key", tasks.square, 1)
    with pytest.raises(callsign.BadOption, match="name comes first"):
        running.detach(tasks.square, 1)
    with pytest.raises(callsign.SignatureMismatch):
        running.detach("mistake", tasks.square, "one")
    with pytest.raises(callsign.BadOption, match="there is no job mistake"):
        running.job("mistake")
    assert "job's name" in lab.run("call", "square", "1", "--detach", "", status=2).stderr
    private = run([CALLSIGN, "call", "square", "1", "--detach", "a", "--module", tasks.__file__])
    assert (private.returncode, "callsign up" in private.stderr) == (2, True)


def test_a_key_holder_with_only_an_address_can_use_jobs(lab):
    (worker,) = lab.connect().workers()

    def connect():
        return callsign.Cluster.connect(addresses=[worker.address], key_file=lab.directory / "key")

    array = np.arange(3_000_000)
    connect().detach("far", tasks.reverse, array)
    assert np.array_equal(connect().job("far").result(), array[::-1])
    connect().job("far").remove()
    assert "far" not in [job.name for job in connect().jobs()]


def test_the_command_detaches_lists_follows_and_cancels(lab, tmp_path):
    lab.run("call", "pipeline", "count=3", "--detach", "typed")
    waited = lab.run("jobs", "typed", "--wait", "--logs")
    assert (json.loads(waited.stdout), "began" in waited.stderr) == ({"total": 5}, True)
    assert "adding ±" in lab.run("jobs", "typed", "--logs").stdout
    lab.run("jobs", "typed", "--wait", "--out", tmp_path / "sum.safetensors")
    assert callsign.load(tmp_path / "sum.safetensors") == {"total": 5}
    lab.run("call", "pipeline", "1", tmp_path / "never", "--detach", "endless")
    lab.run("jobs", "endless", "--cancel")
    states = {job["name"]: job["state"] for job in json.loads(lab.run("jobs", "--json").stdout)}
    assert (states["typed"], states["endless"]) == ("done", "cancelled")
    assert "cancelled" in lab.run("jobs").stdout
    assert str(lab.directory) in lab.run("jobs", "typed").stdout
    assert "give one job's name" in lab.run("jobs", "--wait", status=2).stderr


def test_down_cancels_live_jobs_and_keeps_results(tmp_path):
    lab = start_lab(tmp_path)
    with lab.connect() as cluster:
        assert cluster.detach("short", tasks.square, 5).result() == 25
        eventually(cluster.detach("long", tasks.pipeline, 1, str(tmp_path / "never")).logs)
    assert "cancelled 1 job: long" in lab.run("down").stderr
    assert lab.connect().job("short").result() == 25
    assert lab.run("jobs", "short", "--wait").stdout == "25\n"
    assert "callsign down" in lab.connect().job("long").status().error
    assert run(["pgrep", "-f", str(lab.directory)]).stdout == ""


def test_a_job_is_never_run_by_another_build(tmp_path):
    lab = start_lab(tmp_path, module(tmp_path / "edited.py", "return 1"))
    try:
        earlier = lab.connect()
        assert earlier.submit("answer").result() == 1
        module(tmp_path / "edited.py", "return 2")
        lab.run("reload")
        with pytest.raises(callsign.BuildMismatch, match="submit it again"):
            earlier.detach("stale", "answer").result()
    finally:
        lab.run("down")


def test_a_sweep_on_a_running_cluster_resumes_by_its_name(lab, sweep_file):
    sweep = ["sweep", sweep_file, "--detach", "--job", "bowl"]
    assert lab.run(*sweep, "--trials", "2").stdout == "bowl\n"
    assert len(json.loads(lab.run("jobs", "bowl", "--wait", "--json").stdout)["trials"]) == 2
    lab.run(*sweep)
    assert "best" in lab.run("jobs", "bowl", "--wait").stdout
    job = lab.connect().job("bowl")
    assert "resuming after 2" in job.logs()
    assert job.result()["best"]["params"] == {"x": 3}
    assert callsign.Study.open(job.status().study).best.value == 0

    assert "never sent a path" in lab.run(*sweep, "--study", "mine", status=2).stderr
    sweep_file.write_text(sweep_file.read_text().replace("name: loss", "name: other"))
    assert "holds trials of another sweep" in lab.run(*sweep, status=2).stderr
    assert job.result()["best"]["params"] == {"x": 3}


def test_a_sweep_that_launches_its_workers_stops_them_at_its_end(sweep_file, tmp_path, monkeypatch):
    monkeypatch.setenv("CALLSIGN_HOME", str(tmp_path / "home"))
    sweep = [CALLSIGN, "sweep", sweep_file, "--module", tasks.__file__, "--python", sys.executable]
    sweep += ["--workers", "2", "--cpus", "1", "--detach", "--study", tmp_path / "study"]
    assert run([*sweep, "--function", "square"]).returncode == 2
    assert list((tmp_path / "home").iterdir()) == []

    name = run(sweep).stdout.strip()
    result = json.loads(run([CALLSIGN, "jobs", name, "--wait", "--json"]).stdout)
    assert (result["study"], result["best"]["value"]) == (str(tmp_path / "study"), 0)
    eventually(lambda: not run(["pgrep", "-f", str(tmp_path / "home")]).stdout)
    assert not is_running(result["best"]["result"]["pid"])
    assert name in run([CALLSIGN, "jobs"]).stdout
    run([CALLSIGN, "jobs", name, "--remove"])
    assert list((tmp_path / "home").iterdir()) == []
    assert len(callsign.Study.open(result["study"]).trials) == 5


def test_a_sweep_of_a_program_can_be_detached(tmp_path, monkeypatch):
    monkeypatch.setenv("CALLSIGN_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("CALLSIGN_PYTHON", sys.executable)
    write(tmp_path / "train.py", """import sys; print('{"loss": %s}' % sys.argv[1][4:])""")
    settings = (
        "program: train.py\nmethod: grid\nmetric: {name: loss}\nparameters: {x: {values: [2, 1]}}"
    )
    name = run([CALLSIGN, "sweep", write(tmp_path / "s.yaml", settings), "--detach"]).stdout.strip()
    result = json.loads(run([CALLSIGN, "jobs", name, "--wait", "--json"]).stdout)
    assert result["best"]["value"] == 1
    assert Path(result["study"]).is_relative_to(tmp_path / "home")
    eventually(lambda: not run(["pgrep", "-f", str(tmp_path / "home")]).stdout)
