"""Stopping a process where it stands."""

import time
from contextlib import suppress

import psutil

_STILL = (psutil.STATUS_STOPPED, psutil.STATUS_ZOMBIE, psutil.STATUS_DEAD)


def freeze(pid: int) -> None:
    """Return once every thread has stopped. On a busy machine they run on well after SIGSTOP."""
    with suppress(psutil.NoSuchProcess):
        process = psutil.Process(pid)
        process.suspend()
        while _runs(process):
            time.sleep(0.005)


def _runs(process: psutil.Process) -> bool:
    ids = [thread.id for thread in process.threads()] if psutil.LINUX else [process.pid]
    return any(map(_thread_runs, ids))


def _thread_runs(thread_id: int) -> bool:
    try:
        return psutil.Process(thread_id).status() not in _STILL
    except psutil.NoSuchProcess:
        return False
