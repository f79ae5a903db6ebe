"""Programs that know nothing of Callsign."""

import json
import os
import signal
import sys

import pytest
from support import CALLSIGN, await_text, is_running, parent_of, run, write

import callsign

ECHO = "import json, sys; print('hello'); print(json.dumps({'words': sys.argv[1:]}))"
TRAIN = """
    import argparse, json, os, pathlib, signal, sys, time
    parser = argparse.ArgumentParser()
    parser.add_argument("--learning-rate", type=float)
    parser.add_argument("--trouble", default="")
    flags = parser.parse_args()
    saved = pathlib.Path(os.environ["CALLSIGN_CHECKPOINT_DIR"], "deep", "epoch")
    saved.parent.mkdir(exist_ok=True)
    first = int(saved.read_text()) + 1 if saved.exists() else 0

    def stop(*_):
        time.sleep(0.1)  # Saving takes time, which it must be given.
        pathlib.Path("terminated" + os.environ["CALLSIGN_TRIAL"]).touch()
        saved.write_text("2")
        sys.exit(0)

    signal.signal(signal.SIGTERM, stop)
    for epoch in range(first, 4):
        saved.write_text(str(epoch))
        print(json.dumps({"epoch": epoch, "loss": flags.learning_rate, "first": first}))
        if epoch == 1 and flags.trouble == "crash":
            while not pathlib.Path("s/checkpoints/0.safetensors").exists():
                time.sleep(0.01)
            os.kill(os.getpid(), signal.SIGKILL)
        if epoch == 1 and (flags.trouble == "wait" or not flags.learning_rate < 5):
            pathlib.Path("waiting").write_text(f"{os.getpid()} {saved}")
            # Python sleeps through a signal that comes just before the sleep starts.
            for _ in range(9900):
                time.sleep(0.01)
"""
SIGNATURE = "train(learning-rate: float, trouble: str? = none)"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write(tmp_path / "echo.py", ECHO)
    write(tmp_path / "train.py", TRAIN)


def serve(*programs, **options):
    with_python = [each.replace("=python ", f"={sys.executable} ") for each in programs]
    return callsign.Cluster.local(programs=with_python, cpus=1, **options)


def test_only_the_permitted_parameters_arrive_and_no_shell_reads_them():
    macros = ["", "${args_no_boolean_flags} end", "${args_no_hyphens}", "${args_json}"]
    signature = "(a: str, on: bool = true, m.x: any = none)=python echo.py "
    with serve(*(f"e{at}{signature}{macro}" for at, macro in enumerate(macros))) as cluster:
        text = "$(touch x); 'a' --b=${args}"
        assert cluster.submit("e0", text).result() == {"words": ["--a=" + text, "--on=True"]}
        words = [
            cluster.submit(f"e{at}", "b", m_x={"k": 1e-5}).result()["words"] for at in (1, 2, 3)
        ]
        assert words == [
            ["--a=b", "--on", '--m.x={"k": 1e-05}', "end"],
            ["a=b", "on=True", "m.x.k=1e-05"],
            ['{"a": "b", "on": true, "m.x": {"k": 1e-05}}'],
        ]
        with pytest.raises(callsign.SignatureMismatch, match="no parameter b"):
            cluster.submit("e0", "a", b=1)


@pytest.mark.parametrize(
    ("program", "message"),
    [
        ("python train.py", "write it as"),
        ("f(a: flot)=true", "flot"),
        ("f()=no-such-program", "not on the PATH"),
        ("f()=python absent.py", "absent.py"),
        ("f()=sh -c 'echo ${args}'", "a word of its own"),
    ],
)
def test_a_program_that_cannot_run_is_refused_at_the_start(program, message):
    with pytest.raises(callsign.BadFile, match=message):
        serve(program)


def test_metrics_come_from_patterns_and_an_error_shows_the_output(tmp_path):
    text = r"""
        import sys
        print("Epoch 7: loss=1e-2", end="\rEpoch 8: loss=nan\n", file=sys.stderr)
        print('{"val": {"score": -Infinity}, "name": "NaN", "step": 9}', end="")
        sys.exit("it broke" if sys.argv[1:] else 0)
    """
    script = write(tmp_path / "talk.py", text)
    patterns = {"loss": r"loss=(\S+)", "step": r"Epoch (\d+)"}
    with serve("f(fail: bool? = none)=python talk.py", metric_patterns=patterns) as cluster:
        future = cluster.submit("f")
        assert future.result()["name"] == "NaN"
        assert (
            str(future.reports()) == "{7: {'loss': 0.01}, 8: {'loss': nan}, 9: {'val.score': -inf}}"
        )
        with pytest.raises(callsign.TaskFailed, match="(?s)exited with status 1.*it broke"):
            cluster.submit("f", True).result()
        script.write_text("print('{\"new\": 1}')")
        with pytest.raises(callsign.BuildMismatch, match=f"{script.name} has changed"):
            cluster.submit("f").result()
        cluster.reload()
        assert cluster.submit("f").result() == {"new": 1}


