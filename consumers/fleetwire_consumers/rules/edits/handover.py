"""Hands the stored state from the rulebook that ran last to the one that runs now. No I/O."""

from collections import defaultdict
from collections.abc import Iterable
from copy import deepcopy
from itertools import count

from fleetwire_consumers.rules.edits import renames
from fleetwire_consumers.rules.edits.rule_state import MAX_SHADOWS, RuleState
from fleetwire_consumers.rules.edits.snapshot import RulebookSnapshot, RulesetSnapshot, RuleSnapshot
from fleetwire_consumers.rules.engine.memory import StateId
from fleetwire_consumers.rules.engine.successors import NO_SUCCESSORS, Successors
from fleetwire_consumers.rules.plan import Plan

Saved = dict[tuple[StateId, str], bytes]

_FACTS = ""
"""In place of a rule's name."""


class Handover:
    """`keep` is for how long things with no expiry of their own are kept for a revert."""

    def __init__(
        self,
        old: RulebookSnapshot,
        plan: Plan,
        saved: Saved,
        now: float,
        keep: float,
        successors: Successors = NO_SUCCESSORS,
    ) -> None:
        self.snapshot = RulebookSnapshot.of(plan)
        self._old = deepcopy(old)
        self._plan, self._now, self._keep = plan, now, keep
        self._successors = successors
        self._held: defaultdict[str, defaultdict[str, RuleState]] = defaultdict(
            lambda: defaultdict(RuleState)
        )
        for ((ruleset, rule, kind), key), stored in saved.items():
            self._held[ruleset][rule].add(kind, key, stored)
            # State from before snapshots were kept has names that are on no record.
            known = self._old.rulesets.setdefault(ruleset, RulesetSnapshot(ruleset))
            if rule != _FACTS:
                known.rules.setdefault(rule, RuleSnapshot())
        self._note_empty_shadows()
        self.rulesets = renames.of_rulesets(self._old, self.snapshot)
        """Those that were renamed, from the old name to the new."""
        self.rules: dict[tuple[str, str], str] = {}
        """Likewise, by the old names of ruleset and rule."""
        self._name_new_rulesets()
        for name, before in self._old.rulesets.items():
            self._pass_on(name, before)

    def saved(self) -> Saved:
        return {
            (StateId(ruleset, rule, kind), key): stored
            for ruleset, rule_states in self._held.items()
            for rule, rule_state in rule_states.items()
            for (kind, key), stored in rule_state.rows().items()
        }

    def _note_empty_shadows(self) -> None:
        """One that has settled all that it waited for has no rows, which is news too."""
        for ruleset, known in self._old.rulesets.items():
            for name, rule in known.rules.items():
                for version in rule.shadows:
                    self._held[ruleset][name].shadows.setdefault(version.id, {})

    def _name_new_rulesets(self) -> None:
        """A new ruleset may have the name that a renamed one still uses as its key."""
        taken = {each.key for each in self._old.rulesets.values()}
        for name, ruleset in self.snapshot.rulesets.items():
            if name in taken:
                keys = (f"{name} #{number}" for number in count(2))
                ruleset.key = next(key for key in keys if key not in taken)

    def _pass_on(self, was: str, before: RulesetSnapshot) -> None:
        name = self.rulesets.get(was, was)
        held = self._held[name] = self._held.pop(was, defaultdict(RuleState))
        if after := self.snapshot.rulesets.get(name):
            held[_FACTS].take_back_facts()
        else:
            gone_until = before.gone_until or self._now + self._keep
            after = RulesetSnapshot(before.key, before.patterns, gone_until=gone_until)
            held[_FACTS].retire(None, self._keep, self._now)
            held[_FACTS].orphan_the_rest()
        after.key, after.consumers = before.key, before.consumers
        moved = renames.of_rules(before.rules, after.rules)
        self.rules |= {(was, old): new for old, new in moved.items()}
        self._pass_on_rules(name, before, after, moved)
        if after.gone_until:  # its orphans need it for as long as they last
            ends = (rule_state.last_expiry for rule_state in held.values())
            after.gone_until = max([after.gone_until, *ends])
            if after.gone_until > self._now:
                self.snapshot.rulesets[name] = after

    def _pass_on_rules(
        self, ruleset: str, before: RulesetSnapshot, after: RulesetSnapshot, moved: dict[str, str]
    ) -> None:
        held, now = self._held[ruleset], self._now
        edited = set()
        for name, rule in before.rules.items():
            last = rule.version
            successor = after.rules[name].version if name in after.rules else None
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
                moved.get(name, name), RuleSnapshot(rule.version, gone=True)
            )
            heir.shadows += rule.shadows
            if name in moved:
                held[moved[name]].merge(held.pop(name, RuleState()))
        for name, rule in list(after.rules.items()):
            if name in edited and rule.version and not rule.gone:
                current = self._plan.rulebook.rulesets[ruleset].rules[name]
                held[name].hand_to(self._successors.adapt(current), rule.version, now)
            self._keep_for_a_revert(rule, held[name])
            if rule.gone and not held[name].orphans:
                del after.rules[name]

    def _keep_for_a_revert(self, rule: RuleSnapshot, rule_state: RuleState) -> None:
        rule_state.orphan_the_rest()
        current = rule.version.id if rule.version and not rule.gone else None
        shadows = {each.id: each for each in rule.shadows if each.id != current}
        for each in shadows.values():
            each.until = max(each.until, rule_state.last_expiry)
        wanted = not rule.gone or rule_state.orphans
        rule.shadows = [each for each in shadows.values() if wanted and each.until > self._now]
        del rule.shadows[:-MAX_SHADOWS]
        rule_state.shadows = {each.id: rule_state.shadows.get(each.id, {}) for each in rule.shadows}


def name_consumers(snapshot: RulebookSnapshot, plan: Plan, runner: str) -> list[str]:
    """For each of the plan's connections. One keeps its name through any edit, and so its place."""
    names: list[str | None] = []
    for routes in plan.connections:
        had = (snapshot.rulesets[each.ruleset].consumers.get(each.number) for each in routes)
        names.append(next((name for name in had if name and name not in names), None))
    for number, routes in enumerate(plan.connections):
        first = routes[0]
        own = f"rules:{runner}:{snapshot.rulesets[first.ruleset].key}:{first.number}"
        unused = (each for each in _names(f"rules:{runner}", own, number) if each not in names)
        name = names[number] = names[number] or next(unused)
        for each in routes:
            snapshot.rulesets[each.ruleset].consumers[each.number] = name
    return list(filter(None, names))


def _names(plain: str, own: str, number: int) -> Iterable[str]:
    yield from (own,) if number else (plain, own)
    yield from (f"{own}:{n}" for n in count(2))
