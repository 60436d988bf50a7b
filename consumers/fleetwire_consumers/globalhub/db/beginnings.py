"""When each hub's history begins. Of the time before that we know nothing, whatever stamps say."""

from collections.abc import Mapping

import sqlalchemy as sa

from fleetwire_consumers.globalhub.db.tables import beginnings, hubs
from fleetwire_consumers.storage import bulk


def load(connection: sa.Connection) -> dict[str, int | None]:
    """Each hub's first second; None while its history has not begun."""
    query = sa.select(hubs.c.name, of_hub()).where(hubs.c.forgotten_at.is_(None))
    return dict(connection.execute(query.order_by(hubs.c.name)).all())


def of_hub() -> sa.ColumnElement[int]:
    """For a query that has `hubs`."""
    first = sa.select(sa.func.min(beginnings.c.second))
    return first.where(beginnings.c.hub == hubs.c.name).scalar_subquery()


def note(connection: sa.Connection, seen: Mapping[str, int]) -> None:
    """These hubs were being watched in these seconds."""
    if seen:
        known = load(connection)
        rows = [
            {"hub": hub, "second": second}
            for hub, second in sorted(seen.items())
            if (first := known.get(hub)) is None or second < first
        ]
        bulk.insert_new(connection, beginnings, rows)


def postpone(connection: sa.Connection, hub: str, seconds: int, at_most: int) -> None:
    """Its clock was behind by so much when we took its word."""
    its = beginnings.delete().filter_by(hub=hub).returning(beginnings.c.second)
    if noted := connection.scalars(its).all():
        note(connection, {hub: min(min(noted) + seconds, at_most)})
