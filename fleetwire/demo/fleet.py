"""The demo's three hubs."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import NamedTuple

from fleetwire.simulator.cluster import Arrival
from fleetwire.simulator.moves import Move
from fleetwire.simulator.story import CLOUD, EDGE, PLAIN_OCM, Scene, Story
from fleetwire.simulator.writes import KINDS, LIFECYCLE_KINDS

SPEED = 120
POLICIES = 10
RETIRE_AFTER = timedelta(seconds=10)
MOVE = Move("regional-cache", "hub-cloud", "hub-edge", minute=28)


class DemoHub(NamedTuple):
    name: str
    about: str
    clusters: int
    arrivals: Sequence[Arrival]
    opening: Sequence[Scene]

    def story(self, seed: int, start: datetime) -> Story:
        return Story(
            self.name,
            seed=seed,
            start=start,
            clusters=self.clusters,
            policies=POLICIES,
            speed=SPEED,
            arrivals=self.arrivals,
            opening=self.opening,
            keep_record=False,
            workloads=True,
            kinds=KINDS + LIFECYCLE_KINDS,
            moves=[MOVE],
        )


HUBS = (
    DemoHub(
        "hub-cloud",
        "ACM with Hive",
        45,
        CLOUD,
        (
            Scene.INSTALL_ENDS,
            Scene.INSTALL_FAILS,
            Scene.RELABEL,
            Scene.POLICY_OVERREACHES,
            Scene.UPGRADES,
        ),
    ),
    DemoHub(
        "hub-edge",
        "ACM with zero-touch installs",
        35,
        EDGE,
        (Scene.INSTALL_STARTS, Scene.INSTALL_IS_BLOCKED, Scene.DRIFT),
    ),
    DemoHub("hub-ocm", "plain OCM", 20, PLAIN_OCM, (Scene.DETACH,)),
)
