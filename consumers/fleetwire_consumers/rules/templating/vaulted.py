"""A value that was written in Ansible's vault format."""

from collections.abc import Callable, Iterator
from typing import Any

from fleetwire_consumers.rules.actions.redaction import MASK


class Vaulted(str):
    """As text it is still encrypted, so whatever quotes, compares or stores it gives nothing away.

    Like a template, it has its value only once it is rendered.
    """

    secret: str | None = None
    """None if no password was given."""


def vaulted_in(value: Any) -> Iterator[Vaulted]:
    if isinstance(value, dict | list):
        for each in value.values() if isinstance(value, dict) else value:
            yield from vaulted_in(each)
    elif isinstance(value, Vaulted):
        yield value


def revealed(value: Any) -> Any:
    """With each secret in the place of its encrypted text."""
    return _replaced(value, lambda each: each if each.secret is None else each.secret)


def sealed(value: Any) -> Any:
    """With a mask in the place of each secret."""
    return _replaced(value, lambda _: MASK)


def _replaced(value: Any, stand_in: Callable[[Vaulted], str]) -> Any:
    if isinstance(value, dict):
        return {key: _replaced(each, stand_in) for key, each in value.items()}
    if isinstance(value, list):
        return [_replaced(each, stand_in) for each in value]
    return stand_in(value) if isinstance(value, Vaulted) else value
