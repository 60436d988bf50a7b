"""Searches, sorts and pages any list. A cursor holds the last row's place, not a count of rows."""

import base64
import json
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any

import sqlalchemy as sa

from fleetwire_consumers.globalhub.queries.answer import Answer
from fleetwire_consumers.globalhub.queries.columns import EpochSeconds
from fleetwire_consumers.globalhub.queries.conditions import Column, Condition, Query
from fleetwire_consumers.globalhub.queries.filters import Filters
from fleetwire_consumers.storage.columns import UtcTime, storable
from fleetwire_runtime.errors import UsageError

_UNSORTED = ("message", "body", "problem")  # too long for a cursor
_BAD_CURSOR = "the cursor is not one that this list gave with this sort"


def page(
    connection: sa.Connection,
    query: Query,
    filters: Filters,
    *,
    key: Sequence[Column],
    search: Sequence[Column],
    newest_first: bool = False,
    sortable: Sequence[str] | None = None,
) -> Answer:
    """`key` is the usual order: unique, and never null. Raises `UsageError` for a wrong filter.

    The cursor becomes a WHERE, so a query that groups must select from that as a subquery.
    """
    named = dict(query.selected_columns.items())
    if sortable is None:
        plain = [name for name, each in named.items() if not isinstance(each.type, sa.JSON)]
        sortable = [name for name in plain if name not in _UNSORTED]
    order: list[Column] = [each.desc() if newest_first else each for each in key]
    lead, descending = None, False
    if filters.sort:
        name, descending = filters.sort.removeprefix("-"), filters.sort.startswith("-")
        if name not in sortable:
            raise UsageError(f"cannot sort by {name!r}, only by {', '.join(sortable)}")
        lead = _comparable(connection, named[name])
        order.insert(0, (lead.desc() if descending else lead.asc()).nulls_last())
    place = [*key] if lead is None else [*key, lead]
    if filters.search:
        text = storable(filters.search)
        query = query.where(sa.or_(*(each.icontains(text, autoescape=True) for each in search)))
    if filters.cursor:
        last = _read_cursor(filters.cursor, filters.sort, place)
        ours = sa.tuple_(*key)
        its = sa.tuple_(*(sa.literal(v, each.type) for each, v in zip(key, last, strict=False)))
        after = ours < its if newest_first else ours > its
        query = query.where(after if lead is None else _past(lead, last[-1], descending, after))
    query = query.add_columns(*(each.label(f"place_{n}") for n, each in enumerate(place)))
    limit = filters.limit
    found = connection.execute(query.order_by(*order).limit(limit and limit + 1)).all()
    rows = [dict(zip(named, row, strict=False)) for row in found[:limit]]
    more = len(found) > len(rows)
    cursor = _write_cursor(filters.sort, found[-2][len(named) :]) if more else None
    return Answer(list(named), rows, cursor, list(sortable))


def _comparable(connection: sa.Connection, column: Column) -> Column:
    if isinstance(column.type, sa.Boolean):
        return sa.cast(column, sa.Integer)
    if isinstance(column.type, sa.String) and connection.dialect.name == "postgresql":
        return sa.cast(column, sa.Text).collate("C")
    return column


def _past(lead: Column, last: object, descending: bool, later_key: Condition) -> Condition:
    if last is None:
        return lead.is_(None) & later_key
    return (
        (lead < last if descending else lead > last) | ((lead == last) & later_key) | lead.is_(None)
    )


def _write_cursor(sort: str | None, place: Sequence[object]) -> str:
    document = json.dumps([sort or None, *place], default=datetime.isoformat, separators=(",", ":"))
    return base64.urlsafe_b64encode(document.encode()).decode().rstrip("=")


def _read_cursor(cursor: str, sort: str | None, place: Sequence[Column]) -> list[object]:
    try:
        its_sort, *last = json.loads(base64.urlsafe_b64decode(cursor + "=="))
        if its_sort == (sort or None):
            return [_checked(*each) for each in zip(place, last, strict=True)]
    except (ValueError, TypeError, OverflowError, RecursionError):
        pass
    raise UsageError(_BAD_CURSOR)


def _checked(column: Column, value: Any) -> object:
    """Raises for what the database would refuse."""
    if value is None:
        return None
    if isinstance(column.type, UtcTime | EpochSeconds):
        return datetime.fromisoformat(value).astimezone(UTC)
    if isinstance(column.type, sa.Integer):
        bits = 63 if isinstance(column.type, sa.BigInteger) else 31
        if type(value) is not int or value.bit_length() > bits:
            raise ValueError(value)
        return value
    return storable(str.encode(value).decode())
