"""The kinds that the exporter knows."""

from fleetwire_exporter.kinds.base import AnyKind
from fleetwire_exporter.kinds.cluster_deployment import ClusterDeployment
from fleetwire_exporter.kinds.managed_cluster import ManagedCluster
from fleetwire_exporter.kinds.policy import Policy

CLUSTER_DEPLOYMENT = ClusterDeployment()
MANAGED_CLUSTER = ManagedCluster()
POLICY = Policy()

# Installers come first: whether a cluster hibernates decides what its silence means.
KINDS: tuple[AnyKind, ...] = (CLUSTER_DEPLOYMENT, MANAGED_CLUSTER, POLICY)
