"""Turns SIGTERM and Ctrl-C into a request to stop."""

import os
import signal
import threading
from types import FrameType


def stop_on_signals() -> threading.Event:
    """The first signal sets the event, so that work can drain. A second one ends the process."""
    stop = threading.Event()

    def request_stop(number: int, _frame: FrameType | None) -> None:
        if stop.is_set():
            os._exit(128 + number)
        # A handler runs between two steps of the main thread, which may hold the event's lock.
        threading.Thread(target=stop.set).start()

    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, request_stop)
    return stop
