"""One action of a rule: checked at load, and rendered each time that it runs."""

from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal, Self

from pydantic import BaseModel, ValidationError

from fleetwire_consumers.rules.actions import Action, Rejected, action_names, find_action
from fleetwire_consumers.rules.conditions.values import ABSENT, dotted
from fleetwire_consumers.rules.rulebook.builtins import BUILT_INS, BuiltIn, Debug
from fleetwire_consumers.rules.rulebook.document import Document, explain
from fleetwire_consumers.rules.rulebook.schema import ControlKeys, GateKeys, given
from fleetwire_consumers.rules.templating.templates import (
    TemplateError,
    is_template,
    names_used,
    render,
    templates_in,
)
from fleetwire_consumers.rules.templating.variables import Events, template_names
from fleetwire_consumers.rules.templating.vaulted import sealed, vaulted_in
from fleetwire_runtime.errors import Failure
from fleetwire_runtime.text import did_you_mean

_NO_CONTROLS = ControlKeys()


@dataclass(frozen=True, slots=True, eq=False)
class ActionStep:
    action: str
    occurrence: int
    """How many actions of this name come before it in the rule. A queued action is found by it."""
    outside: type[Action[Any]] | None
    """None for an action that the engine does itself."""
    model: type[BaseModel]
    arguments: dict[str, Any]
    controls: ControlKeys
    lock: Any
    written: Document

    @property
    def target(self) -> str | None:
        """The ruleset that it names, as written: it may be a template."""
        return self.controls.ruleset

    @property
    def is_gated(self) -> bool:
        """Whether its own keys can hold it."""
        keys = self.controls
        waits = keys.storm_wait is not None or keys.ignore_silences is False
        return waits or keys.approval == "required" or keys.blast_radius is not None

    @property
    def heeds_silences(self) -> bool:
        """A built-in one reaches nobody, and the rules need their facts in a silence too."""
        ignores = self.controls.ignore_silences
        return self.outside is not None if ignores is None else not ignores

    @property
    def changes_memory(self) -> bool:
        return issubclass(self.model, BuiltIn) and self.model.changes_memory

    def asks(
        self, question: Literal["destroys", "ends"], events: Events, variables: Mapping[str, Any]
    ) -> bool:
        """What the action says of its call for these events."""
        try:
            return bool(
                self.outside and getattr(self.outside, question)(self.lazy(events, variables))
            )
        except Exception:  # a plugin's fault must not open the gate
            return question == "destroys"

    def lazy(self, events: Events, variables: Mapping[str, Any]) -> Mapping[str, Any]:
        """The arguments, of which only those are rendered that are asked for."""

        def render_one(value: Any) -> Any:
            return self.rendered(value, events, variables) if any(templates_in(value)) else value

        return _LazyArguments(self.arguments, render_one)

    def sealed(self) -> Self:
        """With a mask for each vaulted argument."""
        has_one = any(vaulted_in(self.arguments))
        return replace(self, arguments=sealed(self.arguments)) if has_one else self

    def narrowed(self, events: Events) -> Events:
        """Applies `var_root`."""
        root = self.controls.var_root
        if not root:
            return events
        roots = {root: root} if isinstance(root, str) else root
        narrowed = dict(events)
        for event in events.values():
            for path, name in roots.items():
                if (found := dotted(path)(event)) is not ABSENT and found:
                    narrowed["m" if events.keys() == {"m"} else name] = found
                    break
        return narrowed

    def rendered(self, value: Any, events: Events, variables: Mapping[str, Any]) -> Any:
        try:
            return render(value, {**variables, **template_names(self.narrowed(events))})
        except TemplateError as error:
            raise Rejected(str(error)) from None

    def prepared(self, events: Events, variables: Mapping[str, Any]) -> Any:
        """The action's checked arguments."""
        arguments = self.rendered(self.arguments, events, variables)
        try:
            return self.model.model_validate(_without_nulls(self.model, arguments))
        except ValidationError as error:
            raise Rejected(explain(self.model, error.errors()[0])) from None


