"""Kubernetes Events about the watched kinds, less those that repeat a transition of ours."""

from collections.abc import Iterable
from typing import Any

import msgspec

from fleetwire_exporter.kinds.base import (
    AnnotatedMetadata,
    AnyKind,
    Json,
    Metadata,
    Shape,
    Time,
    word,
)
from fleetwire_exporter.kinds.resources.reading import Reading, Signal
from fleetwire_exporter.kinds.resources.resource import Observed, ResourceKind
from fleetwire_exporter.kinds.resources.upgrade import SCOPE_ANNOTATION
from fleetwire_schemas.events import ObjectReference
from fleetwire_schemas.vocabulary import KNOWN_REASONS

# What controllers call the transitions that we derive, where their word is not ours.
_THEIR_WORDS = {
    "ManagedCluster": ("Failed", "ForceDetaching", "AvailableUnknown"),
    "Application": ("ResourceUpdated", "ResourceDeleted"),
    "Rollout": ("RolloutCompleted", "RolloutAborted", "RolloutResumed"),
}
_IN_CLUSTER_NAMESPACES = ("ManagedClusterAddOn", "ManifestWork")


class _Involved(Shape):
    api_version: str = ""
    kind: str = ""
    namespace: str | None = None
    name: str = ""
    uid: str = ""


class _Subject(Shape):
    involved_object: _Involved = msgspec.field(default_factory=_Involved)


class _Series(Shape):
    count: int | None = None
    last_observed_time: Time | None = None


class _Source(Shape):
    component: str | None = None


class _Event(_Subject):
    metadata: AnnotatedMetadata = msgspec.field(default_factory=AnnotatedMetadata)
    reason: str = ""
    message: str = ""
    type: str = "Normal"
    count: int | None = None
    series: _Series | None = None
    last_timestamp: Time | None = None
    event_time: Time | None = None
    reporting_component: str | None = None
    source: _Source | None = None


_subject = msgspec.json.Decoder(_Subject).decode


class KubernetesEvent(ResourceKind):
    name = "Event"
    group = ""
    version = "v1"
    plural = "events"
    expected = True

    def __init__(self, about: Iterable[AnyKind]) -> None:
        self._about = {(kind.group, kind.name.lower()): kind for kind in about}

    def reduce(self, metadata: Metadata, raw: Json) -> Observed | None:
        """Nearly all are about pods, and are dropped before they are parsed whole."""
        is_ours = self._kind_of(_subject(raw).involved_object) is not None
        return super().reduce(metadata, raw) if is_ours else None

    def read(self, found: dict[str, Any]) -> Reading | None:
        event = msgspec.convert(found, _Event)
        involved, reason = event.involved_object, _reason(event)
        kind = self._kind_of(involved)
        if kind is None or not reason or _is_derived(kind, reason, event):
            return None
        series = event.series or _Series()
        count = series.count or event.count or 1
        at = series.last_observed_time or event.last_timestamp or event.event_time
        return Reading(
            status=reason,
            message=event.message,
            since=at,
            cluster=_cluster(kind, involved),
            fields={
                "regarding": f"{kind.name}/{involved.name}",
                "count": count,
                "reportingController": event.reporting_component
                or (event.source or _Source()).component,
            },
            signals=[Signal(reason, event.message, at, str(count), event.type == "Warning")],
            about=ObjectReference(
                api_version=word(involved.api_version),
                kind=kind.name,
                namespace=word(involved.namespace or "") or None,
                name=word(involved.name),
                uid=word(involved.uid),
            ),
        )

    def _kind_of(self, involved: _Involved) -> AnyKind | None:
        return self._about.get((involved.api_version.rpartition("/")[0], involved.kind.lower()))


def _reason(event: _Event) -> str:
    """An upgrade uses the same reasons for itself, its batches and its clusters."""
    scope = (event.metadata.annotations or {}).get(SCOPE_ANNOTATION)
    if scope in ("batch", "cluster"):
        return event.reason.replace("Cgu", f"Cgu{scope.capitalize()}", 1)
    return event.reason


def _is_derived(kind: AnyKind, reason: str, event: _Event) -> bool:
    own = kind.reasons if isinstance(kind, ResourceKind) else ()
    failed_sync = reason == "OperationCompleted" and event.type == "Warning"
    return failed_sync or reason in (*KNOWN_REASONS, *own, *_THEIR_WORDS.get(kind.name, ()))


def _cluster(kind: AnyKind, involved: _Involved) -> str | None:
    if kind.is_companion:
        return involved.namespace
    if kind.is_cluster_part and kind.named_after_cluster:
        return involved.name
    return involved.namespace if kind.name in _IN_CLUSTER_NAMESPACES else None
