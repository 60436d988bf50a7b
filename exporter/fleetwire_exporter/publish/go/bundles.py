"""What a manager must be told for its tables to equal our ledger. No I/O."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

import msgspec

from fleetwire_exporter.diff.joins import Joins
from fleetwire_exporter.ledger.ledger import Write
from fleetwire_exporter.publish.go import objects
from fleetwire_exporter.publish.go.framing import Framer, in_portions
from fleetwire_schemas.cloudevent import Malformed, Message
from fleetwire_schemas.cluster import join_cluster
from fleetwire_schemas.go import wire
from fleetwire_schemas.go.objects import POLICY_RESOURCE
from fleetwire_schemas.ids import as_uuid
from fleetwire_schemas.ledger import NewerFormat, ObjectKey, decode_state
from fleetwire_schemas.state import (
    ClusterState,
    InstallerState,
    PolicyState,
    ReplicaState,
    State,
    cluster_named,
)
from fleetwire_schemas.vocabulary import Compliance

Objects = Mapping[wire.BundleEntry, bytes]


class _Replica(NamedTuple):
    root: tuple[str, str]
    cluster: str
    verdict: Compliance


class Edit(NamedTuple):
    """Of a root policy, which the hub then brings to each of `clusters`."""

    namespace: str
    name: str
    state: PolicyState
    clusters: list[str]


class ManagerView:
    """The ledger, as the objects and lists that a Go manager takes."""

    def __init__(self, hub: str) -> None:
        self.changed: set[str] = set()
        """The types that writes have touched. The caller clears it."""
        self._hub = hub
        self._joins = Joins()
        self._parts: dict[ObjectKey, State] = {}
        self._roots: dict[tuple[str, str], PolicyState] = {}
        self._replicas: dict[str, _Replica] = {}

    def take(self, writes: Iterable[Write]) -> None:
        for text, value in writes:
            try:
                self._take(text, ObjectKey.parse(text), decode_state(value) if value else None)
            except (Malformed, NewerFormat):
                continue  # which the session drops, or refuses to start on

    def edits(self, writes: Iterable[Write]) -> list[Edit]:
        """Among writes that are not taken yet."""
        edits = {}
        for text, value in writes:
            if not (value and text.startswith(POLICY_RESOURCE)):
                continue
            key = ObjectKey.parse(text)
            if old := self._roots.get(key[1:]):
                new = decode_state(value)
                if isinstance(new, PolicyState) and _is_edited(old, new):
                    edits[key[1:]] = Edit(key.namespace, key.name, new, [])
        for replica in self._replicas.values() if edits else ():
            if replica.root in edits:
                edits[replica.root].clusters.append(replica.cluster)
        return [edit for edit in edits.values() if edit.clusters]

    def clusters(self) -> Objects:
        """One with no id of its own, or with another's, gets an entry with none."""
        found, taken = {}, {""}
        for name in sorted({cluster_named(key.name, it) for key, it in self._parts.items()}):
            managed = self._joins.managed.get(name)
            claim = as_uuid(managed.cluster_id) if managed and managed.cluster_id else ""
            claim = "" if claim in taken else claim
            taken.add(claim)
            cluster = join_cluster(managed, self._joins.installer(name))
            whole = objects.managed_cluster(self._hub, name, cluster, managed, claim)
            found[wire.BundleEntry(claim, "", name)] = msgspec.json.encode(whole)
        return found

    def policies(self) -> Objects:
        return {
            wire.BundleEntry(as_uuid(state.uid), *root): msgspec.json.encode(
                objects.policy(*root, state)
            )
            for root, state in sorted(self._roots.items())
        }

    def verdicts(self) -> dict[str, dict[str, Compliance]]:
        by_root: defaultdict[tuple[str, str], dict[str, Compliance]] = defaultdict(dict)
        for root, cluster, verdict in self._replicas.values():
            by_root[root][cluster] = verdict
        roots = self._roots
        return {as_uuid(roots[it].uid): by_root[it] for it in sorted(by_root) if it in roots}

    def _take(self, text: str, key: ObjectKey, state: State | None) -> None:
        if old := self._parts.pop(key, None):
            self._joins.drop(key, old)
            self.changed.add(wire.CLUSTERS)
        if key.resource.startswith("Policy."):
            if self._roots.pop(key[1:], None):
                self.changed.add(wire.POLICIES)
            self._replicas.pop(text, None)
            self.changed.add(wire.COMPLIANCE)
        match state:
            case ClusterState() | InstallerState():
                self._parts[key] = state
                self._joins.note(key, state)
                self.changed.add(wire.CLUSTERS)
            case PolicyState():
                self._roots[key[1:]] = state
                self.changed.add(wire.POLICIES)
            case ReplicaState():
                root = state.policy_namespace, state.policy_name
                self._replicas[text] = _Replica(root, state.cluster, state.compliance)


