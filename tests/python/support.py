import json
import os
import subprocess
import sys
import textwrap
import time
from pathlib import Path

import numpy as np

import callsign

ROOT = Path(__file__).parents[2]
BUILD = Path(os.environ.get("CALLSIGN_TEST_BUILD", ROOT / "build" / "test"))
CALLSIGN = BUILD / "bin" / "callsign"
# What scripts/unpack-test-programs makes.
PROGRAMS = ROOT / "build" / "programs"
WATCHED = ROOT / "tests" / "python" / "watched.py"
# Only a failing test waits this out.
PATIENCE = 120


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(textwrap.dedent(text))
    return path


def module(path, body):
    """A module whose function `answer` has this body, after the lines before the last."""
    *top, last = body.split("\n")
    lines = ["import callsign", *top, '@callsign.function("answer")', f"def answer(): {last}"]
    return write(path, "\n".join(lines) + "\n")


def write_script_with_flag(path, opening):
    """A script that is its own module, and prints the --token that it and its task see."""
    return write(
        path,
        f"""
        import argparse, sys, callsign
        parser = argparse.ArgumentParser()
        parser.add_argument("--token", default="none")
        token = parser.parse_args().token

        @callsign.function("token")
        def tokens() -> list[str]:
            return [ascii(token), ascii(parser.parse_args().token)]

        if __name__ == "__main__":
            with {opening} as cluster:
                print(cluster.submit(tokens).result() == [ascii(token)] * 2, flush=True)
                sys.stdin.read()
        """,
    )


def run(command, **settings):
    words = [str(word) for word in command]
    return subprocess.run(words, capture_output=True, text=True, timeout=PATIENCE, **settings)


def python(*arguments, **settings):
    return run([sys.executable, *arguments], **settings)


def eventually(condition):
    deadline = time.monotonic() + PATIENCE
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.01)
    return result


def await_text(path):
    return eventually(lambda: path.exists() and path.read_text())


def _stat_after_name(pid):
    return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()


def is_running(pid):
    try:
        return _stat_after_name(pid)[0] != "Z"
    except OSError:
        return False


def parent_of(pid):
    return int(_stat_after_name(pid)[1])


def children_of(pid):
    return [int(child) for child in Path(f"/proc/{pid}/task/{pid}/children").read_text().split()]


def assert_same_array(found, expected):
    assert type(found) is np.ndarray
    assert (found.dtype, found.shape) == (expected.dtype.newbyteorder("="), expected.shape)
    assert found.tobytes() == expected.astype(found.dtype).tobytes()


class Gate:
    """Holds a `gate` task until the test opens it."""

    def __init__(self, folder, name="gate"):
        self.path = str(folder / name)

    def await_arrival(self):
        """Returns the task's process id."""
        return int(await_text(Path(self.path)))

    def open(self):
        Path(self.path + ".open").touch()


class Lab:
    """A named cluster that serves watched.py."""

    def __init__(self, directory):
        self.directory = directory

    def run(self, *arguments, status=0):
        done = run([CALLSIGN, *arguments, "--cluster", self.directory])
        assert done.returncode == status, done.stderr
        return done

    def up(self, *flags):
        self.run("up", "--local", "1", "--cpus", "2", "--gpus", "1", "--module", WATCHED, *flags)

    def connect(self, **options):
        return callsign.Cluster.connect(self.directory, **options)

    def status(self):
        return json.loads(self.run("status", "--json").stdout)


class Faults:
    """Drives tests/support/faults.cpp, in the processes that are given `environment`."""

    def __init__(self, folder, faulty):
        self.folder = folder
        folder.mkdir()
        library = str(BUILD / "lib" / "faults.so")
        self.environment = {"LD_PRELOAD": library, "FAULTS": str(folder)}
        self.environment["FAULTY_FOLDER"] = str(faulty)

    def start(self, fault):
        (self.folder / fault).touch()

    def end(self, fault):
        (self.folder / fault).unlink(missing_ok=True)
