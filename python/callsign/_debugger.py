"""`breakpoint()` in a task.

A driver that starts private workers names its terminal in their environment, and the executor opens
that itself. So no message can start a debugger, or give one a command.
"""

import fcntl
import os
import pdb
import threading
from types import FrameType
from typing import IO, Any

from ._errors import BadOption
from ._exceptions import is_machinery

_LONGEST_STEP_SECONDS = 1
_HINT = (
    "breakpoint() needs a private cluster on this host, started from a terminal\n"
    "  in a terminal, run a script that uses Cluster.local(), or `callsign call --module FILE`"
)


class _Debugger(pdb.Pdb):
    """Tasks take turns by a lock on the terminal. A task keeps it while it steps, unless a step is
    slow, since that step may be waiting for another task that wants the terminal."""

    def __init__(self, terminal: str) -> None:
        def opener(path: str, flags: int) -> int:
            return os.open(path, flags | os.O_NOCTTY)

        self._keyboard: IO[str] = open(terminal, opener=opener)  # noqa: SIM115
        screen = open(terminal, "w", opener=opener, buffering=1)  # noqa: SIM115
        super().__init__(stdin=self._keyboard, stdout=screen, nosigint=True)
        self._is_stepping = True
        self._release: threading.Timer | None = None

    def set_continue(self) -> None:
        super().set_continue()
        self._is_stepping = False

    def interaction(self, frame: FrameType | None, traceback: Any) -> None:
        if self._release is not None:
            self._release.cancel()
            self._release.join()
        fcntl.flock(self._keyboard, fcntl.LOCK_EX)
        self._is_stepping = True
        super().interaction(frame, traceback)
        delay = _LONGEST_STEP_SECONDS if self._is_stepping and not self.quitting else 0
        self._release = threading.Timer(delay, fcntl.flock, [self._keyboard, fcntl.LOCK_UN])
        self._release.start()

    def dispatch_return(self, frame: FrameType, value: Any) -> Any:
        trace = super().dispatch_return(frame, value)
        caller = frame.f_back
        while caller is not None and is_machinery(caller.f_globals.get("__name__")):
            caller = caller.f_back
        if caller is None or (caller.f_back is None and caller.f_globals["__name__"] == "__main__"):
            # The task's function has ended, and stepping must not go on into the next task.
            self.clear_all_breaks()
            self.set_continue()
        return trace


_debugger: _Debugger | None = None


def stop_in(frame: FrameType) -> None:
    global _debugger
    terminal = os.environ.get("CALLSIGN_TERMINAL")
    if not terminal:
        raise BadOption(_HINT)
    _debugger = _debugger or _Debugger(terminal)
    _debugger.set_trace(frame)
