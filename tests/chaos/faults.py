"""A seeded plan of faults, and carrying it out."""

import time
from collections.abc import Callable, Hashable, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import nullcontext
from dataclasses import dataclass, field
from functools import partial
from random import Random

from tests.chaos.observers import Pulse
from tests.chaos.services import Replica
from tests.servers.local import LocalServer

FLOWING_SECONDS = 0.5
_FRESH_SECONDS = 0.25
_RECOVERY_SECONDS = 30
_OVERLAPPING = 0.25

# The target, what is done to it, the range of seconds that it stays down, and how often.
# Long freezes outlast the lease (4 s), a group's session (10 s) and a transaction (20 s).
_DECK = (
    ("exporter", "kill", (0, 1), 29),
    ("exporter", "stop", (0, 1), 14),
    ("exporter", "freeze", (0.5, 3), 14),
    ("exporter", "freeze", (5, 10), 10),
    ("broker", "kill", (0, 1), 10),
    ("broker", "stop", (0, 1), 3),
    ("broker", "freeze", (0.5, 4), 11),
    ("broker", "freeze", (22, 25), 2),
    ("API server", "kill", (0, 1), 8),
    ("API server", "stop", (0, 1), 2),
    ("API server", "freeze", (0.5, 6), 10),
    ("API server", "restore", (0, 0), 4),
    ("hub's clock", "shift", (0, 0), 6),
    ("global hub", "kill", (0, 1), 14),
    ("global hub", "stop", (0, 1), 10),
    ("global hub", "freeze", (0.5, 4), 14),
    ("global hub", "freeze", (11, 15), 4),
    ("database", "kill", (0, 1), 16),
    ("database", "stop", (0, 1), 6),
    ("database", "freeze", (0.5, 4), 13),
)


@dataclass(frozen=True)
class Fault:
    target: str
    how: str
    seconds: float
    pause: float = 0.5
    """After traffic is back: a short one hits the catching up, a long one steady work."""
    overlaps: bool = False
    """It does not wait for traffic to come back."""


@dataclass(frozen=True)
class Target:
    processes: Sequence[Hashable]
    traffic: Pulse
    preferred: Callable[[LocalServer], bool] = lambda _: True
    special: Mapping[str, Callable[[], None]] = field(default_factory=dict)
    """Faults that are no signal to a process."""


@dataclass(frozen=True)
class Strike:
    fault: Fault
    in_traffic: bool
    beside_another: bool


def plan(seed: int, count: int) -> list[Fault]:
    """Dealt from shuffled decks, so that 200 faults hold each sort in its proportion."""
    random = Random(f"{seed}/faults")
    deck = [card for *card, copies in _DECK for _ in range(copies)]
    cards = []
    while len(cards) < count:
        cards += random.sample(deck, len(deck))
    return [
        Fault(
            target,
            how,
            random.uniform(*seconds),
            pause=random.uniform(0, 1.6),
            overlaps=random.random() < _OVERLAPPING,
        )
        for target, how, seconds in cards[:count]
    ]


class Injector:
    """Leaving the `with` block waits until every process is back."""

    def __init__(self, targets: Mapping[str, Target], seed: int) -> None:
        self._targets = targets
        self._random = Random(f"{seed}/victims")
        self._pool = ThreadPoolExecutor(sum(len(each.processes) for each in targets.values()))
        self._outages: dict[LocalServer, Future] = {}

    def __enter__(self) -> "Injector":
        return self

    def __exit__(self, *_: object) -> None:
        self._pool.shutdown()
        for outage in self._outages.values():
            outage.result()

    def strike(self, fault: Fault) -> Strike:
        """Returns as the fault begins."""
        target = self._targets[fault.target]
        if not fault.overlaps:
            time.sleep(_FRESH_SECONDS)  # until the fault before this one shows
            _await_traffic(target)
        time.sleep(fault.pause)
        while not (free := [each for each in target.processes if not self._is_down(each)]):
            time.sleep(0.1)
        if not fault.overlaps:
            _await_traffic(target)
        self._random.shuffle(free)
        victim = next(filter(target.preferred, free), None)
        in_traffic = victim is not None and target.traffic.age < FLOWING_SECONDS
        strike = Strike(fault, in_traffic, any(map(self._is_down, self._outages)))
        victim = victim or free[0]
        outage = target.special.get(fault.how) or partial(_outage, victim, fault)
        self._outages[victim] = self._pool.submit(outage)
        return strike

    def _is_down(self, process: LocalServer) -> bool:
        outage = self._outages.get(process)
        if outage and outage.done():
            outage.result()  # a server that cannot start again ends the run
        return bool(outage and not outage.done())


def _await_traffic(target: Target) -> None:
    deadline = time.monotonic() + _RECOVERY_SECONDS
    while target.traffic.age > _FRESH_SECONDS and time.monotonic() < deadline:
        time.sleep(0.05)


def _outage(process: LocalServer, fault: Fault) -> None:
    with process.unattended() if isinstance(process, Replica) else nullcontext():
        getattr(process, fault.how)()
        time.sleep(fault.seconds)
        (process.thaw if fault.how == "freeze" else process.start)()
