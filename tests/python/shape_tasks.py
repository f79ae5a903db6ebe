"""The functions and actors that the tests of nested tasks, gangs and pools call."""

import asyncio
import concurrent.futures
import os
import signal
import socket
import threading
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import callsign

RANK_AT_IMPORT = os.environ.get("RANK")


def own_cluster():
    return callsign.context().cluster


def note(path, text):
    with open(path, "a") as file:
        file.write(f"{text}\n")


@callsign.function("square")
def square(x: int) -> int:
    return x * x


@callsign.function("pid")
def pid() -> int:
    return os.getpid()


@callsign.function("hold")
def hold(path: str) -> int:
    """Runs until its gate opens, or it is cancelled."""
    Path(path).write_text(str(os.getpid()))
    while not os.path.exists(path + ".open") and not callsign.context().cancelled:
        time.sleep(0.005)
    Path(path + ".ended").touch()
    return os.getpid()


@callsign.function("mark")
def mark(path: str, text: str) -> None:
    note(path, text)


@callsign.function("refuse")
def refuse(key: str) -> int:
    raise KeyError(key)


@callsign.function("tree")
def tree(first: int, last: int) -> tuple[int, list[int]]:
    """The sum of the range, and the processes that took part."""
    if last - first == 1:
        return first, [os.getpid()]
    middle = (first + last) // 2
    halves = [own_cluster().submit(tree, *ends) for ends in ((first, middle), (middle, last))]
    (left, these), (right, those) = (half.result() for half in halves)
    return left + right, list({os.getpid(), *these, *those})


@callsign.function("countdown")
def countdown(n: int, total: int = 0) -> int | callsign.Future[int]:
    return total if n == 0 else own_cluster().submit(countdown, n - 1, total + n)


@callsign.function("descend")
def descend(depth: int) -> int:
    return 0 if depth == 0 else own_cluster().submit(descend, depth - 1).result() + 1


@callsign.function("call")
def call(name: str, arguments: list, options: dict | None = None, how: str = "result"):
    """Calls a child, and gets its result in one of the ways that there are."""
    future = own_cluster().options(**(options or {})).submit(name, *arguments)
    if how == "future":
        return future
    if how == "inside":
        return {"inside": [future]}
    if how == "leave":
        return None
    if how == "crash":
        future.result()
        os.kill(os.getpid(), signal.SIGKILL)
    if how == "wait":
        concurrent.futures.wait([future])
    elif how == "poll":
        while not future.done():
            pass
    elif how == "await":
        asyncio.run(asyncio.wait_for(future, 100))
    elif how == "callback":
        event = threading.Event()
        future.add_done_callback(lambda _: event.set())
        event.wait()
    elif how == "thread":
        with concurrent.futures.ThreadPoolExecutor() as threads:
            threads.submit(future.result).result()
    return future.result()


@callsign.function("claims_a_str")
def claims_a_str() -> str:
    return own_cluster().submit(square, 3)


@callsign.function("catch")
def catch() -> str:
    try:
        own_cluster().submit(refuse, "a key").result()
    except KeyError as error:
        return error.args[0]
    return "nothing"


@callsign.function("squares")
def squares(n: int) -> int:
    return sum(own_cluster().map(square, range(n)))


@callsign.function("ones")
def ones(n: int) -> np.ndarray:
    return np.ones(n)


@callsign.function("total")
def total(x: np.ndarray) -> float:
    return x.sum()


@callsign.function("large_values")
def large_values(given: callsign.Ref) -> list[float]:
    cluster = own_cluster()
    made, own = cluster.submit(ones, 300_000), cluster.put(np.full(200_000, 2.0))
    argument = np.full(100_000, 3.0)
    sums = [cluster.submit(total, each) for each in (given, made, own, argument)]
    argument[:] = 0
    values = [cluster.get(given), made.result(), cluster.get(own)]
    return [each.result() for each in sums] + [each.sum() for each in values]


@callsign.function("numbers")
def numbers(n: int) -> Iterator[int]:
    yield from range(n)


@callsign.function("read_stream")
def read_stream(n: int) -> int:
    return sum(own_cluster().stream(numbers, n))


