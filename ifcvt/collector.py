"""Reading MIR makes millions of objects, none in cycles. Scanning them costs up to a third."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


def spare_the_collector() -> None:
    """For a process of our own."""
    gc.freeze()
    gc.set_threshold(200_000, 20, 1000)


@contextmanager
def collector_paused() -> Iterator[None]:
    """For a user's process, whose settings must stay as they are."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
