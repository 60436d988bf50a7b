"""A ManagedClusterInfo, as the agent reports OpenShift's ClusterVersion in it."""

from fleetwire.simulator.sites import RELEASES
from fleetwire.simulator.stage import Resource, Stage, without_empty
from fleetwire.simulator.writes import CLUSTER_INFO, Object, Verb
from fleetwire_schemas.vocabulary import ResourceReason


class ClusterInfo(Resource):
    kind = CLUSTER_INFO

    def __init__(self, stage: Stage, cluster: str, release: int) -> None:
        super().__init__(stage, cluster, cluster, cluster)
        self._release = self._desired = release
        self._failing = False

    def begin_upgrade(self) -> None:
        if self._desired == self._release < len(RELEASES) - 1:
            self._desired += 1
            self._report(ResourceReason.CLUSTER_UPGRADE_STARTED)

    def fail_upgrade(self) -> None:
        """The cluster keeps trying."""
        if self._desired != self._release and not self._failing:
            self._failing = True
            self._report(ResourceReason.CLUSTER_UPGRADE_FAILED)

    def reach(self, release: int) -> None:
        self._release = self._desired = release
        self._failing = False
        self._report()

    def _report(self, *words: str) -> None:
        if self.exists:
            self.write(Verb.STATUS, *words)

    def content(self) -> Object:
        offered = RELEASES[self._desired + 1 : self._desired + 3]
        openshift = {
            "version": RELEASES[self._release].openshift,
            "desiredVersion": RELEASES[self._desired].openshift,
            "upgradeFailed": self._failing,
            "availableUpdates": [each.openshift for each in offered],
        }
        return {
            "metadata": {},
            "spec": {},
            "status": {"distributionInfo": {"type": "OCP", "ocp": without_empty(openshift)}},
        }
