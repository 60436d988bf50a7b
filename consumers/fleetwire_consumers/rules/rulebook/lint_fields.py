"""Warnings about a test that cannot hold for the events that a ruleset gets."""

import re
from collections.abc import Iterator, Mapping

from pydantic import BaseModel

from fleetwire_consumers.rules.conditions.entries import wanted_values
from fleetwire_consumers.rules.conditions.tree import (
    Constant,
    Node,
    Operation,
    Path,
    Steps,
    conjuncts,
    paths_in,
    walk,
)
from fleetwire_consumers.rules.conditions.values import COMPARISONS, MEMBERSHIPS, as_list
from fleetwire_consumers.rules.rulebook.shapes import LABELS, WORDS, Expected, fields_of, nearly
from fleetwire_consumers.rules.rulebook.sources.http import is_credential
from fleetwire_runtime.text import did_you_mean
from fleetwire_schemas.events import PolicyEvent
from fleetwire_schemas.vocabulary import KNOWN_REASONS, POLICY_REASON

Doubt = tuple[str, int]
"""With its offset in the condition."""

_NUMBER = re.compile(r"\s*[-+]?[0-9]+(\.[0-9]+)?\s*")
_ORDERINGS = ("<", "<=", ">", ">=")
_NEGATIONS = ("!=", "not in", "is not match", "is not search", "is not regex")
_CALLED = {str: "text", float: "a number", bool: "true or false"}


def about_fields(tree: Node, expected: Expected) -> Iterator[Doubt]:
    for node in walk(tree):
        if isinstance(node, Path) and (message := unknown_field(_steps(node), expected)):
            yield message, node.at
        yield from _unknown_words(node, expected)
        yield from _mixed_types(node, expected)
    # Once a field is known to be missing, what its absence does to `!=` is no news.
    yield from narrowed(tree, expected)[1] or _absent_labels(tree, expected)


def unknown_field(steps: Steps, expected: Expected) -> str | None:
    if not steps or expected.roots is None:
        return None
    if steps[0] not in expected.roots:
        return _unknown_root(str(steps[0]), expected.roots, expected)
    if (
        expected.only_requests
        and steps[:2] == ("meta", "headers")
        and is_credential(_dotted(steps))
    ):
        return f"the header {steps[2]} is left out of events, as it may hold a credential"
    for count in range(1, len(steps)):
        shape, step = expected.shape_at(steps[:count]), str(steps[count])
        if not isinstance(shape, Mapping) or shape is LABELS:
            break
        if step not in shape and (expected.is_ours(steps) or nearly(step, shape)):
            name = _dotted(steps[: count + 1])
            hint = _in_place_of(name, expected) if count == 1 else did_you_mean(step, shape)
            return f"this rule's events have no field {name}.{hint}"
    return None


def narrowed(tree: Node, expected: Expected) -> tuple[Expected, list[Doubt]]:
    """To the kinds of event that can pass the test. If none can, it says why."""
    everything, last = expected, ""
    for path, what, kinds in _demands(tree, everything):
        left = [kind for kind in expected.kinds if kind in kinds]
        if kinds and not left:
            hint = _in_place_of(what, expected) or _in_place_of(last, everything.only(kinds))
            return everything, [(f"no event has both {last} and {what}.{hint}", path.at)]
        if left and len(left) < len(expected.kinds):
            expected, last = expected.only(left), what
    return expected, []


def _demands(tree: Node, expected: Expected) -> Iterator[tuple[Path, str, list[type[BaseModel]]]]:
    """Each thing that an event must have, and the kinds that have it."""
    for test in conjuncts(tree):
        if isinstance(test, Operation) and test.operator in ("or", "not", "is not defined"):
            continue
        for path in (it for it in paths_in(test) if it.is_own and expected.is_ours(it.steps)):
            having = [kind for kind in expected.kinds if path.steps[1] in fields_of(kind)]
            yield path, _dotted(path.steps[:2]), having
        match wanted_values(test):
            case Path(is_own=True, steps=(_, "reason")) as path, [str(reason)] if (
                expected.is_ours(path.steps) and reason in KNOWN_REASONS
            ):
                of_policies = reason == POLICY_REASON
                kinds = [it for it in expected.kinds if (it is PolicyEvent) == of_policies]
                yield path, f"the reason {reason}", kinds


