"""The `fleetwire` command on a machine whose wall clock is wrong.

    clock = SkewedClock(tmp_path / "clock", -600)
    with Service("export", ..., command=clock.command):
        clock.set(+600)  # the running process follows at once

Python's clock is shifted, and the stamp that a Kafka producer gives its records. Timeouts are not:
shifting the C library's clock makes librdkafka's timed waits hang.
"""

import ctypes
import gc
import mmap
import struct
import sys
import time
from datetime import UTC, datetime
from pathlib import Path

_SECONDS = struct.Struct("d")


class SkewedClock:
    """Ahead by `seconds`, or behind if they are negative. Any number of processes may share it."""

    def __init__(self, path, seconds=0.0):
        self._path = Path(path)
        self._path.write_bytes(_SECONDS.pack(seconds))
        self.command = [sys.executable, __file__, str(self._path)]
        """In place of `tests.support.COMMAND`."""

    @property
    def seconds(self):
        return _SECONDS.unpack(self._path.read_bytes())[0]

    def set(self, seconds):
        with self._path.open("r+b") as file:  # in place, since processes have it mapped
            file.write(_SECONDS.pack(seconds))


def shift(path):
    """Makes this process follow the clock that is kept in that file."""
    from confluent_kafka import Producer

    with Path(path).open("rb") as file:
        shared = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    true_ns, true_produce = time.time_ns, Producer.produce
    time.time_ns = lambda: true_ns() + round(_SECONDS.unpack_from(shared)[0] * 1e9)
    time.time = lambda: time.time_ns() / 1e9

    def produce(self, *arguments, **named):
        now = time.time_ns() // 1_000_000
        if len(arguments) > 6:
            arguments = (*arguments[:6], arguments[6] or now, *arguments[7:])
        else:
            named["timestamp"] = named.get("timestamp") or now
        return true_produce(self, *arguments, **named)

    _replace(Producer, "produce", produce)
    _replace(datetime, "now", classmethod(lambda cls, tz=None: cls.fromtimestamp(time.time(), tz)))
    _replace(datetime, "utcnow", classmethod(lambda cls: cls.now(UTC).replace(tzinfo=None)))


def _replace(built_in, name, value):
    # In the type itself: the codecs accept no subclass of datetime.
    gc.get_referents(built_in.__dict__)[0][name] = value
    ctypes.pythonapi.PyType_Modified(ctypes.py_object(built_in))


if __name__ == "__main__":
    del sys.path[0]  # or the folders of tests would hide packages of the same names
    shift(sys.argv.pop(1))
    from fleetwire.cli import main

    main()
