"""The clusters that each blast radius has let through."""

from collections import OrderedDict, defaultdict
from collections.abc import Collection, Iterable
from typing import NamedTuple

from fleetwire_consumers.rules.rulebook.schema import BlastRadius


class StepId(NamedTuple):
    ruleset: str
    rule: str
    action: str
    occurrence: int


class Passes:
    def __init__(self, oldest_first: Iterable[tuple[StepId, str, float]] = ()) -> None:
        self.changes: dict[tuple[StepId, str], float] = {}
        """The store empties this."""
        self._times: dict[StepId, OrderedDict[str, float]] = defaultdict(OrderedDict)
        for step, cluster, time in oldest_first:
            self._times[step][cluster] = time

    def grant(
        self, step: StepId, clusters: Collection[str], radius: BlastRadius, now: float
    ) -> bool:
        """To all of them or to none. One that passes again counts from then."""
        times = self._times[step]
        while times and next(iter(times.values())) <= now - radius.within:
            times.popitem(last=False)
        new = sum(cluster not in times for cluster in clusters)
        if new and len(times) + new > radius.clusters:
            return False
        for cluster in clusters:
            times[cluster] = self.changes[step, cluster] = now
            times.move_to_end(cluster)
        return True
