"""Keeps glibc from holding on to memory that the process has freed."""

import ctypes
import platform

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
