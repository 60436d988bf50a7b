"""The ClusterInstance that asks for an agent install, and the AgentClusterInstall that runs it."""

from fleetwire.simulator.cluster_deployment import SimulatedDeployment
from fleetwire.simulator.conditions import Conditions
from fleetwire.simulator.stage import Resource, Script, without_empty
from fleetwire.simulator.writes import AGENT_CLUSTER_INSTALL, CLUSTER_INSTANCE, Object, Verb
from fleetwire_schemas.vocabulary import ClusterReason

HOSTS = 3

_RENDERING = ("RenderedTemplates", "RenderedTemplatesValidated", "RenderedTemplatesApplied")
_OUTCOMES = {
    "adding-hosts": ("True", "Completed", "Provisioning has completed"),
    "error": ("False", "Failed", "Provisioning has failed"),
}
_UNDER_WAY = ("False", "InProgress", "The cluster is being provisioned")


class _Companion(Resource):
    def __init__(self, deployment: SimulatedDeployment) -> None:
        super().__init__(deployment.stage, deployment.name, deployment.name, deployment.name)
        self._deployment = deployment
        self._conditions = Conditions(self.stage)
        self._mirrored: list[Object] = []
        self._image_set = f"img{deployment.version}-x86-64"


class ClusterInstance(_Companion):
    kind = CLUSTER_INSTANCE
    finalizers = (f"clusterinstance.{CLUSTER_INSTANCE.group}/finalizer",)

    def render_templates(self, *, invalid: bool) -> Script:
        """Nothing else of the cluster exists until this is over."""
        self.write(Verb.CREATE)
        if invalid and self.exists:
            missing = f'Validation failed: the Secret "{self.name}-bmc-0" was not found'
            self._conditions.set("ClusterInstanceValidated", "False", "Failed", missing)
            self.write(Verb.STATUS, ClusterReason.PROVISION_BLOCKED)
            yield self.stage.minutes(240, 480)
        for step in ("ClusterInstanceValidated", *_RENDERING):
            self._conditions.set(step, "True", "Completed", "The step has succeeded")
        self._conditions.set("Provisioned", "Unknown", "Unknown", "Provisioning has yet to start")
        self.write(Verb.STATUS)

    def follow(self, state: str) -> None:
        self._conditions.set("Provisioned", *_OUTCOMES.get(state, _UNDER_WAY))
        self._mirrored = self._deployment.install_conditions()
        self.write(Verb.STATUS)

    def content(self) -> Object:
        site = self._deployment.site
        labels = {"environment": site.environment, "team": site.team}
        status = {
            "conditions": list(self._conditions.values()),
            "deploymentConditions": self._mirrored,
        }
        return {
            "metadata": {},
            "spec": {
                "clusterName": self.name,
                "baseDomain": site.domain,
                "clusterImageSetNameRef": self._image_set,
                "pullSecretRef": {"name": f"{self.name}-pull-secret"},
                "extraLabels": {"ManagedCluster": labels},
                "templateRefs": _templates("cluster"),
                "nodes": [self._node(number) for number in range(HOSTS)],
            },
            "status": without_empty(status),
        }

    def _node(self, number: int) -> Object:
        host = f"node-{number}.{self._deployment.site.host}"
        return {
            "hostName": host,
            "bmcAddress": f"redfish-virtualmedia://bmc.{host}/redfish/v1/Systems/1",
            "bmcCredentialsName": {"name": f"{self.name}-bmc-{number}"},
            "bootMACAddress": f"00:00:5e:00:53:{number:02x}",
            "templateRefs": _templates("node"),
        }


class AgentClusterInstall(_Companion):
    kind = AGENT_CLUSTER_INSTALL
    _state = ""
    _percent = 0

    def validate(self, fault: str | None) -> None:
        """For the next write."""
        failing = ("False", "ValidationsFailing", fault)
        passing = ("True", "ValidationsPassing", "The cluster's validations are passing")
        status, reason, message = failing if fault else passing
        self._conditions.set("Validated", status, reason, message or "")

    def reach(self, state: str, percent: int, *words: str) -> None:
        """It shows the conditions that Hive is about to copy."""
        self._state, self._percent = state, percent
        self._mirrored = [
            each | {"type": each["type"].removeprefix("ClusterInstall")}
            for each in self._deployment.install_conditions()
        ]
        self.write(Verb.STATUS, *words)

    def content(self) -> Object:
        status = {
            "conditions": [*self._conditions.values(), *self._mirrored],
            "debugInfo": {"state": self._state},
            "progress": {"totalPercentage": self._percent},
        }
        return {
            "metadata": {},
            "spec": {
                "clusterDeploymentRef": {"name": self.name},
                "imageSetRef": {"name": self._image_set},
                "networking": {"networkType": "OVNKubernetes"},
                "provisionRequirements": {"controlPlaneAgents": HOSTS},
            },
            "status": status if self._state else {},
        }


def _templates(of: str) -> list[Object]:
    return [{"name": f"ai-{of}-templates-v1", "namespace": "open-cluster-management"}]
