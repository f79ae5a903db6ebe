"""What a trial saves, which of that is kept, and what it costs."""

import json
import os
import shutil
import signal
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest
import trials
from support import CALLSIGN, PATIENCE, eventually, run, write

import callsign

SWEEP = [CALLSIGN, "sweep", "sweep.yaml", "--study", "s", "--cpus", "1", "--python", sys.executable]
PRELUDE = """
import json, os, pathlib, shutil, signal, sys, time
folder = pathlib.Path(os.environ["CALLSIGN_CHECKPOINT_DIR"])
attempt = int(os.environ["CALLSIGN_ATTEMPT"])

def save(name, text):
    (folder / "draft").write_text(str(text))
    (folder / "draft").rename(folder / name)

def read(name):
    return (folder / name).read_text()

def report(loss):
    print(json.dumps({"loss": loss}))

def crash():
    os.kill(os.getpid(), signal.SIGKILL)

def stored():
    "When the study last wrote this trial's checkpoint."
    path = "s/checkpoints/0.safetensors"
    return os.stat(path).st_mtime_ns if os.path.exists(path) else None

def await_taking(before):
    while stored() == before:
        time.sleep(0.01)
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    settings = "method: grid\nmetric: {name: loss}\nparameters: {x: {value: 1}}\n"
    write(tmp_path / "sweep.yaml", "program: train.py\n" + settings)


@pytest.fixture(scope="module")
def cluster():
    with callsign.Cluster.local(trials.__file__, workers=2, cpus=1) as opened:
        yield opened


def program(text):
    Path("train.py").write_text(PRELUDE + textwrap.dedent(text))


def sweep(*flags):
    """Returns the one trial."""
    ended = run([*SWEEP, *flags])
    assert ended.returncode == 0, ended.stderr
    (trial,) = callsign.Study.open("s").trials
    return trial


@pytest.mark.parametrize("ending", ["crash()", "raise MemoryError"])
@pytest.mark.parametrize(
    ("before", "after"), [("report(9)", "pass"), ("pass", "report(9)"), ("pass", "pass")]
)
def test_nothing_is_taken_from_what_a_crash_left(before, after, ending):
    program(f"""
        if attempt:
            sys.exit(report(int(read("model")) * 10 + len(read("optimizer"))))
        for epoch in (1, 2, 3):
            {before}
            seen = stored()
            save("model", epoch)
            with open(folder / "optimizer", "w") as file:
                file.write("x" * epoch), file.flush()
                if epoch == 3:
                    {ending}
            {after}
            await_taking(seen)
    """)
    assert sweep("--retry-exceptions").value == 22


@pytest.mark.parametrize(
    "saving",
    ["save({}, epoch)", "(folder / {}).write_text(str(epoch))"],
    ids=["renamed", "in place"],
)
def test_a_program_that_never_pauses_is_taken_between_two_saves(saving):
    program(f"""
        epoch = int(read("model")) if attempt else 0
        if attempt and epoch != int(read("optimizer")):
            sys.exit(report(-1))
        if attempt == 3:
            sys.exit(report(epoch))
        seen = stored()
        while stored() == seen:
            epoch += 1
            for name in ("model", "optimizer"):
                {saving.format("name")}
                sum(range(10_000))
        crash()
    """)
    assert sweep().value >= 3


@pytest.mark.parametrize("subfolder", ["'state'", "f'epoch-{epoch}'"], ids=["one", "numbered"])
def test_a_program_that_never_pauses_may_save_into_subfolders(subfolder):
    program(f"""
        if attempt:
            newest = max(folder.iterdir(), key=lambda each: (len(each.name), each.name))
            parts = [int(each.read_text()) for each in newest.iterdir()]
            sys.exit(report(parts[0] if parts == parts[:1] * 2 else -1))
        epoch, seen = 0, None
        while stored() == seen:
            epoch += 1
            (folder / {subfolder}).mkdir(exist_ok=True)
            for name in ("part-0", "part-1"):
                (folder / {subfolder} / name).write_text(str(epoch))
                sum(range(100_000))
            shutil.rmtree(folder / f"epoch-{{epoch - 2}}", ignore_errors=True)
            if epoch == 1:
                await_taking(None)
                seen = stored()
        crash()
    """)
    assert sweep().value >= 2


def test_a_slow_save_is_not_taken_halfway_once_its_files_are_known():
    program("""
        if attempt:
            sys.exit(report(int(read("model") + read("optimizer"))))
        for epoch in (1, 2, 3):
            seen = stored()
            save("model", epoch)
            if epoch == 3:
                time.sleep(1), crash()
            save("optimizer", epoch)
            await_taking(seen)
    """)
    assert sweep().value == 22


@pytest.mark.parametrize("failure", ["sys.exit('they differ')", "os.abort()", "crash()"])
@pytest.mark.parametrize("first", ["pass", "save('settings', ''), time.sleep(0.5)"])
def test_a_program_that_cannot_load_its_checkpoint_gets_the_one_before(first, failure):
    program(f"""
        if attempt:
            {first}
            if read("model") != read("optimizer"):
                {failure}
            sys.exit(report(int(read("model"))))
        save("model", 1), save("optimizer", 1), await_taking(None)
        seen = stored()
        save("model", 2), await_taking(seen)
        crash()
    """)
    assert sweep().value == 1


@pytest.mark.parametrize(
    "first", ["save('settings', '')", "save('run.log', attempt)", "(folder / 'model').unlink()"]
)
def test_a_passing_failure_after_a_resume_loses_no_checkpoint(first):
    program(f"""
        if attempt == 1:
            {first}
            time.sleep(0.5), sys.exit("the data server is away")
        if attempt:
            sys.exit(report(int(read("model"))))
        save("model", 1), await_taking(None)
        seen = stored()
        save("model", 2), await_taking(seen)
        crash()
    """)
    assert run(SWEEP).returncode == 1
    assert sweep("--retry-failed").value == 2


@pytest.mark.parametrize("mode", ["a", "w"])
def test_a_log_that_never_stops_neither_blocks_a_checkpoint_nor_is_left_out(mode):
    program(f"""
        if attempt:
            sys.exit(report(int(read("model")) + read("notes.txt").startswith("line")))
        with open(folder / "notes.txt", "{mode}") as notes:
            for step in range(10_000):
                notes.write("line\\n"), notes.flush(), time.sleep(0.01)
                if step % 100 == 30 or (step == 0 and "{mode}" == "a"):
                    save("model", 7)
                if stored() and step > 30:
                    break
            crash()
    """)
    assert sweep().value == 8


def written_bytes():
    return int(Path("/proc/self/io").read_text().split()[3])


@pytest.mark.parametrize("file", ["str(epoch)", '"all"'])
def test_only_what_has_changed_travels_and_is_written(file):
    program(f"""
        for epoch in range(8):
            seen = stored()
            with open(folder / {file}, "ab") as output:
                output.write(os.urandom(1 << 20))
            await_taking(seen)
        report(1)
    """)
    config = {"method": "grid", "function": "f", "parameters": {"x": {"value": 1}}}
    with callsign.Cluster.local(programs=f"f(x: int)={sys.executable} train.py") as cluster:
        before = written_bytes()
        cluster.sweep(config, "s")
        assert 8 << 20 < written_bytes() - before < 10 << 20
        assert 8 << 20 < cluster.workers()[0].bytes_received < 9 << 20
    assert run([CALLSIGN, "results", "s", "--checkpoint", "out", "--trial", 0]).returncode == 0
    assert sum(each.stat().st_size for each in Path("out").iterdir()) == 8 << 20


def test_the_bytes_that_a_study_writes_are_proportional_to_its_size():
    config = {"method": "random", "metric": {"name": "loss"}, "parameters": {"x": {"value": 1}}}
    before = written_bytes()
    with callsign.Study.create(config, "s", trials=400) as study:
        while trial := study.ask():
            study.tell(trial, {"loss": 1, "note": os.urandom(2000).hex()})
    assert written_bytes() - before < 8 * os.path.getsize("s/study.db")


def start_and_signal(command, number):
    process = subprocess.Popen(
        command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True
    )
    eventually(Path("started").exists)
    process.send_signal(number)
    return process


@pytest.mark.parametrize(
    ("number", "ending"),
    [
        (signal.SIGINT, "sys.exit()"),
        (signal.SIGTERM, "sys.exit(1)"),
        (signal.SIGINT, "signal.signal(15, signal.SIG_DFL), os.kill(os.getpid(), 15)"),
    ],
)
def test_a_stopped_sweep_lets_a_program_save(number, ending):
    program(f"""
        if attempt:
            sys.exit(report(int(read("step"))))
        def stop(*_):
            time.sleep(0.3), save("step", 21)
            {ending}
        signal.signal(signal.SIGTERM, stop)
        pathlib.Path("started").touch()
        while True:
            time.sleep(0.01)
    """)
    with start_and_signal(SWEEP, number) as process:
        assert process.wait(PATIENCE) == -number
    assert sweep().value == 21


@pytest.mark.parametrize(
    "handler",
    ["sys.exit(0)", "save('model', -1), 1 / 0"],
    ids=["exits in the middle of a save", "fails in its own save"],
)
def test_half_a_save_is_not_taken_from_a_stopped_program(handler):
    program(f"""
        if attempt:
            sys.exit(report(int(read("model")) - int(read("optimizer"))))
        def stop(*_):
            {handler}
        signal.signal(signal.SIGTERM, stop)
        for epoch in range(1, 10_000):
            seen = stored()
            save("model", epoch)
            if epoch == 3:
                pathlib.Path("started").touch(), time.sleep(0.5)
            save("optimizer", epoch)
            await_taking(seen)
    """)
    with start_and_signal(SWEEP, signal.SIGINT) as process:
        assert process.wait(PATIENCE) == -signal.SIGINT
    assert sweep().value == 0


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_a_stopped_program_keeps_its_helpers_until_it_has_saved(method):
    program(f"""
        import concurrent.futures, multiprocessing
        if __name__ == "__main__":
            if attempt:
                sys.exit(report(int(read("step"))))
            context = multiprocessing.get_context("{method}")
            pool = concurrent.futures.ProcessPoolExecutor(1, context)
            pool.submit(abs, 0).result()
            stopped = []
            signal.signal(signal.SIGTERM, lambda *_: stopped.append(True))
            pathlib.Path("started").touch()
            while not stopped:
                time.sleep(0.01)
            save("step", pool.submit(abs, -21).result())
    """)
    with start_and_signal(SWEEP, signal.SIGINT) as process:
        assert process.wait(PATIENCE) == -signal.SIGINT
    assert sweep().value == 21


SCRIPT = """
    import concurrent.futures, contextlib, pathlib, sys, time, callsign

    @callsign.function("train")
    def train(x: int) -> float:
        task = callsign.context()
        if saved := task.restore():
            return saved
        while True:
            {step}
            pathlib.Path("started").touch(), time.sleep(0.01)

    if __name__ == "__main__":
        config = dict(method="grid", metric=dict(name="loss"), parameters=dict(x=dict(value=1)))
        with callsign.Cluster.local(cpus=1) as cluster:
            study = cluster.options(grace=1000).sweep(config, "s", function=train, wait={wait})
            with contextlib.suppress(concurrent.futures.TimeoutError):
                study.wait(2)
            study.wait()
