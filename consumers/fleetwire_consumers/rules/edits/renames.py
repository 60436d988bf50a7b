"""Tells a rename from a removal beside an addition. Each function maps old names to new ones."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any, TypeVar

from fleetwire_consumers.rules.edits.snapshot import RulebookSnapshot, RulesetSnapshot, RuleSnapshot

Name = TypeVar("Name")


def of_rulesets(old: RulebookSnapshot, new: RulebookSnapshot) -> dict[str, str]:
    """A new name for the same topics, with a rule of the same name or condition."""
    pairs = [
        (shared, was, now)
        for was, before in old.rulesets.items()
        if was not in new.rulesets
        for now, after in new.rulesets.items()
        if now not in old.rulesets and _reads_the_same(before, after)
        if (shared := len(_marks(before) & _marks(after)))
    ]
    return best_first(pairs)


def of_rules(old: Mapping[str, RuleSnapshot], new: Mapping[str, RuleSnapshot]) -> dict[str, str]:
    """The condition of a name that is gone, under a name that did not have it."""
    gained = defaultdict(list)
    for name, rule in new.items():
        before = old[name].version if name in old and not old[name].gone else None
        if rule.version and (before is None or before.condition != rule.version.condition):
            gained[rule.version.condition].append((name, rule.version))
    pairs = [
        ((is_last, lost.span == now.span, lost.actions == now.actions, not rule.gone), was, name)
        for was, rule in old.items()
        if was not in new and rule.version
        # A typo may be mended in the same edit.
        for is_last, lost in [(True, rule.version), *((False, each) for each in rule.shadows)]
        for name, now in gained.get(lost.condition, ())
        # A lone condition says too little: an action would go to a rule that never fired.
        if lost.span or lost.actions == now.actions
    ]
    return best_first(pairs)


def _reads_the_same(before: RulesetSnapshot, after: RulesetSnapshot) -> bool:
    on_record = any(rule.version for rule in before.rules.values())
    return not on_record or set(before.patterns) == set(after.patterns)


def _marks(ruleset: RulesetSnapshot) -> set[str]:
    versions = (rule.version for rule in ruleset.rules.values())
    return {*ruleset.rules, *(each.condition for each in versions if each)}


def best_first(pairs: Iterable[tuple[Any, Name, Name]]) -> dict[Name, Name]:
    """Of equally good ones, those that come first in the two rulebooks."""
    found: dict[Name, Name] = {}
    taken: set[Name] = set()
    for _, was, now in sorted(pairs, key=lambda pair: pair[0], reverse=True):
        if was not in found and now not in taken:
            found[was] = now
            taken.add(now)
    return found
