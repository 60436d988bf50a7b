"""Reduces clusters and root policies to a little more, which only a Go manager has a use for."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from hashlib import blake2b
from typing import Any

import msgspec

from fleetwire_exporter.kinds import MANAGED_CLUSTER, POLICY
from fleetwire_exporter.kinds.base import (
    AnnotatedMetadata,
    AnyKind,
    Json,
    Metadata,
    Shape,
    kept_labels,
)
from fleetwire_exporter.kinds.clusters.managed_cluster import ManagedCluster
from fleetwire_exporter.kinds.messages import clean_message
from fleetwire_exporter.kinds.policies.compliance import Replica
from fleetwire_exporter.kinds.policies.edits import Root
from fleetwire_exporter.kinds.policies.policy import Policy
from fleetwire_schemas.go.objects import DESCRIPTION, POLICY_PREFIX, QUERIED_ANNOTATIONS
from fleetwire_schemas.state import ClusterState, PolicyDetails


class _Cluster(Shape):
    metadata: AnnotatedMetadata


class _Root(_Cluster):
    spec: dict[str, Any] | None = None


class _AnnotatedCluster(ManagedCluster):
    def reduce(self, metadata: Metadata, raw: Json) -> ClusterState:
        given = msgspec.json.decode(raw, type=_Cluster).metadata.annotations or {}
        kept = {name: clean_message(given[name]) for name in QUERIED_ANNOTATIONS if name in given}
        return msgspec.structs.replace(super().reduce(metadata, raw), annotations=kept or None)


class _DetailedPolicy(Policy):
    def reduce(self, metadata: Metadata, raw: Json) -> Root | Replica | None:
        reduced = super().reduce(metadata, raw)
        if not isinstance(reduced, Root):
            return reduced
        state = msgspec.structs.replace(reduced.state, details=_details(metadata, raw))
        return replace(reduced, state=state)


def for_a_manager(kinds: Iterable[AnyKind]) -> tuple[AnyKind, ...]:
    fuller: dict[AnyKind, AnyKind] = {
        MANAGED_CLUSTER: _AnnotatedCluster(),
        POLICY: _DetailedPolicy(),
    }
    return tuple(fuller.get(kind, kind) for kind in kinds)


def _details(metadata: Metadata, raw: Json) -> PolicyDetails:
    root = msgspec.json.decode(raw, type=_Root)
    spec, annotations = root.spec or {}, root.metadata.annotations or {}
    copied = [spec, _copied(spec, metadata.labels or {}), _copied(spec, annotations)]
    return PolicyDetails(
        digest=blake2b(msgspec.json.encode(copied, order="sorted"), digest_size=8).hexdigest(),
        description=clean_message(annotations.get(DESCRIPTION, "")),
        labels=kept_labels(metadata),
    )


def _copied(spec: Mapping[str, Any], entries: Mapping[str, str]) -> dict[str, str]:
    """The labels or annotations that the propagator gives a replica."""
    prefix = POLICY_PREFIX if spec.get("copyPolicyMetadata") is False else ""
    return {name: text for name, text in entries.items() if name.startswith(prefix)}