"""


@pytest.mark.parametrize(
    ("number", "wait", "step"),
    [
        (signal.SIGINT, True, "if task.draining: task.checkpoint(21), task.hand_back()"),
        (signal.SIGTERM, True, "if task.cancelled: return task.checkpoint(21) or -1"),
        (signal.SIGINT, False, "task.report(loss=9), task.checkpoint(21)"),
        (signal.SIGTERM, False, "if task.draining: task.checkpoint(21), 1 / 0"),
        (
            signal.SIGTERM,
            False,
            "if task.draining: return time.sleep(2) or task.checkpoint(21) or 0",
        ),
        (signal.SIGINT, True, "if task.checkpoint(21) or task.draining: return -1"),
    ],
)
def test_a_stopped_script_lets_a_function_save(tmp_path, number, wait, step):
    command = [sys.executable, write(tmp_path / "job.py", SCRIPT.format(step=step, wait=wait))]
    with start_and_signal(command, number) as process:
        assert process.wait(PATIENCE) == -number
    study = callsign.Study.open("s")
    assert (study.trials[0].state, study.checkpoint(0)) == ("pending", 21)
    assert run(command).returncode == 0 and callsign.Study.open("s").best.value == 21


@pytest.mark.parametrize("is_command", [False, True])
def test_the_signal_that_timeout_sends_twice_counts_once(tmp_path, is_command):
    step = "if task.draining: time.sleep(0.3), task.checkpoint(21), task.hand_back()"
    script = write(tmp_path / "job.py", SCRIPT.format(step=step, wait=True))
    command = [*SWEEP, "--module", script, "--function", "train"]
    limited = ["timeout", "1000", *(command if is_command else [sys.executable, script])]
    with start_and_signal(limited, signal.SIGALRM) as process:
        assert process.wait(PATIENCE) == 124
    assert callsign.Study.open("s").checkpoint(0) == 21


@pytest.mark.parametrize("wait", [True, False, "by the command"])
def test_a_second_signal_stops_at_once(tmp_path, wait):
    script = write(tmp_path / "job.py", SCRIPT.format(step="pass", wait=wait is True))
    command = [*SWEEP, "--module", script, "--function", "train", "--grace", "1000"]
    is_command = wait == "by the command"
    with start_and_signal(command if is_command else [sys.executable, script], 2) as process:
        assert any("waiting for 1 trial to save" in line for line in process.stderr)
        process.send_signal(signal.SIGTERM if is_command else signal.SIGINT)
        assert process.wait(PATIENCE) < 0
    assert callsign.Study.open("s").trials[0].state == "pending"


def test_a_trial_that_does_not_end_is_killed_after_its_grace(tmp_path):
    script = write(tmp_path / "job.py", SCRIPT.format(step="pass", wait=True))
    command = [*SWEEP, "--module", script, "--function", "train", "--grace", "0.1"]
    with start_and_signal(command, signal.SIGINT) as process:
        assert process.wait(PATIENCE) == -signal.SIGINT


def kept(study):
    return [each.number for each in study.trials if study.checkpoint(each) is not None]


def test_the_best_and_the_latest_failures_keep_their_checkpoints(cluster):
    losses = [5, 1, 7, 3, 8, 2, 6, 4]
    config = {"method": "grid", "function": "saver", "metric": {"name": "loss"}}
    config["parameters"] = {"loss": {"values": losses}}
    assert kept(cluster.sweep(config)) == [0, 1, 3, 5, 7]
    assert kept(cluster.sweep({**config, "keep_checkpoints": "all"}, "s")) == list(range(8))
    assert kept(study := cluster.sweep({**config, "keep_checkpoints": 2}, "s")) == [1, 5]
    assert study.checkpoint(5) == 2 and study.best_checkpoint() == 1
    with pytest.raises(callsign.BadOption, match="no trial 8"):
        study.checkpoint(8)
    with pytest.raises(callsign.BadOption, match="must be `all`, or a number"):
        cluster.sweep({**config, "keep_checkpoints": -1})

    del config["metric"]
    assert kept(cluster.sweep(config)) == list(range(8))
    assert len(kept(cluster.sweep({**config, "keep_checkpoints": 3}))) == 3

    # A negative loss fails. Trials that ran side by side may end in any order.
    config["parameters"] = {"loss": {"values": [n * (-1) ** n for n in range(1, 61)]}}
    with callsign.Cluster.local(trials.__file__, cpus=1) as alone:
        stopping = {"metric": {"name": "loss", "target": 0}, "keep_checkpoints": 0}
        assert kept(alone.sweep({**config, **stopping})) == list(range(34, 60, 2))


def test_a_full_disk_loses_no_stored_trial(tmp_path):
    if run(["unshare", "--mount", "true"]).returncode != 0:
        pytest.skip("namespaces can't be made")
    shutil.copy(trials.__file__, tmp_path)
    write(
        tmp_path / "sweep.yaml",
        "function: measure\nmethod: grid\nparameters: {size: {min: 9000, max: 9059}}",
    )
    script = """
        mkdir s && mount -t tmpfs -o size=3m none s
        "$@" 2>first >/dev/null; echo $? >status; "$1" results s --json >stored
        mount -o remount,size=20m s && "$@" --json
    """
    ended = run(["unshare", "--mount", "sh", "-c", script, "-", *SWEEP, "--module", "trials.py"])
    first = Path("first").read_text()
    assert Path("status").read_text() != "0\n" and "No space left on device" in first
    stored = json.loads(Path("stored").read_text())["trials"]
    complete = [each for each in stored if each["state"] == "complete"]
    assert len(complete) >= first.count("] trial ") and 0 < len(complete) < 60
    final = json.loads(ended.stdout)["trials"]
    assert [each["state"] for each in final] == ["complete"] * 60
    assert all(final[each["number"]] == each for each in complete)
