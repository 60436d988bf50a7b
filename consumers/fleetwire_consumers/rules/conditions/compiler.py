"""Compiles a condition's tree to closures."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

from fleetwire_consumers.rules.conditions import values
from fleetwire_consumers.rules.conditions.leniency import SELECTIONS
from fleetwire_consumers.rules.conditions.parser import parse_steps
from fleetwire_consumers.rules.conditions.patterns import Pattern
from fleetwire_consumers.rules.conditions.tree import (
    ConditionError,
    Constant,
    Node,
    Operation,
    Path,
    Steps,
    paths_in,
)
from fleetwire_consumers.rules.conditions.values import ABSENT, Getter, Verdict
from fleetwire_runtime.text import did_you_mean, one_line

Test = Callable[[Any], bool]
Judge = Callable[[Any], Verdict]
_ItemTest = Callable[[Any, Any], bool]
"""Takes an item of a list, and what it is compared with."""

_PATTERN_KINDS = ("match", "search", "regex")
_CHECKS = ("defined", *_PATTERN_KINDS, *SELECTIONS)
_MAX_EVENT_PATTERN = 1000
_BINARY = values.COMPARISONS | values.MEMBERSHIPS


def all_of(tests: Sequence[Test]) -> Test:
    if len(tests) == 1:  # a generator would add a fifth to a rule that no index helps
        return tests[0]
    return lambda scope: all(test(scope) for test in tests)


class Compiler:
    """`locate` says where a path leads in the value that the closure will be given."""

    def __init__(self, locate: Callable[[Path], Steps]) -> None:
        self._locate = locate

    def test(self, node: Node, wanted: bool = True) -> Test:
        """`not` is pushed down to the single tests, so an absent field fails either way."""
        match node:
            case Operation(operator="not", operands=(operand,)):
                return self.test(operand, not wanted)
            case Operation(operator="and" | "or"):
                tests = [self.test(operand, wanted) for operand in node.operands]
                if (node.operator == "and") == wanted:
                    return all_of(tests)
                return lambda scope: any(test(scope) for test in tests)
        judge = self._judge(node)
        return lambda scope: judge(scope) is wanted

    def _judge(self, node: Node) -> Judge:
        match node:
            case Path() | Constant(value=bool()):
                get = self._value(node)
                return lambda scope: None if (found := get(scope)) is ABSENT else found is True
            case Operation(operator=operator, operands=(first, second)) if operator in _BINARY:
                compare, left, right = _BINARY[operator], self._value(first), self._value(second)
                return lambda scope: compare(left(scope), right(scope))
            case Operation(operator=operator) if operator.startswith("is "):
                return self._check(node)
            case Constant(value=str()):
                return lambda _: None
        raise ConditionError('expected a test, such as event.body.reason == "Imported"', node.at)

    def _value(self, node: Node) -> Getter:
        match node:
            case Constant(value=value):
                return lambda _: value
            case Path():
                return values.getter(self._locate(node))
            case Operation(operator="[]"):
                items = [self._value(item) for item in node.operands]
                return lambda scope: [get(scope) for get in items]
            case Operation(operator=sign, operands=(first, second)) if sign in values.ARITHMETIC:
                left, right = self._value(first), self._value(second)
                return lambda scope: values.calculate(sign, left(scope), right(scope))
        raise ConditionError("expected a field or a value here, not a test", node.at)

    def _check(self, node: Operation) -> Judge:
        name = node.operator.rpartition(" ")[2]
        wanted = not node.operator.startswith("is not ")
        subject, *arguments = node.operands
        get = self._value(subject)
        if name not in _CHECKS:
            hint = did_you_mean(name, _CHECKS)
            raise ConditionError(f"after is comes one of {', '.join(_CHECKS)}.{hint}", node.at)
        if name == "defined":
            _constants(arguments, "defined, with no brackets", 0, node.at)
            return lambda scope: (get(scope) is not ABSENT) is wanted
        if name in _PATTERN_KINDS:
            return _pattern_check(get, _pattern(name, arguments, node.at), wanted)
        arguments = arguments[: SELECTIONS[name]]
        passes = (_select if name == "select" else _select_attribute)(arguments, node.at)
        get_value = self._value(arguments[-1])

        def some_item(scope: Any) -> Verdict:
            found, value = get(scope), get_value(scope)
            if found is ABSENT or value is ABSENT:
                return None
            return any(passes(item, value) is wanted for item in values.as_list(found))

        return some_item


def _pattern_check(get: Getter, pattern: Pattern, wanted: bool) -> Judge:
    def judge(scope: Any) -> Verdict:
        value = get(scope)
        if type(value) is not str:
            if value is ABSENT or value is None:
                return None if value is ABSENT else False
            value = values.as_text(value)
        found = pattern.found_in(value)
        return None if found is None else found is wanted

    return judge


def pattern_of(test: Node) -> tuple[Path, Pattern] | None:
    """For `field is match(...)` and its kin."""
    match test:
        case Operation(operator=operator, operands=(Path() as path, *arguments)) if (
            kind := operator.removeprefix("is ")
        ) in _PATTERN_KINDS:
            return path, _pattern(kind, arguments, test.at)
    return None


def _constants(arguments: Sequence[Node], usage: str, count: int, at: int) -> list[Any]:
    found = [each.value for each in arguments if isinstance(each, Constant)]
    if not len(arguments) == len(found) == count:
        raise ConditionError(f"expected {usage}; arguments are literals or vars", at)
    return found


def _pattern(kind: str, arguments: Sequence[Node], at: int) -> Pattern:
    (text,) = _constants(arguments[:1], f'{kind}("pattern")', 1, at)
    if not isinstance(text, str):
        raise ConditionError("a pattern is a string", at)
    options = {}
    for option in arguments[1:]:
        match option:
            case Operation(
                operator="=",
                operands=(Constant(value="ignorecase" | "multiline" as name), Constant(value=on)),
            ) if isinstance(on, bool):
                options[name] = on
            case _:
                raise ConditionError("the options are ignorecase=true, multiline=true", option.at)
    try:
        return Pattern(text, anchored=kind == "match", **options)
    except ValueError as error:
        raise ConditionError(str(error), arguments[0].at) from None


def _select(arguments: Sequence[Node], at: int) -> _ItemTest:
    (operator,) = _constants(arguments[:-1], 'select("==", value)', 1, at)
    return _item_test(operator, arguments[-1], list(values.COMPARISONS), at)


def _select_attribute(arguments: Sequence[Node], at: int) -> _ItemTest:
    key, operator = _constants(arguments[:-1], 'selectattr("key", "==", value)', 2, at)
    if own := [path for path in paths_in(arguments[-1]) if path.is_own]:
        raise ConditionError("selectattr compares with a literal, vars or events.NAME", own[0].at)
    try:
        get = values.getter(parse_steps(str(key)))
    except ConditionError:
        get = values.dotted(str(key))
    passes = _item_test(operator, arguments[-1], list(_BINARY), at)
    return lambda item, value: (found := get(item)) is not ABSENT and passes(found, value)


def _item_test(operator: Any, against: Node, allowed: list[str], at: int) -> _ItemTest:
    """Unlike a plain test: a null item passes only `== null`, and `!=` holds across types."""
    if operator in _PATTERN_KINDS:
        fixed = None if paths_in(against) else _pattern(operator, [against], at)

        def is_found(item: Any, text: Any) -> bool:
            pattern = fixed or (isinstance(text, str) and _events_pattern(operator, text))
            return bool(pattern and item is not None and pattern.found_in(values.as_text(item)))

        return is_found
    if operator not in allowed:
        choices = ", ".join([*allowed, *_PATTERN_KINDS])
        raise ConditionError(f"{one_line(str(operator))[:40]!r} is not one of {choices}", at)
    if operator == "!=":
        return lambda item, value: item is not None and not values.equal(item, value)
    compare = _BINARY[operator]
    return lambda item, value: (
        (item is not None or operator == "==") and compare(item, value) is True
    )


@lru_cache(maxsize=256)
def _events_pattern(kind: str, text: str) -> Pattern | None:
    """An event's text that is no pattern matches nothing."""
    try:
        return Pattern(text, anchored=kind == "match") if len(text) <= _MAX_EVENT_PATTERN else None
    except ValueError:
        return None
