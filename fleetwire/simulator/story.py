"""What happens on one hub, for ever: the same seed gives the same story."""

import itertools
import math
import threading
from collections.abc import Callable, Collection, Iterator, Sequence
from datetime import UTC, datetime
from enum import Enum, auto
from functools import partial
from random import Random
from typing import TypeVar

from fleetwire.simulator.cluster import Arrival, InstallRoute, SimulatedCluster, new_identity
from fleetwire.simulator.installs import Fate
from fleetwire.simulator.moves import Move
from fleetwire.simulator.policies import RootPolicy, SimulatedReplica
from fleetwire.simulator.policy_catalog import policy_entry
from fleetwire.simulator.sites import Identity
from fleetwire.simulator.stage import DAY, HOUR, MINUTE, Script, Stage
from fleetwire.simulator.workloads import Workloads
from fleetwire.simulator.writes import (
    ALL_KINDS,
    KINDS,
    WORKLOAD_KINDS,
    ApiResource,
    ExpectedTransition,
    Verb,
    Write,
)
from fleetwire_schemas.vocabulary import Compliance

Card = TypeVar("Card")

_STALL = Fate(minutes=(150, 300))
CLOUD = (
    *[Arrival(InstallRoute.INSTALLER)] * 3,
    Arrival(InstallRoute.INSTALLER, Fate(blocked=True)),
    Arrival(InstallRoute.INSTALLER, Fate(failures=2)),
    Arrival(InstallRoute.INSTALLER, Fate(failures=2, gives_up=True)),
    Arrival(InstallRoute.INSTALLER, Fate(gives_up=True)),
    Arrival(InstallRoute.INSTALLER, _STALL),
    Arrival(InstallRoute.ADOPTED),
    Arrival(InstallRoute.IMPORTED),
    Arrival(InstallRoute.IMPORTED, import_stumbles=True),
)
EDGE = (
    *[Arrival(InstallRoute.AGENTS)] * 3,
    Arrival(InstallRoute.AGENTS, Fate(blocked=True)),
    Arrival(InstallRoute.AGENTS, Fate(gives_up=True)),
    Arrival(InstallRoute.AGENTS, _STALL),
)
PLAIN_OCM = (Arrival(InstallRoute.PLAIN_OCM),)
MIXED = (*CLOUD, *EDGE, *PLAIN_OCM * 2, Arrival(InstallRoute.RESTORED))

_QUIET_PER_CLUSTER = 8 * HOUR
_WARM_UP = 12 * HOUR


class Scene(Enum):
    """What a story opens with, whatever its seed. Each shows within 25 minutes of hub time."""

    INSTALL_STARTS = auto()
    INSTALL_ENDS = auto()
    """Until then, it is one of the clusters that are asked for, and has no policies."""
    INSTALL_FAILS = auto()
    INSTALL_IS_BLOCKED = auto()
    """A zero-touch install stays so for hours, with no object but its ClusterInstance."""
    DETACH = auto()
    DRIFT = auto()
    RELABEL = auto()
    POLICY_OVERREACHES = auto()
    """An edit that most clusters violate. It is reverted about an hour later."""
    UPGRADES = auto()
    """A curator starts one, and another begins to fail."""


