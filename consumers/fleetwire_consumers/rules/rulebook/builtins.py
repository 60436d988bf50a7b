"""The actions that the engine does itself, inside its transaction."""

import json
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, Protocol, Self

from pydantic import ConfigDict, model_validator

from fleetwire_consumers.rules.actions import Rejected
from fleetwire_consumers.rules.conditions.values import ABSENT, as_list, dotted
from fleetwire_consumers.rules.rulebook.schema import Keys, Wait
from fleetwire_consumers.rules.templating.variables import Events, template_names
from fleetwire_runtime.text import one_line


class Effects(Protocol):
    shown_variables: dict[str, Any]

    def write(self, line: str) -> None: ...
    def insert(self, ruleset: str, data: dict[str, Any], source: str, *, fact: bool) -> None: ...
    def retract(self, ruleset: str, fact: dict[str, Any], *, partial: bool) -> None: ...
    def shut_down(self, request: "Shutdown") -> None: ...


@dataclass(frozen=True, slots=True)
class BuiltInCall:
    effects: Effects
    ruleset: str
    """The one that facts and events go to."""
    rule: str
    events: Events


class BuiltIn(Keys):
    controls: ClassVar[tuple[str, ...]] = ()
    """The runner's keys that this action takes."""
    prints: ClassVar[bool] = False
    changes_memory: ClassVar[bool] = False

    def run(self, call: BuiltInCall) -> None:
        raise NotImplementedError


class Nothing(BuiltIn):
    model_config = ConfigDict(extra="ignore")

    def run(self, call: BuiltInCall) -> None:
        """A rule with this action only uses its events up."""


class Debug(BuiltIn):
    prints = True

    msg: Any = None
    var: str | None = None

    @model_validator(mode="after")
    def _not_both(self) -> Self:
        if len(self.model_fields_set) > 1:
            self.one_of("msg", "var")
        return self

    def run(self, call: BuiltInCall) -> None:
        bound = template_names(call.events)
        if "msg" in self.model_fields_set:
            lines = as_list(self.msg)
        elif self.var:
            value = dotted(self.var)({**call.effects.shown_variables, **bound})
            if value is ABSENT:
                raise Rejected(f"{one_line(self.var)} is not defined")
            lines = [f"{self.var}: {_as_line(value)}"]
        else:
            names = sorted(call.effects.shown_variables)
            lines = [{"ruleset": call.ruleset, "rule": call.rule, "vars": names, **bound}]
        for line in lines:
            call.effects.write(_as_line(line))


class PrintEvent(BuiltIn):
    controls = ("var_root",)
    prints = True

    pretty: bool = False

    def run(self, call: BuiltInCall) -> None:
        (shown,) = template_names(call.events).values()
        call.effects.write(json.dumps(shown, indent=2 if self.pretty else None))


class _ChangesMemory(BuiltIn):
    controls = ("ruleset",)
    changes_memory = True


class SetFact(_ChangesMemory):
    fact: dict[str, Any]

    def run(self, call: BuiltInCall) -> None:
        call.effects.insert(call.ruleset, self.fact, "set_fact", fact=True)


class PostEvent(_ChangesMemory):
    event: dict[str, Any]

    def run(self, call: BuiltInCall) -> None:
        call.effects.insert(call.ruleset, self.event, "post_event", fact=False)


class RetractFact(_ChangesMemory):
    fact: dict[str, Any]
    partial: bool = True

    def run(self, call: BuiltInCall) -> None:
        call.effects.retract(call.ruleset, self.fact, partial=self.partial)


class Shutdown(BuiltIn):
    delay: Wait | None = None
    message: str = ""
    kind: Literal["graceful", "now"] = "graceful"

    def run(self, call: BuiltInCall) -> None:
        call.effects.shut_down(self)


def _as_line(value: Any) -> str:
    """An event's text can neither steer a terminal nor pose as another line."""
    if not isinstance(value, str):
        return json.dumps(value)
    return value if value.isprintable() else one_line(value)


BUILT_INS: dict[str, type[BuiltIn]] = {
    "none": Nothing,
    "debug": Debug,
    "print_event": PrintEvent,
    "set_fact": SetFact,
    "post_event": PostEvent,
    "retract_fact": RetractFact,
    "shutdown": Shutdown,
}
