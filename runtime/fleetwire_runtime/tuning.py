"""How a long-running process manages its memory and its threads."""

import ctypes
import gc
import platform
import sys
import threading
import time

_M_MMAP_THRESHOLD = -3
_M_ARENA_MAX = -8
_COLLECT_SECONDS = 10.0
_WORTH_COLLECTING = 2000
"""New objects. An idle process takes long to make so many."""


def tune_process(
    *, batch_objects: int = 100_000, one_heap: bool = False, short_turns: bool = False
) -> None:
    """Call it before any thread starts. `batch_objects` must be more than one batch makes.

    By default each thread has a heap of its own, which keeps the size of its largest page for good.
    `one_heap` saves that memory, but costs threads that are busy at once a tenth more CPU.
    Without `short_turns`, a thread waits 5 ms for a busy one after each SQL statement.
    """
    # A batch is many short-lived objects and few cycles: the collector would walk them in vain.
    gc.freeze()
    gc.set_threshold(batch_objects)
    if short_turns:
        sys.setswitchinterval(0.001)
    if one_heap and platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_ARENA_MAX, 1)
        libc.mallopt(_M_MMAP_THRESHOLD, 1024 * 1024)
    threading.Thread(target=_collect_by_the_clock, name="collector", daemon=True).start()


def _collect_by_the_clock() -> None:
    """The threshold counts objects, but a cycle of a few can hold much: SQL holds its values."""
    while True:
        time.sleep(_COLLECT_SECONDS)
        if gc.get_count()[0] >= _WORTH_COLLECTING:
            gc.collect()
