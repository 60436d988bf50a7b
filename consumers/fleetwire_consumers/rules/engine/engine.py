"""Runs a rulebook: takes events and the time, and follows each firing through its actions."""

import math
import uuid
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import cache
from typing import Any, NamedTuple, Protocol

from fleetwire_consumers.rules.actions import ActionError, Outcome, Rejected
from fleetwire_consumers.rules.engine.match import Match
from fleetwire_consumers.rules.engine.memory import ORPHAN, Awaited, Item, StateId, WorkingMemory
from fleetwire_consumers.rules.engine.orphans import Orphans
from fleetwire_consumers.rules.engine.ruleset import Hits, RulesetMatcher, Shadow
from fleetwire_consumers.rules.rulebook.builtins import BuiltIn, BuiltInCall, Shutdown
from fleetwire_consumers.rules.rulebook.model import Rulebook
from fleetwire_consumers.rules.rulebook.sources.meta import with_meta
from fleetwire_consumers.rules.rulebook.steps import ActionStep
from fleetwire_consumers.rules.templating.templates import TemplateError, plain
from fleetwire_consumers.rules.templating.variables import Events

MAX_CHAIN = 10_000
"""How many facts and events one event may lead to. Rules can feed each other for ever."""


class Queue(Protocol):
    """Where actions go that cannot be done at once."""

    def is_waiting_on(self, match: Match) -> bool: ...
    def begin(self, match: Match, steps: Sequence[ActionStep]) -> None: ...
    def add(self, match: Match, step: ActionStep, error: str | None = None) -> None: ...


class RulesetHistory(NamedTuple):
    """What earlier rulebooks have left to a ruleset, which may itself be gone from this one."""

    ruleset: str
    key: str
    shadows: Sequence[Shadow]


