"""Reads, from what a rule holds just after it was offered an event, why it has not fired on it."""

from collections.abc import Sequence

from fleetwire_consumers.rules.actions.redaction import VariableRedactor
from fleetwire_consumers.rules.conditions.values import getter
from fleetwire_consumers.rules.engine.deadlines import JoinedNotAll, NotAll
from fleetwire_consumers.rules.engine.joins import AllOf
from fleetwire_consumers.rules.engine.matchers import Matcher
from fleetwire_consumers.rules.engine.memory import Item
from fleetwire_consumers.rules.engine.throttles import Throttled
from fleetwire_consumers.rules.explain.evidence import EntryTests
from fleetwire_consumers.rules.explain.partners import lacking
from fleetwire_consumers.rules.explain.verdict import Outcome, Verdict, lines_of
from fleetwire_consumers.rules.explain.wording import brief, path_text, time_text, value_text
from fleetwire_consumers.rules.rulebook.model import Rule, Throttle
from fleetwire_consumers.rules.rulebook.sources.filters import Event


class RuleReader:
    def __init__(self, rule: Rule, redact: VariableRedactor) -> None:
        self._rule = rule
        self._redact = redact
        self._entries = [EntryTests(rule, slot, redact) for slot in range(len(rule.entries))]

    def unfit(self, event: Event) -> Verdict:
        """For an event that no entry can take."""
        lines, failed = [], []
        for each in self._entries:
            start = f"{brief(each.written.place(0))}: {each.text}"
            if each.entry.missing_fact:
                lines += [start, "  but this is about facts, and takes no event"]
            elif its := each.failures({each.slot: event}):
                lines += lines_of(its)
                failed += its
            elif each.entry.joins:
                lines += [start, "  but it reads another entry, and this rule binds one event"]
            else:
                lines += [start, "  but a pattern in it took too long"]
        return Verdict(Outcome.NO_MATCH, lines, {"failed": [each._asdict() for each in failed]})

    def offered(
        self, matcher: Matcher, item: Item, slots: list[int], closed: Sequence[str], late: bool
    ) -> Verdict:
        """`closed` names the other events whose windows this offer has ended with no alarm."""
        slots = [slot for slot in slots if not self._rule.entries[slot].missing_fact]
        if isinstance(matcher, Throttled) and self._rule.throttle:
            return self._throttled(matcher, self._rule.throttle, item)
        if not slots or not isinstance(matcher, AllOf | NotAll | JoinedNotAll):
            return self.unfit(item.data)
        verdict = self._waiting(matcher, item, slots[0])
        if closed:
            verdict = verdict or Verdict(Outcome.CLOSED, [])
            verdict.lines.insert(0, f"it closed the window of {', '.join(closed)}")
        if verdict:
            return verdict
        if slots[0] == 0 or isinstance(matcher, NotAll):
            return Verdict(Outcome.CLOSED, ["the set is complete with it, so it opens no window"])
        if late:
            return Verdict(Outcome.NO_WINDOW, ["it came too late, and so raised the alarm"])
        lines, awaited = lacking(self._entries, matcher.buffer, item, slots[0])
        start = f"it fits {self._rule.entries[slots[0]].name}, but closes no window, for lack of"
        return Verdict(Outcome.NO_WINDOW, [start, *lines], {"awaits": awaited})

    def _waiting(
        self, matcher: AllOf | NotAll | JoinedNotAll, item: Item, slot: int
    ) -> Verdict | None:
        kind = "opener" if isinstance(matcher, JoinedNotAll) else self._rule.kind
        state_id, key = matcher.state_id(kind), str(item.sequence)
        if (due := matcher.scope.memory.maps[state_id].due.get(key)) is None:
            return None
        lines, awaited = lacking(self._entries, matcher.buffer, item, slot)
        until, name = time_text(due), self._rule.entries[slot].name
        start = f"it fits {name}, and waits until {until} for"
        if kind != "all":
            start = f"it opened a window as {name}, which fires at {until} unless it gets"
        details = {"awaits": awaited, "until": until}
        return Verdict(Outcome.WAITING, [start, *lines], details, (state_id, key))

    def _throttled(self, matcher: Throttled, throttle: Throttle, item: Item) -> Verdict:
        group = {
            path_text("event", steps): value_text(getter(steps)(item.data), self._redact)
            for steps in throttle.group_by
        }
        named = ", ".join(f"{path} = {value}" for path, value in group.items()) or "all events"
        if (found := matcher.window_of(item)) is None:
            line = f"{throttle.kind} cannot count an event that is in no group: {named}"
            return Verdict(Outcome.THROTTLED, [line], {"group": group})
        key, window = found
        since, until = time_text(window.opened), time_text(window.opened + throttle.window)
        details = {"group": group, "since": since, "until": until}
        lines = [f"the group is {named}"]
        if throttle.kind == "once_within":
            lines.insert(0, f"once_within: it fired at {since}, and is throttled until {until}")
            return Verdict(Outcome.THROTTLED, lines, details)
        counts = {"count": window.count}
        start = f"once_after: number {window.count} since {since}; the rule fires at {until}"
        if throttle.kind == "accumulate_within":
            counts["threshold"] = throttle.threshold
            start = f"{window.count} of {throttle.threshold} since {since}, counting until {until}"
            start = f"accumulate_within: {start}"
        kept_in = matcher.state_id(throttle.kind), key
        return Verdict(Outcome.COUNTED, [start, *lines], details | counts, kept_in)
