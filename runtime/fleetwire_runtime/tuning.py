"""How a long-running process manages its memory and its threads."""

import ctypes
import gc
import platform
import sys

_M_MMAP_THRESHOLD = -3
_M_ARENA_MAX = -8


def tune_process(
    *, batch_objects: int = 100_000, one_heap: bool = False, short_turns: bool = False
) -> None:
    """Call it before any thread starts. `batch_objects` must be more than one batch makes.

    By default each thread has a heap of its own, which keeps the size of its largest page for good.
    `one_heap` saves that memory, but costs threads that are busy at once a tenth more CPU.
    Without `short_turns`, a thread waits 5 ms for a busy one after each SQL statement.
    """
    # A batch is many short-lived objects and no cycles: the collector would walk them in vain.
    gc.freeze()
    gc.set_threshold(batch_objects)
    if short_turns:
        sys.setswitchinterval(0.001)
    if one_heap and platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_ARENA_MAX, 1)
        libc.mallopt(_M_MMAP_THRESHOLD, 1024 * 1024)
