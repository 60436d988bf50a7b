"""The rules of one ruleset, and the facts that they see."""

import uuid
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

from fleetwire_consumers.rules.actions import Rejected
from fleetwire_consumers.rules.conditions.compiler import Test
from fleetwire_consumers.rules.conditions.entries import ConditionEntry
from fleetwire_consumers.rules.conditions.tree import paths_in
from fleetwire_consumers.rules.conditions.values import ABSENT, bucket, equal
from fleetwire_consumers.rules.engine.deadlines import JoinedNotAll, NotAll
from fleetwire_consumers.rules.engine.index import Index
from fleetwire_consumers.rules.engine.joins import AllOf
from fleetwire_consumers.rules.engine.match import Match
from fleetwire_consumers.rules.engine.matchers import AnyOf, Matcher, Renamed, RulesetScope
from fleetwire_consumers.rules.engine.memory import Item, StateId, StateMap, WorkingMemory
from fleetwire_consumers.rules.engine.throttles import THROTTLES
from fleetwire_consumers.rules.rulebook.model import Rule, Ruleset
from fleetwire_consumers.rules.rulebook.sources.meta import source_name_of

Hits = dict[int, list[int]]
"""By the position of a rule, in order: the entries of it that an event fits."""

Offer = Callable[[Item, list[int]], Sequence[Item]]
Watcher = Callable[[Matcher, Offer, Item, list[int]], Sequence[Item]]


class Shadow(NamedTuple):
    """An earlier version of a rule. It goes on matching and fires nothing, for a revert's sake."""

    version: str
    rule: Rule
    ttl: float


