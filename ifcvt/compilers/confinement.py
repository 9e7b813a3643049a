"""Start a program that can write in one folder only.

A compiler has too many ways to name an output for any list of them to be whole: its own options,
those that it hands on, response files, specs and plugins. So Linux's Landlock refuses the writes.
"""

import ctypes
import os
import struct
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import TypeVar

Started = TypeVar("Started")

_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446
_ASK_FOR_VERSION = _PATH_BENEATH = 1
_NO_NEW_PRIVILEGES = 38
_WRITE_FILE, _REMOVE_OR_MAKE, _MOVE, _TRUNCATE = 1 << 1, 0x1FF << 4, 1 << 13, 1 << 14

_libc = ctypes.CDLL(None, use_errno=True)


def _call(number: int, *arguments: int | bytes) -> int:
    words = (ctypes.c_long(each) if isinstance(each, int) else each for each in arguments)
    result: int = _libc.syscall(ctypes.c_long(number), *words)
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result


@cache
def refusable_writes() -> int:
    """The kinds of write that this system can refuse. None without Landlock."""
    if sys.platform != "linux":
        return 0
    try:
        version = _call(_CREATE_RULESET, 0, 0, _ASK_FOR_VERSION)
    except OSError:
        return 0
    by_version = (_WRITE_FILE | _REMOVE_OR_MAKE, _MOVE, _TRUNCATE)
    return sum(by_version[:version])


def _confine_this_thread(folder: str) -> None:
    writes = refusable_writes()
    rules = _call(_CREATE_RULESET, struct.pack("=Q", writes), 8, 0)
    try:
        for path, allowed in ((folder, writes), (os.devnull, writes & (_WRITE_FILE | _TRUNCATE))):
            place = os.open(path, os.O_PATH)
            try:
                _call(_ADD_RULE, rules, _PATH_BENEATH, struct.pack("=Qi", allowed, place), 0)
            finally:
                os.close(place)
        _libc.prctl(_NO_NEW_PRIVILEGES, *map(ctypes.c_ulong, (1, 0, 0, 0)))
        _call(_RESTRICT_SELF, rules, 0)
    finally:
        os.close(rules)


def confined(folder: str | None, start: Callable[[], Started]) -> Started:
    """The rule binds a thread and what it starts, for good. So a thread is made for it alone."""
    if not folder or not refusable_writes():
        return start()

    def start_confined() -> Started:
        _confine_this_thread(folder)
        return start()

    with ThreadPoolExecutor(1) as thread:
        return thread.submit(start_confined).result()
