import os
import subprocess
import time

import pytest


@pytest.fixture(scope="session", autouse=True)
def private_directories(tmp_path_factory):
    os.environ["CALLSIGN_HOME"] = str(tmp_path_factory.mktemp("home"))
    os.environ["CALLSIGN_CACHE"] = str(tmp_path_factory.mktemp("cache"))


def ask_driver(field):
    """About the GPU that the tests use. It opens no context, so it holds no memory itself."""
    gpu = os.environ.get("CUDA_VISIBLE_DEVICES", "0").split(",")[0]
    command = ["nvidia-smi", f"--id={gpu}", f"--query-gpu={field}", "--format=csv,noheader,nounits"]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout.strip()


@pytest.fixture
def gpu_fact():
    return ask_driver


@pytest.fixture
def check_memory_comes_back():
    """`start(bytes)` submits a task that holds so much for ever. The task is then killed."""

    def await_use(condition):
        deadline = time.monotonic() + 120
        while not condition(int(ask_driver("memory.used"))):
            assert time.monotonic() < deadline
            time.sleep(0.1)

    def check(start):
        before = int(ask_driver("memory.used"))
        future = start(2 << 30)
        await_use(lambda mib: mib > before + 2000)
        future.cancel()
        await_use(lambda mib: mib <= before + 64)

    return check
