"""A source for ansible-rulebook that times it. It runs in ansible-rulebook's own environment."""

import asyncio
import json
import re
import time
from contextlib import suppress
from itertools import islice
from pathlib import Path

AT_ONCE = 100
PARTS = 7
"""The events come in equal parts: one for memory, some to warm up, and two for speed."""
_TURNS_FOR_AN_ACTION = 5


class Stopwatch:
    """Adds up the time in its `with` blocks. The CPU time is that of every thread."""

    def __init__(self):
        self.seconds = self.cpu_seconds = 0.0

    def __enter__(self):
        self._began = time.perf_counter(), time.process_time()

    def __exit__(self, *_):
        self.seconds += time.perf_counter() - self._began[0]
        self.cpu_seconds += time.process_time() - self._began[1]


def decoded(lines, count):
    """A few at a time, so that the events still to come take none of the reader's memory."""
    for _ in range(count // AT_ONCE):
        yield [json.loads(line) for line in islice(lines, AT_ONCE)]


async def main(queue, args):
    from ansible_rulebook.conf import settings
    from drools import ruleset
    from drools.exceptions import MessageNotHandledException

    async def straight_to_drools(event):
        with suppress(MessageNotHandledException):
            ruleset.post("bench", event)

    async def send(put, count):
        watch = Stopwatch()
        for events in decoded(lines, count):
            with watch:
                for event in events:
                    await put(event)
                for _ in range(_TURNS_FOR_AN_ACTION):  # or it would be charged to the next part
                    await asyncio.sleep(0)
        await asyncio.sleep(0.05)
        return count / watch.seconds, count / watch.cpu_seconds

    figures, part = {}, args["part"]
    with Path(args["file"]).open() as lines:
        await send(queue.put, part)
        figures["mib"] = _peak_mib()
        # By default it collects all garbage every 1,000 events, which makes it small but slow.
        settings.gc_after = ruleset.DROOLS_JPY_GC_AFTER = 0
        await send(straight_to_drools, (PARTS - 3) * part)  # warms the JVM
        figures["per_second"], figures["per_cpu_second"] = await send(queue.put, part)
        _, figures["drools_per_cpu_second"] = await send(straight_to_drools, part)
    print("figures", json.dumps(figures | {"fast_mib": _peak_mib()}), flush=True)


def _peak_mib():
    return int(re.search(r"VmHWM:\s+(\d+)", Path("/proc/self/status").read_text())[1]) / 1024
