"""A parsed condition. `at` is the offset in the text, for messages."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

Steps = tuple[str | int, ...]


class ConditionError(Exception):
    def __init__(self, message: str, at: int = 0) -> None:
        super().__init__(message)
        self.at = at


@dataclass(frozen=True, slots=True)
class Constant:
    at: int
    value: Any


@dataclass(frozen=True, slots=True)
class Path:
    at: int
    root: str
    steps: Steps

    @property
    def is_own(self) -> bool:
        """Whether it reads the event under test, and not one that another entry bound."""
        return self.root in ("event", "fact")


@dataclass(frozen=True, slots=True)
class Operation:
    """`operator` is written as in a condition: `==`, `not in`, `is not select`, `and`, `<<`.

    A list is `[]`, and an option such as `ignorecase=true` is `=`.
    """

    at: int
    operator: str
    operands: tuple["Node", ...]
    ambiguous: bool = False
    """An `and` after an `or`, with no brackets."""


Node = Constant | Path | Operation


def walk(node: Node) -> Iterator[Node]:
    yield node
    if isinstance(node, Operation):
        for operand in node.operands:
            yield from walk(operand)


def paths_in(node: Node) -> list[Path]:
    return [each for each in walk(node) if isinstance(each, Path)]


def conjuncts(node: Node) -> list[Node]:
    """The tests that must all hold."""
    if isinstance(node, Operation) and node.operator == "and":
        return [each for operand in node.operands for each in conjuncts(operand)]
    return [node]
