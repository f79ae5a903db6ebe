"""Large values between hosts: their own encrypted connection, and what happens without it."""

import contextlib
import socket
import ssl

import numpy as np
import psutil
import pytest
import transfer_tasks
from relay import BEHIND, relayed_worker
from support import PATIENCE, eventually, run

import callsign

MIB = 1 << 20
SIZE = 48 * MIB
ONES = np.ones(SIZE, np.uint8)


@pytest.fixture
def site(tmp_path, monkeypatch):
    """Starts relayed workers, and gives a function that connects to them."""
    monkeypatch.setenv("CALLSIGN_TRANSPORT", "tcp")
    with contextlib.ExitStack() as stack:

        class Site:
            def worker(self, cpus=2, **options):
                folder, module = tmp_path / "lab", transfer_tasks.__file__
                return stack.enter_context(relayed_worker(folder, module, cpus, **options))

            def connect(self, *bulk_ports):
                cluster = callsign.Cluster.connect(tmp_path / "lab", worker_timeout=PATIENCE)
                stack.callback(cluster.close, cancel=True)
                # Until its connection has opened, a large value goes with the calls.
                for port in bulk_ports:
                    eventually(lambda port=port: opens(cluster, port))
                return cluster

        yield Site()


def opens(cluster, port):
    for call in [cluster.submit("total", ONES[:MIB]) for _ in cluster.workers()]:
        call.result()
    return len(port.passed["in"]) > MIB


def stall(port, way):
    port.limit[way] = len(port.passed[way]) + SIZE // 2
    return lambda: len(port.passed[way]) >= port.limit[way]


def test_large_values_go_by_the_bulk_port_and_are_encrypted(site):
    _, calls, bulk = site.worker()
    cluster = site.connect(bulk)
    before = sum(map(len, calls.passed.values()))
    assert cluster.submit("total", ONES).result() == SIZE
    assert np.array_equal(cluster.submit("full", SIZE, 1).result(), ONES)
    assert sum(map(len, calls.passed.values())) - before < MIB
    for passed in bulk.passed.values():
        assert len(passed) > SIZE and b"\x01" * 16 not in passed


@pytest.mark.parametrize("kind", ["argument", "put", "result"])
def test_small_calls_pass_a_large_value(site, kind):
    _, _, bulk = site.worker()
    cluster = site.connect(bulk)
    has_stalled = stall(bulk, "out" if kind == "result" else "in")
    if kind == "result":
        large = cluster.submit("full", 4 * SIZE, 1)
        large.exception()
        large._task.fetch()
    else:
        large = cluster.submit("total", ONES if kind == "argument" else cluster.put(ONES))
    eventually(has_stalled)
    assert cluster.submit("total", ONES[:5]).result(PATIENCE) == 5
    bulk.resume()
    assert np.sum(large.result()) == (4 * SIZE if kind == "result" else SIZE)


def test_a_cancel_does_not_overtake_its_call(site):
    _, _, bulk = site.worker(cpus=1)
    cluster = site.connect(bulk)
    has_stalled = stall(bulk, "in")
    large = cluster.options(grace=0).submit("hang", ONES)
    eventually(has_stalled)
    assert large.cancel()
    cluster.workers()
    bulk.resume()
    assert cluster.submit("total", ONES[:5]).result(PATIENCE) == 5


@pytest.mark.parametrize("fault", ["cut", "flip"])
@pytest.mark.parametrize("way", ["in", "out"])
def test_a_broken_transfer_is_tried_again(site, way, fault):
    _, _, bulk = site.worker()
    cluster = site.connect(bulk)
    if fault == "flip":
        bulk.flip_at[way] = len(bulk.passed[way]) + SIZE // 2
    else:
        has_stalled = stall(bulk, way)
    before = len(bulk.passed[way])
    rows = cluster.map("total", [ONES]) if way == "in" else cluster.map("full", [SIZE], [1])
    if fault == "cut":
        eventually(has_stalled)
        bulk.cut()
    assert np.array_equal(next(rows), SIZE if way == "in" else ONES)
    assert len(bulk.passed[way]) - before >= SIZE // 2


def test_losing_an_idle_bulk_connection_costs_nothing(site):
    _, calls, bulk = site.worker()
    cluster = site.connect(bulk).options(retries=0)
    held = cluster.submit("full", SIZE, 1)
    held.exception()
    bulk.cut()
    eventually(lambda: not ports_of(psutil.Process(), "ESTABLISHED", "raddr") & {bulk.number})
    assert np.array_equal(held.result(), ONES) and len(calls.passed["out"]) > SIZE


def ports_of(process, status, end):
    return {getattr(each, end).port for each in process.net_connections() if each.status == status}


def test_a_bulk_port_that_never_answers_is_done_without(site):
    _, calls, bulk = site.worker()
    bulk.limit["in"] = 0
    cluster = site.connect().options(retries=0)
    assert cluster.submit("total", ONES).result() == SIZE
    assert np.array_equal(cluster.submit("full", SIZE, 1).result(), ONES)
    assert min(map(len, calls.passed.values())) > SIZE


def test_a_worker_that_is_given_a_port_opens_no_other(site):
    worker, calls, _ = site.worker(has_bulk_port=False)
    assert site.connect().submit("total", ONES).result() == SIZE
    assert ports_of(psutil.Process(worker.pid), "LISTEN", "laddr") == {calls.number}


def test_strangers_get_nowhere_at_the_bulk_port(site):
    worker, _, bulk = site.worker()
    place = (BEHIND, bulk.number)
    anyone = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    anyone.check_hostname, anyone.verify_mode = False, ssl.CERT_NONE
    with pytest.raises(OSError), socket.create_connection(place) as plain:
        anyone.wrap_socket(plain)
    command = ["openssl", "s_client", "-connect", f"{BEHIND}:{bulk.number}", "-psk", "11" * 32]
    assert run([*command, "-psk_identity", "0" * 32], input="").returncode != 0
    with contextlib.ExitStack() as stack:
        silent = [stack.enter_context(socket.create_connection(place)) for _ in range(300)]
        silent[200].settimeout(PATIENCE)
        assert silent[200].recv(1) == b""
        assert psutil.Process(worker.pid).num_fds() < 250
        assert site.connect(bulk).submit("total", ONES).result() == SIZE


@pytest.mark.parametrize("is_cut", [False, True])
def test_workers_pass_an_object_on_while_it_arrives(site, is_cut):
    ports = [site.worker(cpus=1)[2] for _ in range(3)]
    cluster = site.connect(*ports)
    stalls = [stall(port, "in") for port in ports]
    ref = cluster.put(ONES)
    # A function that has never run is taken to be long, so each worker gets one call.
    calls = [cluster.submit("keep", ref) for _ in ports]
    eventually(lambda: sum(len(port.passed["out"]) > SIZE // 4 for port in ports) == 2)
    assert sum(has_stalled() for has_stalled in stalls) <= 1
    assert not any(call.done() for call in calls)
    for port in ports:
        port.cut() if is_cut else port.resume()
    assert all(set(call.result()) == {SIZE} for call in calls)
