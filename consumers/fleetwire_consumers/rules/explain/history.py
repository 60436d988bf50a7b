"""Sets what a runner really did with an event beside what today's rulebook does."""

from collections.abc import Mapping, Sequence
from typing import Any

from fleetwire_consumers.rules.explain.rows import Explanation
from fleetwire_consumers.rules.explain.verdict import Verdict
from fleetwire_consumers.rules.explain.wording import time_text
from fleetwire_consumers.rules.rulebook.model import Rule, Rulebook

Firing = Mapping[str, Any]
"""A row of the list `firings`."""

_FIELDS = ("id", "runner", "firedAt", "status", "actions")


def compared(
    rulebook: Rulebook, explanation: Explanation, firings: Sequence[Firing]
) -> Explanation:
    """`firings` are all those that have the event."""
    verdicts, notes = {}, list(explanation.notes)
    for (ruleset, name), verdict in explanation.verdicts.items():
        its = [each for each in firings if (each["ruleset"], each["rule"]) == (ruleset, name)]
        lines = [rulebook.redact(f"history: it {_fired(each)}") for each in its]
        difference = _difference(rulebook.rulesets[ruleset].rules.get(name), verdict, its)
        history = [rulebook.redact({field: each[field] for field in _FIELDS}) for each in its]
        verdicts[ruleset, name] = Verdict(
            verdict.outcome,
            [*verdict.lines, *lines, *([f"history differs: {difference}"] if difference else [])],
            verdict.details | {"history": history, "differs": difference is not None},
            firings=verdict.firings,
        )
    for each in firings:
        if (each["ruleset"], each["rule"]) not in verdicts:
            gone = f"the rule {each['rule']!r} of {each['ruleset']!r}, which this rulebook lacks"
            notes.append(f"History differs: {gone}, {rulebook.redact(_fired(each))}")
    return explanation._replace(verdicts=verdicts, notes=notes)


def _fired(firing: Firing) -> str:
    when = time_text(firing["firedAt"].timestamp())
    return f"fired at {when} in the runner {firing['runner']}: {firing['message']}"


def _difference(rule: Rule | None, verdict: Verdict, firings: Sequence[Firing]) -> str | None:
    if not firings:
        causes = "the runner had other rules or other state, or did not read the event"
        return f"it has no such firing; {causes}" if verdict.is_bound else None
    if not (rule and verdict.is_bound):
        return "it fired then, and would not with this rulebook"
    then = [action["action"] for action in firings[-1]["actions"]]
    now = [step.action for step in rule.steps]
    return None if then == now else f"its actions were {', '.join(then)}"
