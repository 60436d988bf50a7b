"""A cluster that leaves one story's hub for another's."""

import uuid
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from random import Random

from fleetwire.simulator.sites import AWS, RELEASES, Identity, new_site


@dataclass(frozen=True)
class Move:
    """Both stories are given it, with one seed and one start. They need share nothing else."""

    cluster: str
    origin: str
    destination: str
    minute: float
    """Of hub time. The origin begins to detach it, and the destination to import it."""

    def identity(self, seed: int, start: datetime) -> Identity:
        site = new_site(Random(f"{seed}/{self.cluster}"), AWS, 0, self.origin)
        bits = Random(f"{seed}/{self.cluster}/{start.astimezone(UTC)}").getrandbits(128)
        newest = len(RELEASES) - 1  # so that no upgrade on the origin is news to the destination
        return Identity(
            replace(site, name=self.cluster), newest, str(uuid.UUID(int=bits, version=4))
        )
