"""A worker of the test's own, on loopback, and connections to it that never show the key."""

import contextlib
import json
import os
import resource
import socket
import threading
from pathlib import Path

import pytest
from support import eventually

import callsign

GREETING = b"\xff" + bytes(8) + b"\x7f\x03\x00" + b"CURVE".ljust(20, b"\0") + bytes(32)
# The start of a command that says it has 2 MiB.
LARGE_COMMAND = b"\x06" + (2 << 20).to_bytes(8, "big") + bytes(100_000)


@pytest.fixture
def worker(lab, monkeypatch):
    monkeypatch.setenv("CALLSIGN_TRANSPORT", "tcp")
    resource.setrlimit(resource.RLIMIT_NOFILE, resource.getrlimit(resource.RLIMIT_NOFILE)[1:] * 2)
    (path,) = lab.directory.glob("workers/*")
    record = json.loads(path.read_text())
    return record["pid"], ("127.0.0.1", int(record["address"].rpartition(":")[2]))


def knock(address, data=b"", source="127.0.0.1"):
    connection = socket.create_connection(address, source_address=(source, 0))
    with contextlib.suppress(OSError):
        connection.sendall(data)
    return connection


def is_open(connection):
    try:
        while connection.recv(1024, socket.MSG_DONTWAIT):
            pass
    except OSError as error:
        return isinstance(error, BlockingIOError)
    return False


def count_network_sockets(pid):
    """Closed ones too. Other descriptors come and go with the executors."""
    count = 0
    for descriptor in Path(f"/proc/{pid}/fd").iterdir():
        with contextlib.suppress(OSError):
            count += os.getxattr(descriptor, "system.sockprotoname").startswith(b"TCP")
    return count


def test_strangers_are_bounded_in_number_and_a_busy_host_displaces_only_itself(lab, worker):
    pid, address = worker
    with lab.connect() as cluster, contextlib.ExitStack() as stack:
        # Once a large call has ended, this driver has both of its connections.
        cluster.submit("say", "x" * (4 << 20), 0).result()
        before = count_network_sockets(pid)
        quiet = stack.enter_context(knock(address, source="127.0.0.2"))
        flood = [stack.enter_context(knock(address, GREETING)) for _ in range(900)]
        eventually(lambda: sum(map(is_open, flood)) == 255)
        eventually(lambda: before + 250 < count_network_sockets(pid) <= before + 256)
        assert is_open(quiet)
        assert cluster.options(retries=0).submit("score", 1.0).result() is not None


def test_a_stranger_that_sends_more_than_a_handshake_is_cut_off(worker):
    with knock(worker[1], GREETING + LARGE_COMMAND) as large, knock(worker[1], GREETING) as small:
        eventually(lambda: not is_open(large))
        assert is_open(small)


def test_key_holders_join_during_a_flood_from_their_own_address(lab, worker):
    done, knocks = threading.Event(), []

    def flood():
        for _ in range(20_000):
            knocks.append(knock(worker[1], GREETING))
            if len(knocks) > 500:
                knocks.pop(0).close()
            if done.is_set():
                break

    thread = threading.Thread(target=flood)
    thread.start()
    try:
        eventually(lambda: len(knocks) >= 500)
        for _ in range(5):
            with callsign.Cluster.connect(lab.directory) as cluster:
                assert cluster.options(retries=0).submit("score", 1.0).result() is not None
    finally:
        done.set()
        thread.join()
        for each in knocks:
            each.close()