class Story:
    """A fleet of about `clusters` clusters, each with `policies` policies.

    `baseline` gives the hub as it is at `start`, and `advance` what happens from then on. `record`
    has the transitions of the writes taken so far, as the story meant them: it owes nothing to
    the exporter, so it can judge it. An endless run sets `keep_record=False`.

    The hub has `kinds`, and the story plays what those can show. `workloads` adds
    add-ons, applications and group upgrades, whose own events are not recorded.
    """

    def __init__(
        self,
        hub: str,
        *,
        seed: int,
        start: datetime,
        clusters: int = 30,
        policies: int = 10,
        speed: float = 1.0,
        arrivals: Sequence[Arrival] = MIXED,
        opening: Collection[Scene] = tuple(Scene),
        keep_record: bool = True,
        workloads: bool = False,
        kinds: Collection[ApiResource] = KINDS,
        moves: Collection[Move] = (),
    ) -> None:
        self.hub = hub
        self.record: list[ExpectedTransition] = []
        self._keep_record = keep_record
        kinds = (*kinds, *WORKLOAD_KINDS) if workloads else kinds
        self._stage = stage = Stage(hub, seed, start, speed, kinds)
        self._size = clusters
        self._arrivals = _deck(stage.random, arrivals)
        self._numbers = itertools.count(1)
        self._policies: list[RootPolicy] = []
        self._idle: list[SimulatedCluster] = []
        self._staying = 0
        stage.begin(self._write_policies(policies), -200 * DAY)
        newcomers = self._open_with(opening, arrivals[0].route)
        sound = _deck(stage.random, [each for each in arrivals if not each.fate.gives_up])
        for age in sorted(stage.random.uniform(2, 180) * DAY for _ in range(clusters - newcomers)):
            stage.begin(self._arrive(next(sound)), -age)
        stage.begin(self._direct(), -_WARM_UP)
        stage.begin(self._edit_policies())
        stage.begin(self._relabel())
        for move in moves:
            self._take_part_in(move, move.identity(seed, start))
        if workloads:
            Workloads(stage, seed).begin()
        stage.play_the_past()

    def baseline(self) -> Iterator[Write]:
        """Creates every object as it is at the start, and stands for no transition."""
        resources = sorted(
            self._stage.resources.values(), key=lambda each: ALL_KINDS.index(each.kind)
        )
        return (Write(Verb.CREATE, each.kind, each.render()) for each in resources)

    def advance(self, until: datetime) -> Iterator[Write]:
        for write in self._stage.run(until):
            if self._keep_record:
                self.record += write.transitions
            yield write

    def play(self, apply: Callable[[Write], None], stop: threading.Event) -> None:
        """Applies each write when the wall clock reaches it, from now until `stop` is set."""
        self._stage.resume_at(datetime.now(UTC))
        while not stop.wait((self._stage.next_due - datetime.now(UTC)).total_seconds()):
            for write in self.advance(datetime.now(UTC)):
                apply(write)
                if stop.is_set():
                    return

    def flip_policies(self, result: Compliance) -> None:
        """Every policy on every cluster reports `result`, as the story's next writes."""
        self._stage.begin(self._flip(result))

    def _flip(self, result: Compliance) -> Script:
        for replica in list(self._stage.resources.values()):
            if isinstance(replica, SimulatedReplica) and replica.exists:
                replica.report_all(result)
                yield 0

    def _write_policies(self, count: int) -> Script:
        for index in range(count):
            self._policies.append(RootPolicy(self._stage, policy_entry(index)))
            self._policies[-1].write(Verb.CREATE)
            yield MINUTE

    def _edit_policies(self) -> Script:
        """An edit reaches every cluster, so edits are no more frequent in a larger fleet."""
        unused = map(policy_entry, itertools.count(len(self._policies)))
        edits: list[Callable[[], Script]] = [
            self._drop_a_template,
            self._overreach,
            lambda: RootPolicy(self._stage, next(unused)).be_a_draft(),
        ]
        while self._policies:
            for edit in edits:
                yield self._stage.random.uniform(4, 12) * HOUR
                yield from edit()

    def _drop_a_template(self) -> Script:
        if roots := [root for root in self._policies if len(root.checks) > 1]:
            yield from self._stage.random.choice(roots).drop_a_template_by_mistake()

    def _overreach(self) -> Script:
        stage = self._stage
        if roots := [root for root in self._policies if not root.entry.enforced]:
            root = stage.random.choice(roots)
            for cluster in stage.random.sample(self._idle, math.ceil(0.75 * len(self._idle))):
                stage.begin(cluster.fall_short_of(root), stage.minutes(2, 4))
            yield from root.overreach()

    def _relabel(self) -> Script:
        while True:
            yield self._stage.random.uniform(5, 25) * _QUIET_PER_CLUSTER / self._size
            yield from self._with_any(SimulatedCluster.relabel)

    def _take_part_in(self, move: Move, identity: Identity) -> None:
        """Nothing else happens to the cluster on the hub that it is to leave."""
        imported = Arrival(InstallRoute.IMPORTED)
        if move.origin == self.hub:
            cluster = SimulatedCluster(self._stage, identity, imported)
            self._stage.begin(self._stay_until(move.minute * MINUTE, cluster), -90 * DAY)
        elif move.destination == self.hub:
            self._stage.begin(self._arrive(imported, identity), move.minute * MINUTE)

    def _stay_until(self, time: float, cluster: SimulatedCluster) -> Script:
        yield from cluster.arrive(self._policies)
        yield time - self._stage.time
        yield from cluster.leave()

    def _open_with(self, scenes: Collection[Scene], route: InstallRoute) -> int:
        """Says how many of the fleet's first clusters are still being installed."""
        begin = self._stage.begin
        if Scene.DRIFT in scenes:
            begin(self._occupy(lambda cluster: cluster.drift((6, 8)), spare=0), 10)
        if Scene.INSTALL_STARTS in scenes:
            begin(self._arrive(Arrival(route)), MINUTE)
        if Scene.INSTALL_FAILS in scenes:
            doomed = Fate(failures=1, gives_up=True, minutes=(6, 7))
            begin(self._arrive(Arrival(route, doomed)), 0)
        if Scene.INSTALL_IS_BLOCKED in scenes:
            begin(self._arrive(Arrival(route, Fate(blocked=True))), 6 * MINUTE)
        if Scene.RELABEL in scenes:
            begin(self._with_any(SimulatedCluster.relabel), 9 * MINUTE)
        if Scene.POLICY_OVERREACHES in scenes:
            begin(self._overreach(), 20 * MINUTE)
        if Scene.UPGRADES in scenes:
            begin(self._occupy(lambda it: it.upgrade(curated=True, failing=False)), 16 * MINUTE)
            begin(self._occupy(lambda it: it.upgrade(curated=False, failing=True)), -35 * MINUTE)
        if Scene.DETACH in scenes:
            begin(self._retire(), 11 * MINUTE)
        if Scene.INSTALL_ENDS not in scenes or self._size < 2:
            return 0
        begin(self._arrive(Arrival(route, Fate(minutes=(36, 37)))), -35 * MINUTE)
        return 1

    def _direct(self) -> Script:
        upsets = (SimulatedCluster.outage, SimulatedCluster.upgrade, SimulatedCluster.hibernate)
        cards: list[Callable[[], Script]] = [
            *[self._turn_over] * 6,
            *[partial(self._with_any, SimulatedCluster.drift)] * 7,
            *[partial(self._with_any, SimulatedCluster.recheck)] * 2,
            partial(self._with_any, SimulatedCluster.lose_a_policy),
            partial(self._occupy, SimulatedCluster.denial),
            partial(self._occupy, SimulatedCluster.outage_that_moves_a_policy),
            *[partial(self._occupy, upset) for upset in upsets] * 2,
        ]
        happenings = _deck(self._stage.random, cards)
        while True:
            yield self._stage.random.uniform(0.3, 1.7) * _QUIET_PER_CLUSTER / self._size
            self._stage.begin(next(happenings)())

    def _turn_over(self) -> Script:
        """Keeps the fleet level. The past has none, so the baseline has the size asked for."""
        if self._stage.time >= 0:
            crowded = self._staying > self._size
            yield from self._retire() if crowded else self._arrive(next(self._arrivals))

    def _arrive(self, arrival: Arrival, identity: Identity | None = None) -> Script:
        identity = identity or new_identity(self._stage, next(self._numbers), arrival.route)
        cluster = SimulatedCluster(self._stage, identity, arrival)
        self._staying += 1
        if (yield from cluster.arrive(self._policies)):
            self._idle.append(cluster)
            return
        self._staying -= 1
        yield self._stage.minutes(90, 240)  # until someone has looked at it
        yield from cluster.leave()

    def _retire(self) -> Script:
        if self._idle:
            self._staying -= 1
            yield from self._take_idle().leave()

    def _occupy(self, upset: Callable[[SimulatedCluster], Script], spare: float = 0.5) -> Script:
        """Nothing else starts on the cluster meanwhile. A `spare` share of the fleet is kept."""
        if len(self._idle) > self._size * spare:
            cluster = self._take_idle()
            yield from upset(cluster)
            self._idle.append(cluster)

    def _with_any(self, happening: Callable[[SimulatedCluster], Script]) -> Script:
        if self._idle:
            yield from happening(self._stage.random.choice(self._idle))

    def _take_idle(self) -> SimulatedCluster:
        return self._idle.pop(self._stage.random.randrange(len(self._idle)))


def _deck(random: Random, cards: Sequence[Card]) -> Iterator[Card]:
    """Unlike dice, a deck brings every card up before long."""
    while True:
        yield from random.sample(cards, len(cards))
