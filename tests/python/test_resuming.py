"""Sweeps that fail, are edited or were given no directory, and how they go on."""

import itertools
import json
import os
import re
import shutil
import sys
from pathlib import Path

import pytest
import trials
from support import CALLSIGN, ROOT, Faults, eventually, python, run, write

import callsign

GRID = "method: grid\nmetric: {name: loss}\nparameters: {x: {min: 0, max: %d}}\n"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("CALLSIGN_HOME", str(tmp_path / "home"))


def sweep(*flags, file="sweep.yaml"):
    return run([CALLSIGN, "sweep", file, "--cpus", 1, "--python", sys.executable, *flags])


def sweep_function(body, last, *flags, method="grid"):
    top = 'import callsign, os\n@callsign.function("f")\ndef f(x: int) -> float:\n'
    write(Path("tasks.py"), top + "".join(f"    {line}\n" for line in body.split("\n")))
    write(Path("sweep.yaml"), "function: f\n" + GRID.replace("grid", method) % last)
    return sweep("--module", "tasks.py", *flags)


def states(study="s"):
    return [each.state for each in callsign.Study.open(study).trials]


def test_an_outage_stops_a_sweep_and_its_failures_run_again_from_their_checkpoints():
    body = """task = callsign.context()
if saved := task.restore(): return saved
if x >= 20 and os.path.exists("outage"): task.checkpoint(-x), 1 / 0
return x"""
    Path("outage").touch()
    stopped = sweep_function(body, 199, "--study", "s")
    assert stopped.returncode == 1 and "last 10 trials all failed" in stopped.stderr
    assert "--retry-failed" in stopped.stdout and "--retry-failed" in stopped.stderr
    assert states()[:30] == ["complete"] * 20 + ["failed"] * 10 and "failed" not in states()[30:]
    Path("outage").unlink()
    assert sweep_function(body, 199, "--study", "s").returncode == 1
    assert (states().count("complete"), states().count("failed")) == (190, 10)
    assert sweep_function(body, 199, "--study", "s", "--retry-failed").returncode == 0
    retried = callsign.Study.open("s").trials[20:30]
    assert [(each.value, each.error) for each in retried] == [(-x, None) for x in range(20, 30)]
    assert "needs --study" in sweep_function(body, 199, "--retry-failed").stderr


@pytest.mark.parametrize(
    ("method", "body", "status"),
    [
        ("grid", "return 1 / (x - 3)", 1),
        ("grid", "return float('nan' if 5 <= x < 35 else x)", 0),
        ("grid", "return float('nan' if x >= 5 else x)", 1),
        ("random", "return 1 / (callsign.context().trial % 3)", 0),
        ("random", "return 1 / (callsign.context().trial % 3 == 0)", 1),
    ],
)
def test_the_exit_status_says_whether_the_failures_matter(method, body, status):
    ended = sweep_function(body, 79, "--study", "s", "--trials", 80, method=method)
    assert ended.returncode == status and "--retry-failed" in ended.stderr
    assert len(states()) == 80 and "pending" not in states()


def test_a_sweep_with_no_directory_is_stored_listed_resumed_and_cleared(tmp_path, capfd):
    first = sweep_function("return x", 3, "--trials", 2)
    (path,) = re.findall(r"--study (\S+)", first.stderr)
    assert Path(path).is_relative_to(tmp_path / "home")
    assert "resuming after 2" in sweep_function("return x", 3, "--study", path).stderr

    (gate := tmp_path / "gate").touch()
    config = {"method": "grid", "function": "train", "inputs": {"gate": str(gate)}}
    with callsign.Cluster.local(trials.__file__, cpus=1) as cluster:
        study = cluster.sweep({**config, "parameters": {"x": {"value": 1}}}, wait=False)
        assert str(study.path) in capfd.readouterr().err
        eventually(lambda: study.checkpoint(0) if study.trials else None)
        listed = json.loads(run([CALLSIGN, "studies", "--json"]).stdout)
        assert {each["path"]: each["trials"] for each in listed} == {path: 4, str(study.path): 0}
        assert run([CALLSIGN, "studies", "clear", tmp_path]).returncode == 2
        assert "so it stays" in run([CALLSIGN, "studies", "clear"]).stderr
        assert not Path(path).exists()
        gate.unlink()
    assert states(study.path) == ["complete"]
    assert "removed 1 study" in run([CALLSIGN, "studies", "clear", study.path]).stdout
    assert callsign.Study.create({**config, "parameters": {"x": {"value": 1}}}).path is None


PYTHON = """
    "A model."
    import helper
    import callsign

    @callsign.function("f")
    def f(x: int) -> float:
        return x * helper.SCALE + len("# text")  # note

    if __name__ == "__main__":
        print('{"loss": 1}')
"""
CPP = """
    #include <callsign/kernel.hpp>
    // note
    CALLSIGN_MODULE(registry) {
      registry.add("f(x: int) -> float", [](std::int64_t x) { return x + sizeof "// text" * 1.0; });
    }
"""


