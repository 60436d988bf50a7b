"""Hands the stored state from the rulebook that ran last to the one that runs now. No I/O."""

from collections import defaultdict
from collections.abc import Iterable
from copy import deepcopy
from itertools import count

from fleetwire_consumers.rules.edits import renames
from fleetwire_consumers.rules.edits.rule_state import MAX_SHADOWS, Holding
from fleetwire_consumers.rules.edits.snapshot import Outline, RuleOutline, RulesetOutline
from fleetwire_consumers.rules.engine.memory import Label
from fleetwire_consumers.rules.plan import Plan

Saved = dict[tuple[Label, str], bytes]

_FACTS = ""
"""In place of a rule's name."""


class Succession:
    """`keep` is for how long things with no expiry of their own are kept for a revert."""

    def __init__(self, old: Outline, plan: Plan, saved: Saved, now: float, keep: float) -> None:
        self.outline = Outline.of(plan)
        self._old = deepcopy(old)
        self._plan, self._now, self._keep = plan, now, keep
        self._held: defaultdict[str, defaultdict[str, Holding]] = defaultdict(
            lambda: defaultdict(Holding)
        )
        for ((ruleset, rule, kind), key), stored in saved.items():
            self._held[ruleset][rule].add(kind, key, stored)
            # State from before outlines were kept has names that are on no record.
            known = self._old.rulesets.setdefault(ruleset, RulesetOutline(ruleset))
            if rule != _FACTS:
                known.rules.setdefault(rule, RuleOutline())
        self._note_empty_shadows()
        self.rulesets = renames.of_rulesets(self._old, self.outline)
        """Those that were renamed, from the old name to the new."""
        self.rules: dict[tuple[str, str], str] = {}
        """Likewise, by the old names of ruleset and rule."""
        self._name_new_rulesets()
        for name, before in self._old.rulesets.items():
            self._pass_on(name, before)

    def saved(self) -> Saved:
        return {
            (Label(ruleset, rule, kind), key): stored
            for ruleset, holdings in self._held.items()
            for rule, holding in holdings.items()
            for (kind, key), stored in holding.rows().items()
        }

    def _note_empty_shadows(self) -> None:
        """One that has settled all that it waited for has no rows, which is news too."""
        for ruleset, known in self._old.rulesets.items():
            for name, rule in known.rules.items():
                for edition in rule.shadows:
                    self._held[ruleset][name].shadows.setdefault(edition.id, {})

    def _name_new_rulesets(self) -> None:
        """A new ruleset may have the name that a renamed one still uses as its key."""
        taken = {each.key for each in self._old.rulesets.values()}
        for name, ruleset in self.outline.rulesets.items():
            if name in taken:
                keys = (f"{name} #{number}" for number in count(2))
                ruleset.key = next(key for key in keys if key not in taken)

    def _pass_on(self, was: str, before: RulesetOutline) -> None:
        name = self.rulesets.get(was, was)
        held = self._held[name] = self._held.pop(was, defaultdict(Holding))
        if after := self.outline.rulesets.get(name):
            held[_FACTS].take_back_facts()
        else:
            gone_until = before.gone_until or self._now + self._keep
            after = RulesetOutline(before.key, before.patterns, gone_until=gone_until)
            held[_FACTS].retire(None, self._keep, self._now)
            held[_FACTS].orphan_the_rest()
        after.key, after.consumers = before.key, before.consumers
        moved = renames.of_rules(before.rules, after.rules)
        self.rules |= {(was, old): new for old, new in moved.items()}
        self._pass_on_rules(name, before, after, moved)
        if after.gone_until:  # its orphans need it for as long as they last
            ends = (holding.last_expiry for holding in held.values())
            after.gone_until = max([after.gone_until, *ends])
            if after.gone_until > self._now:
                self.outline.rulesets[name] = after

    def _pass_on_rules(
        self, ruleset: str, before: RulesetOutline, after: RulesetOutline, moved: dict[str, str]
    ) -> None:
        held, now = self._held[ruleset], self._now
        edited = set()
        for name, rule in before.rules.items():
            last = rule.edition
            successor = after.rules[name].edition if name in after.rules else None
            if last and successor and last.id == successor.id and not rule.gone:
                continue
            edited.add(moved.get(name, name))
            if not rule.gone:
                held[name].retire(last, successor.span if successor else self._keep, now)
                if last and last.entries:
                    last.until = now + last.span
                    rule.shadows.append(last)
        for name, rule in before.rules.items():
            heir = after.rules.setdefault(
                moved.get(name, name), RuleOutline(rule.edition, gone=True)
            )
            heir.shadows += rule.shadows
            if name in moved:
                held[moved[name]].merge(held.pop(name, Holding()))
        for name, rule in list(after.rules.items()):
            if name in edited and rule.edition and not rule.gone:
                current = self._plan.rulebook.rulesets[ruleset].rules[name]
                held[name].hand_to(current, rule.edition, now)
            self._keep_for_a_revert(rule, held[name])
            if rule.gone and not held[name].orphans:
                del after.rules[name]

    def _keep_for_a_revert(self, rule: RuleOutline, holding: Holding) -> None:
        holding.orphan_the_rest()
        current = rule.edition.id if rule.edition and not rule.gone else None
        shadows = {each.id: each for each in rule.shadows if each.id != current}
        for each in shadows.values():
            each.until = max(each.until, holding.last_expiry)
        wanted = not rule.gone or holding.orphans
        rule.shadows = [each for each in shadows.values() if wanted and each.until > self._now]
        del rule.shadows[:-MAX_SHADOWS]
        holding.shadows = {each.id: holding.shadows.get(each.id, {}) for each in rule.shadows}


def name_consumers(outline: Outline, plan: Plan, runner: str) -> list[str]:
    """For each of the plan's connections. One keeps its name through any edit, and so its place."""
    names: list[str | None] = []
    for routes in plan.connections:
        had = (outline.rulesets[each.ruleset].consumers.get(each.number) for each in routes)
        names.append(next((name for name in had if name and name not in names), None))
    for number, routes in enumerate(plan.connections):
        first = routes[0]
        own = f"rules:{runner}:{outline.rulesets[first.ruleset].key}:{first.number}"
        unused = (each for each in _names(f"rules:{runner}", own, number) if each not in names)
        name = names[number] = names[number] or next(unused)
        for each in routes:
            outline.rulesets[each.ruleset].consumers[each.number] = name
    return list(filter(None, names))


def _names(plain: str, own: str, number: int) -> Iterable[str]:
    yield from (own,) if number else (plain, own)
    yield from (f"{own}:{n}" for n in count(2))
