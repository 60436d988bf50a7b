"""The objects that other objects' events borrow fields from."""

from collections import defaultdict
from typing import TypeVar

from fleetwire_exporter.diff.api_servers import ApiServers
from fleetwire_schemas.cluster import Cluster, join_cluster, join_installers
from fleetwire_schemas.ledger import ObjectKey
from fleetwire_schemas.state import (
    ClusterState,
    InstallerState,
    PolicyState,
    ResourceState,
    State,
    cluster_named,
)

_DEPARTED_KEPT = 1000
_PROVISIONS = "ClusterProvision.hive.openshift.io"

Key = TypeVar("Key")
Value = TypeVar("Value")


class Joins:
    """A replica is deleted after its root or its cluster, so the last few to go are remembered."""

    def __init__(self) -> None:
        self.managed: dict[str, ClusterState] = {}
        self._installers: defaultdict[str, dict[ObjectKey, InstallerState]] = defaultdict(dict)
        self._roots: dict[tuple[str, str], PolicyState] = {}
        self._logs: dict[tuple[str, str | None, int], ResourceState] = {}
        self._departed_clusters: dict[str, Cluster] = {}
        self._departed_roots: dict[tuple[str, str], PolicyState] = {}
        self._joined: dict[str, Cluster] = {}
        """Joining a cluster again for each of its policies' events would cost a tenth more."""
        self._installs: dict[ObjectKey, str] = {}
        """The cluster that each installer is for."""
        self.api_servers = ApiServers()

    def note(self, key: ObjectKey, state: State) -> None:
        name = cluster_named(key.name, state)
        self._joined.pop(name, None)
        self.api_servers.note(key, state)
        match state:
            case ClusterState():
                self.managed[name] = state
            case InstallerState():
                self._drop_installer(key)
                self._installs[key] = name
                self._installers[name][key] = state
            case ResourceState() if key.resource == _PROVISIONS:
                if "installLog" in state.fields:
                    self._logs[_attempt(key, state)] = state
                else:
                    self.drop(key, state)
            case PolicyState():
                self._roots[key.namespace, key.name] = state

    def drop(self, key: ObjectKey, state: State) -> None:
        self._joined.pop(key.name, None)
        self.api_servers.drop(key)
        match state:
            case ClusterState():
                cluster = join_cluster(state, self.installer(key.name))
                _keep_recent(self._departed_clusters, key.name, cluster)
                self.managed.pop(key.name, None)
            case ResourceState() if key.resource == _PROVISIONS:
                if self._logs.get(_attempt(key, state), state).uid == state.uid:
                    self._logs.pop(_attempt(key, state), None)
            case InstallerState():
                self._drop_installer(key)
            case PolicyState():
                _keep_recent(self._departed_roots, (key.namespace, key.name), state)
                self._roots.pop((key.namespace, key.name), None)

    def _drop_installer(self, key: ObjectKey) -> None:
        if (name := self._installs.pop(key, None)) is not None:
            self._joined.pop(name, None)
            del self._installers[name][key]
            if not self._installers[name]:
                del self._installers[name]

    def installer(self, name: str) -> InstallerState | None:
        installers = self._installers.get(name)
        return join_installers(name, installers) if installers else None

    def cluster(self, name: str) -> Cluster | None:
        if name in self._joined:
            return self._joined[name]
        managed = self.managed.get(name)
        if managed is None and name in self._departed_clusters:
            return self._departed_clusters[name]
        installer = self.installer(name)
        if managed or installer:
            self._joined[name] = join_cluster(managed, installer)
        return self._joined.get(name)

    def cluster_of(self, name: str, part: ClusterState | InstallerState) -> Cluster:
        """The cluster as seen from one of its objects, which may be gone or replaced by now."""
        if isinstance(part, ClusterState):
            return join_cluster(part, self.installer(name))
        name = cluster_named(name, part)
        installer = part if part.role == "installer" else self.installer(name) or part
        return join_cluster(self.managed.get(name), installer)

    def install_log(self, deployment: ObjectKey, uid: str, attempt: int) -> str | None:
        """Not that of an earlier deployment of the same name."""
        provision = self._logs.get((deployment.namespace, deployment.name, attempt))
        if provision is None or provision.fields.get("deploymentUid", uid) != uid:
            return None
        return str(provision.fields["installLog"])

    def root(self, namespace: str, name: str) -> PolicyState | None:
        return self._roots.get((namespace, name)) or self._departed_roots.get((namespace, name))


def _attempt(key: ObjectKey, provision: ResourceState) -> tuple[str, str | None, int]:
    return key.namespace, provision.cluster, provision.fields["attempt"]


def _keep_recent(recent: dict[Key, Value], key: Key, value: Value) -> None:
    recent.pop(key, None)
    recent[key] = value
    if len(recent) > _DEPARTED_KEPT:
        del recent[next(iter(recent))]
