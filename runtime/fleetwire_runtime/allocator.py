"""How a long-running process manages its memory."""

import ctypes
import gc
import platform
from collections.abc import Iterator
from contextlib import contextmanager

_M_MMAP_THRESHOLD = -3
_M_ARENA_MAX = -8


def return_freed_memory() -> None:
    """Call it before any thread starts.

    By default each thread gets a heap of its own, and after one large page of a list every such
    heap keeps that much for good.
    """
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_ARENA_MAX, 1)
        libc.mallopt(_M_MMAP_THRESHOLD, 1024 * 1024)


def collect_seldom(objects: int = 100_000) -> None:
    """A batch is many short-lived objects and no cycles: the collector would walk them in vain.

    `objects` must be more than a batch makes.
    """
    gc.freeze()
    gc.set_threshold(objects)


@contextmanager
def collecting_seldom(objects: int) -> Iterator[None]:
    """The same for code that runs in another's process, which it leaves as it was."""
    before = gc.get_threshold()
    gc.set_threshold(objects)
    try:
        yield
    finally:
        gc.set_threshold(*before)


@contextmanager
def made_to_last() -> Iterator[None]:
    """The collector never walks what the block makes, and so never frees a cycle in it."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
