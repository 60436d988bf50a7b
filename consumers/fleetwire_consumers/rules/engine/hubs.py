"""Reads from a condition which hubs' events can settle a deadline."""

from collections.abc import Callable, Sequence

from fleetwire_consumers.rules.conditions.entries import ConditionEntry
from fleetwire_consumers.rules.engine.match import hub_named_in
from fleetwire_consumers.rules.engine.memory import Item
from fleetwire_consumers.rules.engine.successors import HUB_FIELDS

_BELONG_TO_ONE_HUB = (*HUB_FIELDS, ("body", "object", "uid"), ("body", "policyId"))


def hubs_that_settle(
    entries: Sequence[ConditionEntry], *, first: int
) -> Callable[[Item], frozenset[str] | None]:
    """For a deadline that awaits the entries from `first` on. None means any hub.

    A cluster's name or id does not narrow it: a cluster that moves goes on under another hub.
    """
    tied = _tied_to_the_opener(entries) if first else set()
    named: set[str] = set()
    for slot, entry in enumerate(entries):
        if slot >= first and slot not in tied:
            hubs = next(filter(None, map(entry.needs.values.get, HUB_FIELDS)), None)
            if hubs is None:
                return lambda _: None
            named.update(map(str, hubs))

    def of(opener: Item) -> frozenset[str] | None:
        if len(tied) < 2:
            return frozenset(named) or None
        own = {
            each
            for each in (opener.hub, hub_named_in(opener.data))
            if each and isinstance(each, str)
        }
        return frozenset(named | own) if own else None

    return of


def _tied_to_the_opener(entries: Sequence[ConditionEntry]) -> set[int]:
    """The entries whose events must come from the same hub as the first one's."""
    links = [
        {left.slot, right.slot}
        for entry in entries
        for left, right in entry.links
        if (left.steps in HUB_FIELDS and right.steps in HUB_FIELDS)
        or (left.steps == right.steps and left.steps in _BELONG_TO_ONE_HUB)
    ]
    tied = {0}
    for _ in entries:
        tied.update(*(link for link in links if link & tied))
    return tied
