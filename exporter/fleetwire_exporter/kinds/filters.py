"""Leaves objects out at the source."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from fleetwire_exporter.kinds.base import AnyKind, Metadata
from fleetwire_runtime.selectors import Selector


@dataclass(frozen=True)
class ObjectFilter:
    """It runs here and not on the server, where leaving a selector looks like being deleted."""

    namespaces: frozenset[str] = frozenset()
    selectors: Mapping[str, Selector] = field(default_factory=dict)
    """By the label of the kind whose objects must match."""

    def wanted(self, kind: AnyKind, metadata: Metadata) -> bool:
        if self.namespaces:
            own = kind.namespaces_of(metadata)
            if own and own.isdisjoint(self.namespaces):
                return False
        selector = self.selectors.get(kind.label)
        return selector is None or selector.matches(metadata.labels or {})
