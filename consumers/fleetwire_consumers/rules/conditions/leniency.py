"""What ansible-rulebook takes in a condition although its manual does not."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from fleetwire_consumers.rules.conditions.tree import Constant, Node, Operation, Path, walk
from fleetwire_consumers.rules.conditions.values import ABSENT, ARITHMETIC, calculate
from fleetwire_runtime.text import did_you_mean

SELECTIONS = {"select": 2, "selectattr": 3}
"""With the number of arguments that each reads."""


def as_meant(node: Node, names: Sequence[str]) -> Node:
    """`events.x` is `event.x` unless x names an entry, and a name within a test means nothing."""
    match node:
        case Path() if _names_no_entry(node, names):
            return replace(node, root=node.root.removesuffix("s"))
        case Operation(operator="<<", operands=(_, test)):
            return as_meant(test, names)
        case Operation():
            return replace(node, operands=tuple(as_meant(each, names) for each in node.operands))
    return node


def doubts(tree: Node, names: Sequence[str], *, joined: bool) -> Iterator[tuple[str, int]]:
    """Each likely mistake, with its place. `joined`: the entries may read each other's events."""
    yield from _no_tests(tree)
    for node in walk(tree):
        match node:
            case Path(steps=(name, _, *_)) if joined and _names_no_entry(node, names):
                cause = f"no entry of this condition is called {name}, so this reads event.{name}"
                yield f"{cause}.{did_you_mean(str(name), names)}", node.at
            case Operation(operator="<<"):
                yield "<< names an entry only at its beginning, and has no effect here", node.at
            case Operation(operands=(Constant(value=left), Constant(value=right))) if (
                node.operator in ARITHMETIC and calculate(node.operator, left, right) is ABSENT
            ):
                cause = f"{node.operator} needs numbers, so this test never holds"
                yield f"{cause}; put text in quotes", node.at
            case Operation(operands=(_, *arguments)):
                name = node.operator.rpartition(" ")[2]
                if len(arguments) > (count := SELECTIONS.get(name, len(arguments))):
                    yield f"{name} reads {count} arguments, and no more", arguments[count].at


def _names_no_entry(path: Path, names: Sequence[str]) -> bool:
    return not path.is_own and (len(path.steps) == 1 or path.steps[0] not in names)


def _no_tests(node: Node) -> Iterator[tuple[str, int]]:
    match node:
        case Constant(value=str()):
            yield 'text never holds; write a test, such as event.body.reason == "Imported"', node.at
        case Operation(operator="and" | "or" | "not"):
            for operand in node.operands:
                yield from _no_tests(operand)
