"""The entries of a condition, split into what one event decides and what needs the others."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from fleetwire_consumers.rules.conditions.compiler import Compiler, Test, all_of, pattern_of
from fleetwire_consumers.rules.conditions.tree import (
    ConditionError,
    Constant,
    Node,
    Operation,
    Path,
    Steps,
    conjuncts,
    paths_in,
)
from fleetwire_consumers.rules.conditions.values import as_list, bucket


class Field(NamedTuple):
    slot: int
    """The position of an entry in its condition."""
    steps: Steps


class IndexKeys(NamedTuple):
    """What an event must have to fit an entry, for the index."""

    values: dict[Steps, set[Hashable]]
    """One of these, in each of these fields."""
    literals: dict[Steps, str]
    """This text, somewhere in each of these fields."""


@dataclass(frozen=True, slots=True)
class ConditionEntry:
    name: str
    tree: Node
    fits: Test
    """Takes one event."""
    needs: IndexKeys
    joins: Test | None
    """Takes the events of all entries, by position."""
    links: tuple[tuple[Field, Field], ...]
    """The pairs of fields that must be equal for `joins` to hold."""
    missing_fact: bool
    """The entry is `fact.x is not defined`: it asks that no fact `fits`."""
    defined_by: Test | None = None
    """For `x is not defined`: the facts that have x. It holds when the last one is retracted."""


def split_binding(tree: Node) -> tuple[str | None, Node]:
    match tree:
        case Operation(operator="<<", operands=(Path(root="events" | "facts") as name, test)) if (
            len(name.steps) == 1
        ):
            return str(name.steps[0]), test
        case Operation(operator="<<"):
            raise ConditionError("before << comes a name such as events.start", tree.at)
    return None, tree


def field_of(path: Path, slot: int, names: Sequence[str]) -> Field:
    """What a path reads, if it is written in the entry at `slot`."""
    if path.is_own:
        return Field(slot, path.steps)
    name = str(path.steps[0])
    return Field(slot if name == names[slot] else names.index(name), path.steps[1:])


def compile_entry(tree: Node, slot: int, names: Sequence[str]) -> ConditionEntry:
    field = partial(field_of, slot=slot, names=names)
    alone = Compiler(lambda path: field(path).steps)
    together = Compiler(lambda path: (field(path).slot, *field(path).steps))
    needs = IndexKeys({}, {})
    match tree:
        case Operation(operator="is not defined", operands=(Path(root="fact"),)):
            defines = alone.test(tree, wanted=False)
            return ConditionEntry(names[slot], tree, defines, needs, None, (), True, defines)
        case Operation(operator="is not defined", operands=(Path(),)) if len(names) == 1:
            lacks, defines = alone.test(tree), alone.test(tree, wanted=False)
            return ConditionEntry(names[slot], tree, lacks, needs, None, (), False, defines)
    own, shared, links = [], [], []
    for part in conjuncts(tree):
        if all(field(path).slot == slot for path in paths_in(part)):
            own.append(alone.test(part))
            if need := _need(part):
                needs.values[need[0]] = need[1]
            elif (search := pattern_of(part)) and search[1].literal:
                needs.literals[field(search[0]).steps] = search[1].literal
            continue
        shared.append(together.test(part))
        match part:
            case Operation(operator="==", operands=(Path() as left, Path() as right)):
                links.append((field(left), field(right)))
    joins = all_of(shared) if shared else None
    return ConditionEntry(names[slot], tree, all_of(own), needs, joins, tuple(links), False)


def wanted_values(test: Node) -> tuple[Path, list[object]] | None:
    """For `field == value` and `field in [values]`."""
    match test:
        case (
            Operation(operator="==", operands=(Path() as path, Constant(value=value)))
            | Operation(operator="==", operands=(Constant(value=value), Path() as path))
        ):
            return path, [value]
        case Operation(operator="in", operands=(Path() as path, Constant(value=value))):
            return path, as_list(value)
    return None


def _need(test: Node) -> tuple[Steps, set[Hashable]] | None:
    if isinstance(test, Operation) and test.operator == "or":
        needs = [need for operand in test.operands if (need := _need(operand))]
        if len(needs) == len(test.operands) and len({steps for steps, _ in needs}) == 1:
            return needs[0][0], {value for _, values in needs for value in values}
    wanted = wanted_values(test)
    return (wanted[0].steps, set(map(bucket, wanted[1]))) if wanted and wanted[0].is_own else None
