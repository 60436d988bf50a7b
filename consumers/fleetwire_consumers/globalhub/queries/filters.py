"""What narrows a question to the global hub."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

import sqlalchemy as sa

from fleetwire_runtime.selectors import Selector

STALE_AFTER = timedelta(seconds=60)
GO_GRACE = timedelta(seconds=120)
"""Added for a hub with a Go agent, whose heartbeats are a minute apart."""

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
    until: datetime | None = None
    """Events and alerts before this time; the later end of `changes`."""
    as_of: datetime | None = None
    """For `compliance`: the verdicts that held at this time."""
    kinds: Collection[str] = ()
    names: Collection[str] = ()
    """Of a resource, add-on, upgrade, application or alert."""
    versions: Collection[str] = ()
    """`4.16` also matches `4.16.3`, but not `4.160`."""
    clouds: Collection[str] = ()
    statuses: Collection[str] = ()
    """In any letter case. An alert's is `open` or `resolved`."""
    unhealthy: bool = False
    """Only what is known to be unhealthy or, of applications, out of sync."""
    no_policies: bool = False
    """Leaves out the events of policies."""
    search: str | None = None
    """A part of a name, in any case of ASCII letters."""
    sort: str | None = None
    """One of the answer's `sortable`; a leading `-` reverses it. Nulls come last."""
    cursor: str | None = None
    """The `next_cursor` of the page before, which had the same filters."""
    limit: int | None = None
    stale_after: timedelta = STALE_AFTER


def one_of(column: sa.ColumnElement[Any], wanted: Collection[str]) -> Condition:
    return column.in_(wanted) if wanted else sa.true()


def any_case_of(column: sa.ColumnElement[Any], wanted: Collection[str]) -> Condition:
    return sa.func.lower(column).in_(map(sa.func.lower, wanted)) if wanted else sa.true()


def version_is(column: sa.ColumnElement[str], wanted: Collection[str]) -> Condition:
    bare = sa.func.ltrim(column, "v", type_=sa.Text) + "."  # Kubernetes' own begin with a v
    starts = [
        bare.startswith(each.lstrip("v").rstrip(".") + ".", autoescape=True) for each in wanted
    ]
    return sa.or_(*starts) if wanted else sa.true()


def before(column: sa.ColumnElement[Any], until: datetime | None) -> Condition:
    return sa.true() if until is None else column < until


def not_before(column: sa.ColumnElement[Any], since: datetime | None) -> Condition:
    return sa.true() if since is None else column >= since


def policy_is(
    namespace: sa.ColumnElement[str], name: sa.ColumnElement[str], wanted: Collection[str]
) -> Condition:
    if not wanted:
        return sa.true()
    bare = {*wanted, *(each.partition("/")[2] for each in wanted)}  # for an index to find
    return name.in_(sorted(bare)) & (name.in_(wanted) | (namespace + "/" + name).in_(wanted))


def labelled(selector: Selector | None, label: Callable[[str], sa.ColumnElement[Any]]) -> Condition:
    """`label` gives a label's value by its key, or NULL."""
    conditions = []
    for requirement in selector.requirements if selector else ():
        value = label(requirement.key)
        found = value.is_not(None) & one_of(value, sorted(requirement.values or ()))
        conditions.append(~found if requirement.negated else found)
    return sa.and_(sa.true(), *conditions)
