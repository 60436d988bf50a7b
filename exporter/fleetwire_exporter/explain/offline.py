"""Runs the exporter's core offline, on objects from files."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

import msgspec

from fleetwire_exporter.changes import ChangeSet, ChangeType, ObservedChange, read_change
from fleetwire_exporter.diff.differ import Differ, DiffRules
from fleetwire_exporter.diff.result import DiffResult
from fleetwire_exporter.explain.manifests import LoadedManifest
from fleetwire_exporter.kinds.base import AnyKind, Instant
from fleetwire_exporter.kinds.filters import ObjectFilter
from fleetwire_exporter.kinds.registry import built_in_kinds
from fleetwire_exporter.ledger.ledger import Ledger
from fleetwire_runtime.errors import Failure
from fleetwire_schemas.events import Event
from fleetwire_schemas.ledger import ObjectKey, decode_state
from fleetwire_schemas.state import ClusterState, InstallerState, State, cluster_named


@dataclass
class Explanation:
    states: list[dict[str, Any]] = field(default_factory=list)
    """How each object that is still there reads after its last manifest."""
    events: list[Event] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)
    """Objects of kinds that are not watched."""
    unreadable: list[str] = field(default_factory=list)


def explain(
    manifests: Iterable[LoadedManifest], hub: str, kinds: Sequence[AnyKind] = ()
) -> Explanation:
    kinds = kinds or built_in_kinds()
    found = [(each, _kind_of(each.object, kinds)) for each in manifests]
    # Only these are read, so an object that is alone tells all that it shows.
    given = tuple(dict.fromkeys(kind for _, kind in found if kind))
    ledger = Ledger()
    ledger.baselined = {kind.resource for kind in kinds}
    differ = Differ(hub, "explain", ledger, DiffRules(given))
    explanation, ours = Explanation(), datetime.now(UTC)
    now = Instant(hub=ours, broker=ours)
    latest: dict[str, ObservedChange] = {}
    records: dict[str, bytes | None] = {}

    def take(result: DiffResult) -> None:
        explanation.events += [each.as_event() for each in result.events]
        records.update(result.writes)

    for manifest, kind in found:
        if kind is None:
            explanation.skipped.append(
                f"{manifest.place}: {manifest.object['kind']} is not a kind that we watch"
            )
            continue
        change = read_change(
            kind, _as_json(manifest), ObjectFilter().wanted, deleted=manifest.deleted
        )
        unreadable = len(explanation.unreadable)
        for result in differ.diff(ChangeSet([change]), now):
            take(result)
            explanation.unreadable += [
                f"{manifest.place}: {problem}" for _, problem in result.refused
            ]
        if change.type is ChangeType.SEEN and len(explanation.unreadable) == unreadable:
            latest[change.key] = change
    for result in differ.settled(now, all_of_them=True):
        take(result)
    explanation.states = [
        _describe(differ, change, decode_state(record))
        for change in latest.values()
        if (record := records.get(change.key))
    ]
    return explanation


def _kind_of(found: dict[str, Any], kinds: Sequence[AnyKind]) -> AnyKind | None:
    first = str(found.get("apiVersion") or "").partition("/")[0].lower()
    named = (kind for kind in kinds if kind.name.lower() == found["kind"].lower())
    return next((kind for kind in named if first in ("", kind.group or kind.version)), None)


def _as_json(manifest: LoadedManifest) -> bytes:
    try:
        return msgspec.json.encode(manifest.object)
    except (RecursionError, TypeError, UnicodeError, OverflowError) as error:
        raise Failure(f"{manifest.place} cannot be a Kubernetes object: {error}") from None


def _describe(differ: Differ, change: ObservedChange, state: State) -> dict[str, Any]:
    key = ObjectKey.parse(change.key)
    described: dict[str, Any] = {
        "apiVersion": change.kind.api_version,
        "kind": change.kind.name,
        "namespace": key.namespace or None,
        "name": key.name,
    }
    if isinstance(state, ClusterState | InstallerState):
        cluster = differ.joins.cluster_of(key.name, state)
        described |= {
            "cluster": cluster_named(key.name, state),
            "phase": cluster.phase,
            "since": cluster.since,
            "clusterId": cluster.cluster_id or None,
            "cloud": cluster.cloud,
            "region": cluster.region,
            "version": cluster.version,
            "labels": state.labels,
        }
    described |= change.kind.describe(change.observed, state) | {"uid": change.uid or None}
    plain: dict[str, Any] = msgspec.to_builtins(described)
    return plain
