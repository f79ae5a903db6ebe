"""A worker behind a TCP relay, which can watch, stall, damage and cut its bulk connections."""

import contextlib
import os
import socket
import subprocess
import sys
import threading

from support import CALLSIGN, eventually

BEHIND, IN_FRONT = "127.0.0.1", "127.0.0.2"


class Port:
    """Forwards a port of IN_FRONT to the same port of BEHIND."""

    def __init__(self):
        # Bound but not listening, so that no other test is given the number meanwhile.
        self._reserved = socket.socket()
        self._reserved.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        self._reserved.bind((BEHIND, 0))
        self.number = self._reserved.getsockname()[1]
        self._listener = socket.create_server((IN_FRONT, self.number))
        self._sockets = []
        # By direction: all that has passed, and how much may.
        self.passed = {"in": bytearray(), "out": bytearray()}
        self.limit = {"in": sys.maxsize, "out": sys.maxsize}
        self.flip_at = {"in": -1, "out": -1}
        threading.Thread(target=self._accept, daemon=True).start()

    def cut(self):
        for each in self._sockets[:]:
            with contextlib.suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)
        self.resume()

    def resume(self):
        self.limit = dict.fromkeys(self.limit, sys.maxsize)

    def close(self):
        self._listener.shutdown(socket.SHUT_RDWR)
        self.cut()
        for each in (self._listener, self._reserved, *self._sockets):
            each.close()

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                near = self._listener.accept()[0]
                self._sockets.append(near)
                far = socket.create_connection((BEHIND, self.number))
                self._sockets.append(far)
                for way in ((near, far, "in"), (far, near, "out")):
                    threading.Thread(target=self._copy, args=way, daemon=True).start()

    def _copy(self, source, target, way):
        passed, carried = self.passed[way], 0
        with contextlib.suppress(OSError):
            while data := bytearray(source.recv(1 << 18)):
                # A limit stops a transfer, but lets other connections shake hands, unless it is 0.
                if (carried := carried + len(data)) > 2048 or self.limit[way] == 0:
                    eventually(lambda: len(self.passed[way]) < self.limit[way])
                if 0 <= self.flip_at[way] - len(passed) < len(data):
                    data[self.flip_at[way] - len(passed)] ^= 1
                passed += data
                target.sendall(data)
        with contextlib.suppress(OSError):
            target.shutdown(socket.SHUT_WR)


@contextlib.contextmanager
def relayed_worker(cluster, module, cpus, has_bulk_port=True):
    """Gives its process, and the Ports of its calls and of its bulk connections."""
    with contextlib.closing(Port()) as calls, contextlib.closing(Port()) as bulk:
        environment = os.environ | {"CALLSIGN_TRANSPORT": "tcp"}
        environment["CALLSIGN_BULK_PORT"] = str(bulk.number) if has_bulk_port else ""
        command = [CALLSIGN, "worker", "--cluster", cluster, "--module", module]
        command += ["--python", sys.executable, "--cpus", str(cpus)]
        command += ["--listen", f"{BEHIND}:{calls.number}", "--advertise", IN_FRONT]
        with subprocess.Popen(command, env=environment) as worker:
            try:
                records = cluster / "workers"
                place = f"{IN_FRONT}:{calls.number}"
                eventually(
                    lambda: any(place in each.read_text() for each in records.glob("*.json"))
                )
                yield worker, calls, bulk
            finally:
                worker.kill()
