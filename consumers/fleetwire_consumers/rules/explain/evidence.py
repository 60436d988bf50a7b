"""Finds the tests that made an entry fail, by running the engine's own compiler on its parts."""

import re
from collections.abc import Collection, Iterator, Mapping
from functools import partial
from typing import Any, NamedTuple

from fleetwire_consumers.rules.actions.redaction import VariableRedactor
from fleetwire_consumers.rules.conditions.compiler import Compiler
from fleetwire_consumers.rules.conditions.entries import field_of
from fleetwire_consumers.rules.conditions.parser import span_of_test
from fleetwire_consumers.rules.conditions.tree import (
    Constant,
    Node,
    Operation,
    Path,
    Steps,
    conjuncts,
    paths_in,
)
from fleetwire_consumers.rules.conditions.values import (
    ABSENT,
    COMPARISONS,
    MEMBERSHIPS,
    alike,
    as_list,
    getter,
)
from fleetwire_consumers.rules.explain.wording import kind_of, path_text, value_text
from fleetwire_consumers.rules.rulebook.model import Rule
from fleetwire_runtime.text import did_you_mean, one_line

_BREAK = re.compile(r"\s*\n\s*")

BySlot = Mapping[int, Any]
"""Events, by the position of the entry that each stands at."""


class FailedTest(NamedTuple):
    entry: str
    test: str
    """As it was written, so with the names of variables and not their values."""
    place: str
    saw: str


class EntryTests:
    """The tests of one entry of a rule."""

    def __init__(self, rule: Rule, slot: int, redact: VariableRedactor) -> None:
        self.slot = slot
        self.entry = rule.entries[slot]
        self.written = rule.written[slot]
        self._redact = redact
        self._field = partial(field_of, slot=slot, names=[entry.name for entry in rule.entries])
        self._compiler = Compiler(self._locate)
        self._parts = [
            (part, self._slots_read(part), self._compiler.test(part))
            for part in conjuncts(self.entry.tree)
        ]

    @property
    def text(self) -> str:
        return one_line(str(self.written.data))

    def hold(self, events: BySlot) -> bool:
        """Those that need no other events than these."""
        return all(test(events) for _, slots, test in self._parts if slots <= events.keys())

    def failures(self, events: BySlot) -> list[FailedTest]:
        """Of those that need no other events than these."""
        parts = (part for part, slots, _ in self._parts if slots <= events.keys())
        return [each for part in parts for each in self._blamed(part, events, wanted=True)]

    def joined_values(self, slot: int, event: Any, others: Collection[int]) -> dict[str, str]:
        """What the tests that tie the event at `slot` to those other entries read of it."""
        return {
            path_text("event", field.steps): value_text(getter(field.steps)(event), self._redact)
            for part, slots, _ in self._parts
            if not slots.isdisjoint(others)
            for field in map(self._field, paths_in(part))
            if field.slot == slot
        }

    def _slots_read(self, node: Node) -> set[int]:
        return {self.slot, *(self._field(path).slot for path in paths_in(node))}

    def _locate(self, path: Path) -> Steps:
        field = self._field(path)
        return field.slot, *field.steps

    def _blamed(self, node: Node, events: BySlot, *, wanted: bool) -> Iterator[FailedTest]:
        if self._compiler.test(node, wanted)(events):
            return
        if isinstance(node, Operation) and node.operator in ("and", "or", "not"):
            for operand in node.operands:
                yield from self._blamed(operand, events, wanted=wanted != (node.operator == "not"))
            return
        source = str(self.written.data)
        start, end = span_of_test(source, node.at)
        text = _BREAK.sub(" ", source[start:end])
        place, saw = self.written.place(start), self._saw(node, events)
        yield FailedTest(self.entry.name, text if wanted else f"not ({text})", place, saw)

    def _saw(self, test: Node, events: BySlot) -> str:
        said = dict.fromkeys(self._reading(path, events) for path in paths_in(test))
        return (
            " and ".join(said) + self._mismatch(test, events)
            if said
            else "its variables and constants make it false"
        )

    def _reading(self, path: Path, events: BySlot) -> str:
        slot, steps = self._field(path)
        value = getter(steps)(events[slot])
        hint = self._redact(_nearest(events[slot], steps)) if value is ABSENT else ""
        return f"{path_text(path.root, path.steps)} is {value_text(value, self._redact)}{hint}"

    def _mismatch(self, test: Node, events: BySlot) -> str:
        if not isinstance(test, Operation) or test.operator not in COMPARISONS | MEMBERSHIPS:
            return ""
        left, right = (self._operand(each, events) for each in test.operands)
        if test.operator.endswith("contains"):
            left, right = right, left
        among = as_list(right) if test.operator in MEMBERSHIPS else [right]
        if any(each is ABSENT or each is None for each in (left, *among)) or not among:
            return ""
        if not any(alike(left, each) for each in among):
            return f": the types differ, {kind_of(left)} against {kind_of(among[0])}"
        if test.operator in ("in", "contains") and type(left) is type(right) is str:
            return f": {test.operator} is for lists; use is search()" if left in right else ""
        return ""

    def _operand(self, node: Node, events: BySlot) -> Any:
        if isinstance(node, Path):
            return getter(self._locate(node))(events)
        return node.value if isinstance(node, Constant) else ABSENT


def _nearest(event: Any, steps: Steps) -> str:
    """For a path that leads nowhere: what the event has in its place."""
    if getter(("body", *steps))(event) is not ABSENT:
        return f" (it has {path_text('event', ('body', *steps))})"
    parent = getter(steps[:-1])(event)
    keys = [key for key in parent if key.isprintable()] if isinstance(parent, dict) else []
    hint = did_you_mean(str(steps[-1]), keys) if steps else ""
    return f" (d{hint[2:]})" if hint else ""
