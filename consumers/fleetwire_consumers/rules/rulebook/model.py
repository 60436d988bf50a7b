"""A loaded rulebook."""

from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Any

from fleetwire_consumers.rules.actions import Rejected
from fleetwire_consumers.rules.actions.redaction import (
    MASK,
    Concealer,
    VariableRedactor,
    masked_by_name,
)
from fleetwire_consumers.rules.conditions.entries import ConditionEntry
from fleetwire_consumers.rules.conditions.tree import Steps
from fleetwire_consumers.rules.rulebook.builtins import BuiltIn
from fleetwire_consumers.rules.rulebook.document import Document
from fleetwire_consumers.rules.rulebook.sources.base import EventSource
from fleetwire_consumers.rules.rulebook.sources.meta import source_name_of
from fleetwire_consumers.rules.rulebook.steps import ActionStep
from fleetwire_consumers.rules.templating.templates import is_template, names_used
from fleetwire_consumers.rules.templating.variables import Events, masked
from fleetwire_consumers.rules.templating.vaulted import Vaulted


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
    initialises: bool = False
    """It sets the fact that it asks not to be defined, and so fires at the start."""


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

    def source_of(self, event: dict[str, Any]) -> EventSource | None:
        """For one that no source brought: the one that it names, or the first of its shape."""
        name = source_name_of(event)
        named = (each for each in self.sources if each.name == name)
        shaped = (each for each in self.sources if not event.keys().isdisjoint(each.roots))
        return next(chain(named, shaped, self.sources), None)


@dataclass(frozen=True)
class Rulebook:
    path: Path
    rulesets: dict[str, Ruleset]
    variables: dict[str, Any]
    sealed_variables: dict[str, Any]
    """The same, with a mask for each that was vaulted."""
    secrets: frozenset[str]
    """What the vaulted values of the rulebook and its variables hold."""
    warnings: tuple[str, ...] = ()
    """Of what ansible-rulebook loads, and we do too, although it cannot work."""

    @cached_property
    def redact(self) -> VariableRedactor:
        return VariableRedactor(self.variables, self.secrets)

    @cached_property
    def conceal(self) -> Concealer:
        """For events and output, in which only the vaulted values are to be masked."""
        return Concealer(self.secrets)

    @property
    def gathers_facts(self) -> bool:
        return any(each.written["gather_facts"].data for each in self.rulesets.values())

    @property
    def steps(self) -> list[ActionStep]:
        rules = (rule for each in self.rulesets.values() for rule in each.rules.values())
        return [step for rule in rules for step in rule.steps]

    @property
    def targets(self) -> set[str]:
        """The rulesets that an action may send a fact or an event to by name."""
        named = {step.target for step in self.steps if step.target}
        return set(self.rulesets) if any(map(is_template, named)) else named

    def target(self, step: ActionStep, own: str, events: Events) -> str:
        """The ruleset that gets the action's facts and events. Raises `Rejected`."""
        name = step.rendered(step.target, events, self.variables) if step.target else None
        if name is not None and str(name) not in self.rulesets:
            raise Rejected(f"no ruleset is called {self.redact(str(name))[:100]!r}")
        return own if name is None else str(name)

    @cached_property
    def shown_variables(self) -> dict[str, Any]:
        return dict(masked(self.sealed_variables))

    def prepared(self, step: ActionStep, events: Events) -> Any:
        """The action's checked arguments. One that prints gets no secret."""
        if issubclass(step.model, BuiltIn) and step.model.prints:
            return step.sealed().prepared(events, self.shown_variables)
        arguments = step.prepared(events, self.variables)
        if step.changes_memory and self.secrets:
            plain, safe = self._with_and_without_secrets(step, events)
            if plain != safe:
                raise Rejected(
                    "a fact or a posted event is stored, so it cannot hold a vaulted value; "
                    "name the variable where it is needed"
                )
        return arguments

    def shown(self, step: ActionStep, events: Events) -> dict[str, Any]:
        """What the action would be called with, fit to print and to store. Raises `Rejected`."""
        arguments = self.prepared(step, events)
        dump = arguments.model_dump(mode="json", exclude_unset=True, by_alias=True)
        if self.secrets and not (issubclass(step.model, BuiltIn) and step.model.prints):
            dump = _overlaid(dump, *self._with_and_without_secrets(step, events))
        return dict(self.redact(masked_by_name(dump) if step.outside else dump))

    def _with_and_without_secrets(self, step: ActionStep, events: Events) -> tuple[Any, Any]:
        """The second is rendered from masks: no search finds a secret that a filter has changed."""

        def without(written: Any, plain: Any) -> Any:
            if isinstance(written, dict):
                return {key: without(each, plain[key]) for key, each in written.items()}
            if isinstance(written, list):
                return list(map(without, written, plain))
            if isinstance(written, Vaulted):
                return MASK
            names = names_used(written) if is_template(written) else ()
            if all(self.variables.get(it) == self.sealed_variables.get(it) for it in names):
                return plain
            try:
                return step.rendered(written, events, self.sealed_variables)
            except Rejected:
                return MASK

        plain = step.rendered(step.arguments, events, self.variables)
        return plain, without(step.arguments, plain)

    def find_step(self, ruleset: str, rule: str, action: str, occurrence: int) -> ActionStep | None:
        found = self.rulesets[ruleset].rules.get(rule) if ruleset in self.rulesets else None
        steps = found.steps if found else ()
        return next((s for s in steps if (s.action, s.occurrence) == (action, occurrence)), None)


def _overlaid(dump: Any, plain: Any, safe: Any) -> Any:
    """The dump, with `safe` wherever that differs from `plain`, which the dump was made from."""
    if plain == safe:
        return dump
    match dump, plain, safe:
        case dict(), dict(), dict() if dump.keys() <= plain.keys() == safe.keys():
            return {key: _overlaid(each, plain[key], safe[key]) for key, each in dump.items()}
        case list(), list(), list() if len(dump) == len(plain) == len(safe):
            return list(map(_overlaid, dump, plain, safe))
    return safe if dump == plain else MASK  # else the action has masked or reshaped it
