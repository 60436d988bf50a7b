"""Plays the story into the API server, and keeps the record."""

import threading
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from random import Random

from tests.chaos.hub_writer import HubWriter
from tests.chaos.observers import Pulse
from tests.chaos.record import Record, key_of
from tests.chaos.story import (
    TEMPLATES,
    Script,
    Step,
    Write,
    cluster_lives,
    replica_lives,
    root_lives,
)
from tests.objects import HubObject, Policy
from tests.servers.kube_client import KubeClient

CLUSTERS = [f"edge-{number}" for number in range(40)]
LANES = 3
WRITES_PER_SECOND = 75


@dataclass
class _Actor:
    script: Script
    step: Step
    weight: int


class Generator:
    """`seen` counts the committed events of each uid. It delays steps, and never drops one."""

    def __init__(self, client: KubeClient, seed: int, seen: Counter[str]) -> None:
        self.record = Record()
        self.writer = HubWriter(client.http)
        self.pulse = Pulse()
        self._client = client
        self._seed = seed
        self._seen = seen
        self._turns = [threading.Lock() for _ in range(LANES)]

    def prepare(self) -> None:
        """Makes the namespaces, and the roots of the replicas."""
        for name in (*CLUSTERS, "policies", "witnesses"):
            header = {"apiVersion": "v1", "kind": "Namespace"}
            self._client.create(header | {"metadata": {"name": name}})
        for name, templates in TEMPLATES.items():
            self.take(
                Step(Policy(name, templates=templates), Write.CREATE, f"Policy {name} was created")
            )

    def play(self, lane: int, stop: threading.Event) -> None:
        """One thread's share of the clusters."""
        random = Random(f"{self._seed}/lane {lane}")
        actors = [actor for name in CLUSTERS[lane::LANES] for actor in self._actors(name)]
        while not stop.is_set():
            due = time.monotonic() + random.expovariate(WRITES_PER_SECOND / LANES)
            if free := [actor for actor in actors if not self._must_wait(actor.step)]:
                (actor,) = random.choices(free, [each.weight for each in free])
                with self._turns[lane]:
                    self.take(actor.step)
                actor.step = next(actor.script)
            stop.wait(due - time.monotonic())
        for actor in actors:
            if actor.step.settles:
                self.take(actor.step)

    @contextmanager
    def paused(self) -> Iterator[None]:
        with ExitStack() as holding:
            for turn in self._turns:
                holding.enter_context(turn)
            yield

    def take(self, step: Step) -> None:
        self.record.add(step, self.writer.write(step))
        self.pulse.beat()

    def undone(self, step: Step) -> None:
        """Records what a restore did, in place of a write of ours."""
        key = key_of(step.object)
        self.record.add(step, self.record.uids[key])
        self.writer.forget(key)

    def unseen(self, obj: HubObject) -> int:
        """How many of its events are not on Kafka yet."""
        uid = self.record.uids[key_of(obj)]
        return self.record.count_by_uid[uid] - self._seen[uid]

    def _actors(self, cluster: str) -> list[_Actor]:
        def random(part: str) -> Random:
            return Random(f"{self._seed}/{cluster}/{part}")

        scripts = [replica_lives(cluster, name, random(name)) for name in TEMPLATES]
        scripts.append(cluster_lives(cluster, random("cluster")))
        scripts.append(root_lives(f"for-{cluster}", random("root")))
        # Busy objects reach the edge of the guarantee even in a short gap.
        weights = random("weights").choices((1, 2, 8), k=len(scripts))
        return [
            _Actor(script, next(script), weight)
            for script, weight in zip(scripts, weights, strict=True)
        ]

    def _must_wait(self, step: Step) -> bool:
        return step.max_unseen is not None and self.unseen(step.object) > step.max_unseen
