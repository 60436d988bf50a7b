"""What narrows a question to the global hub."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

import sqlalchemy as sa

from fleetwire_runtime.selectors import Selector

STALE_AFTER = timedelta(seconds=60)

Condition = sa.ColumnElement[bool]


@dataclass(frozen=True, slots=True, kw_only=True)
class Filters:
    """An empty filter lets everything through; one with several values, any of them."""

    hubs: Collection[str] = ()
    selector: Selector | None = None
    """On the labels of clusters."""
    clusters: Collection[str] = ()
    policies: Collection[str] = ()
    """Each is `name` or `namespace/name`."""
    phases: Collection[str] = ()
    verdicts: Collection[str] = ()
    reasons: Collection[str] = ()
    since: datetime | None = None
    limit: int | None = None
    stale_after: timedelta = STALE_AFTER


def one_of(column: sa.ColumnElement[Any], wanted: Collection[str]) -> Condition:
    return column.in_(wanted) if wanted else sa.true()


def not_before(column: sa.ColumnElement[Any], since: datetime | None) -> Condition:
    return sa.true() if since is None else column >= since


def policy_is(
    namespace: sa.ColumnElement[str], name: sa.ColumnElement[str], wanted: Collection[str]
) -> Condition:
    return name.in_(wanted) | (namespace + "/" + name).in_(wanted) if wanted else sa.true()


def labelled(selector: Selector | None, label: Callable[[str], sa.ColumnElement[Any]]) -> Condition:
    """`label` gives a label's value by its key, or NULL."""
    conditions = []
    for requirement in selector.requirements if selector else ():
        value = label(requirement.key)
        found = value.is_not(None) & one_of(value, sorted(requirement.values or ()))
        conditions.append(~found if requirement.negated else found)
    return sa.and_(sa.true(), *conditions)
