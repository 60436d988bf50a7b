"""A ClusterGroupUpgrade of one batch, which takes each of its clusters to the next release."""

from collections.abc import Sequence
from random import Random

from fleetwire.simulator.managed_cluster import SimulatedManagedCluster
from fleetwire.simulator.stage import MINUTE, Resource, Script, Stage, without_empty
from fleetwire.simulator.writes import GROUP_UPGRADE, Object, Verb

_POLICY = "platform-upgrade"
_TIMEOUT_MINUTES = 120
_STUCK = 0.12
_COMPLETED = ("Completed", "All clusters are on their new release")
_TIMED_OUT = ("TimedOut", "Some clusters took too long")


class GroupUpgrade(Resource):
    kind = GROUP_UPGRADE

    def __init__(
        self, stage: Stage, name: str, clusters: Sequence[SimulatedManagedCluster]
    ) -> None:
        super().__init__(stage, name, "upgrades", "")
        self._clusters = clusters
        self._results: dict[str, Object] = {}
        self._conditions: dict[str, Object] = {}
        self._times: dict[str, str] = {}

    def run(self, random: Random) -> Script:
        self.write(Verb.CREATE)
        deadline = self.stage.time + _TIMEOUT_MINUTES * MINUTE
        self._times["startedAt"] = self.stage.stamp
        self._set("Progressing", True, "InProgress", "The clusters are being upgraded")
        self.write(Verb.STATUS)
        for cluster in self._clusters:
            if cluster.available:
                cluster.info.begin_upgrade()
            yield random.uniform(0.4, 0.9) * _TIMEOUT_MINUTES * MINUTE / len(self._clusters)
            if cluster.available and random.random() > _STUCK:
                cluster.upgrade()
                self._results[cluster.name] = {"state": "complete"}
                self.write(Verb.STATUS)
            elif cluster.available:
                cluster.info.fail_upgrade()
        if late := self._unfinished():
            yield deadline - self.stage.time
            stuck = {"name": _POLICY, "status": "NonCompliant"}
            self._results |= {name: {"state": "timedout", "currentPolicy": stuck} for name in late}
        ending = _TIMED_OUT if late else _COMPLETED
        self._set("Progressing", False, *ending)
        self._set("Succeeded", not late, *ending)
        self.write(Verb.STATUS)
        self._times["completedAt"] = self.stage.stamp
        self.write(Verb.STATUS)

    def _unfinished(self) -> list[str]:
        return [each.name for each in self._clusters if each.name not in self._results]

    def _set(self, name: str, holds: bool, reason: str, message: str) -> None:
        condition = {"type": name, "status": str(holds), "reason": reason, "message": message}
        self._conditions[name] = condition | {"lastTransitionTime": self.stage.stamp}

    def content(self) -> Object:
        names = [each.name for each in self._clusters]
        running = {name: {"state": "InProgress"} for name in self._unfinished()}
        status = {
            "conditions": list(self._conditions.values()),
            "remediationPlan": [names],
            "clusters": [{"name": name, **result} for name, result in self._results.items()],
            "status": without_empty({**self._times, "currentBatchRemediationProgress": running}),
        }
        return {
            "metadata": {},
            "spec": {
                "enable": True,
                "clusters": names,
                "managedPolicies": [_POLICY],
                "remediationStrategy": {"maxConcurrency": len(names), "timeout": _TIMEOUT_MINUTES},
            },
            "status": without_empty(status) if self._times else {},
        }
