"""When each hub's history begins. Of the time before that we know nothing, whatever stamps say."""

from collections.abc import Mapping

import sqlalchemy as sa

from fleetwire_consumers.globalhub.db.tables import history_starts, hubs
from fleetwire_consumers.storage import bulk


def load(connection: sa.Connection) -> dict[str, int | None]:
    """Each hub's first second; None while its history has not begun."""
    has_history = hubs.c.forgotten_at.is_(None) | of_hub().is_not(None)
    query = sa.select(hubs.c.name, of_hub()).where(has_history)
    return dict(connection.execute(query.order_by(hubs.c.name)).all())


def of_hub() -> sa.ColumnElement[int]:
    """For a query that has `hubs`."""
    first = sa.select(sa.func.min(history_starts.c.second))
    return first.where(history_starts.c.hub == hubs.c.name).scalar_subquery()


def note(connection: sa.Connection, seen: Mapping[str, int]) -> None:
    """These hubs were being watched in these seconds."""
    if seen:
        known = load(connection)
        rows = [
            {"hub": hub, "second": second}
            for hub, second in sorted(seen.items())
            if (first := known.get(hub)) is None or second < first
        ]
        bulk.insert_new(connection, history_starts, rows)


def postpone(connection: sa.Connection, hub: str, seconds: int, at_most: int) -> None:
    """Its clock was behind by so much when we took its word."""
    its = history_starts.delete().filter_by(hub=hub).returning(history_starts.c.second)
    if noted := connection.scalars(its).all():
        note(connection, {hub: min(min(noted) + seconds, at_most)})
