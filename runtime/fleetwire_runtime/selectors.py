"""Kubernetes label selectors: `env=prod,cloud in (Amazon,Azure),!canary`."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

_KEY = r"(?P<key>[\w][-\w./]*)"
_VALUE = r"[-\w.]*"
_EXISTS = re.compile(rf"(?P<negated>!?)\s*{_KEY}")
_EQUALS = re.compile(rf"{_KEY}\s*(?:(?P<negated>!=)|==?)\s*(?P<values>{_VALUE})")
_IN_SET = re.compile(rf"{_KEY}\s+(?P<negated>not)?in\s*\((?P<values>[-\w.,\s]+)\)", re.IGNORECASE)
_COMMA_OUTSIDE_BRACKETS = re.compile(r",(?![^()]*\))")
MAX_SELECTOR_CHARS = 4096


@dataclass(frozen=True, slots=True)
class Requirement:
    key: str
    values: frozenset[str] | None
    """None asks only whether the label is there."""
    negated: bool

    def holds(self, labels: Mapping[str, str]) -> bool:
        found = self.key in labels and (self.values is None or labels[self.key] in self.values)
        return found != self.negated


@dataclass(frozen=True, slots=True)
class Selector:
    """With no requirements, it selects everything."""

    requirements: tuple[Requirement, ...] = ()

    @classmethod
    def parse(cls, text: str) -> Self:
        if len(text) > MAX_SELECTOR_CHARS:
            raise ValueError(f"a label selector may have {MAX_SELECTOR_CHARS} characters at most")
        parts = _COMMA_OUTSIDE_BRACKETS.split(text) if text.strip() else []
        return cls(tuple(_requirement(part.strip()) for part in parts))

    def matches(self, labels: Mapping[str, str]) -> bool:
        return all(requirement.holds(labels) for requirement in self.requirements)


def _requirement(text: str) -> Requirement:
    if match := _EXISTS.fullmatch(text):
        return Requirement(match["key"], None, bool(match["negated"]))
    if match := _EQUALS.fullmatch(text) or _IN_SET.fullmatch(text):
        values = frozenset(value.strip() for value in match["values"].split(","))
        return Requirement(match["key"], values, bool(match["negated"]))
    raise ValueError(
        f"{text!r} is not a label selector such as env=prod, env!=prod, env in (a,b), env or !env"
    )
