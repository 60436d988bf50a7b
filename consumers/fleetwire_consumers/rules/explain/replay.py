"""Chooses the stored events to play around the one that is asked about."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Self

from fleetwire_consumers.rules.explain.arrivals import Arrival, Scene
from fleetwire_consumers.rules.explain.wording import time_text
from fleetwire_consumers.rules.gate.gate import DEFAULT_BLAST_RADIUS
from fleetwire_consumers.rules.rulebook.model import Rule, Rulebook, Ruleset
from fleetwire_consumers.rules.rulebook.steps import ActionStep
from fleetwire_consumers.rules.state import GRACE_SECONDS

MOST_EVENTS = 10_000
"""On each side of it."""


@dataclass(frozen=True, slots=True)
class Reach:
    """Which other events can bear on what a rulebook does with one."""

    seconds: float
    """Its longest window."""
    has_facts: bool
    """These never expire."""
    reasons: frozenset[str]
    """Empty for any."""

    @classmethod
    def of(cls, rulebook: Rulebook) -> Self | None:
        """None if no rule remembers anything."""
        rulesets = rulebook.rulesets.values()
        pairs = [(each, rule) for each in rulesets for rule in each.rules.values()]
        seconds = max((_window(*pair) for pair in pairs), default=0)
        has_facts = any(step.action == "set_fact" for step in rulebook.steps)
        if not (seconds or has_facts):
            return None
        bearing = [
            pair for pair in pairs if _window(*pair) or any(s.changes_memory for s in pair[1].steps)
        ]
        entries = [entry for _, rule in bearing for entry in rule.entries]
        named = [entry.needs.values.get(("body", "reason")) for entry in entries]
        reasons = frozenset(str(reason) for some in named for reason in some or ())
        reshapes = any(source.filter_names for each, _ in bearing for source in each.sources)
        narrows = all(named) and not reshapes and all(map(str.isidentifier, reasons))
        return cls(seconds, has_facts, reasons if narrows else frozenset())

    def end_for(self, asked: Arrival, now: float) -> float:
        """By then no rule still keeps it, unless that is yet to come."""
        over = max(asked.arrived, asked.happened) + self.seconds + GRACE_SECONDS
        return max(asked.arrived, min(over, now))


def scene_around(
    asked: Arrival, others: Sequence[Arrival], reach: Reach, end: float, cut: tuple[bool, bool]
) -> Scene:
    """`others` are in the order of history. `cut`: whether there were more before, and after."""
    every = {(each.source, each.id): each for each in others} | {(asked.source, asked.id): asked}
    played = sorted((each for each in every.values() if each.arrived <= end), key=_arrived)
    position = played.index(asked)
    # A window's start can depend on the one before it, but none outlasts a gap this long.
    gaps = (
        number
        for number, (one, following) in enumerate(pairwise(played[: position + 1]), start=1)
        if following.arrived - max(one.arrived, one.happened) > reach.seconds + GRACE_SECONDS
    )
    start = 0 if reach.has_facts else max(gaps, default=0)
    since = time_text(played[start].arrived)
    before, after = position - start, len(played) - position - 1
    notes = [f"Events replayed with it: {before:,} before, from {since}, and {after:,} after."]
    if cut[0] and not start:
        notes.append(
            f"Incomplete: the replay is limited to {MOST_EVENTS:,} earlier events, so what the "
            f"rules remembered from before {since} is unknown."
        )
    if cut[1]:
        end = played[-1].arrived
        notes.append(
            f"Incomplete: the replay is limited to {MOST_EVENTS:,} later events, so it stops at "
            f"{time_text(end)}."
        )
    return Scene(arrivals=played[start:], asked=[asked], end=end, notes=notes)


def _arrived(arrival: Arrival) -> float:
    return arrival.arrived


def _window(ruleset: Ruleset, rule: Rule) -> float:
    own = 0 if rule.kind == "any" else ruleset.ttl if rule.timeout is None else rule.timeout
    throttle = rule.throttle.window if rule.throttle else 0
    return max(own, throttle, *map(_blast_window, rule.steps))


def _blast_window(step: ActionStep) -> float:
    if radius := step.controls.blast_radius:
        return radius.within
    # With nothing to fill its templates in, an action that might destroy says that it does.
    return DEFAULT_BLAST_RADIUS.within if step.asks("destroys", {}, {}) else 0