class RulesetMatcher:
    def __init__(
        self,
        ruleset: Ruleset,
        memory: WorkingMemory,
        matches: list[Match],
        key: str = "",
        shadows: Sequence[Shadow] = (),
    ) -> None:
        """What fires is added to `matches`."""
        self.key = key or ruleset.name
        """It stays when the ruleset is renamed."""
        self._scope = RulesetScope(ruleset, memory, self._use_up, matches=matches, key=self.key)
        self._matchers = [_matcher(rule, self._scope) for rule in ruleset.rules.values()]
        self._matchers += map(self._in_shadow, shadows)
        rules = [matcher.rule for matcher in self._matchers]
        self._index: Index[tuple[int, int, Test]] = Index(
            [
                (entry.needs, (position, slot, entry.fits))
                for position, rule in enumerate(rules)
                for slot, entry in enumerate(rule.entries)
            ]
        )
        self._awaiting_retractions = {
            position for position, rule in enumerate(rules) if rule.entries[0].defined_by
        }
        self.reads_only_the_body = all(
            path.steps[0 if path.is_own else 1 :][:1] == ("body",)
            for rule in rules
            for entry in rule.entries
            for path in paths_in(entry.tree)
        )
        self._facts = StateMap(
            memory,
            StateId(ruleset.name, "", "fact"),
            Item,
            lambda _: None,
            on_restore=self._restore_fact,
        )
        self._facts_by_pair: dict[tuple[str, Hashable], dict[int, Item]] = {}

    def hits(self, event: Any) -> Hits:
        """It changes nothing. Most events end here, with none."""
        hits: Hits = {}
        if candidates := self._index.candidates(event):
            for position, slot in sorted(each[:2] for each in candidates if each[2](event)):
                hits.setdefault(position, []).append(slot)
        return hits

    def accept(self, item: Item, hits: Hits) -> None:
        if item.fact and self._facts.full:
            raise Rejected("the ruleset holds as many facts as --max-waiting allows; retract some")
        memory = self._scope.memory
        item.sequence = memory.sequence = memory.sequence + 1
        if item.fact:
            self._facts.put(str(item.sequence), item)
            self._file(item)
        shared = item.fact or self._scope.ruleset.match_multiple
        followed = item.followed(memory.successors)
        used: list[Item] = []
        for position, slots in hits.items():
            matcher = self._matchers[position]
            if matcher.scope.version:
                self._offer_in_shadow(matcher, followed, slots)
            elif shared or not used or matcher.sees_used_events:
                used += matcher.offer(followed if matcher.remembers else item, slots)
        self._use_up(used)

    def begin(self) -> None:
        """Fires each rule that gives a fact its first value, unless that fact is there."""
        now, facts = self._scope.memory.now, self._facts.values.values()
        for matcher in self._matchers:
            entry = matcher.rule.entries[0]
            if matcher.rule.initialises and not any(entry.fits(fact.data) for fact in facts):
                matcher.fire({entry.name: Item({}, str(uuid.uuid4()), now, now)}, now)

    def watch(self, watcher: Watcher) -> None:
        """It is handed each offer to make. A run that nobody watches pays nothing for this."""
        for matcher in self._matchers:
            matcher.offer = partial(watcher, matcher, matcher.offer)  # type: ignore[method-assign]

    def rejoin(self, renamed: Renamed) -> None:
        for matcher in self._matchers:
            matcher.rejoin(renamed)
            if matcher.scope.version:
                matcher.scope.matches.clear()

    def retract(self, wanted: dict[str, Any], *, partial: bool) -> None:
        """Also takes back a posted event that still waits."""
        for item in list(self._retractable(wanted)):
            if not _is_described(item.data, wanted, partial):
                continue
            if item.fact:
                self.drop(item)
            else:
                self._forget(item)

    def facts_from(self, source: str) -> list[Item]:
        facts = self._facts.values.values()
        return [each for each in facts if source_name_of(each.data) == source]

    def drop(self, fact: Item) -> None:
        self._facts.remove(str(fact.sequence))
        for pair in _pairs(fact.data):
            del self._facts_by_pair[pair][fact.sequence]
            if not self._facts_by_pair[pair]:
                del self._facts_by_pair[pair]
        for position in sorted(self._awaiting_retractions.union(self.hits(fact.data))):
            self._matchers[position].retract(fact, self._facts.values.values())

    def _in_shadow(self, shadow: Shadow) -> Matcher:
        scope, name = self._scope, shadow.rule.name
        ruleset = replace(scope.ruleset, ttl=shadow.ttl)
        own = RulesetScope(
            ruleset, scope.memory, lambda _: None, scope.holders, version=shadow.version
        )
        matcher = _matcher(shadow.rule, own)
        scope.shadows[name] = [
            state_map
            for state_id, state_map in scope.memory.maps.items()
            if state_id.in_shadow and state_id[:2] == (ruleset.name, name)
        ]
        return matcher

    def _offer_in_shadow(self, matcher: Matcher, item: Item, slots: list[int]) -> None:
        """What it uses up is still there for the other rules."""
        used = matcher.offer(item, slots)
        matcher.scope.matches.clear()
        state_map = self._scope.memory.maps.get(matcher.state_id("all"))
        if state_map is not None and not self._scope.ruleset.match_multiple:
            for each in used:
                state_map.remove(str(each.sequence))

    def _retractable(self, wanted: dict[str, Any]) -> Iterator[Item]:
        filed = (self._facts_by_pair.get(pair, {}) for pair in _pairs(wanted))
        yield from min(filed, key=len, default=self._facts.values).values()
        for matcher in self._matchers:
            if isinstance(matcher, AllOf):
                yield from matcher.waiting_events()

    def _file(self, fact: Item) -> None:
        for pair in _pairs(fact.data):
            self._facts_by_pair.setdefault(pair, {})[fact.sequence] = fact

    def _restore_fact(self, fact: Item) -> bool:
        self._file(fact)
        for position in self.hits(fact.data):
            self._matchers[position].remember_fact(fact)
        return True

    def _use_up(self, items: Iterable[Item]) -> None:
        if self._scope.holders and not self._scope.ruleset.match_multiple:
            for item in items:
                self._forget(item)

    def _forget(self, item: Item) -> None:
        for remove in list(self._scope.holders.get(item.sequence, ())):
            remove(str(item.sequence))


def _matcher(rule: Rule, scope: RulesetScope) -> Matcher:
    rule = scope.memory.successors.adapt(rule)
    if rule.throttle:
        return THROTTLES[rule.throttle.kind](rule, scope, rule.throttle)
    if rule.kind == "not_all":
        joined = any(entry.joins for entry in rule.entries)
        return JoinedNotAll(rule, scope) if joined else NotAll(rule, scope)
    return AllOf(rule, scope) if rule.kind == "all" else AnyOf(rule, scope)


def state_kinds_of(rule: Rule) -> dict[str, Sequence[ConditionEntry]]:
    """The kinds of state that `_matcher` keeps, and the entries of which an event must fit one."""
    if rule.throttle:
        return {rule.throttle.kind: rule.entries}
    if rule.kind == "not_all" and any(entry.joins for entry in rule.entries):
        return {"opener": rule.entries[:1], "partner": rule.entries[1:]}
    return {rule.kind: [entry for entry in rule.entries if not entry.missing_fact]}


def _pairs(data: dict[str, Any]) -> list[tuple[str, Hashable]]:
    return [(key, bucket(value)) for key, value in data.items()]


def _is_described(data: dict[str, Any], wanted: dict[str, Any], partial: bool) -> bool:
    if not partial and data.keys() - {"meta"} != wanted.keys() - {"meta"}:
        return False
    return all(equal(data.get(key, ABSENT), value) for key, value in wanted.items())
