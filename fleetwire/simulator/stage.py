"""One hub's clock, dice and objects, and the scripts that are running on them."""

import heapq
import itertools
import math
import uuid
from abc import ABC, abstractmethod
from collections.abc import Collection, Generator, Iterator
from datetime import UTC, datetime, timedelta
from random import Random
from typing import ClassVar, TypeVar

from fleetwire.simulator.writes import ApiResource, ExpectedTransition, Object, Verb, Write

MINUTE = 60.0
HOUR = 60 * MINUTE
DAY = 24 * HOUR

Result = TypeVar("Result")
Steps = Generator[float, None, Result]
"""Makes writes, and yields the seconds of hub time that pass between them."""
Script = Steps[None]


def stamp(moment: datetime) -> str:
    return moment.astimezone(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


class Stage:
    """Hub time is 0 at `start` and runs `speed` times as fast as the clock that stamps objects.

    Scripts may begin before 0. That past yields no writes: it only shapes the objects.
    Objects of other kinds than `kinds` never come to exist.
    """

    def __init__(
        self, hub: str, seed: int, start: datetime, speed: float, kinds: Collection[ApiResource]
    ) -> None:
        self.hub = hub
        self.kinds = frozenset(kinds)
        self.random = Random(f"{seed}/{hub}")
        self.time = 0.0
        self.resources: dict[str, Resource] = {}
        self._start = start.astimezone(UTC)
        self._speed = speed
        # A story that is played again later has new objects, so its events have new ids.
        self._uids = Random(f"{seed}/{hub}/{self._start}")
        self._agenda: list[tuple[float, int, Script]] = []
        self._order = itertools.count()
        self._writes: list[Write] = []

    @property
    def now(self) -> datetime:
        return self.on_the_clock(self.time)

    @property
    def stamp(self) -> str:
        return stamp(self.now)

    @property
    def next_due(self) -> datetime:
        return self.on_the_clock(self._agenda[0][0])

    def on_the_clock(self, time: float) -> datetime:
        return self._start + timedelta(seconds=time / self._speed)

    def resume_at(self, moment: datetime) -> None:
        """Stands still until `moment`, rather than catching up with it in a burst."""
        self._start += max(moment - self.now, timedelta(0))

    def new_uid(self) -> str:
        return str(uuid.UUID(int=self._uids.getrandbits(128), version=4))

    def minutes(self, least: float, most: float) -> float:
        return self.random.uniform(least, most) * MINUTE

    def chance(self, probability: float) -> bool:
        return self.random.random() < probability

    def begin(self, script: Script, after: float = 0.0) -> None:
        heapq.heappush(self._agenda, (self.time + after, next(self._order), script))

    def play_the_past(self) -> None:
        for _ in self._run(math.nextafter(0.0, -1.0)):
            pass
        self.time = 0.0

    def run(self, until: datetime) -> Iterator[Write]:
        return self._run((until - self._start).total_seconds() * self._speed)

    def write(self, verb: Verb, resource: "Resource", *words: str) -> None:
        """`words` name the transitions that this write stands for."""
        if resource.kind not in self.kinds:
            return
        if verb is Verb.CREATE:
            resource.created_at = resource.updated_at = self.stamp
            self.resources[resource.uid] = resource
        elif verb is Verb.UPDATE:
            resource.generation += 1
            resource.updated_at = self.stamp
        elif verb is Verb.DELETE:
            resource.deleted_at = self.stamp
        elif verb is Verb.REMOVE:
            del self.resources[resource.uid]
        if self.time >= 0:
            about = (self.hub, resource.cluster, resource.kind.name, resource.name, resource.uid)
            transitions = tuple(ExpectedTransition(*about, str(word), self.now) for word in words)
            self._writes.append(Write(verb, resource.kind, resource.render(), transitions))

    def _run(self, until: float) -> Iterator[Write]:
        while True:
            while self._writes:  # one at a time, so that a reader who stops early loses none
                yield self._writes.pop(0)
            if not self._agenda or self._agenda[0][0] > until:
                return
            self.time, _, script = heapq.heappop(self._agenda)
            if (pause := next(script, None)) is not None:
                self.begin(script, pause)


class Resource(ABC):
    """An object on the hub. It keeps only what changes, and is rendered for each write."""

    kind: ClassVar[ApiResource]
    finalizers: ClassVar[tuple[str, ...]] = ()

    def __init__(self, stage: Stage, name: str, namespace: str | None, cluster: str) -> None:
        self.stage = stage
        self.name = name
        self.namespace = namespace
        self.cluster = cluster
        self.uid = stage.new_uid()
        self.created_at = self.updated_at = stage.stamp
        self.deleted_at: str | None = None
        self.generation = 1

    @property
    def exists(self) -> bool:
        return self.uid in self.stage.resources

    @abstractmethod
    def content(self) -> Object:
        """`metadata` with the labels and annotations, `spec` and `status`."""

    def write(self, verb: Verb, *words: str) -> None:
        self.stage.write(verb, self, *words)

    def managed_fields(self, content: Object) -> list[Object]:
        """Nothing reads them, but they are a quarter of what a real hub sends."""
        status = {"status": content["status"]}
        rest = {"metadata": content["metadata"], "spec": content["spec"]}
        common = {"apiVersion": self.kind.api_version, "fieldsType": "FieldsV1"}
        common |= {"manager": "controller-manager", "operation": "Update", "time": self.updated_at}
        return [
            common | {"fieldsV1": _fields_of(rest)},
            common | {"fieldsV1": _fields_of(status), "subresource": "status"},
        ]

    def render(self) -> Object:
        content = self.content()
        metadata = content["metadata"] | {
            "name": self.name,
            "namespace": self.namespace,
            "uid": self.uid,
            "generation": self.generation,
            "creationTimestamp": self.created_at,
            "deletionTimestamp": self.deleted_at,
            "finalizers": list(self.finalizers),
            "managedFields": self.managed_fields(content),
        }
        header = {"apiVersion": self.kind.api_version, "kind": self.kind.name}
        return without_empty(header | content | {"metadata": without_empty(metadata)})


def without_empty(fields: Object) -> Object:
    """Go leaves zero values out of its JSON."""
    return {key: value for key, value in fields.items() if value}


def _fields_of(value: object) -> Object:
    if not isinstance(value, dict):
        return {}
    return {".": {}, **{f"f:{key}": _fields_of(inner) for key, inner in value.items()}}