class Engine:
    def __init__(
        self,
        rulebook: Rulebook,
        memory: WorkingMemory,
        queue: Queue | None = None,
        histories: Iterable[RulesetHistory] = (),
    ) -> None:
        """With no queue it only rehearses: facts are kept, but nothing is printed or sent."""
        self.rulebook = rulebook
        self.memory = memory
        self.fired: list[Match] = []
        self.lines: list[str] = []
        """The caller empties these two."""
        self.shutdown: Shutdown | None = None
        self.shown_variables: dict[str, Any] = rulebook.shown_variables
        self.redact = rulebook.redact
        self._queue = queue
        self._new: list[Match] = []
        self._chain = 0
        self.orphans = Orphans(memory)
        self.matchers: dict[str, RulesetMatcher] = {}
        plain = {name: RulesetHistory(name, name, ()) for name in rulebook.rulesets}
        for name, key, shadows in (plain | {each.ruleset: each for each in histories}).values():
            ruleset = rulebook.rulesets.get(name)
            ruleset = ruleset or replace(
                next(iter(rulebook.rulesets.values())), name=name, rules={}
            )
            self.matchers[name] = RulesetMatcher(ruleset, memory, self._new, key, shadows)

    def restore(self, saved: Iterable[tuple[StateId, str, bytes]]) -> None:
        """What no rule wants any more is noted as removed. A hub's replacement may fire rules."""
        memory, values = self.memory, []
        for state_id, key, stored in saved:
            if state_id.kind == ORPHAN:
                self.orphans.open(state_id)
            if state_id in memory.maps:
                values.append((state_id, key, memory.maps[state_id].decode(stored)))
            else:
                memory.changes[state_id, key] = None
        renamed = {}
        for state_id, key, was in sorted(values, key=lambda each: each[2].sequence):
            memory.sequence = was.sequence
            value = was.followed(memory.successors) if isinstance(was, Item) else was
            if not memory.maps[state_id].restore(key, value):
                memory.changes[state_id, key] = None
            elif value is not was:
                memory.changes[state_id, key] = value
                renamed[was.sequence] = was.data
        if memory.successors:
            for matcher in self.matchers.values():
                matcher.rejoin(renamed)
            self._follow_firings()

    def begin(self) -> None:
        """Before the first event. Doing it again changes nothing."""
        for matcher in self.matchers.values():
            matcher.begin()
            self._follow_firings()

    def accept(self, ruleset: str, item: Item, hits: Hits | None = None) -> None:
        matcher = self.matchers[ruleset]
        matcher.accept(item, matcher.hits(item.data) if hits is None else hits)
        self._follow_firings()

    def advance(
        self, time: float, read_up_to: Callable[[Awaited], float] = lambda _: math.inf
    ) -> None:
        """Rings the timers up to `time`, but none before the events that it awaits are in."""
        read_up_to = cache(read_up_to)
        while not self.shutdown and self.memory.ring_next(time, read_up_to):
            self._follow_firings()
        self.orphans.warn_of_expired()

    def perform(self, step: ActionStep, ruleset: str, rule: str, events: Events) -> None:
        """A built-in action whose turn in the queue has come."""
        self._perform(step, ruleset, rule, events)
        self._follow_firings()

    def feed_back(self, step: ActionStep, ruleset: str, events: Events, outcome: Outcome) -> None:
        try:
            for fact, items in ((True, outcome.set_facts), (False, outcome.post_events)):
                for data in items:
                    target = self.rulebook.target(step, ruleset, events)
                    self.insert(target, self.rulebook.conceal(plain(data)), step.action, fact=fact)
        except TemplateError as error:
            raise Rejected(f"the action's result cannot be fed back: {error}") from None
        finally:
            self._follow_firings()

    def has_facts_from(self, source: str) -> bool:
        return any(each.facts_from(source) for each in self.matchers.values())

    def replace_facts(self, source: str, facts: Sequence[dict[str, Any]]) -> None:
        """In every ruleset. The old ones are not retracted by a rule, so no rule hears of that."""
        for matcher in self.matchers.values():
            for old in matcher.facts_from(source):
                matcher.drop(old)
        self._new.clear()
        for ruleset in self.rulebook.rulesets:
            for fact in facts:
                self.insert(ruleset, fact, source, fact=True)
                self._follow_firings()

    def write(self, line: str) -> None:
        self.lines.append(self.rulebook.conceal(line))

    def insert(self, ruleset: str, data: dict[str, Any], source: str, *, fact: bool) -> None:
        self._chain += 1
        if self._chain > MAX_CHAIN:
            raise Rejected(f"one event led to {MAX_CHAIN:,} others: the rules feed each other")
        now, identity = self.memory.now, str(uuid.uuid4())
        data = with_meta(data, {"name": source, "type": "internal"}, now, identity)
        matcher = self.matchers[ruleset]
        matcher.accept(Item(data, identity, now, now, fact), matcher.hits(data))

    def retract(self, ruleset: str, fact: dict[str, Any], *, partial: bool) -> None:
        self.matchers[ruleset].retract(fact, partial=partial)

    def shut_down(self, request: Shutdown) -> None:
        self.shutdown = self.shutdown or request

    def _follow_firings(self) -> None:
        waiting: deque[Match] = deque()
        while self._new or waiting:
            waiting.extend(self._new)
            self._new.clear()
            match = waiting.popleft()
            self.fired.append(match)
            steps = self.rulebook.rulesets[match.ruleset].rules[match.rule].steps
            if self._queue is None:
                match.rehearsed.extend(self._rehearse(match, step) for step in steps)
            else:
                self._start(match, steps, self._queue)
        self._chain = 0

    def _start(self, match: Match, steps: Sequence[ActionStep], queue: Queue) -> None:
        queue.begin(match, steps)
        queued = False
        for step in steps:
            # A change of facts keeps its place among the cluster's actions; printing need not.
            in_order = step.changes_memory and queue.is_waiting_on(match)
            queued = queued or in_order or bool(step.outside) or step.is_gated
            if queued:
                queue.add(match, step)
                continue
            try:
                self._perform(step, match.ruleset, match.rule, match.events)
            except ActionError as error:
                queue.add(match, step, str(error))

    def _rehearse(self, match: Match, step: ActionStep) -> dict[str, Any]:
        try:
            shown = self.rulebook.shown(step, match.events)
            if issubclass(step.model, BuiltIn) and not step.model.prints:
                self._perform(step, match.ruleset, match.rule, match.events)
        except ActionError as error:
            return {"action": step.action, "error": self.redact(str(error))}
        return {"action": step.action, "arguments": shown}

    def _perform(self, step: ActionStep, ruleset: str, rule: str, events: Events) -> None:
        if step.action != "none":
            target = self.rulebook.target(step, ruleset, events)
            call = BuiltInCall(self, target, rule, step.narrowed(events))
            self.rulebook.prepared(step, events).run(call)
