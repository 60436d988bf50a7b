"""Follows one agent's bundles and compliance lists, and gives our state records. No I/O."""

from collections.abc import Callable, Iterable, Mapping
from datetime import datetime
from zlib import crc32

import msgspec

from fleetwire_consumers.toolkit.go.reading import AgentMessage
from fleetwire_schemas.go import objects, wire
from fleetwire_schemas.go.objects import CLUSTER_RESOURCE, POLICY_RESOURCE, Reduced
from fleetwire_schemas.state import ReplicaState, State
from fleetwire_schemas.vocabulary import Compliance

TYPES = (wire.CLUSTERS, wire.POLICIES, wire.COMPLIANCE, wire.COMPLETE_COMPLIANCE)

Verdicts = dict[str, dict[str, Compliance]]
"""By the policy's id, then by the cluster's name."""


class Stamp(msgspec.Struct, array_like=True):
    version: wire.Version
    time: datetime
    digest: int

    def is_behind(self, last: "Stamp") -> bool:
        """Both must say so: versions start again with the agent, and clocks can step back."""
        if (self.version, self.time) == (last.version, last.time):
            return self.digest == last.digest
        return self.version <= last.version and self.time <= last.time


class Waiting(msgspec.Struct):
    """A complete-compliance message that came before the list that it depends on."""

    dependency: int
    exceptions: Verdicts
    time: datetime


class MirrorState(msgspec.Struct):
    """It is stored, so a field may be added with a default but never renamed."""

    clusters: dict[str, str] = {}
    """Ids by `namespace/name`, as in `policies`."""
    policies: dict[str, str] = {}
    verdicts: Verdicts = {}
    listed: int | None = None
    """The value of the version of the last full compliance list."""
    waiting: Waiting | None = None
    handled: dict[str, Stamp] = {}


class Mirror:
    def __init__(self, kept: MirrorState) -> None:
        self.kept = kept
        self.writes: dict[str, State | None] = {}

    def take(self, message: AgentMessage) -> None:
        """Raises `Malformed` before it changes anything."""
        kept, data = self.kept, message.record.value
        stamp = Stamp(message.version(), message.time, crc32(data or b""))
        if (last := kept.handled.get(message.type)) and stamp.is_behind(last):
            return
        if message.type == wire.CLUSTERS:
            self._take_objects(CLUSTER_RESOURCE, kept.clusters, data, objects.reduce_cluster)
        elif message.type == wire.POLICIES:
            before = dict(kept.policies)
            self._take_objects(POLICY_RESOURCE, kept.policies, data, objects.reduce_policy)
            self._follow_policies(before)
        elif message.type == wire.COMPLIANCE:
            self._set_verdicts(_verdicts(data), message.time)
            kept.listed = stamp.version.value
        else:
            dependency = message.version("extdependencyversion").value
            kept.waiting = Waiting(dependency, _verdicts(data), message.time)
        kept.handled[message.type] = stamp
        if kept.waiting and kept.waiting.dependency == kept.listed:
            self._complete(kept.waiting)

    def _take_objects(
        self,
        resource: str,
        ids: dict[str, str],
        data: bytes | None,
        reduce: Callable[[msgspec.Raw], Reduced],
    ) -> None:
        def drop(names: Iterable[str]) -> None:
            for name in list(names):
                del ids[name]
                self.writes[f"{resource}/{name}"] = None

        if is_everything := (data or b"").lstrip().startswith(b"["):  # up to release 1.5
            bundle = wire.Bundle(resync=wire.decode(data, list[msgspec.Raw]))
        else:
            bundle = wire.decode(data, wire.Bundle)
        resynced = [reduce(raw) for raw in bundle.resync or ()]
        arrays = (bundle.create, bundle.update, bundle.unclaimed)
        updated = [reduce(raw) for array in arrays for raw in array or ()]
        reduced = resynced + updated
        # A delete takes an earlier update out of its bundle, so one that is there came after it.
        # A resync may list an object that is being deleted, so it must show a new id.
        made_again = {_name(entry) for entry, _ in updated}
        made_again |= {_name(it) for it, _ in resynced if ids.get(_name(it), it.id) != it.id}
        for entry, state in reduced:
            ids[_name(entry)] = entry.id
            self.writes[f"{resource}/{_name(entry)}"] = state
        # An id is the identity: an object that comes under a new name leaves its old one.
        owners = {entry.id: _name(entry) for entry, _ in reduced if entry.id}
        drop(name for name, its_id in ids.items() if owners.get(its_id, name) != name)
        drop(_among(ids, bundle.delete or []) - made_again)
        listed = [*(bundle.resync_metadata or ()), *(bundle.unclaimed_metadata or ())]
        if listed or is_everything:
            drop(ids.keys() - _among(ids, listed or [entry for entry, _ in reduced]))

    def _follow_policies(self, before: Mapping[str, str]) -> None:
        """Verdicts are shown while their policy is known, whichever of the two came first."""
        verdicts, after = self.kept.verdicts, self.kept.policies
        for name, policy_id in before.items() - after.items():
            self._show(name, dict.fromkeys(verdicts.get(policy_id, ())), None)
        for name, policy_id in after.items() - before.items():
            self._show(name, verdicts.get(policy_id, {}), None)

    def _complete(self, waiting: Waiting) -> None:
        """It adds and deletes nothing. What it leaves out is compliant."""
        verdicts = {}
        for policy_id, clusters in self.kept.verdicts.items():
            exceptions = waiting.exceptions.get(policy_id, {})
            verdicts[policy_id] = {n: exceptions.get(n, Compliance.COMPLIANT) for n in clusters}
        self._set_verdicts(verdicts, waiting.time)
        self.kept.waiting = None

    def _set_verdicts(self, verdicts: Verdicts, time: datetime) -> None:
        for name, policy_id in self.kept.policies.items():
            old, new = self.kept.verdicts.get(policy_id, {}), verdicts.get(policy_id, {})
            if old != new:
                self._show(name, dict.fromkeys(old.keys() - new.keys()), None)
                self._show(name, dict(new.items() - old.items()), time)
        self.kept.verdicts = verdicts

    def _show(
        self, policy: str, verdicts: Mapping[str, Compliance | None], since: datetime | None
    ) -> None:
        namespace, _, name = policy.partition("/")
        for cluster, verdict in verdicts.items():
            key = f"{POLICY_RESOURCE}/{cluster}/{namespace}.{name}"
            if verdict is None:
                self.writes[key] = None
            else:
                self.writes[key] = ReplicaState(
                    uid="",
                    cluster=cluster,
                    policy_namespace=namespace,
                    policy_name=name,
                    compliance=verdict,
                    since=since,
                )


def _name(entry: wire.BundleEntry) -> str:
    return f"{entry.ns}/{entry.name}"


def _among(ids: Mapping[str, str], entries: list[wire.BundleEntry]) -> set[str]:
    """An entry goes by its id, or else by its name."""
    by_id = {entry.id for entry in entries if entry.id}
    by_name = {_name(entry) for entry in entries if not entry.id}
    return {name for name, its_id in ids.items() if its_id in by_id or name in by_name}


def _verdicts(data: bytes | None) -> Verdicts:
    policies = [] if data == b"null" else wire.decode(data, list[wire.PolicyVerdicts])
    return {
        each.policy_id: {cluster: verdict for cluster, verdict in each if objects.is_name(cluster)}
        for each in policies
    }
