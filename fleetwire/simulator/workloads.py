"""What runs on a story's clusters: add-ons, applications and waves of upgrades."""

import itertools
from collections import deque
from random import Random

from fleetwire.simulator.addons import ADD_ONS, AddOn
from fleetwire.simulator.applications import TROUBLES, Application
from fleetwire.simulator.managed_cluster import SimulatedManagedCluster
from fleetwire.simulator.stage import HOUR, MINUTE, Script, Stage
from fleetwire.simulator.upgrades import GroupUpgrade
from fleetwire.simulator.writes import Verb

_WARM_UP = 5 * HOUR
_WAVE_SIZE = 3
_WAVES_KEPT = 5


class Workloads:
    """It has dice of its own, and follows the fleet by looking at it, as controllers do."""

    def __init__(self, stage: Stage, seed: int) -> None:
        self._stage = stage
        self._random = Random(f"{seed}/{stage.hub}/workloads")
        self._fleet: dict[SimulatedManagedCluster, list[AddOn]] = {}
        self._placements: dict[Application, list[str]] = {}

    def begin(self) -> None:
        for script in (self._follow(), self._upgrade(), self._upset_add_ons(), self._upset_apps()):
            self._stage.begin(script, -_WARM_UP)

    def _follow(self) -> Script:
        everywhere, production = map(self._deploy, ("log-forwarder", "storefront"))
        while True:
            self._take_stock()
            for add_on in itertools.chain(*self._fleet.values()):
                add_on.refresh()
            self._placements = {
                everywhere: [each.name for each in self._fleet],
                production: [each.name for each in self._fleet if each.name.startswith("prod-")],
            }
            for application, clusters in self._placements.items():
                application.refresh(clusters)
            yield MINUTE

    def _deploy(self, name: str) -> Application:
        application = Application(self._stage, name, self._random.randbytes(20).hex())
        application.write(Verb.CREATE)
        return application

    def _take_stock(self) -> None:
        for cluster in [each for each in self._fleet if each.deleted_at]:
            for add_on in self._fleet.pop(cluster):
                add_on.write(Verb.REMOVE)
        for each in list(self._stage.resources.values()):
            if (
                isinstance(each, SimulatedManagedCluster)
                and each.available
                and each not in self._fleet
            ):
                self._fleet[each] = [AddOn(each, name) for name in ADD_ONS]
                for add_on in self._fleet[each]:
                    add_on.install()

    def _reachable(self) -> list[SimulatedManagedCluster]:
        return [each for each in self._fleet if each.available]

    def _upgrade(self) -> Script:
        """Each wave starts as the one before it ends."""
        waves: deque[GroupUpgrade] = deque()
        for number in itertools.count(1):
            while not (clusters := self._reachable()):
                yield MINUTE
            self._random.shuffle(clusters)
            clusters.sort(key=lambda each: each.up_to_date)
            waves.append(GroupUpgrade(self._stage, f"wave-{number}", clusters[:_WAVE_SIZE]))
            if len(waves) > _WAVES_KEPT:
                waves.popleft().write(Verb.REMOVE)
            yield from waves[-1].run(self._random)

    def _upset_add_ons(self) -> Script:
        while True:
            while not (clusters := self._reachable()):
                yield MINUTE
            add_on = self._random.choice(self._fleet[self._random.choice(clusters)])
            add_on.down = True
            yield self._a_while()
            add_on.down = False
            yield self._a_while() / 3

    def _upset_apps(self) -> Script:
        """One is always in trouble somewhere."""
        for trouble in itertools.cycle(TROUBLES):
            while not (places := self._places()):
                yield MINUTE
            application, cluster = self._random.choice(places)
            application.troubles[cluster] = trouble
            yield self._a_while()
            del application.troubles[cluster]

    def _places(self) -> list[tuple[Application, str]]:
        reachable = {each.name for each in self._reachable()}
        placed = self._placements.items()
        return [(each, name) for each, names in placed for name in names if name in reachable]

    def _a_while(self) -> float:
        return self._random.uniform(30, 120) * MINUTE