def _in_place_of(what: str, expected: Expected) -> str:
    field = what.partition(".")[2]
    if field == "labels" and "clusterLabels" in expected.body:
        return " A cluster's labels are in clusterLabels."
    return did_you_mean(field, expected.body) if field else ""


def _unknown_root(name: str, roots: frozenset[str], expected: Expected) -> str | None:
    if expected.posted is None or name in expected.posted:
        return None
    holder = "payload" if "payload" in roots else "body"
    hint = did_you_mean(name, roots)
    if name in ("body", "payload"):
        hint = f" Did you mean {holder!r}?"
    elif nearly(name, expected.body):
        hint = did_you_mean(f"{holder}.{name}", [f"{holder}.{key}" for key in expected.body])
    return f"this ruleset's events have only {_listing(roots)}, not {name!r}.{hint}"


def _unknown_words(node: Node, expected: Expected) -> Iterator[Doubt]:
    path, values = wanted_values(node) or (None, [])
    if not (path and len(path.steps) == 2 and expected.may_be_ours(path.steps)):
        return
    field = str(path.steps[1])
    for value in values if field in WORDS else ():
        if not isinstance(value, str) or value in WORDS[field]:
            continue
        elsewhere = next((name for name, words in WORDS.items() if value in words), None)
        if expected.is_ours(path.steps) or nearly(value, WORDS[field]) or elsewhere:
            hint = did_you_mean(value, WORDS[field])
            hint = f" That is a value of {path.steps[0]}.{elsewhere}." if elsewhere else hint
            yield f"none of Fleetwire's events has the {field} {value!r}.{hint}", path.at


def _mixed_types(node: Node, expected: Expected) -> Iterator[Doubt]:
    """Never quotes the value, which may come from a variable."""
    match node:
        case (
            Operation(operator=operator, operands=(Path() as path, Constant() as constant))
            | Operation(operator=operator, operands=(Constant() as constant, Path() as path))
        ) if operator in COMPARISONS | MEMBERSHIPS:
            steps = _steps(path)
            held = expected.shape_at(steps) if expected.samples or expected.is_ours(steps) else None
        case Operation(operands=(Path(), *_, Constant(value=operator), Constant() as constant)):
            held = None  # of select or selectattr
        case _:
            return
    given = {float if type(it) is int else type(it) for it in as_list(constant.value)}
    quoted = isinstance(constant.value, str) and _NUMBER.fullmatch(constant.value)
    if quoted and (held is float or (held is None and operator in _ORDERINGS)):
        cause = "this value is text, and a number that is compared with text never passes"
        yield f"{cause}; take its quotes off. -E always gives text", constant.at
    elif isinstance(held, type) and given and given <= _CALLED.keys() - {held}:
        cause = f"{_CALLED[held]} is compared with {min(map(_CALLED.__getitem__, given))} here"
        yield cause + ("; put the value in quotes" if held is str else ""), constant.at


def _absent_labels(tree: Node, expected: Expected) -> Iterator[Doubt]:
    tests = [node for node in walk(tree) if isinstance(node, Operation)]
    minded = {
        path.steps for test in tests if test.operator.endswith("defined") for path in paths_in(test)
    }
    for test in tests:
        match test:
            case Operation(
                operator="not", operands=(Operation(operator="==" | "in", operands=operands),)
            ):
                pass
            case Operation(operands=operands) if test.operator in _NEGATIONS:
                pass
            case _:
                continue
        match operands:
            case (Path() as path, Constant(), *_) | (Constant(), Path() as path) if (
                path.steps not in minded and expected.shape_at(_steps(path)[:-1]) is LABELS
            ):
                cause = f"{test.operator} fails where the label {path.steps[-1]} is absent"
                yield f"{cause}; add a test with 'is not defined', or 'is defined'", test.at


def _steps(path: Path) -> Steps:
    return path.steps if path.is_own else path.steps[1:]


def _dotted(steps: Steps) -> str:
    return ".".join(map(str, steps))


def _listing(names: frozenset[str]) -> str:
    return f"{', '.join(sorted(names - {'meta'}))} and meta"
