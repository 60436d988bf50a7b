"""The objects that other objects' events borrow fields from."""

from collections import defaultdict
from typing import TypeVar

from fleetwire_schemas.cluster import Cluster, choose_installer, join_cluster
from fleetwire_schemas.ledger import ObjectKey
from fleetwire_schemas.state import ClusterState, InstallerState, PolicyState, State

_DEPARTED_KEPT = 1000

Key = TypeVar("Key")
Value = TypeVar("Value")


class Joins:
    """A replica is deleted after its root or its cluster, so the last few to go are remembered."""

    def __init__(self) -> None:
        self.managed: dict[str, ClusterState] = {}
        self._installers: defaultdict[str, dict[str, InstallerState]] = defaultdict(dict)
        self._roots: dict[tuple[str, str], PolicyState] = {}
        self._departed_clusters: dict[str, Cluster] = {}
        self._departed_roots: dict[tuple[str, str], PolicyState] = {}

    def note(self, key: ObjectKey, state: State) -> None:
        match state:
            case ClusterState():
                self.managed[key.name] = state
            case InstallerState():
                self._installers[key.name][key.namespace] = state
            case PolicyState():
                self._roots[key.namespace, key.name] = state

    def drop(self, key: ObjectKey, state: State) -> None:
        match state:
            case ClusterState():
                cluster = join_cluster(state, self.installer(key.name))
                _keep_recent(self._departed_clusters, key.name, cluster)
                self.managed.pop(key.name, None)
            case InstallerState():
                self._installers[key.name].pop(key.namespace, None)
                if not self._installers[key.name]:
                    del self._installers[key.name]
            case PolicyState():
                _keep_recent(self._departed_roots, (key.namespace, key.name), state)
                self._roots.pop((key.namespace, key.name), None)

    def installer(self, name: str) -> InstallerState | None:
        return choose_installer(name, self._installers.get(name, {}))

    def cluster(self, name: str) -> Cluster | None:
        managed = self.managed.get(name)
        if managed is None and name in self._departed_clusters:
            return self._departed_clusters[name]
        installer = self.installer(name)
        return join_cluster(managed, installer) if managed or installer else None

    def cluster_of(self, name: str, part: ClusterState | InstallerState) -> Cluster:
        """The cluster as seen from one of its objects, which may be gone or replaced by now."""
        if isinstance(part, ClusterState):
            return join_cluster(part, self.installer(name))
        return join_cluster(self.managed.get(name), part)

    def root(self, namespace: str, name: str) -> PolicyState | None:
        return self._roots.get((namespace, name)) or self._departed_roots.get((namespace, name))


def _keep_recent(recent: dict[Key, Value], key: Key, value: Value) -> None:
    recent.pop(key, None)
    recent[key] = value
    if len(recent) > _DEPARTED_KEPT:
        del recent[next(iter(recent))]
