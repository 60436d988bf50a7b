"""What a story yields: writes to a hub's objects, and the transitions that they stand for."""

from dataclasses import dataclass
from datetime import datetime
from enum import Enum, auto
from typing import Any, NamedTuple

Object = dict[str, Any]


class ApiResource(NamedTuple):
    name: str
    group: str
    plural: str
    version: str = "v1"
    status_path: str = "/status"
    """Empty for a kind whose status is no subresource."""

    @property
    def api_version(self) -> str:
        return f"{self.group}/{self.version}"

    def path(self, namespace: str | None = None) -> str:
        scope = f"/namespaces/{namespace}" if namespace else ""
        return f"/apis/{self.api_version}{scope}/{self.plural}"


MANAGED_CLUSTER = ApiResource(
    "ManagedCluster", "cluster.open-cluster-management.io", "managedclusters"
)
CLUSTER_DEPLOYMENT = ApiResource("ClusterDeployment", "hive.openshift.io", "clusterdeployments")
POLICY = ApiResource("Policy", "policy.open-cluster-management.io", "policies")
KINDS = (CLUSTER_DEPLOYMENT, MANAGED_CLUSTER, POLICY)

CLUSTER_INSTANCE = ApiResource(
    "ClusterInstance", "siteconfig.open-cluster-management.io", "clusterinstances", "v1alpha1"
)
AGENT_CLUSTER_INSTALL = ApiResource(
    "AgentClusterInstall", "extensions.hive.openshift.io", "agentclusterinstalls", "v1beta1"
)
CURATOR = ApiResource(
    "ClusterCurator", MANAGED_CLUSTER.group, "clustercurators", "v1beta1", status_path=""
)
CLUSTER_INFO = ApiResource(
    "ManagedClusterInfo", "internal.open-cluster-management.io", "managedclusterinfos", "v1beta1"
)
LIFECYCLE_KINDS = (CLUSTER_INSTANCE, AGENT_CLUSTER_INSTALL, CURATOR, CLUSTER_INFO)

ADD_ON = ApiResource(
    "ManagedClusterAddOn", "addon.open-cluster-management.io", "managedclusteraddons", "v1alpha1"
)
GROUP_UPGRADE = ApiResource(
    "ClusterGroupUpgrade", "ran.openshift.io", "clustergroupupgrades", "v1alpha1"
)
APPLICATION_REPORT = ApiResource(
    "MulticlusterApplicationSetReport",
    "apps.open-cluster-management.io",
    "multiclusterapplicationsetreports",
    "v1alpha1",
)
WORKLOAD_KINDS = (ADD_ON, GROUP_UPGRADE, APPLICATION_REPORT)
ALL_KINDS = KINDS + LIFECYCLE_KINDS + WORKLOAD_KINDS


class Verb(Enum):
    CREATE = auto()
    UPDATE = auto()
    """Changes the spec or the labels."""
    STATUS = auto()
    DELETE = auto()
    """Asks for deletion. The object's finalizers hold it until `REMOVE`."""
    REMOVE = auto()


@dataclass(frozen=True, slots=True)
class ExpectedTransition:
    """One event that a correct exporter publishes."""

    hub: str
    cluster: str
    """Empty for a root policy."""
    kind: str
    name: str
    """The object's. No story uses a name twice, so it holds where a server picks the uid."""
    uid: str
    word: str
    """The reason, or a replicated policy's transition: `PolicyStatusSync` where it has none."""
    at: datetime


@dataclass(frozen=True, slots=True)
class Write:
    verb: Verb
    kind: ApiResource
    object: Object
    """The whole object after the write. Parts are shared with other writes: do not change it."""
    transitions: tuple[ExpectedTransition, ...] = ()
