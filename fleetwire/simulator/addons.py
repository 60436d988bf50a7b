"""A ManagedClusterAddOn, whose lease the hub reports in it and in the cluster's labels."""

from fleetwire.simulator.managed_cluster import SimulatedManagedCluster
from fleetwire.simulator.stage import Resource
from fleetwire.simulator.writes import ADD_ON, Object, Verb

ADD_ONS = ("work-manager", "config-policy-controller")

_UP = ("True", "ManagedClusterAddOnLeaseUpdated", "is available")
_DOWN = ("False", "ManagedClusterAddOnLeaseUpdateStopped", "has stopped updating its lease")
_SILENT = ("Unknown", "ManagedClusterLeaseUpdateStopped", "is on a cluster that is silent")
_FEATURE = "feature.open-cluster-management.io/addon-"
_LABELS = {_UP: "available", _DOWN: "unhealthy", _SILENT: "unreachable"}


class AddOn(Resource):
    kind = ADD_ON

    def __init__(self, host: SimulatedManagedCluster, name: str) -> None:
        super().__init__(host.stage, name, host.name, host.name)
        self.down = False
        self._host = host
        self._shown, self._since = self._standing(), self.stage.stamp

    def refresh(self) -> None:
        if self._shown != self._standing():
            self._shown, self._since = self._standing(), self.stage.stamp
            self.write(Verb.STATUS)
            self._label_the_host()

    def install(self) -> None:
        self.write(Verb.CREATE)
        self._label_the_host()

    def _label_the_host(self) -> None:
        self._host.label({f"{_FEATURE}{self.name}": _LABELS[self._shown]})

    def _standing(self) -> tuple[str, str, str]:
        if not self._host.available:
            return _SILENT
        return _DOWN if self.down else _UP

    def content(self) -> Object:
        status, reason, predicate = self._shown
        condition = {
            "type": "Available",
            "status": status,
            "reason": reason,
            "message": f"The add-on {self.name} {predicate}",
            "lastTransitionTime": self._since,
        }
        return {
            "metadata": {},
            "spec": {"installNamespace": "open-cluster-management-agent-addon"},
            "status": {"conditions": [condition]},
        }