def _without_nulls(model: type[BaseModel], arguments: dict[str, Any]) -> dict[str, Any]:
    """Null is still something for `debug` to print."""
    printed = {"msg": None} if model is Debug and "msg" in arguments else {}
    return printed | given(arguments)


class _LazyArguments(Mapping[str, Any]):
    def __init__(self, written: Mapping[str, Any], render: Callable[[Any], Any]) -> None:
        self._written = written
        self._render = render

    def __getitem__(self, name: str) -> Any:
        return self._render(self._written[name])

    def __iter__(self) -> Iterator[str]:
        return iter(self._written)

    def __len__(self) -> int:
        return len(self._written)


def load_steps(
    written: list[Document], variables: dict[str, Any], rulesets: Collection[str]
) -> tuple[ActionStep, ...]:
    steps: list[ActionStep] = []
    for each in written:
        name, arguments = each.only_pair("action")
        occurrence = sum(step.action == name for step in steps)
        step = _load_step(name, occurrence, arguments, variables)
        if step.target and not is_template(step.target) and step.target not in rulesets:
            hint = did_you_mean(step.target, rulesets)
            raise arguments["ruleset"].error(f"no ruleset is called {step.target!r}.{hint}")
        _check_arguments(step)
        steps.append(step)
    return tuple(steps)


def _load_step(
    name: str, occurrence: int, written: Document, variables: dict[str, Any]
) -> ActionStep:
    arguments = dict(written.data or {})
    outside, lock, controls = None, None, _NO_CONTROLS
    model: type[BaseModel]
    if name in BUILT_INS:
        model, for_runner = BUILT_INS[name], (*BUILT_INS[name].controls, *GateKeys.model_fields)
    else:
        outside = _find(name, written)
        model, for_runner = outside.Arguments, tuple(ControlKeys.model_fields)
        lock = arguments.pop("lock", None)
    at_load = {k: v for k, v in arguments.items() if k in for_runner and k != "ruleset"}
    for location, text in templates_in(at_load):
        if {"event", "events"} & _names_in(written.at(location), text) - variables.keys():
            raise written.at(location).error(
                f"{location[0]} is set at load, and cannot read the event"
            )
    if arguments.keys() & set(for_runner):
        keys = written.rendered(variables, leave_out=tuple(written.data.keys() - at_load.keys()))
        keys |= {"ruleset": arguments.get("ruleset")} if "ruleset" in for_runner else {}
        # A check with no password goes on without those that it cannot read.
        keys = {key: each for key, each in keys.items() if not any(vaulted_in(each))}
        # An empty `approval` is more likely a slip than a wish for none.
        nulls = dict.fromkeys(keys.keys() & {"approval", "blast_radius"})
        controls = written.validate(ControlKeys, nulls | given(keys))
    arguments = {key: value for key, value in arguments.items() if key not in for_runner}
    return ActionStep(name, occurrence, outside, model, arguments, controls, lock, written)


def _find(name: str, written: Document) -> type[Action[Any]]:
    try:
        found = find_action(name)
    except Failure as failure:
        raise written.error(str(failure), at_key=True) from None
    if found is None:
        hint = did_you_mean(name, [*BUILT_INS, *action_names()])
        raise written.error(f"no action is called {name!r}.{hint}", at_key=True)
    return found


def _names_in(written: Document, template: str) -> frozenset[str]:
    try:
        return names_used(template)
    except TemplateError as error:
        raise written.error(str(error)) from None


def _check_arguments(step: ActionStep) -> None:
    """As far as they can be checked before their templates are filled in."""
    templated = set()
    for location, text in templates_in(step.written.data):
        templated.add(location[0])
        _names_in(step.written.at(location), text)
    unknown = dict.fromkeys(step.arguments.keys() - step.model.model_fields.keys())
    try:
        step.model.model_validate(unknown | _without_nulls(step.model, step.arguments))
    except ValidationError as error:
        certain = [
            each
            for each in error.errors()
            if each["type"] == "extra_forbidden"
            or not (each["loc"][0] in templated if each["loc"] else templated)
        ]
        if certain:
            raise step.written.refusal(step.model, certain, list(GateKeys.model_fields)) from None
