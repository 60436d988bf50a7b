"""One run: start, break things while the fleet changes, let it settle, and check."""

import itertools
import logging
import math
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from tests.chaos.checker import check_clock, check_database, check_hub, compare
from tests.chaos.faults import Fault, Injector, Strike, Target
from tests.chaos.generator import LANES, Generator
from tests.chaos.observers import HistoryGauge, LiveReader, Pulse, count_transactions, read_events
from tests.chaos.report import Report
from tests.chaos.rig import EVENTS_TOPIC, Rig, compact_often, running_rig
from tests.chaos.rollback import TOLD_WITHIN_SECONDS, Rollback
from tests.chaos.services import Replica, supervise
from tests.servers.kube_client import HUB_CRDS
from tests.servers.local import ServerFailed
from tests.servers.waiting import eventually
from tests.support import fleetwire_json, in_thread

log = logging.getLogger("chaos")

STALL_SECONDS = 60
"""What has not come after this long with no fault and no progress is not coming."""
SKEWS = (-600, 600, 0, 7200, -7200)
"""Seconds by which the exporters' clock is ahead, in turn."""


def run_chaos(
    seed: int, faults: Sequence[Fault], transitions: int, logs: Path, *, sabotage: bool = False
) -> Report:
    with running_rig(logs, sabotage=sabotage) as rig:
        return _Run(rig, seed).carry_out(faults, transitions)


class _Run:
    def __init__(self, rig: Rig, seed: int) -> None:
        self._rig = rig
        self._seed = seed
        self._replicas = [*rig.exporters, *rig.global_hubs]
        self._reader = LiveReader(rig.kafka.bootstrap, EVENTS_TOPIC)
        self._history = HistoryGauge(rig.postgres.url)
        self._generator = Generator(rig.api.client, seed, self._reader.count_by_uid)
        self._record = self._generator.record
        self._rollback = Rollback(rig.api, self._generator)
        self._skews = itertools.cycle(SKEWS)

    def carry_out(self, faults: Sequence[Fault], transitions: int) -> Report:
        with ExitStack() as watching:
            watching.enter_context(in_thread(partial(supervise, self._replicas)))
            eventually(self._has_baseline, timeout=120, interval=0.3)
            self._generator.prepare()
            compact_often(self._rig.kafka)
            for observer in (self._reader, self._history):
                watching.enter_context(in_thread(observer.run))
            began = time.monotonic()
            with ExitStack() as playing:
                for lane in range(LANES):
                    playing.enter_context(in_thread(partial(self._generator.play, lane)))
                strikes = self._inject(faults)
                written = self._record.transitions
                _while_it_moves(self._generator.pulse, lambda: len(written) >= transitions)
            log.info("waiting for the last events")
            seen = self._reader.count_by_uid
            _while_it_moves(self._reader.pulse, lambda: self._record.count_by_uid <= seen.copy())
            _while_it_moves(self._history.pulse, lambda: self._history.count >= seen.total())
            return self._check(strikes, transitions, int(time.monotonic() - began))

    def _has_baseline(self) -> bool:
        """The first sight of a hub gives no events, so the story must not begin before it."""
        for replica in self._replicas:
            if replica.exits:
                raise ServerFailed(f"a process exited before any fault, with {replica.exits[0]}")
        leading = any(each.leads() and each.serves() for each in self._rig.exporters)
        return leading and all(each.serves() for each in self._rig.global_hubs)

    def _inject(self, faults: Sequence[Fault]) -> list[Strike]:
        rig, on_kafka, in_database = self._rig, self._reader.pulse, self._history.pulse
        targets = {
            "exporter": Target(rig.exporters, on_kafka, preferred=Replica.leads),
            "broker": Target(list(rig.kafka.brokers.values()), on_kafka),
            "API server": Target(
                [rig.api], on_kafka, special={"restore": self._rollback.carry_out}
            ),
            "hub's clock": Target([rig.clock], on_kafka, special={"shift": self._shift_clock}),
            "global hub": Target(rig.global_hubs, in_database),
            "database": Target([rig.postgres], in_database),
        }
        strikes = []
        with Injector(targets, self._seed) as injector:
            for number, fault in enumerate(faults, start=1):
                strikes.append(injector.strike(fault))
                log.info(
                    f"{number}/{len(faults)} {fault.how} {fault.target} for {fault.seconds:.1f} s; "
                    f"written {len(self._record.transitions)}, "
                    f"on Kafka {len(self._reader.sightings)}, stored {self._history.count}"
                )
        return strikes

    def _shift_clock(self) -> None:
        self._rig.clock.set(next(self._skews))

    def _check(self, strikes: list[Strike], wanted: int, seconds: int) -> Report:
        bootstrap, written = self._rig.kafka.bootstrap, self._record.transitions
        objects = [each for kind in HUB_CRDS for each in self._rig.api.client.list(kind)]
        database = self._settled_database(objects)
        sightings = read_events(bootstrap, EVENTS_TOPIC, "read_committed")
        committed = compare(written, sightings)
        uncommitted = compare(written, read_events(bootstrap, EVENTS_TOPIC, "read_uncommitted"))
        commits, aborts = count_transactions(bootstrap)
        same = sorted(map(repr, sightings)) == sorted(map(repr, self._reader.sightings))
        delays = self._rollback.delays
        figures = {
            "seconds": seconds,
            "transitions": len(written),
            "writes that only reading back confirmed": self._generator.writer.landed_unanswered,
            "transactions committed": commits,
            "transactions aborted": aborts,
            "repeats for read_uncommitted": len(uncommitted.repeated),
            "seconds at most until a restore of etcd was told": math.ceil(max(delays, default=0)),
        }
        findings = {
            "lost": committed.lost,
            "invented": uncommitted.invented,  # which sees the committed events too
            "repeated for read_committed": committed.repeated,
            "out of order per object": committed.out_of_order,
            "repeats under another ce_id, or ids used twice": uncommitted.wrong_ids,
            "restores of etcd that were told late": [
                f"after {each:.0f} s" for each in delays if each > TOLD_WITHIN_SECONDS
            ],
            "differences between the API server and the record": check_hub(self._record, objects),
            "differences in the database": database,
            "faults of the run itself": [
                *([] if len(written) >= wanted else [f"it stalled short of {wanted} transitions"]),
                *([] if same else ["a reader that ran all along saw other events than a new one"]),
            ],
        }
        exits = [each for replica in self._replicas for each in replica.exits]
        return Report(strikes, figures, exits, findings)

    def _settled_database(self, objects: list[dict]) -> list[str]:
        """Writes that give no event may still be on their way."""
        deadline = time.monotonic() + STALL_SECONDS
        while True:
            tables = {
                name: fleetwire_json("get", name, "--db", self._rig.postgres.url, "--limit", 0)
                for name in ("events", "clusters", "compliance", "hubs")
            }
            differences = check_database(self._record, objects, self._reader.sightings, tables)
            differences += check_clock(self._rig.clock.seconds, tables["hubs"])
            if not differences or time.monotonic() > deadline:
                return differences
            time.sleep(2)


def _while_it_moves(pulse: Pulse, done: Callable[[], bool]) -> None:
    """Giving up is no verdict: the checker then reports whatever is missing."""
    began = time.monotonic()
    while not done() and min(pulse.age, time.monotonic() - began) < STALL_SECONDS:
        time.sleep(0.2)
