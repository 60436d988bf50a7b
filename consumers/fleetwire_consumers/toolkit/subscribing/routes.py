"""Which events a handler gets."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Any

from fleetwire_runtime.errors import UsageError
from fleetwire_runtime.selectors import Selector
from fleetwire_schemas.events import Event, EventBody

Kind = str | type[EventBody]
"""A reason or a policy transition, or a body's class."""


@dataclass(frozen=True, slots=True)
class RouteFilter:
    """Every part must hold. One that is empty holds for all."""

    types: tuple[type[EventBody], ...]
    reasons: frozenset[str]
    hubs: frozenset[str]
    labels: Selector
    where: Callable[[Event], object] | None

    def takes(self, event: Event) -> bool:
        return (
            (not self.types or isinstance(event.body, self.types))
            and has_reason(event, self.reasons)
            and (not self.hubs or event.hub in self.hubs)
            and self.labels.matches(_labels_of(event.body))
            and (self.where is None or bool(self.where(event)))
        )


@dataclass(frozen=True, slots=True, eq=False)
class HandlerRoute:
    filter: RouteFilter
    handler: Callable[[Any], object]
    batch_size: int | None
    """None for a handler of single events."""


def filter_of(
    kinds: Collection[Kind],
    hubs: str | Collection[str] | None,
    labels: str,
    where: Callable[[Event], object] | None,
) -> RouteFilter:
    types = tuple(kind for kind in kinds if isinstance(kind, type) and issubclass(kind, EventBody))
    reasons = [kind.lower() for kind in kinds if isinstance(kind, str)]
    if len(types) + len(reasons) < len(kinds):
        raise UsageError('name reasons or classes of events, as in @handlers.on("Imported")')
    try:
        selector = Selector.parse(labels)
    except ValueError as error:
        raise UsageError(f"labels: {error}") from None
    return RouteFilter(types, frozenset(reasons), frozenset(as_set(hubs)), selector, where)


def has_reason(event: Event, lower_case: Collection[str]) -> bool:
    """Whether its reason or policy transition is one of these. With none, any will do."""
    words = (event.reason, event.transition or "")
    return not lower_case or any(word.lower() in lower_case for word in words)


def as_set(names: str | Collection[str] | None) -> set[str]:
    return {names} if isinstance(names, str) else set(names or ())


def _labels_of(body: EventBody) -> dict[str, str]:
    """The cluster's, where the event has them; else the object's own."""
    return getattr(body, "cluster_labels", None) or getattr(body, "labels", None) or {}
