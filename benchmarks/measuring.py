"""What the benchmarks share: their flags, the meters, and how figures are printed. Linux only."""

import argparse
import math
import re
import statistics
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil


class WrongResult(Exception):
    """However fast it was, the run does not count."""


def check(holds, what):
    if not holds:
        raise WrongResult(what)


def parser(description, runs=3):
    flags = argparse.ArgumentParser(description=description)
    flags.add_argument("--runs", type=int, default=runs, help="a figure is the median of these")
    return flags


def _cpu_seconds(pids):
    """Of the processes and all their descendants, those that have ended too."""
    total = 0.0
    for each in _families(pids):
        with suppress(psutil.NoSuchProcess):
            times = each.cpu_times()
            total += times.user + times.system + times.children_user + times.children_system
    return total


class Meter:
    """The CPU that each part has used since the meter was made. A part is a list of pids."""

    def __init__(self, **parts):
        self._parts = parts
        self._before = self._totals()
        self._began = time.monotonic()

    def seconds(self):
        return time.monotonic() - self._began

    def cpu_seconds(self):
        return {part: total - self._before[part] for part, total in self._totals().items()}

    def microseconds_for_each(self, count):
        return {part: quotient(1e6 * used, count) for part, used in self.cpu_seconds().items()}

    def _totals(self):
        return {part: _cpu_seconds(pids) for part, pids in self._parts.items()}


def peak_mib(pid):
    """The most that the process has had resident so far."""
    return int(re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) / 1024


def _families(pids):
    parents = [psutil.Process(pid) for pid in pids]
    return {each for parent in parents for each in (parent, *parent.children(recursive=True))}


class Samples(list):
    """One figure from each run. It prints as the median, with the least and the most."""

    @property
    def median(self):
        return statistics.median(self)

    def __truediv__(self, other):
        """Run by run, since neighbours in time had the same machine."""
        return Samples(quotient(*pair) for pair in zip(self, other, strict=True))

    def __str__(self):
        spread = f" ({number(min(self))} to {number(max(self))})" if len(self) > 1 else ""
        return number(self.median) + spread


def quotient(dividend, divisor):
    """CPU time is counted in ticks, and a tiny run may use none."""
    return dividend / divisor if divisor else math.inf


def number(value):
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def progress(text):
    print(f"[{time.strftime('%H:%M:%S')}] {text}", file=sys.stderr, flush=True)


def show(title, rows):
    """`rows` maps what was measured, with its unit, to its figure."""
    width = max(map(len, rows))
    lines = [f"  {what:<{width}}  {figure}" for what, figure in rows.items()]
    print("", title, *lines, sep="\n", flush=True)