@pytest.mark.parametrize(
    ("swept", "harmless", "harmful"),
    [
        (
            "tasks.py",
            [("# note", "\n# more\n"), ("A model", "Ours"), ("print(", "import plots; print(")],
            [("# text", "# other"), ("SCALE = 1", "SCALE = 2")],
        ),
        (
            "program",
            [("# note", "\n# more\n"), ("SCALE = 1", "SCALE = 1  # why")],
            [(": 1}", ": 2}"), ("SCALE = 1", "SCALE = 2")],
        ),
        ("tasks.cpp", [("// note", "/* more\n */\n")], [("// text", "// other")]),
    ],
)
def test_only_an_edit_that_can_change_a_trial_blocks_a_resume(tmp_path, swept, harmless, harmful):
    sources = {"tasks.py": PYTHON, "tasks.cpp": CPP, "helper.py": "SCALE = 1\n", "plots.py": ""}
    files = [write(tmp_path / name, text) for name, text in sources.items()]
    subject = "program: tasks.py\n" if swept == "program" else "function: f\n"
    write(tmp_path / "sweep.yaml", subject + GRID % 9)
    flags = ["--study", "s", *(() if swept == "program" else ("--module", swept))]

    def edit(old, new):
        for file in files:
            file.write_text(file.read_text().replace(old, new))

    assert sweep(*flags, "--trials", 1).returncode == 0
    for old, new in harmless:
        edit(old, new)
    assert sweep(*flags, "--trials", 2).returncode == 0
    for old, new in harmful:
        edit(old, new)
        assert "code has changed" in sweep(*flags).stderr
        edit(new, old)
    assert states() == ["complete"] * 2


@pytest.mark.parametrize("kind", ["function", "program"])
def test_a_study_of_format_1_resumes_with_its_unchanged_code(tmp_path, kind):
    # The sources are named so that no formatter changes them.
    shutil.copytree(ROOT / "tests" / "files" / "interrupted1", tmp_path, dirs_exist_ok=True)
    for source in tmp_path.glob("*.py.txt"):
        source.rename(source.with_suffix(""))
    flags = ["--study", kind, *(("--module", "tasks.py") if kind == "function" else ())]
    assert states(kind) == ["complete", "pending"]
    assert sweep(*flags, file=kind + ".yaml").returncode == 0
    # The second trial's value is what its checkpoint holds.
    assert [each.value for each in callsign.Study.open(kind).trials] == [0, 21]
    with open("model.py", "a") as source:
        source.write("SCALE = 2\n")
    assert "code has changed" in sweep(*flags, file=kind + ".yaml").stderr


@pytest.mark.parametrize(
    "naming",
    [
        "program: lab/train.py",
        "command: ['${interpreter}', lab/train.py, '${args_no_hyphens}']",
        "program: lab.train\ncommand: ['${interpreter}', -m, '${program}', '${args_append_hydra}']",
    ],
)
def test_a_file_in_a_subfolder_finds_its_program_here_and_hydra_gets_null(tmp_path, naming):
    write(
        tmp_path / "lab" / "train.py", "import json, sys; print(json.dumps({'got': sys.argv[1]}))"
    )
    text = naming + "\nkind: sweep\nmethod: grid\nparameters: {x: {values: [null, null]}}"
    ended = sweep("--json", file=write(tmp_path / "sweeps" / "first.yaml", text))
    (trial,) = json.loads(ended.stdout)["trials"]
    assert trial["result"]["got"].lstrip("+-") == ("x=null" if "args" in naming else "x=None")


def test_a_program_beside_its_file_comes_before_one_here(tmp_path):
    for folder, loss in ((tmp_path, 1), (tmp_path / "sweeps", 2)):
        write(folder / "train.py", f"print('{{\"loss\": {loss}}}')")
    file = write(tmp_path / "sweeps" / "first.yaml", "program: train.py\n" + GRID % 0)
    assert json.loads(sweep("--json", file=file).stdout)["best"]["value"] == 2


def test_a_kill_at_any_step_of_an_upgrade_from_format_1_loses_nothing(tmp_path):
    original = ROOT / "tests" / "files" / "study1"
    expected = [(each, each.result) for each in callsign.Study.open(original).trials][:4]
    faults = Faults(tmp_path / "faults", "/nowhere")
    program = "import callsign; callsign.Study.create('sweep.yaml', '.').close()"
    for sync in itertools.count(1):
        study = shutil.copytree(original, tmp_path / str(sync))
        faults.start(f"kill_{sync}")
        status = python("-c", program, cwd=study, env=os.environ | faults.environment).returncode
        faults.end(f"kill_{sync}")
        for opened in (
            callsign.Study.open(study),
            callsign.Study.create(study / "sweep.yaml", study),
        ):
            assert [each for each, _ in expected] == opened.trials[:4]
            assert repr([result for _, result in expected]) == repr(
                [each.result for each in opened.trials[:4]]
            )
        assert opened.ask().number == 4
        opened.close()
        if status == 0:
            break
    assert sync > 4
