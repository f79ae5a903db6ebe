"""Runs the `callsign` program. It is outside the package so that it starts without NumPy."""

import importlib.util
import os
import signal
import sys


def main() -> None:
    spec = importlib.util.find_spec("callsign")
    for folder in (spec and spec.submodule_search_locations) or []:
        program = os.path.join(folder, "bin", "callsign")
        if os.path.exists(program):
            os.environ.setdefault("CALLSIGN_PYTHON", sys.executable)
            # Python ignores these, and the program would inherit that.
            signal.signal(signal.SIGPIPE, signal.SIG_DFL)
            signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
            os.execv(program, ["callsign", *sys.argv[1:]])
    sys.exit("callsign: its program is missing from the package; reinstall callsign-runtime")
