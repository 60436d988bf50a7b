"""The demo's three hubs."""

from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple

from fleetwire.simulator.cluster import Arrival
from fleetwire.simulator.story import CLOUD, EDGE, PLAIN_OCM, Scene, Story

SPEED = 120
POLICIES = 10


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
        )


HUBS = (
    DemoHub("hub-cloud", "ACM with Hive", 45, CLOUD, (Scene.INSTALL_ENDS, Scene.INSTALL_FAILS)),
    DemoHub("hub-edge", "ACM with agent installs", 35, EDGE, (Scene.INSTALL_STARTS, Scene.DRIFT)),
    DemoHub("hub-ocm", "plain OCM", 20, PLAIN_OCM, (Scene.DETACH,)),
)
