"""A YAML or JSON file that can say where each of its values was written."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any, Self, TypeVar

import yaml
from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from fleetwire_consumers.rules.templating.templates import (
    Location,
    TemplateError,
    is_template,
    names_used,
    render,
)
from fleetwire_consumers.rules.templating.vaulted import Vaulted, vaulted_in
from fleetwire_runtime.documents.dialects import ANSIBLE
from fleetwire_runtime.documents.nodes import compose
from fleetwire_runtime.documents.source import Source
from fleetwire_runtime.errors import Failure
from fleetwire_runtime.files import parse_one, read_yaml_text
from fleetwire_runtime.text import did_you_mean, one_line

Model = TypeVar("Model", bound=BaseModel)

HOW_TO_SET = "give it with --vars or -E"
HOW_TO_DECRYPT = "give its password with --vault-password-file, --vault-id or --ask-vault-pass"


class StillEncrypted(Failure):
    """Nothing is known to be wrong, but a value cannot be checked without its password."""


@dataclass(frozen=True, slots=True)
class Document:
    """One value of a file. Indexing it gives the values inside."""

    path: Path
    text: str
    data: Any
    location: Location = ()
    subject: str = ""
    """Begins each message, such as "rule 'x': "."""

    @classmethod
    def read(cls, path: Path) -> Self:
        text = read_yaml_text(path)
        return cls(path, text, parse_one(text, str(path), ANSIBLE))

    def __getitem__(self, key: str | int) -> Self:
        try:
            data = self.data[key]
        except (LookupError, TypeError):
            data = None
        return type(self)(self.path, self.text, data, (*self.location, key), self.subject)

    def at(self, location: Location) -> Self:
        return self[location[0]].at(location[1:]) if location else self

    def about(self, subject: str) -> Self:
        return type(self)(self.path, self.text, self.data, self.location, f"{subject}: ")

    def items(self, what: str, *, may_be_empty: bool = False) -> list[Self]:
        if not isinstance(self.data, list) or not (self.data or may_be_empty):
            raise self.error(f"expected a list of {what}")
        return [self[index] for index in range(len(self.data))]

    def only_pair(
        self, what: str, beside: tuple[str, ...] = (), warn: Callable[[str], None] | None = None
    ) -> tuple[str, Self]:
        """For `name: arguments`, the form of a source, a filter and an action.

        With `warn`, the first of several counts, as in ansible-rulebook.
        """
        keys = [key for key in self.data if key not in beside] if type(self.data) is dict else []
        if warn:
            for key in keys[1:]:
                advice = f"indent it under {keys[0]}, or begin another {what} with '-'"
                warn(self[key].say(f"{key} has no effect; {advice}", at_key=True))
        if not keys or (keys[1:] and not warn):
            raise self.error(f"expected one {what}, as its name, a colon and its arguments")
        arguments = self[keys[0]]
        if not isinstance(arguments.data, dict | None):
            raise arguments.error(f"the arguments of {keys[0]} must be a map")
        return keys[0], arguments

    def rendered(
        self, variables: dict[str, Any], leave_out: tuple[str, ...] = ()
    ) -> dict[str, Any]:
        """A map of arguments, with the templates filled in and the vaulted values decrypted."""
        keys = (key for key in self.data or {} if key not in leave_out)
        return {key: self[key]._filled_in(variables) for key in keys}

    def _filled_in(self, variables: dict[str, Any]) -> Any:
        if isinstance(self.data, dict):
            return self.rendered(variables)
        if isinstance(self.data, list):
            return [self[index]._filled_in(variables) for index in range(len(self.data))]
        try:
            names = names_used(self.data) if is_template(self.data) else ()
            # Among the variables, only a value that has no password is still vaulted.
            unread = next(vaulted_in([variables.get(name) for name in names]), None)
            return unread or render(self.data, variables)
        except TemplateError as error:
            raise self.error(f"{error}; {HOW_TO_SET}") from None

    def validate(self, model: type[Model], data: Any = None) -> Model:
        """`data` stands in for what was written, once its templates are filled in."""
        try:
            return model.model_validate(self.data if data is None else data)
        except ValidationError as error:
            errors = error.errors()
        if certain := [each for each in errors if not _is_for_want_of_a_password(each)]:
            raise self.refusal(model, certain)
        written = self.at(errors[0]["loc"])
        raise StillEncrypted(written.say(f"this value is encrypted; {HOW_TO_DECRYPT}"))

    def refusal(
        self, model: type[BaseModel], errors: list[ErrorDetails], also_known: Sequence[str] = ()
    ) -> Failure:
        # A misspelt key also leaves the right one missing, and is the more useful of the two.
        error = min(errors, key=lambda each: each["type"] != "extra_forbidden")
        unknown = error["type"] == "extra_forbidden"
        return self.at(error["loc"]).error(explain(model, error, also_known), at_key=unknown)

    def error(self, message: str, offset: int | None = None, *, at_key: bool = False) -> Failure:
        return Failure(self.say(message, offset, at_key=at_key))

    def say(self, message: str, offset: int | None = None, *, at_key: bool = False) -> str:
        """`offset` is a position within this value, if it is a string."""
        return f"{self.place(offset, at_key)}: {one_line(self.subject + message)}"

    def place(self, offset: int | None = None, at_key: bool = False) -> str:
        root = _composed(self.text)
        if root is None:
            return str(self.path)
        node = key = root
        for step in self.location:
            if isinstance(node, yaml.MappingNode):
                key, node = next((p for p in node.value[::-1] if p[0].value == step), (node, node))
            elif isinstance(node, yaml.SequenceNode) and step in range(len(node.value)):
                key = node = node.value[int(step)]
        mark = (key if at_key else node).start_mark
        line, column = mark.line, mark.column
        if offset is not None and isinstance(node, yaml.ScalarNode):
            line, column = _within(self.text, node, offset)
        return f"{self.path}:{line + 1}:{column + 1}"


def explain(model: type[BaseModel], error: ErrorDetails, also_known: Sequence[str] = ()) -> str:
    """Never quotes the value, which may be a secret."""
    name = ".".join(map(str, error["loc"]))
    if error["type"] == "extra_forbidden":
        known = [field.alias or key for key, field in model.model_fields.items()]
        return f"unknown key {name!r}.{did_you_mean(name, [*known, *also_known])}"
    if error["type"] == "missing":
        return f"{name} is missing"
    message = "expected a map" if error["type"] == "model_type" else error["msg"]
    return (f"{name}: " if name else "") + message.removeprefix("Value error, ")


def _is_for_want_of_a_password(error: ErrorDetails) -> bool:
    value = error["input"]
    unread = isinstance(value, Vaulted) and value.secret is None
    return unread and error["type"] != "extra_forbidden"


@lru_cache(maxsize=1)
def _composed(text: str) -> yaml.Node | None:
    try:
        return next(iter(compose(Source(text, "", ANSIBLE))), None)
    except Failure:  # JSON that YAML cannot read
        return None


def _within(text: str, node: yaml.ScalarNode, offset: int) -> tuple[int, int]:
    """Follows the value through its source, past quotes, escapes and folded lines."""
    start, end = node.start_mark, node.end_mark
    source = "\n".join(text.split("\n")[start.line : end.line + 1])
    position = start.column + bool(node.style) - 1
    for character in "".join(node.value[: offset + 1].split()):
        position = max(source.find(character, position + 1), position)
    position = max(position, start.column)
    line_start = source.rfind("\n", 0, position) + 1
    return start.line + source.count("\n", 0, position), position - line_start
