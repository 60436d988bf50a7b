"""PlacementDecision: up to 100 of the clusters that a placement has chosen."""

from typing import Any

import msgspec

from fleetwire_exporter.kinds.base import Metadata, Shape
from fleetwire_exporter.kinds.resources.reading import Member, Reading
from fleetwire_exporter.kinds.resources.sliced import SlicedKind
from fleetwire_exporter.kinds.transitions import ResourceTransition
from fleetwire_schemas.state import ResourceState
from fleetwire_schemas.vocabulary import ResourceReason

_PLACEMENT_LABEL = "cluster.open-cluster-management.io/placement"


class _Decision(Shape):
    cluster_name: str = ""


class _Status(Shape):
    decisions: list[_Decision] | None = None


class _Object(Shape):
    metadata: Metadata
    status: _Status | None = None


class PlacementDecision(SlicedKind):
    name = "PlacementDecision"
    group = "cluster.open-cluster-management.io"
    version = "v1beta1"
    plural = "placementdecisions"
    member_added = ResourceReason.PLACEMENT_CLUSTER_ADDED
    member_removed = ResourceReason.PLACEMENT_CLUSTER_REMOVED

    def read(self, found: dict[str, Any]) -> Reading:
        decision = msgspec.convert(found, _Object)
        chosen = [each.cluster_name for each in (decision.status or _Status()).decisions or ()]
        labels = decision.metadata.labels or {}
        return Reading(
            status="Decided" if chosen else "Empty",
            fields={"placement": labels.get(_PLACEMENT_LABEL) or decision.metadata.name},
            members=dict.fromkeys(filter(None, chosen), Member("Selected")),
        )

    def set_of(self, name: str, state: ResourceState) -> str:
        return str(state.fields.get("placement", name))

    def message_for_set(self, transition: ResourceTransition) -> str:
        placement = (transition.current or transition.previous or {}).get("placement")
        verb = "no longer selects" if transition.current is None else "now selects"
        return f"The placement {placement} {verb} {transition.member}"
