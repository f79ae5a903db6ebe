"""Shows how far a `map` has got."""

import sys
import time


class Progress:
    """A bar on a terminal or in a notebook; elsewhere a line now and then."""

    def __init__(self, label: str, total: int | None) -> None:
        self._label = label
        self._total = total
        self._count = 0
        self._start = time.monotonic()
        self._redraws = sys.stderr.isatty() or "ipykernel" in sys.modules
        self._shown_at = self._start
        if self._redraws:
            self._show("")

    def advance(self, count: int) -> None:
        self._count += count
        if time.monotonic() - self._shown_at >= (0.1 if self._redraws else 10):
            self._show("" if self._redraws else "\n")

    def close(self) -> None:
        self._show("\n")

    def _show(self, ending: str) -> None:
        self._shown_at = time.monotonic()
        elapsed = self._shown_at - self._start
        rate = self._count / elapsed if elapsed > 0 else 0.0
        line = f"{self._label}: {self._count}"
        if self._total:
            filled = min(20, 20 * self._count // self._total)
            line = f"{self._label}: [{'#' * filled:.<20}] {self._count}/{self._total}"
        line += f", {rate:.1f}/s"
        if self._total and 0 < self._count < self._total:
            line += f", {(self._total - self._count) / rate:.0f} s left"
        sys.stderr.write(f"\r{line:<79}{ending}" if self._redraws else line + ending)
        sys.stderr.flush()
