"""CEL expressions. The library takes 16 MiB, so it is loaded when the first one is compiled."""

import re
from dataclasses import dataclass
from datetime import date, datetime
from functools import cache, cached_property
from typing import TYPE_CHECKING, Any

from fleetwire_exporter.kinds.base import Unreadable
from fleetwire_exporter.kinds.resources.values import clean_word
from fleetwire_runtime.errors import Failure

if TYPE_CHECKING:
    from cel_expr_python import cel

MAX_EXPRESSION_CHARS = 2000

_COMPLAINT = re.compile(r"<input>:(-?\d+):(-?\d+): (.*)")
_STATUS_CODE = re.compile(r"^[A-Z_]+: | \[[A-Z_]+\]$| \(in container ''\)")
_MISSING = ("NOT_FOUND", "Index error", "Applying SELECT to non-message type")
_TYPE_NAMES = {"BOOL": "true or false", "LIST": "a list", "TIMESTAMP": "a time", "STRING": "text"}


@cache
def _environment(with_item: bool) -> "cel.Env":
    from cel_expr_python import cel
    from cel_expr_python.ext import ext_optional, ext_strings

    names = ["self", "conditions", *(["item"] if with_item else [])]
    return cel.NewEnv(
        variables=dict.fromkeys(names, cel.Type.DYN),
        extensions=[ext_optional.ExtOptional(), ext_strings.ExtStrings()],
    )


class CelScope:
    """The variables of some evaluations."""

    def __init__(self, variables: dict[str, Any]) -> None:
        self._variables = variables
        self.activation = _environment("item" in variables).Activation(variables)

    def with_item(self, item: object) -> "CelScope":
        return CelScope(self._variables | {"item": item})


@dataclass(frozen=True)
class Expression:
    source: str
    name: str
    file: str
    line: int
    with_item: bool = False
    gives: tuple[str, ...] = ()
    """The CEL types that it may have; any, if empty."""

    def check(self) -> None:
        """Raises `Failure` for what is wrong whatever the object."""
        found = self._program.return_type().name()
        if found.lower().startswith("optional"):
            raise Failure(self._fault("this gives an optional: write . for .?, or add orValue(…)"))
        if self.gives and not found.startswith(("DYN", "NULL", *self.gives)):
            raise Failure(self._wrong_type(found.lower()))

    def value(self, scope: CelScope) -> Any:
        """None if a field that it reads is missing."""
        try:
            result = self._program.eval(scope.activation)
            value = result.plain_value()
        except RuntimeError as error:
            raise Unreadable(self._fault(_plainly(str(error)))) from None
        if not isinstance(value, str) or result.type().name() != "ERROR":
            return value
        if any(sign in value for sign in _MISSING):
            return None
        raise Unreadable(self._fault(_plainly(value)))

    def truth(self, scope: CelScope) -> bool | None:
        value = self.value(scope)
        if value is None or isinstance(value, bool):
            return value
        raise Unreadable(self._wrong_type(type(value).__name__))

    def items(self, scope: CelScope) -> list[Any]:
        value = self.value(scope)
        if value is None or isinstance(value, list):
            return value or []
        raise Unreadable(self._wrong_type(type(value).__name__))

    def text(self, scope: CelScope) -> str:
        value = self.value(scope)
        if isinstance(value, list | dict | bytearray):
            raise Unreadable(self._wrong_type(type(value).__name__))
        return "" if value is None else str(value)

    def time(self, scope: CelScope) -> datetime | None:
        """None for what is no time: the event is then dated by when it was seen."""
        try:
            value = self.value(scope)
            moment = value if isinstance(value, date) else datetime.fromisoformat(value)
        except (TypeError, ValueError):
            return None
        return (
            moment if isinstance(moment, datetime) and moment.tzinfo and moment.year > 1 else None
        )

    @cached_property
    def _program(self) -> "cel.Expression":
        if len(self.source) > MAX_EXPRESSION_CHARS:
            raise Failure(self._fault(f"longer than {MAX_EXPRESSION_CHARS:,} characters"))
        try:
            return _environment(self.with_item).compile(self.source)
        except RuntimeError as error:
            raise Failure(self._refusal(str(error))) from None

    def _refusal(self, complaint: str) -> str:
        found = _COMPLAINT.search(complaint)
        if found is None:
            return self._fault(_plainly(complaint))
        problem = f"{_plainly(found[3])}, at character {found[2]}"
        if "undeclared reference" in problem or "self" not in self.source:
            problem += (
                ". Fields begin with self, and plain text needs quotes of its own: \"'text'\""
            )
        return self._fault(problem, max(int(found[1]) - 1, 0))

    def _wrong_type(self, found: str) -> str:
        return self._fault(f"this must give {_TYPE_NAMES[self.gives[0]]}, and gives {found}")

    def _fault(self, problem: str, lines_down: int = 0) -> str:
        return f"{self.file}:{self.line + lines_down}: {self.name}: {problem}"


def _plainly(complaint: str) -> str:
    if "Iteration budget exceeded" in complaint:
        return "it takes more than 10,000 steps"
    return clean_word(_STATUS_CODE.sub("", complaint.partition("\n")[0]))
