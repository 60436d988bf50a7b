"""Bounds what a consumer leaves in the tables that all have.

A consumer's name stands for its further streams too, which are called `NAME:…`. `but` names
other consumers that would pass for those.
"""

from collections.abc import Collection
from datetime import datetime

import sqlalchemy as sa

from fleetwire_consumers.storage import chunks, dead_letters, tables
from fleetwire_consumers.storage.database import Database
from fleetwire_consumers.toolkit import metrics
from fleetwire_consumers.toolkit.decoding import report
from fleetwire_runtime.logs import get_logger

log = get_logger(__name__)

_ROWS_AT_A_TIME = 1000


def expire(
    database: Database, consumer: str, horizon: datetime, *, but: Collection[str] = ()
) -> None:
    """Dead letters from before `horizon` go. Pieces that have waited since then become some."""
    with database.writing() as connection:
        abandoned = chunks.abandon(connection, _of(tables.chunks, consumer, but), horizon)
        for name, aside in abandoned:
            dead_letters.keep(connection, name, [aside])
    for name, aside in abandoned:
        report(aside, name)
    if count := _expire_dead_letters(database, consumer, horizon, but):
        log.warning("dead letters expired", consumer=consumer, count=count)


def forget(connection: sa.Connection, consumer: str, *, but: Collection[str] = ()) -> int:
    """For one that is retired. Returns how many dead letters went with it."""
    for table in (tables.positions, tables.chunks):
        connection.execute(table.delete().where(_of(table, consumer, but)))
    letters = tables.dead_letters
    return connection.execute(letters.delete().where(_of(letters, consumer, but))).rowcount


def _expire_dead_letters(
    database: Database, consumer: str, horizon: datetime, but: Collection[str]
) -> int:
    """In short transactions, which hold up no reader. One that waits for its replay stays."""
    letters = tables.dead_letters
    old = sa.select(letters.c.id).where(
        _of(letters, consumer, but), letters.c.set_aside_at < horizon, ~letters.c.replay
    )
    step = letters.delete().where(letters.c.id.in_(old.limit(_ROWS_AT_A_TIME).correlate(None)))
    total = 0
    while True:
        with database.writing() as connection:
            count = connection.execute(step).rowcount
        metrics.EXPIRED.labels(consumer).inc(count)
        total += count
        if count < _ROWS_AT_A_TIME:
            return total


def _of(table: sa.Table, consumer: str, but: Collection[str]) -> sa.ColumnElement[bool]:
    return sa.and_(_under(table, consumer), *(~_under(table, other) for other in but))


def _under(table: sa.Table, consumer: str) -> sa.ColumnElement[bool]:
    # Not LIKE, which on SQLite takes capitals for small letters.
    stem = f"{consumer}:"
    return (table.c.consumer == consumer) | (sa.func.substr(table.c.consumer, 1, len(stem)) == stem)
