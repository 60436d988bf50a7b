"""What the operators mean.

A test gives None when it cannot be made: a field is absent, or the types differ. Then neither
the test nor its negation holds.
"""

import operator
from collections.abc import Callable, Hashable
from functools import lru_cache
from typing import Any

from fleetwire_consumers.rules.conditions.tree import Steps

Verdict = bool | None
Getter = Callable[[Any], Any]
Comparison = Callable[[Any, Any], Verdict]

ABSENT: Any = object()

_NUMBERS = (int, float)  # matched by exact type, since a boolean is no number
CONTAINER = object()


@lru_cache(maxsize=4096)
def getter(steps: Steps) -> Getter:
    def get(value: Any) -> Any:
        try:
            for step in steps:
                if type(value) is str:
                    return ABSENT
                value = value[step]
        except (LookupError, TypeError):
            return ABSENT
        return value

    return get


def dotted(path: str, separator: str = ".") -> Getter:
    """For the arguments of filters and actions, where `a.0.b` steps into a list."""
    steps = path.strip(separator).split(separator)

    def get(value: Any) -> Any:
        for step in steps:
            index = isinstance(value, list) and step.isdecimal()
            value = getter((int(step) if index else step,))(value)
        return value

    return get


def bucket(value: Any) -> Hashable:
    """A key for an index. Equal values share one; the real test is still made afterwards."""
    return CONTAINER if isinstance(value, list | dict) else value


def as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def as_text(value: Any) -> str:
    """What a pattern sees: the value as Java prints it."""
    match value:
        case None:
            return "null"
        case bool():
            return "true" if value else "false"
        case list():
            return f"[{', '.join(map(as_text, value))}]"
        case dict():
            return "{" + ", ".join(f"{key}={as_text(each)}" for key, each in value.items()) + "}"
    return str(value)


def alike(left: Any, right: Any) -> bool:
    return type(left) is type(right) or (type(left) in _NUMBERS and type(right) in _NUMBERS)


def equal(left: Any, right: Any) -> Verdict:
    if left is ABSENT or right is ABSENT:
        return None
    if alike(left, right):
        return bool(left == right)
    return False if left is None or right is None else None


def _ordering(holds: Callable[[Any, Any], bool]) -> Comparison:
    def compare(left: Any, right: Any) -> Verdict:
        if left is ABSENT or right is ABSENT:
            return None
        if left is None or right is None:
            return False
        ordered = alike(left, right) and not isinstance(left, list | dict)
        return holds(left, right) if ordered else None

    return compare


def _member(item: Any, collection: Any) -> Verdict:
    if item is ABSENT or collection is ABSENT:
        return None
    return any(equal(item, each) for each in as_list(collection))


def _contains(collection: Any, item: Any) -> Verdict:
    return _member(item, collection)


def _opposite(compare: Comparison) -> Comparison:
    return lambda left, right: None if (found := compare(left, right)) is None else not found


COMPARISONS: dict[str, Comparison] = {
    "==": equal,
    "!=": _opposite(equal),
    "<": _ordering(operator.lt),
    "<=": _ordering(operator.le),
    ">": _ordering(operator.gt),
    ">=": _ordering(operator.ge),
}
MEMBERSHIPS: dict[str, Comparison] = {
    "in": _member,
    "not in": _opposite(_member),
    "contains": _contains,
    "not contains": _opposite(_contains),
}
ARITHMETIC: dict[str, Callable[[Any, Any], Any]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
}


def calculate(sign: str, left: Any, right: Any) -> Any:
    if sign == "+" and type(left) is str and type(right) in (str, *_NUMBERS):
        return f"{left}{right}"
    if type(left) not in _NUMBERS or type(right) not in _NUMBERS:
        return ABSENT
    try:
        return ARITHMETIC[sign](left, right)
    except OverflowError:
        return ABSENT
