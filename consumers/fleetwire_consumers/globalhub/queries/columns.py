"""The columns and sums that several queries select."""

from datetime import UTC, datetime
from typing import Any

import sqlalchemy as sa

from fleetwire_consumers.globalhub.db.tables import events, policies
from fleetwire_consumers.globalhub.db.times import second_of
from fleetwire_consumers.globalhub.queries.conditions import Column, Condition, Query, is_policy
from fleetwire_schemas.vocabulary import Compliance

COUNT_OF_VERDICT = {
    Compliance.COMPLIANT.value: "compliant",
    Compliance.NON_COMPLIANT.value: "nonCompliant",
    Compliance.PENDING.value: "pending",
    Compliance.UNKNOWN.value: "unknown",
}


class EpochSeconds(sa.TypeDecorator[datetime]):
    """Reads a number of seconds since 1970 as a time."""

    impl = sa.BigInteger
    cache_ok = True

    def process_bind_param(self, value: datetime | None, _: sa.Dialect) -> int | None:
        return None if value is None else second_of(value)

    def process_result_value(self, value: Any, _: sa.Dialect) -> datetime | None:
        return None if value is None else datetime.fromtimestamp(value, UTC)


def select_as(**columns: Column) -> Query:
    return sa.select(*(column.label(name) for name, column in columns.items()))


def sum_of(number: Column, where: Condition | None = None) -> Column:
    summed = sa.func.sum(number)
    counted = summed if where is None else summed.filter(where)
    return sa.cast(sa.func.coalesce(counted, 0), sa.Integer)


def totals_by_verdict(verdict: Column, number: Column) -> dict[str, Column]:
    return {name: sum_of(number, verdict == word) for word, name in COUNT_OF_VERDICT.items()}


def of_policy(table: sa.FromClause, column: str) -> Column:
    """A subquery, unlike a join, is run only for the rows of the page."""
    return sa.select(policies.c[column]).where(is_policy(table)).scalar_subquery()


def event_body(connection: sa.Connection) -> Column:
    as_json = sa.cast if connection.dialect.name == "postgresql" else sa.type_coerce
    return as_json(events.c.body, sa.JSON)
