"""The lines that stand among the events, in the same columns."""

from collections.abc import Mapping, Sequence
from typing import Any, Final, NamedTuple, Self

from rich.text import Text

from fleetwire.display import event_line
from fleetwire_runtime.text import one_line
from fleetwire_schemas.alerts import AlertEvent
from fleetwire_schemas.events import Event

WHOLE: Final = "ignore"
"""The `overflow` of a line that a narrow terminal must not cut short."""


class Firing(NamedTuple):
    """Of the dry run. It is the same for all the clusters that a rule treats alike."""

    ruleset: str
    rule: str
    actions: str
    holds: tuple[str, ...]

    @classmethod
    def rehearsed(cls, ruleset: str, rule: str, steps: Sequence[Mapping[str, Any]]) -> Self:
        holds = (f"{step['action']}: {step['because']}" for step in steps if "heldFor" in step)
        return cls(ruleset, rule, ", ".join(map(_described, steps)), tuple(holds))

    def lines(self, subject: str) -> list[Text]:
        fired = _aside("rule", subject, f"{self.ruleset}: {self.rule} -> {self.actions}", "magenta")
        return [fired, *(_aside("held", subject, each, "yellow") for each in self.holds)]


def of_event(event: Event) -> list[Text]:
    line, body = event_line(event), event.body
    if not isinstance(body, AlertEvent):
        return [line]
    line.overflow = WHOLE
    if body.status == "open" and (edit := body.details.get("edit")):
        return [line, _aside("the edit", edit["hub"], edit["message"], "red")]
    return [line]


def of_print(printed: str) -> list[Text]:
    """It may hold a command to paste."""
    margin = " " * 12
    return [Text(margin + each, "bold yellow", overflow=WHOLE) for each in printed.splitlines()]


def _aside(label: str, subject: str, text: str, style: str) -> Text:
    return Text.assemble(
        (f"{'':12}{label:8}  ", style),
        (f"{one_line(subject):18}  ", "dim"),
        (one_line(text), style),
    )


def _described(step: Mapping[str, Any]) -> str:
    action: str = step["action"]
    return f"{action} (would fail: {step['error']})" if "error" in step else action
