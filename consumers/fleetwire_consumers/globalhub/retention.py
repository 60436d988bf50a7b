"""Prunes old history, in steps that are too short to hold up ingest."""

from datetime import datetime

import sqlalchemy as sa

from fleetwire_consumers.globalhub import marks, sql
from fleetwire_consumers.globalhub.tables import alerts, events, spans
from fleetwire_schemas.vocabulary import POLICY_REMOVED

ROWS_AT_A_TIME = 1000


def step(connection: sa.Connection, horizon: datetime) -> bool:
    """Whether anything went. The verdicts that held at the horizon stay, however old they are."""
    marks.take_turn(connection)
    second = sql.second_of(horizon)
    old_events = sa.select(events.c.arrival).where(
        events.c.created_second < second,
        events.c.published_ms < second * 1000,  # old news that came lately is still news
        events.c.arrival + 0 <= marks.read(connection, marks.FOLDED),  # by the index on time
    )
    marks.before_deleting_events(connection)
    if _delete(connection, events, old_events):
        return True
    if _delete(connection, alerts, sa.select(alerts.c.id).where(alerts.c.resolved_at < horizon)):
        return True
    oldest = connection.scalar(sa.select(sa.func.min(events.c.created_second)))
    second = second if oldest is None else min(second, oldest)
    over = (spans.c.ended < second) | (spans.c.compliance == POLICY_REMOVED)
    old_spans = sa.select(*spans.primary_key).where(spans.c.began < second, over)
    # The oldest first, so that no replica's history ever has a hole.
    if _delete(
        connection, spans, old_spans.order_by(*spans.c["began", "published_ms", "record_offset"])
    ):
        marks.write(connection, marks.PRUNED, max(second, marks.read(connection, marks.PRUNED)))
        return True
    return False


def _delete(connection: sa.Connection, table: sa.Table, keys: sql.Query) -> bool:
    wanted = sa.tuple_(*table.primary_key).in_(keys.limit(ROWS_AT_A_TIME).correlate(None))
    return connection.execute(table.delete().where(wanted)).rowcount > 0
