"""A loaded rulebook."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from fleetwire_consumers.rules.actions.redaction import VariableRedactor, masked_by_name
from fleetwire_consumers.rules.conditions.entries import ConditionEntry
from fleetwire_consumers.rules.conditions.tree import Steps
from fleetwire_consumers.rules.rulebook.builtins import BuiltIn
from fleetwire_consumers.rules.rulebook.document import Document
from fleetwire_consumers.rules.rulebook.sources.base import EventSource
from fleetwire_consumers.rules.rulebook.steps import ActionStep
from fleetwire_consumers.rules.templating.variables import Events, masked


@dataclass(frozen=True, slots=True)
class Throttle:
    kind: str
    window: float
    group_by: tuple[Steps, ...]
    threshold: int


@dataclass(frozen=True, slots=True)
class Rule:
    name: str
    kind: str
    """`any`, `all` or `not_all`. A lone condition is `any` with one entry."""
    entries: tuple[ConditionEntry, ...]
    timeout: float | None
    throttle: Throttle | None
    steps: tuple[ActionStep, ...]
    written: tuple[Document, ...]
    """The text of each entry."""


@dataclass(frozen=True, slots=True)
class Ruleset:
    name: str
    hosts: str
    sources: tuple[EventSource, ...]
    rules: dict[str, Rule]
    """The enabled ones, in order."""
    match_multiple: bool
    strategy: str | None
    ttl: float
    written: Document


@dataclass(frozen=True)
class Rulebook:
    path: Path
    rulesets: dict[str, Ruleset]
    variables: dict[str, Any]
    redact: VariableRedactor

    @property
    def steps(self) -> list[ActionStep]:
        rules = (rule for each in self.rulesets.values() for rule in each.rules.values())
        return [step for rule in rules for step in rule.steps]

    @property
    def warnings(self) -> list[str]:
        """What was passed over at load."""
        sources = (source for each in self.rulesets.values() for source in each.sources)
        return [warning for source in sources for warning in source.warnings]

    @cached_property
    def shown_variables(self) -> dict[str, Any]:
        return dict(masked(self.variables))

    def prepared(self, step: ActionStep, events: Events) -> Any:
        """The action's checked arguments. One that prints gets no secret."""
        prints = issubclass(step.model, BuiltIn) and step.model.prints
        return step.prepared(events, self.shown_variables if prints else self.variables)

    def shown(self, step: ActionStep, events: Events) -> dict[str, Any]:
        """What the action would be called with, fit to print and to store. Raises `Rejected`."""
        arguments = self.prepared(step, events)
        dump = arguments.model_dump(mode="json", exclude_unset=True, by_alias=True)
        return dict(self.redact(masked_by_name(dump) if step.outside else dump))

    def find_step(self, ruleset: str, rule: str, action: str, occurrence: int) -> ActionStep | None:
        found = self.rulesets[ruleset].rules.get(rule) if ruleset in self.rulesets else None
        steps = found.steps if found else ()
        return next((s for s in steps if (s.action, s.occurrence) == (action, occurrence)), None)
