"""A progress bar on standard error, if that is a terminal and the work takes a while."""

import sys
import time
from contextlib import AbstractContextManager
from math import inf
from typing import Any

_QUIET_SECONDS = 0.5


class Progress(AbstractContextManager["Progress"]):
    def __init__(self, total: float | None = None) -> None:
        self.total = total
        self._next_drawing = time.monotonic() + _QUIET_SECONDS if sys.stderr.isatty() else inf
        self._bar: Any = None

    def __exit__(self, *_exception: object) -> None:
        self.clear()

    def update(self, done: float, text: str) -> None:
        if time.monotonic() < self._next_drawing:
            return
        self._next_drawing = time.monotonic() + 0.1
        if not self._bar:
            from rich import console, progress

            columns = (
                progress.BarColumn(20),
                progress.TextColumn("{task.description}", markup=False),
            )
            self._bar = progress.Progress(
                *columns,
                console=console.Console(stderr=True),
                transient=True,
                redirect_stdout=False,
                auto_refresh=False,  # a thread would be unsafe while workers are forked
            )
            self._bar.add_task(text, total=self.total)
            self._bar.start()
        self._bar.update(self._bar.task_ids[0], completed=done, description=text, refresh=True)

    def clear(self) -> None:
        """Take the bar away, as before printing something."""
        if self._bar:
            self._bar.stop()
            self._bar = None
