"""ManifestWork: resources sent to one cluster, and what it reports back. Never their content."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import msgspec

from fleetwire_exporter.kinds.base import Conditions, RawCondition, Shape
from fleetwire_exporter.kinds.resources.reading import Reading, Signal
from fleetwire_exporter.kinds.resources.resource import ResourceKind
from fleetwire_exporter.kinds.resources.values import clean_fields
from fleetwire_schemas.vocabulary import ResourceReason as Reason

# The worst news first: it gives the status and the health.
_MEANINGS = (
    ("Applied", "False", Reason.WORK_APPLY_FAILED, False),
    ("Degraded", "True", Reason.WORK_DEGRADED, False),
    ("Available", "False", Reason.WORK_UNAVAILABLE, False),
    ("Complete", "True", Reason.WORK_COMPLETE, True),
    ("Available", "True", Reason.WORK_AVAILABLE, True),
    ("Applied", "True", Reason.WORK_APPLIED, None),
)
_LIFE = ("Applied", "Available", "Degraded", "Complete")


class _Condition(RawCondition):
    observed_generation: int | None = None


class _Value(Shape):
    name: str = ""
    field_value: dict[str, Any] = msgspec.field(default_factory=dict)


class _Feedback(Shape):
    values: list[_Value] | None = None


class _Identity(Shape):
    kind: str = ""
    namespace: str = ""
    name: str = ""


class _Manifest(Shape):
    resource_meta: _Identity = msgspec.field(default_factory=_Identity)
    conditions: list[RawCondition] | None = None
    status_feedback: _Feedback | None = None


class _Resources(Shape):
    manifests: list[_Manifest] | None = None


class _Status(Shape):
    conditions: list[_Condition] | None = None
    resource_status: _Resources | None = None


class _Metadata(Shape):
    name: str
    namespace: str | None = None
    generation: int = 0


class _Object(Shape):
    metadata: _Metadata
    status: _Status | None = None


class ManifestWork(ResourceKind):
    name = "ManifestWork"
    group = "work.open-cluster-management.io"
    version = "v1"
    plural = "manifestworks"
    page_objects = 50

    def read(self, found: dict[str, Any]) -> Reading:
        work = msgspec.convert(found, _Object)
        status = work.status or _Status()
        conditions = Conditions(status.conditions)
        holding = [each for each in _MEANINGS if conditions[each[0]].status == each[1]]
        resources = dict(_resources(status))
        applied = next((each for each in status.conditions or () if each.type == "Applied"), None)
        behind = 0 < ((applied and applied.observed_generation) or 0) < work.metadata.generation
        signals = [
            Signal(
                reason,
                conditions[name].message or "",
                conditions[name].last_transition_time,
                warning=healthy is False,
            )
            for name, _, reason, healthy in sorted(holding, key=lambda each: _LIFE.index(each[0]))
        ]
        if feedback := {
            name: each["feedback"] for name, each in resources.items() if "feedback" in each
        }:
            key = msgspec.json.encode(feedback, order="sorted").decode()
            message = f"New feedback from {work.metadata.name}"
            signals.append(Signal(Reason.WORK_FEEDBACK_CHANGED, message, key=key))
        word, healthy, telling = "Updating" if behind else "Pending", None, RawCondition()
        if holding and not behind:
            name, _, reason, healthy = holding[0]
            word, telling = reason.removeprefix("Work"), conditions[name]
        return Reading(
            status=word,
            healthy=healthy,
            message=(telling.message or "") if healthy is False else "",
            since=telling.last_transition_time,
            cluster=work.metadata.namespace,
            fields={name.lower(): _truth(conditions[name]) for name in _LIFE[:3]}
            | {"resources": resources or None},
            signals=signals,
        )


def _truth(condition: RawCondition) -> bool | None:
    return None if condition.status == "Unknown" else condition.true


def _resources(status: _Status) -> Iterator[tuple[str, dict[str, Any]]]:
    """Only those with something to say: a hub has tens of thousands that are simply there."""
    for manifest in (status.resource_status or _Resources()).manifests or ():
        identity, conditions = manifest.resource_meta, Conditions(manifest.conditions)
        news: dict[str, Any] = {
            name.lower(): False for name in _LIFE[:2] if conditions[name].status == "False"
        }
        if values := (manifest.status_feedback or _Feedback()).values:
            news["feedback"] = clean_fields({each.name: _plain(each) for each in values})
        if news:
            yield "/".join(filter(None, (identity.kind, identity.namespace, identity.name))), news


def _plain(value: _Value) -> Any:
    held = value.field_value
    with suppress(KeyError, TypeError, msgspec.DecodeError):
        return msgspec.json.decode(held["jsonRaw"])
    return next((held[name] for name in ("integer", "string", "boolean") if name in held), None)
