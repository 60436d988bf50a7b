"""One row for each rule and each event that was asked about."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from fleetwire_consumers.rules.explain.arrivals import Arrival, Scene, text_in
from fleetwire_consumers.rules.explain.verdict import Outcome, Verdict
from fleetwire_consumers.rules.explain.watcher import RuleId, Watcher
from fleetwire_consumers.rules.explain.wording import brief, printable, time_text
from fleetwire_consumers.rules.rulebook.model import Rulebook
from fleetwire_consumers.rules.templating.templates import render
from fleetwire_consumers.rules.templating.vaulted import sealed


class Explanation(NamedTuple):
    """Of one event."""

    arrival: Arrival
    title: str
    verdicts: dict[RuleId, Verdict]
    """For every rule, in the rulebook's order."""
    notes: list[str]
    case: str | None = None

    def rows(self) -> Iterator[dict[str, Any]]:
        for (ruleset, rule), verdict in self.verdicts.items():
            yield {
                **({"case": self.case} if self.case else {}),
                "event": self.arrival.label,
                "ruleset": ruleset,
                "rule": rule,
                "fired": bool(verdict.firings),
                "outcome": str(verdict.outcome),
                "message": _sentence(verdict.lines),
                **verdict.details,
                "firings": verdict.firings,
                "notes": self.notes,
            }


def explain(rulebook: Rulebook, scene: Scene) -> list[Explanation]:
    watcher = Watcher(rulebook, scene)
    watcher.play()
    rules, notes = dict(rules_of(rulebook)), [*scene.notes, *watcher.routes.notes]
    return [
        Explanation(
            arrival,
            rulebook.redact(_title(arrival)),
            {rule: disabled or verdicts[rule] for rule, disabled in rules.items()},
            notes,
        )
        for arrival, verdicts in watcher.verdicts.items()
    ]


def rules_of(rulebook: Rulebook) -> Iterator[tuple[RuleId, Verdict | None]]:
    """With a verdict for each that is disabled or left out, and so is only in the text."""
    for ruleset in rulebook.rulesets.values():
        for written in ruleset.written["rules"].items("rules", may_be_empty=True):
            name = str(render(sealed(written["name"].data), rulebook.sealed_variables)).strip()
            if name in ruleset.rules:
                yield (ruleset.name, name), None
                continue
            key, cause = "condition", "the rule can never fire; rules check says why"
            if written["enabled"].data is False:
                key, cause = "enabled", "the rule is disabled"
            line = f"{brief(written[key].place(at_key=True))}: {cause}"
            yield (ruleset.name, name), Verdict(Outcome.DISABLED, [line])


def _title(arrival: Arrival) -> str:
    def field(name: str) -> str | None:
        return text_in(arrival.event, "body", name)

    place = "/".join(filter(None, map(field, ("leafHubName", "clusterName"))))
    what = field("transition") or field("reason")
    parts = filter(None, (what, field("policyName"), place, time_text(arrival.happened)))
    return f"Event {arrival.label}: {', '.join(parts)}"


def _sentence(lines: list[str]) -> str:
    """The same words, on one line."""
    text = ""
    for line in (printable(each.strip()) for each in lines):
        runs_on = text.endswith((" for", " of", " gets", " fails")) or line.startswith(
            ("but ", "to ")
        )
        text += (" " if runs_on else "; ") + line if text else line
    return text
