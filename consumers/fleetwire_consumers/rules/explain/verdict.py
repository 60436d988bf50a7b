"""What one rule did with one event."""

import json
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any

from fleetwire_consumers.rules.actions.redaction import shorten
from fleetwire_consumers.rules.engine.memory import StateId
from fleetwire_consumers.rules.explain.evidence import FailedTest
from fleetwire_consumers.rules.explain.wording import brief

_LONGEST_ARGUMENTS = 160


class Outcome(StrEnum):
    """Of an event that a filter has split, the part with the earliest of these is told."""

    FIRED = "fired"
    WAITING = "waiting"
    WAITED = "waited"
    CLOSED = "closed"
    COUNTED = "counted"
    THROTTLED = "throttled"
    USED_UP = "usedUp"
    NO_WINDOW = "noWindow"
    NO_MATCH = "noMatch"
    REDELIVERED = "redelivered"
    FILTERED = "filtered"
    NOT_READ = "notRead"
    STOPPED = "stopped"
    DISABLED = "disabled"


@dataclass(slots=True)
class Verdict:
    outcome: Outcome
    lines: list[str]
    """For people."""
    details: dict[str, Any] = field(default_factory=dict)
    """The same for programs, as further fields of its row."""
    kept_in: tuple[StateId, str] | None = None
    """Where the rule keeps the event, or its count."""
    firings: list[dict[str, Any]] = field(default_factory=list)
    is_bound: bool = False
    """The event itself is in a firing of the rule, whichever event set that off."""

    def fire(self, line: str, firing: dict[str, Any], actions: list[dict[str, Any]]) -> None:
        self.outcome = Outcome.FIRED
        self.firings.append(firing | {"actions": actions})
        self.lines += [line, *(f"  {_action_line(each)}" for each in actions)]

    def end(self, line: str) -> None:
        """The rule no longer keeps the event."""
        self.outcome = Outcome.WAITED if self.outcome is Outcome.WAITING else self.outcome
        self.details.setdefault("then", line)
        self.lines.append(f"then {line}")


def _action_line(action: dict[str, Any]) -> str:
    name = action["action"]
    if "error" in action:
        return f"{name} would fail: {action['error']}"
    fate = "would run"
    if "heldFor" in action:
        fate = f"would be held for {action['heldFor']} ({action['because']})"
    elif action.get("skipped"):
        fate = f"would be skipped ({action['because']})"
    arguments = json.dumps(action["arguments"], ensure_ascii=False) if action["arguments"] else ""
    return f"{name} {fate}{arguments and ': '}{shorten(arguments, _LONGEST_ARGUMENTS)}"


def lines_of(failed: list[FailedTest]) -> list[str]:
    return [
        line
        for each in failed
        for line in (f"{brief(each.place)}: {each.test}", f"  but {each.saw}")
    ]