@callsign.actor("Tally", cpus=0)
class Tally:
    def __init__(self, start: int = 0):
        self.count, self.peer, self.later = start, None, None

    def __call__(self, x: int) -> int:
        return x + self.count

    def add(self, x: int) -> int:
        self.count += x
        return self.count

    def pid(self) -> int:
        return os.getpid()

    def hold(self, path: str) -> int:
        return hold(path)

    def slow(self, path: str, row: int) -> tuple[int, int]:
        return row, hold(path) if row == 50 else os.getpid()

    def die_once(self, path: str, row: int) -> int:
        if row == 100 and not os.path.exists(path):
            Path(path).touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return row

    def meet(self, peer: callsign.Actor) -> None:
        self.peer, self.later = peer, own_cluster().submit(square, 6)

    def keep(self, peer: callsign.Actor) -> None:
        self.peer = peer

    def ask_peer(self) -> int:
        return self.peer.submit("add", self.later.result()).result()

    def delegate(self, path: str) -> int:
        return own_cluster().submit(hold, path).result()

    def square_elsewhere(self, x: int) -> int:
        return own_cluster().submit(square, x).result()

    def with_gpu(self) -> int:
        return own_cluster().options(gpus=1).submit(square, 2).result()

    def make_peer_and_fail(self) -> None:
        self.peer, self.later = own_cluster().actor(Tally, 7), own_cluster().submit(square, 1)
        self.later.result()
        raise KeyError("after making a peer")


@callsign.function("return_after")
def return_after(path: str):
    last = own_cluster().options(gpus=1).submit(square, 3)
    own_cluster().submit(hold, path).result()
    return last


@callsign.function("add_to")
def add_to(tally, x: int, gate: str = "") -> int:
    if gate:
        hold(gate)
    return tally.submit("add", x).result()


@callsign.function("own_actor")
def own_actor(cpus: int) -> tuple[int, int]:
    cluster = own_cluster()
    tally = cluster.options(cpus=cpus).actor(Tally, 10)
    tally.submit("add", 1)
    return cluster.submit(add_to, tally, 5).result(), tally.submit("pid").result()


@callsign.function("fold")
def fold(rate: float, number: int) -> float:
    return (rate - 0.3) ** 2 + number


@callsign.function("folds")
def folds(rate: float) -> float:
    return np.mean(list(own_cluster().map(fold, [rate] * 3, range(3))))


def exchange(value: int) -> int:
    """The sum over a gang's ranks, by plain sockets. No rank returns until all have called."""
    rank, ranks = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
    address = os.environ["MASTER_ADDR"], int(os.environ["MASTER_PORT"])
    if rank == 0:
        with socket.create_server(address) as server:
            peers = [server.accept()[0] for _ in range(ranks - 1)]
        value += sum(int(peer.recv(32)) for peer in peers)
        for peer in peers:
            peer.sendall(str(value).encode())
        return value
    while True:
        try:
            with socket.create_connection(address) as link:
                link.sendall(str(value).encode())
                return int(link.recv(32))
        except ConnectionRefusedError:
            time.sleep(0.01)


@callsign.function("gang.sum")
def gang_sum(x: np.ndarray, log: str) -> int:
    task = callsign.context()
    names = ["RANK", "WORLD_SIZE", "LOCAL_RANK", "LOCAL_WORLD_SIZE", "CUDA_VISIBLE_DEVICES"]
    seen = [task.rank, task.ranks, RANK_AT_IMPORT, *(os.environ[name] for name in names)]
    note(log, " ".join(map(str, [os.getpid(), *seen])))
    whole = exchange(int(x.sum()) * (task.rank + 1))
    if task.rank == 0:
        return whole


@callsign.function("gang.port")
def gang_port() -> int:
    return int(os.environ["MASTER_PORT"])


@callsign.function("gang.steps")
def gang_steps(log: str, trouble: str) -> int:
    """Rank 1 meets its trouble once rank 0 has saved, and the others then wait for ever."""
    task = callsign.context()
    saved = task.restore()
    note(log, f"attempt {task.attempt} rank {task.rank} from {saved}")
    if saved is None or trouble == "always":
        task.checkpoint(f"rank-{task.rank}")
        exchange(0)
        if task.rank == 1 and trouble == "raise":
            raise KeyError("of rank 1")
        if task.rank == 1 and trouble == "slow crash":
            time.sleep(0.5)
        if task.rank == 1 and trouble != "drain":
            os.kill(os.getpid(), signal.SIGKILL)
        if trouble == "slow crash":
            raise RuntimeError("Connection closed by peer")
        note(log + ".ready", os.getpid())
        while not (trouble == "drain" and task.draining):
            time.sleep(0.01)
        task.hand_back()
    return exchange(1)


@callsign.function("gang.trial")
def gang_trial(rate: float) -> float:
    task = callsign.context()
    ranks = exchange(1)
    for step in range(4):
        task.report(step, loss=rate + 100 * task.rank, ranks=ranks)
    return rate


@callsign.function("gang.jax")
def gang_jax() -> list[int]:
    import jax
    from jax.experimental.multihost_utils import process_allgather

    task = callsign.context()
    address = f"{os.environ['MASTER_ADDR']}:{os.environ['MASTER_PORT']}"
    jax.distributed.initialize(address, task.ranks, task.rank)
    return process_allgather(np.int32(10 + task.rank)).tolist()
