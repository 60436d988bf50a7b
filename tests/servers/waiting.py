"""Waiting for a condition, in place of sleeping."""

import inspect
import re
import time
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")


def eventually(check: Callable[[], T], timeout: float = 90, interval: float = 0.05) -> T:
    """Call `check` until it returns something true, and return that.

    An AssertionError means "not yet". A function with no `return` passes once its assertions do.
    """
    __tracebackhide__ = True
    deadline = time.monotonic() + timeout
    while True:
        try:
            value = check()
            if value or _only_asserts(check):
                return value
            raise AssertionError(f"the check still returns {value!r} after {timeout} s")
        except AssertionError:
            if time.monotonic() >= deadline:
                raise
        time.sleep(interval)


def _only_asserts(check: Callable[[], object]) -> bool:
    # None alone does not tell: it is also what a search returns while it finds nothing.
    if not inspect.isfunction(check) or check.__name__ == "<lambda>":
        return False
    return not re.search(r"^\s*return\b", inspect.getsource(check), re.MULTILINE)
