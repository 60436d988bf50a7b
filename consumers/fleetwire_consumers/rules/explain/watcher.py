"""Plays events to a real engine, and notes each offer, firing and removal that it makes."""

from collections.abc import Iterator, Sequence
from typing import Any

from fleetwire_consumers.rules.cases import MAX_FIRINGS
from fleetwire_consumers.rules.engine.engine import Engine
from fleetwire_consumers.rules.engine.match import Match
from fleetwire_consumers.rules.engine.matchers import Matcher
from fleetwire_consumers.rules.engine.memory import Item, StateId, WorkingMemory
from fleetwire_consumers.rules.engine.ruleset import Offer
from fleetwire_consumers.rules.engine.successors import Successors
from fleetwire_consumers.rules.explain.arrivals import Arrival, Scene
from fleetwire_consumers.rules.explain.offers import RuleReader
from fleetwire_consumers.rules.explain.routes import NotRead, Routes
from fleetwire_consumers.rules.explain.verdict import Outcome, Verdict
from fleetwire_consumers.rules.explain.wording import time_text
from fleetwire_consumers.rules.gate.news import HoldNews
from fleetwire_consumers.rules.gate.rehearsal import Rehearsal
from fleetwire_consumers.rules.player import received, run_clock
from fleetwire_consumers.rules.rulebook import hold_event
from fleetwire_consumers.rules.rulebook.model import Rule, Rulebook, Ruleset
from fleetwire_consumers.rules.rulebook.sources.filters import FilterFailed
from fleetwire_runtime.errors import Failure

RuleId = tuple[str, str]
"""The names of its ruleset and of itself."""

_RANK = list(Outcome).index
_HOW_TO_SHARE = "with match_multiple_rules: true, every rule of the ruleset would see it"


