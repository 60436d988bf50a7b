"""Finds the cluster of an object that knows it only by its API server, as Argo CD's may."""

from collections import defaultdict

from msgspec.structs import replace

from fleetwire_schemas.ledger import ObjectKey
from fleetwire_schemas.state import ClusterState, ResourceState, State


class _Index:
    """The keys that have each server."""

    def __init__(self) -> None:
        self.keys: defaultdict[str, set[ObjectKey]] = defaultdict(set)
        self._servers: dict[ObjectKey, tuple[str, ...]] = {}

    def put(self, key: ObjectKey, servers: tuple[str, ...]) -> None:
        for server in self._servers.pop(key, ()):
            self.keys[server].discard(key)
            if not self.keys[server]:
                del self.keys[server]
        for server in servers:
            self._servers[key] = servers
            self.keys[server].add(key)


class ApiServers:
    def __init__(self) -> None:
        self._clusters, self._objects = _Index(), _Index()

    def note(self, key: ObjectKey, state: State) -> None:
        if isinstance(state, ClusterState):
            self._clusters.put(key, state.api_servers)
        elif isinstance(state, ResourceState):
            self._objects.put(key, (state.api_server,) if state.api_server else ())

    def drop(self, key: ObjectKey) -> None:
        self._clusters.put(key, ())
        self._objects.put(key, ())

    def objects_on(self, cluster: ClusterState) -> list[str]:
        keys = self._objects.keys
        return sorted(str(key) for server in cluster.api_servers for key in keys.get(server, ()))

    def placed(self, state: ResourceState, before: State | None) -> ResourceState:
        """With its cluster. While none has the server, or several do, the last one known stands."""
        if state.api_server is None:
            return state
        names = [key.name for key in self._clusters.keys.get(state.api_server, ())]
        if len(names) == 1:
            return replace(state, cluster=names[0])
        if isinstance(before, ResourceState) and before.api_server == state.api_server:
            return replace(state, cluster=before.cluster)
        return state