def test_the_checkpoint_directory_follows_a_crash_and_a_drain(tmp_path):
    write(tmp_path / "wrap.sh", f'{sys.executable} train.py "$@"; true')
    wrapped = SIGNATURE.replace("train", "wrapped") + "=sh wrap.sh"
    with serve(SIGNATURE + "=python train.py", wrapped, workers=2) as cluster:
        crashing = {"learning-rate": {"value": 0.1}, "trouble": {"value": "crash"}}
        study = cluster.sweep({"method": "grid", "parameters": crashing}, "s", function="train")
        assert study.trials[0].result["first"] == 2
        future = cluster.options(retries=1).submit("wrapped", 0.1, "wait")
        pid, saved = await_text(tmp_path / "waiting").split()
        os.kill(parent_of(parent_of(parent_of(pid))), signal.SIGTERM)
        assert future.result()["first"] == 3
        assert not is_running(pid) and not os.path.exists(saved)


def test_a_sweep_file_starts_its_program_and_pruning_sends_sigterm(tmp_path):
    text = """
        program: train.py
        project: elsewhere
        command: ["${env}", "${interpreter}", "${program}", "${args}"]
        method: grid
        metric: {name: loss}
        parameters: {learning-rate: {values: [2, 9, 1, .nan]}}
        early_terminate: {type: hyperband, min_iter: 2}
    """
    home = tmp_path / "it's here"
    file = write(home / "sweep.yaml", text)
    (tmp_path / "train.py").rename(home / "train.py")
    flags = ["--python", sys.executable, "--cpus", 1, "--study", "s", "--json"]
    ended = run([CALLSIGN, "sweep", file, *flags])
    assert ended.stderr.count("Weights & Biases") == 1 and "Biases: project\n" in ended.stderr
    states = [trial["state"] for trial in json.loads(ended.stdout)["trials"]]
    assert states == ["complete", "pruned", "complete", "pruned"]
    assert sorted(each.name for each in home.glob("terminated*")) == ["terminated1", "terminated3"]
    assert run([CALLSIGN, "results", "s", "--checkpoint", "best"]).returncode == 0
    assert (tmp_path / "best" / "deep" / "epoch").read_text() == "3"
    refused = run([CALLSIGN, "sweep", file, "--cluster", "lab"])
    assert "only by workers that the sweep starts" in refused.stderr


def test_a_folder_comes_back_as_it_was_before_a_save_that_was_cut_short(tmp_path):
    text = """
        import json, os, pathlib, time
        stored = pathlib.Path("s/checkpoints/0.safetensors").absolute()
        home = pathlib.Path(os.environ["CALLSIGN_CHECKPOINT_DIR"])
        os.chdir(home)
        if os.environ["CALLSIGN_ATTEMPT"] == "0":
            os.mkdir("empty"), os.symlink(home / "model", "latest"), os.symlink("/etc", "outside")
            pathlib.Path("model").write_text("whole")
            os.utime("model", (9, 9))
            while not stored.exists():
                print('{"loss": 1}'), time.sleep(0.05)
            with open("model", "w") as torn:
                torn.write("wh"), torn.flush(), os.kill(os.getpid(), 9)
        found = [sorted(os.listdir()), os.readlink("latest"), open("latest").read()]
        print(json.dumps({"found": [*found, os.path.getmtime("model")]}))
    """
    write(tmp_path / "save.py", text)
    with serve("f(x: int)=python save.py") as cluster:
        config = {"method": "grid", "parameters": {"x": {"value": 1}}}
        (trial,) = cluster.sweep(config, "s", function="f").trials
        assert trial.result["found"] == [["empty", "latest", "model"], "model", "whole", 9]


@pytest.mark.parametrize(
    ("lines", "losses"),
    [
        (
            [f'{{"epoch": {at // 2}, "step": {at % 2}, "loss": {at}}}' for at in range(4)],
            {0: 0, 1: 1, 2: 2, 3: 3},
        ),
        (
            ['{"epoch": 5, "loss": 0.5}', '{"epoch": 5, "other": 1}', '{"epoch": 6, "loss": null}'],
            {5: 0.5, 6: "nan"},
        ),
        (["Epoch 3", "loss=1 loss=\x1b[32m2\x1b[0m", "loss=1,234.5", "loss=4,"], {3: 2, 4: 4}),
        ([json.dumps({**{f"a{at}": 0 for at in range(300)}, "loss": 7})], {0: 7}),
    ],
)
def test_no_line_of_metrics_is_lost_or_misread(tmp_path, lines, losses):
    write(tmp_path / "lines", "\n".join(lines))
    with serve(
        "f()=cat lines", metric_patterns={"loss": r"loss=(\S+)", "step": r"Epoch (\d+)"}
    ) as cluster:
        (future := cluster.submit("f")).result()
        found = {step: str(each["loss"]) for step, each in future.reports().items()}
        assert found == {step: str(float(loss)) for step, loss in losses.items()}


def test_a_folder_is_not_taken_for_a_program(tmp_path):
    (tmp_path / "train").mkdir()
    with pytest.raises(callsign.Error, match="missing or can't be executed"):
        serve(f"f()={tmp_path / 'train'}")
