import contextlib
import os
import sys

import no_pickle
import pytest
from support import BUILD, ROOT, Lab

import callsign

sys.path.append(str(ROOT / "examples" / "python"))


@pytest.fixture(scope="session", autouse=True)
def private_directories(tmp_path_factory):
    os.environ["CALLSIGN_HOME"] = str(tmp_path_factory.mktemp("home"))
    os.environ["CALLSIGN_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(scope="session")
def cluster(private_directories):
    """One worker with two CPUs, which serves tasks.py and the C++ probe module."""
    with callsign.Cluster.local(["tasks", BUILD / "lib" / "probe.so"], cpus=2) as opened:
        yield opened
        # Tests leave cancelled tasks at their gates, which would have all their grace.
        opened.close(cancel=True)


@pytest.fixture
def lab(tmp_path, monkeypatch):
    monkeypatch.setenv("CALLSIGN_PYTHON", sys.executable)
    started = Lab(tmp_path / "lab")
    started.up()
    yield started
    started.run("down")


@pytest.fixture
def without_pickle(monkeypatch):
    """Opens two workers for a module. Pickling raises there, and here."""
    with contextlib.ExitStack() as stack:

        def open_cluster(module):
            no_pickle.forbid(monkeypatch.setattr)
            modules = [no_pickle.__file__, module.__file__]
            opened = stack.enter_context(callsign.Cluster.local(modules, workers=2, cpus=1))
            with pytest.raises(callsign.TaskFailed, match="something was pickled"):
                opened.submit("no_pickle.try").result()
            return opened

        yield open_cluster
