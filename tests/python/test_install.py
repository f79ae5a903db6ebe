"""Builds the package as a user does. With ccache, that compiles only the bindings anew."""

import json
import os
import shutil
import subprocess
import sys
import venv

import pytest
from support import BUILD, ROOT

import callsign


def run(*command, **settings):
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    environment.update(settings.pop("env", {}))
    return subprocess.run(command, capture_output=True, text=True, env=environment, **settings)


def core_commands(source, build):
    """How a build compiles all but the bindings, with its own folders left out."""
    parts = [str(build / part) for part in ("runtime", "registry", "worker", "driver", "cli")]
    return {
        entry["command"].replace(str(build), "BUILD").replace(str(source), "SOURCE")
        for entry in json.loads((build / "compile_commands.json").read_text())
        if entry["file"].startswith(tuple(parts))
    }


def test_pip_installs_from_git_and_the_checkout_can_go(tmp_path):
    files = run("git", "ls-files", "-coz", "--exclude-standard", cwd=ROOT)
    if files.returncode != 0:
        pytest.skip(f"git can't list the tree's files: {files.stderr.strip()}")
    checkout = tmp_path / "checkout"
    for name in files.stdout.split("\0"):
        if (ROOT / name).is_file():
            (checkout / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, checkout / name)
    identity = ["-c", "user.name=test", "-c", "user.email=test@localhost"]
    for step in (["init"], ["add", "."], ["commit", "-m", "A copy"]):
        run("git", *identity, *step, cwd=checkout, check=True)
    programs = tmp_path / "an env" / "bin"
    venv.create(programs.parent, with_pip=True)
    work = tmp_path / "pip"
    work.mkdir()
    settings = {"CMAKE_ARGS": "-DCALLSIGN_WERROR=ON", "TMPDIR": str(work)}
    command = [programs / "pip", "install", "--no-clean", f"git+{checkout.as_uri()}"]
    installed = run(*command, env=settings)
    assert installed.returncode == 0, installed.stdout + installed.stderr
    # With any other compiler or flag, ccache would have nothing to reuse.
    (build,) = work.glob("pip-req-build-*/build/*")
    assert core_commands(build.parents[1], build) == core_commands(ROOT, BUILD) != set()
    shutil.rmtree(work)
    shutil.copy(checkout / "examples" / "python" / "stats.py", tmp_path)
    shutil.copy(checkout / "examples" / "hello" / "stats.cpp", tmp_path)
    shutil.rmtree(checkout)

    listed = run(programs / "pip", "freeze").stdout.splitlines()
    assert [line.split()[0].split("=")[0] for line in listed] == [
        "callsign-runtime",
        "nanobind-backend",
        "numpy",
    ]
    assert run(programs / "python", "stats.py", cwd=tmp_path).stdout == "2.5\n"
    for module in ("stats.py", "stats.cpp"):
        arguments = ["call", "stats.mean", "[1, 2]", "--module", module]
        assert run(programs / "callsign", *arguments, cwd=tmp_path).stdout == "1.5\n"
    version = "import importlib.metadata as m; print(m.version('callsign-runtime'))"
    assert run(programs / "python", "-c", version).stdout == callsign.__version__ + "\n"

    with_extra = run(programs / "pip", "install", "callsign-runtime[sklearn]")
    assert with_extra.returncode == 0, with_extra.stderr
    (tmp_path / "tutorial").mkdir()
    follow = [ROOT / "tests/package/follow_tutorial.py", ROOT / "docs/tutorial.md"]
    on_path = {"PATH": f"{programs}:{os.environ['PATH']}"}
    followed = run(programs / "python", *follow, cwd=tmp_path / "tutorial", env=on_path)
    assert followed.returncode == 0, followed.stderr

    (tmp_path / "typed.py").write_text(
        "import callsign, stats\nreveal_type(callsign.Cluster.local().submit(stats.mean).result())"
    )
    mypy = [sys.executable, "-m", "mypy", "--python-executable", programs / "python", "typed.py"]
    assert 'Revealed type is "float"' in run(*mypy, cwd=tmp_path).stdout.replace("builtins.", "")


def test_the_build_names_the_packages_that_are_missing(tmp_path):
    flags = ["-G", "Ninja", "-DCMAKE_DISABLE_FIND_PACKAGE_TBB=ON"]
    done = run("cmake", "-S", ROOT, "-B", tmp_path, *flags, env={"PKG_CONFIG_LIBDIR": "/absent"})
    assert done.returncode != 0
    assert "apt-get install libtbb-dev libzmq3-dev libsodium-dev" in done.stderr
