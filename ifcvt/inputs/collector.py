"""Reading MIR makes millions of objects, none in cycles. Scanning them costs up to a third."""

import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from backend.memo import forget_everything

_MANY = 100_000  # objects
_SELDOM = (10 * _MANY, 20, 1000)
_MOST_GROWTH = 1_800_000  # in Python's blocks, or some 150 MB
_blocks_in_use = 0  # when the caches were last empty


def spare_the_collector() -> None:
    """For a process of our own."""
    global _blocks_in_use
    gc.freeze()
    gc.set_threshold(*_SELDOM)
    _blocks_in_use = sys.getallocatedblocks()


def set_aside_what_was_read() -> None:
    """In a process of our own. It holds no cycles, so it need never be scanned."""
    if gc.get_threshold() == _SELDOM:
        gc.freeze()


def collect_between_functions() -> None:
    """In a process of our own. What is still alive then is in a cache, and is not scanned again."""
    if gc.get_threshold() == _SELDOM:
        gc.collect(1)  # with what a collection in the midst of the function has kept
        gc.freeze()


def collect_between_tasks() -> None:
    """In a process of our own. Each cache has its limit, but all of them full would be too much."""
    if gc.get_threshold() == _SELDOM and sys.getallocatedblocks() > _blocks_in_use + _MOST_GROWTH:
        forget_everything()
        gc.unfreeze()
        gc.collect()
        spare_the_collector()


@contextmanager
def collector_paused() -> Iterator[None]:
    """For a user's process, whose settings must stay as they are."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if gc.get_count()[0] > _MANY and not gc.get_freeze_count():
            gc.freeze()
            gc.unfreeze()  # which leaves them in the oldest generation, without a scan
        if was_enabled:
            gc.enable()
