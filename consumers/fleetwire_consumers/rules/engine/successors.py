"""Hubs that have taken others' places, and how a rule that remembers sees their events."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from fleetwire_consumers.rules.conditions.compiler import Test
from fleetwire_consumers.rules.conditions.entries import ConditionEntry, IndexKeys
from fleetwire_consumers.rules.conditions.tree import paths_in
from fleetwire_consumers.rules.conditions.values import getter
from fleetwire_consumers.rules.rulebook.model import Rule
from fleetwire_consumers.rules.rulebook.sources.filters import Event

HUB_FIELDS = (("body", "leafHubName"), ("meta", "headers", "ce_source"))

_IN_THE_BODY, _IN_A_HEADER = map(getter, HUB_FIELDS)
_FORMER_HUBS = getter(("meta", "former_hubs"))
_ALERT = getter(("body", "alert"))
_CLUSTER = getter(("body", "clusterName"))


class Successors:
    def __init__(self, by_hub: Mapping[str, str] | None = None) -> None:
        """By each hub that was replaced, the one that has its place today."""
        self.by_hub = dict(by_hub or {})
        self._aliases: dict[str, set[str]] = {}
        for old, new in self.by_hub.items():
            self._aliases[old] = self._aliases.setdefault(new, {new})
            self._aliases[old].add(old)

    def __bool__(self) -> bool:
        return bool(self.by_hub)

    def of(self, hub: str) -> str:
        return self.by_hub.get(hub, hub)

    def aliases(self, hubs: Iterable[Any]) -> frozenset[str]:
        """These hubs, with all that have held the place of one of them."""
        return frozenset(name for hub in hubs for name in self._aliases.get(hub, (hub,)))

    def follow(self, event: Event) -> Event:
        """As the hub that has its sender's place would send it. The same object, if it is that."""
        if not self.by_hub or not (hub := hub_of(event)) or _is_about_the_hub(event):
            return event
        return renamed(event, self.of([*_former_hubs(event), hub][0]))

    def under_aliases(self, event: Event) -> dict[str, Event]:
        """As each other hub that has held the same place would send it."""
        if not self.by_hub or not (hub := hub_of(event)) or _is_about_the_hub(event):
            return {}
        return {name: renamed(event, name) for name in sorted(self.aliases([hub]) - {hub})}

    def adapt(self, rule: Rule) -> Rule:
        """So that what a condition says of a hub's name loses no event to the change of name."""
        if not self.by_hub or (rule.kind == "any" and not rule.throttle):
            return rule
        entries = [
            self._adapt(entry, closes=slot > 0 and rule.kind == "not_all")
            for slot, entry in enumerate(rule.entries)
        ]
        return replace(rule, entries=tuple(entries))

    def _adapt(self, entry: ConditionEntry, *, closes: bool) -> ConditionEntry:
        read = {path.steps[0 if path.is_own else 1 :] for path in paths_in(entry.tree)}
        if read.isdisjoint(HUB_FIELDS):
            return entry
        values, literals = entry.needs
        any_alias = closes and entry.joins and not values.keys().isdisjoint(HUB_FIELDS)

        def fits(event: Event) -> bool:
            forms = [event, self.follow(event), *(renamed(event, h) for h in _former_hubs(event))]
            forms += self.under_aliases(event).values() if any_alias else ()
            return any(map(entry.fits, forms))

        needs = IndexKeys(
            {at: {*self.aliases(its)} if at in HUB_FIELDS else its for at, its in values.items()},
            {at: text for at, text in literals.items() if at not in HUB_FIELDS},
        )
        # A hub's name in any other field, such as `previousHub` or a fact's, stays as it is.
        links = tuple(
            (left, right)
            for left, right in entry.links
            if (left.steps in HUB_FIELDS) == (right.steps in HUB_FIELDS)
        )
        joins = _or_as_sent(entry.joins) if entry.joins and links != entry.links else entry.joins
        return replace(entry, fits=fits, needs=needs, links=links, joins=joins)


NO_SUCCESSORS = Successors()


def hub_of(event: Any) -> str | None:
    names = (_IN_THE_BODY(event), _IN_A_HEADER(event))
    return next((name for name in names if name and isinstance(name, str)), None)


def renamed(event: Event, hub: str) -> Event:
    """`meta.former_hubs` keeps the names that it has had, the sender's first."""
    was = hub_of(event)
    if was is None or was == hub:
        return event
    meta = {**event.get("meta", {}), "former_hubs": [*dict.fromkeys([*_former_hubs(event), was])]}
    if _IN_A_HEADER(event) == was:
        meta["headers"] = {**meta["headers"], "ce_source": hub}
    if _IN_THE_BODY(event) == was:
        event = {**event, "body": {**event["body"], "leafHubName": hub}}
    return {**event, "meta": meta}


def _former_hubs(event: Any) -> list[str]:
    names = _FORMER_HUBS(event)
    return [name for name in names if isinstance(name, str)] if isinstance(names, list) else []


def _is_about_the_hub(event: Event) -> bool:
    """A successor is not stale because the hub that it replaced is."""
    return isinstance(_ALERT(event), str) and not isinstance(_CLUSTER(event), str)


def _or_as_sent(joins: Test) -> Test:
    def as_sent(event: Any) -> Any:
        return renamed(event, names[0]) if (names := _former_hubs(event)) else event

    return lambda events: joins(events) or joins([as_sent(each) for each in events])
