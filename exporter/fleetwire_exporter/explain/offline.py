"""Runs the exporter's core offline, on objects from files."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

import msgspec

from fleetwire_exporter.changes import Change, Delivery, Verb, read_change
from fleetwire_exporter.diff.differ import Differ, DiffRules, Outcome
from fleetwire_exporter.explain.manifests import Sighting
from fleetwire_exporter.kinds.base import AnyKind, Clocks
from fleetwire_exporter.kinds.filters import Filters
from fleetwire_exporter.kinds.registry import built_in_kinds
from fleetwire_exporter.ledger.ledger import Ledger
from fleetwire_runtime.errors import Failure
from fleetwire_schemas.events import Event
from fleetwire_schemas.ledger import ObjectKey, decode_state
from fleetwire_schemas.state import ClusterState, InstallerState, State, cluster_named


@dataclass
class Explanation:
    states: list[dict[str, Any]] = field(default_factory=list)
    """How each object that is still there reads after its last sighting."""
    events: list[Event] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)
    """Objects of kinds that are not watched."""
    unreadable: list[str] = field(default_factory=list)


def explain(sightings: Iterable[Sighting], hub: str, kinds: Sequence[AnyKind] = ()) -> Explanation:
    kinds = kinds or built_in_kinds()
    ledger = Ledger()
    ledger.baselined = {kind.resource for kind in kinds}
    differ = Differ(hub, "explain", ledger, DiffRules())
    result, ours = Explanation(), datetime.now(UTC)
    now = Clocks(hub=ours, broker=ours)
    latest: dict[str, Change] = {}
    records: dict[str, bytes | None] = {}

    def take(outcome: Outcome) -> None:
        result.events += [each.as_event() for each in outcome.events]
        records.update(outcome.writes)

    for sighting in sightings:
        kind = _kind_of(sighting.object, kinds)
        if kind is None:
            result.skipped.append(
                f"{sighting.place}: {sighting.object['kind']} is not a kind that we watch"
            )
            continue
        change = read_change(kind, _as_json(sighting), Filters().wanted, deleted=sighting.deleted)
        unreadable = len(result.unreadable)
        for outcome in differ.digest(Delivery([change]), now):
            take(outcome)
            result.unreadable += [f"{sighting.place}: {problem}" for _, problem in outcome.refused]
        if change.verb is Verb.SEEN and len(result.unreadable) == unreadable:
            latest[change.key] = change
    for outcome in differ.settled(now, all_of_them=True):
        take(outcome)
    result.states = [
        _describe(differ, change, decode_state(record))
        for change in latest.values()
        if (record := records.get(change.key))
    ]
    return result


def _kind_of(found: dict[str, Any], kinds: Sequence[AnyKind]) -> AnyKind | None:
    first = str(found.get("apiVersion") or "").partition("/")[0].lower()
    named = (kind for kind in kinds if kind.name.lower() == found["kind"].lower())
    return next((kind for kind in named if first in ("", kind.group or kind.version)), None)


def _as_json(sighting: Sighting) -> bytes:
    try:
        return msgspec.json.encode(sighting.object)
    except (RecursionError, TypeError, UnicodeError, OverflowError) as error:
        raise Failure(f"{sighting.place} cannot be a Kubernetes object: {error}") from None


def _describe(differ: Differ, change: Change, state: State) -> dict[str, Any]:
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
