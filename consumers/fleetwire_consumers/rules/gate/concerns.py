"""Reads from a firing's events which clusters and policies it is about."""

from collections.abc import Mapping
from typing import Any

from fleetwire_consumers.rules.engine.successors import Successors, hub_of
from fleetwire_consumers.rules.templating.variables import Events
from fleetwire_consumers.storage.silences import Concern

Body = Mapping[str, Any]
Labels = Mapping[str, str]
Place = tuple[str, str]
"""A hub and a cluster. Either may be empty."""


def body_of(event: Any) -> Body:
    """An event that did not come through Kafka may have its fields at the top."""
    body = event.get("body", event) if isinstance(event, dict) else None
    return body if isinstance(body, dict) else {}


def text_in(body: Body, name: str) -> str:
    value = body.get(name)
    return value if isinstance(value, str) else ""


def labels_in(body: Body) -> Labels | None:
    """Before `clusterLabels`, only a cluster's own events and its alerts had them."""
    details = body.get("details")
    found = (
        body.get("clusterLabels"),
        None if "kind" in body else body.get("labels"),  # a resource's are its own
        details.get("labels") if isinstance(details, dict) else None,
    )
    return next((each for each in found if isinstance(each, dict)), None)


def place_of(event: Any, successors: Successors) -> Place:
    body = body_of(event)
    hub = text_in(body, "leafHubName") or hub_of(event) or ""
    return successors.of(hub), text_in(body, "clusterName")


def concerns_of(
    events: Events, successors: Successors, inventory: Mapping[Place, Labels]
) -> dict[Place, list[Concern]]:
    """By cluster, or by hub if they name none. `inventory` has the labels that events lack."""
    found: dict[Place, list[Concern]] = {}
    for event in events.values():
        body, place = body_of(event), place_of(event, successors)
        labels = labels_in(body) if place[1] else None
        concern = Concern(
            successors.aliases([place[0]]),
            (place[1], text_in(body, "clusterId")),
            inventory.get(place) if labels is None else {k: str(v) for k, v in labels.items()},
            text_in(body, "policyNamespace"),
            text_in(body, "policyName"),
        )
        found.setdefault(place, []).append(concern)
    return {place: its for place, its in found.items() if place[1]} or found