class Watcher:
    def __init__(self, rulebook: Rulebook, scene: Scene) -> None:
        self.verdicts: dict[Arrival, dict[RuleId, Verdict]] = {each: {} for each in scene.asked}
        self.routes = Routes(rulebook)
        self._rulebook = rulebook
        self._scene = scene
        memory = WorkingMemory(grace=scene.grace, successors=Successors(scene.successors))
        self._engine = Engine(rulebook, memory)
        self._rehearsal = Rehearsal(rulebook, scene.silences, HoldNews(self._engine))
        self._readers = {
            (ruleset.name, rule.name): RuleReader(rule, rulebook.redact)
            for ruleset in rulebook.rulesets.values()
            for rule in ruleset.rules.values()
        }
        for matcher in self._engine.matchers.values():
            matcher.watch(self._offer)
        self._firings = 0
        self._delivered: set[tuple[str, str | None, str | None]] = set()
        self._kept: dict[tuple[StateId, str], list[Verdict]] = {}
        self._ids: dict[str, str] = {}
        """Of items, by their keys in the rules' maps."""
        self._origins: dict[str, Arrival] = {}
        """By an item's id: the event that it is, or that led to it."""
        self._made: dict[str, str] = {}
        """By the id of a fact or a posted event: what to call it."""
        # Of the step that the engine is taking.
        self._item: Item | None = None
        self._offered: dict[str, Verdict] = {}
        self._used_by: dict[str, str] = {}
        self._made_by: dict[int, list[str]] = {}
        """By the position of a firing in `Engine.fired`."""

    def play(self) -> None:
        self._engine.begin()
        self._follow(None)
        for position, arrival in enumerate(self._scene.arrivals):
            self._wait(arrival.arrived)
            for event in (*(self._scene.storms if arrival in self.verdicts else ()), arrival.event):
                self._rehearsal.notice(event, arrival.arrived)
            for ruleset in self._rulebook.rulesets.values():
                if verdict := self._deliver(ruleset, arrival, position):
                    for rule in ruleset.rules if arrival in self.verdicts else ():
                        self.verdicts[arrival][ruleset.name, rule] = verdict
        self._wait(self._scene.end)

    def _wait(self, until: float) -> None:
        self._item = None
        for _ in run_clock(self._engine, until):
            self._follow(None)
            if self._firings > MAX_FIRINGS:
                raise Failure(f"the rules fired more than {MAX_FIRINGS:,} times")

    def _deliver(self, ruleset: Ruleset, arrival: Arrival, position: int) -> Verdict | None:
        """Returns why no rule of the ruleset sees the event, if none does."""
        if self._engine.shutdown:
            return Verdict(Outcome.STOPPED, ["a shutdown action had stopped the runner"])
        try:
            source = self.routes.source_for(ruleset, arrival)
            source = None if arrival.filtered_by == ruleset.name else source
            parts = received(source, arrival.event, arrival.arrived)
        except NotRead as why:
            return Verdict(Outcome.NOT_READ, [str(why)])
        except FilterFailed as why:
            line = f"a filter of the source set it aside: {self._rulebook.redact(str(why))}"
            return Verdict(Outcome.FILTERED, [line])
        if not parts:
            return Verdict(Outcome.FILTERED, ["the source's event_splitter made no event of it"])
        if (identity := (ruleset.name, arrival.source, arrival.id)) in self._delivered:
            return Verdict(Outcome.REDELIVERED, ["an event of this source and id came before"])
        if arrival.id:
            self._delivered.add(identity)
        for part, data in enumerate(parts):
            item = Item(data, f"{position}#{part}", arrival.arrived, arrival.happened)
            self._accept(ruleset, item, arrival)
        return None

    def _accept(self, ruleset: Ruleset, item: Item, arrival: Arrival) -> None:
        self._item, self._offered, self._origins[item.id] = item, {}, arrival
        hits = self._engine.matchers[ruleset.name].hits(item.data)
        self._engine.accept(ruleset.name, item, hits)
        told = self.verdicts.get(arrival)
        for position, rule in enumerate(ruleset.rules) if told is not None else ():
            verdict = self._offered.get(rule)
            if verdict is None and position in hits:
                user = self._used_by[item.id]
                line = f"it fits, but the earlier rule {user!r} used it up"
                verdict = Verdict(Outcome.USED_UP, [line, _HOW_TO_SHARE], {"usedBy": user})
            verdict = verdict or self._readers[ruleset.name, rule].unfit(item.data)
            other = self.verdicts[arrival].setdefault((ruleset.name, rule), verdict)
            if _RANK(verdict.outcome) < _RANK(other.outcome):
                self.verdicts[arrival][ruleset.name, rule] = verdict
            if verdict.kept_in:
                self._kept.setdefault(verdict.kept_in, []).append(verdict)
        self._follow(arrival)

    def _offer(
        self, matcher: Matcher, offer: Offer, item: Item, slots: list[int]
    ) -> Sequence[Item]:
        self._ids[str(item.sequence)] = item.id
        if item.id not in self._origins and item.id not in self._made:
            fired = self._engine.fired
            what = f"{'a fact' if item.fact else 'an event'} from the rule {fired[-1].rule!r}"
            is_news = item.data["meta"]["source"] == hold_event.SOURCE
            self._made[item.id] = f"the gate's {hold_event.HELD_REASON}" if is_news else what
            self._made_by.setdefault(len(fired) - 1, []).append(item.id)
        used = offer(item, slots)
        for each in used:
            self._used_by.setdefault(each.id, matcher.rule.name)
        if self._item and item.id == self._item.id and self._origins[item.id] in self.verdicts:
            self._offered[matcher.rule.name] = self._read(matcher, item, slots)
        return used

    def _read(self, matcher: Matcher, item: Item, slots: list[int]) -> Verdict:
        rule = matcher.scope.ruleset.name, matcher.rule.name
        its = (match for match in matcher.scope.matches if (match.ruleset, match.rule) == rule)
        bound = {each for match in its for each in match.event_ids.values()}
        if item.id in bound:
            return Verdict(Outcome.FIRED, [])
        ended = (
            self._ids[key]
            for state_id, key in self._removed()
            if state_id[:2] == rule and state_id.kind in ("opener", "not_all")
        )
        closed = [self._name(each) for each in ended if each not in bound and each != item.id]
        return self._readers[rule].offered(matcher, item, slots, closed, late=bool(bound))

    def _follow(self, arrival: Arrival | None) -> None:
        """After the engine has taken this event, or else rung its timers."""
        cause = arrival
        for position, match in enumerate(self._engine.fired):
            self._rehearsal.judge(match)  # the news of a hold may add to the firings
            rule = self._rulebook.rulesets[match.ruleset].rules[match.rule]
            bound = [self._origins[it] for it in match.event_ids.values() if it in self._origins]
            # A timer's firing belongs to the events that it binds, and any other to its cause.
            owners = bound if _has_a_timer(rule) or cause is None else [cause]
            if not owners:  # it comes of a fact's first value, and of no event
                self._made_by.pop(position, None)
                continue
            cause = arrival or owners[-1]
            self._origins |= dict.fromkeys(self._made_by.pop(position, ()), cause)
            self._fired(match, rule, owners, bound)
        for place in self._removed():
            for verdict in self._kept.pop(place, ()):
                if not (verdict.firings or "then" in verdict.details):
                    self._ended(verdict, *place, arrival)
        self._engine.fired.clear()
        self._engine.memory.changes.clear()
        self._used_by.clear()

    def _removed(self) -> Iterator[tuple[StateId, str]]:
        return (place for place, value in self._engine.memory.changes.items() if value is None)

    def _fired(self, match: Match, rule: Rule, owners: list[Arrival], bound: list[Arrival]) -> None:
        self._firings += 1
        when, rule_id = time_text(match.time), (match.ruleset, match.rule)
        events = {name: self._label(each) for name, each in match.event_ids.items()}
        firing = {"number": self._firings, "time": when, "events": events}
        names = ", ".join(f"{name} = {self._name(its)}" for name, its in match.event_ids.items())
        for each in dict.fromkeys([*owners, *bound]):
            if (told := self.verdicts.get(each)) is None:
                continue
            was = told.get(rule_id)
            if each in owners:
                if not was or not (was.firings or (was.kept_in and _has_a_timer(rule))):
                    was = told[rule_id] = Verdict(Outcome.FIRED, [])
                line = f"the time ran out, and it fired at {when}" if was.kept_in else "it fired"
                is_plain = len(events) == 1 and each.label in events.values()
                was.fire(line if is_plain else f"{line}, on {names}", firing, match.rehearsed)
            elif was and was.kept_in and not was.firings:
                was.end(f"the rule fired at {when}, on {names}")
            if was and each.label in events.values():
                was.is_bound = True

    def _ended(self, verdict: Verdict, state_id: StateId, key: str, by: Arrival | None) -> None:
        now, rule = time_text(self._engine.memory.now), state_id[:2]
        its_id = self._ids.get(key)
        fired = [match for match in self._engine.fired if (match.ruleset, match.rule) == rule]
        binders = (m.rule for m in self._engine.fired if its_id in m.event_ids.values())
        user = self._used_by.get(its_id or "") or next(binders, None)
        if verdict.outcome is Outcome.COUNTED:
            with_it = f"on {by.name}" if by else "on the first event of the group"
            was_full = state_id.kind == "once_after" or (fired and by)
            verdict.end(f"the rule fired {with_it}, at {now}" if was_full else "the count ran out")
        elif state_id.kind == "all" and user:
            verdict.end(f"the rule {user!r} used it up, at {now}")
            verdict.outcome, verdict.details["usedBy"] = Outcome.USED_UP, user
        elif by is None:
            verdict.end(f"it was dropped at {now}, with no partner")
        elif state_id.kind == "all":
            verdict.end(f"it was retracted, or dropped for lack of room, at {now}")
        else:
            verdict.end(f"{by.name} closed the window, at {now}")

    def _label(self, its_id: str) -> Any:
        return self._made.get(its_id) or self._origins[its_id].label

    def _name(self, its_id: str) -> str:
        return self._made.get(its_id) or self._origins[its_id].name


def _has_a_timer(rule: Rule) -> bool:
    return rule.kind == "not_all" or bool(rule.throttle and rule.throttle.kind == "once_after")
