"""Threads that run for as long as a block does."""

import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager


@contextmanager
def in_background(
    targets: Mapping[str, Callable[[], None]], done: threading.Event, patience_seconds: float
) -> Iterator[list[threading.Thread]]:
    """Leaving the block sets `done`, and waits so long for each thread to end."""
    threads = [
        threading.Thread(target=target, name=name, daemon=True) for name, target in targets.items()
    ]
    for thread in threads:
        thread.start()
    try:
        yield threads
    finally:
        done.set()
        for thread in threads:
            thread.join(patience_seconds)
