"""What each kind's objects mean. Here are the three main kinds; `registry` adds the others."""

from fleetwire_exporter.kinds.base import AnyKind
from fleetwire_exporter.kinds.clusters.cluster_deployment import ClusterDeployment
from fleetwire_exporter.kinds.clusters.managed_cluster import ManagedCluster
from fleetwire_exporter.kinds.policies.policy import Policy

CLUSTER_DEPLOYMENT = ClusterDeployment()
MANAGED_CLUSTER = ManagedCluster()
POLICY = Policy()

KINDS: tuple[AnyKind, ...] = (CLUSTER_DEPLOYMENT, MANAGED_CLUSTER, POLICY)