def _is_edited(old: PolicyState, new: PolicyState) -> bool:
    """A root that an earlier release stored has no details, and is taken to be the same."""
    if old.uid != new.uid or old.disabled or not (old.details and new.details):
        return False
    return old.details.digest != new.details.digest


def bundles(
    framer: Framer, kind: str, told: Objects, now: Objects, *, resync: bool
) -> Iterator[Message]:
    """Deletes go last, so that a cluster whose id changes is never missing in between."""

    def send(bundle: wire.Bundle) -> Iterator[Message]:
        return framer.change(
            kind, msgspec.json.encode(bundle), extversion=f"0.{framer.next_value()}"
        )

    news = [entry for entry in now if resync or told.get(entry) != now[entry]]
    for portion in in_portions(now[entry] for entry in news if entry.id):
        yield from send(wire.Bundle(resync=portion) if resync else wire.Bundle(update=portion))
    for portion in in_portions(now[entry] for entry in news if not entry.id):
        yield from send(wire.Bundle(unclaimed=portion))
    ids, names = {entry.id for entry in now}, {entry.name for entry in now}
    gone = [it for it in told if (it.id not in ids if it.id else it.name not in names)]
    if gone:  # in a resync too: an empty list of all that exists would delete nothing
        yield from send(wire.Bundle(delete=gone))
    if resync and now:
        claimed, unclaimed = ([it for it in now if bool(it.id) is has] for has in (True, False))
        yield from send(
            wire.Bundle(resync_metadata=claimed or None, unclaimed_metadata=unclaimed or None)
        )


class ComplianceLists:
    def __init__(self, framer: Framer) -> None:
        self._framer = framer
        self._told: dict[str, dict[str, Compliance]] = {}
        self._listed = 0

    def messages(self, now: dict[str, dict[str, Compliance]], *, resync: bool) -> Iterator[Message]:
        """A full list is always followed by a complete one, which replaces any that still waits."""
        told, self._told = self._told, now
        if now == told and not resync:
            return
        value = self._framer.next_value()
        version = f"0.{value}"
        pairs_differ = now.keys() != told.keys() or any(
            now[it].keys() != told[it].keys() for it in now
        )
        if resync or pairs_differ:
            self._listed = value
            yield from self._framer.whole(
                wire.COMPLIANCE, _list(now, full=True), extversion=version
            )
        yield from self._framer.whole(
            wire.COMPLETE_COMPLIANCE,
            _list(now, full=False),
            extversion=version,
            extdependencyversion=f"1.{self._listed}",
        )


def _list(verdicts: Mapping[str, Mapping[str, Compliance]], *, full: bool) -> bytes:
    policies = []
    for policy_id, clusters in verdicts.items():
        having: dict[Compliance, list[str]] = {verdict: [] for verdict in Compliance}
        for cluster in sorted(clusters):
            having[clusters[cluster]].append(cluster)
        if full or len(having[Compliance.COMPLIANT]) < len(clusters):
            each = wire.PolicyVerdicts(
                policy_id,
                having[Compliance.COMPLIANT] if full else None,
                having[Compliance.NON_COMPLIANT],
                having[Compliance.UNKNOWN],
                having[Compliance.PENDING],
            )
            policies.append(each)
    return msgspec.json.encode(policies)
