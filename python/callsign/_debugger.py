"""`breakpoint()` in a task.

A driver that starts private workers names its terminal in their environment, and the executor opens
that itself. So no message can start a debugger, or give one a command.
"""

import fcntl
import os
import pdb
from types import FrameType
from typing import IO, Any

from ._errors import BadOption
from ._exceptions import is_machinery

HINT = (
    "breakpoint() needs a private cluster on this host, started from a terminal\n"
    "  to debug this task, use callsign.Cluster.local(), or `callsign call --module FILE`, in one"
)


class _Debugger(pdb.Pdb):
    """Holds the terminal's lock from a prompt until the task runs freely, so that tasks take turns."""

    def __init__(self, terminal: str) -> None:
        def opener(path: str, flags: int) -> int:
            return os.open(path, flags | os.O_NOCTTY)

        self._keyboard: IO[str] = open(terminal, opener=opener)  # noqa: SIM115
        screen = open(terminal, "w", opener=opener, buffering=1)  # noqa: SIM115
        super().__init__(stdin=self._keyboard, stdout=screen, nosigint=True)
        self._is_stepping = True

    def set_continue(self) -> None:
        super().set_continue()
        self._is_stepping = False

    def interaction(self, frame: FrameType | None, traceback: Any) -> None:
        fcntl.flock(self._keyboard, fcntl.LOCK_EX)
        self._is_stepping = True
        super().interaction(frame, traceback)
        if self.quitting or not self._is_stepping:
            fcntl.flock(self._keyboard, fcntl.LOCK_UN)

    def dispatch_return(self, frame: FrameType, value: Any) -> Any:
        trace = super().dispatch_return(frame, value)
        caller = frame.f_back
        while caller is not None and is_machinery(caller.f_globals.get("__name__")):
            caller = caller.f_back
        if caller is None or (caller.f_back is None and caller.f_globals["__name__"] == "__main__"):
            # The task's function has ended, and stepping must not go on into the next task.
            self.clear_all_breaks()
            self.set_continue()
            fcntl.flock(self._keyboard, fcntl.LOCK_UN)
        return trace


_debugger: _Debugger | None = None


def stop_in(frame: FrameType) -> None:
    global _debugger
    terminal = os.environ.get("CALLSIGN_TERMINAL")
    if not terminal:
        raise BadOption(HINT)
    _debugger = _debugger or _Debugger(terminal)
    _debugger.set_trace(frame)
