"""Saves where each lane's actions succeeded, which tells whether a retry is overtaken."""

from collections import defaultdict
from collections.abc import Iterable

import sqlalchemy as sa

from fleetwire_consumers.rules.queue.job import Success
from fleetwire_consumers.rules.store.tables import actions, successes
from fleetwire_consumers.storage.columns import storable
from fleetwire_consumers.storage.database import upsert_into

_AN_EARLIER_ACTION = sa.exists().where(
    actions.c.runner == successes.c.runner,
    actions.c.lane == successes.c.lane,
    actions.c.id < successes.c.action_id,
)


def save(connection: sa.Connection, runner: str, done: Iterable[Success]) -> None:
    rows = [each._asdict() | {"runner": runner, "rule": storable(each.rule)} for each in done]
    if rows:
        insert = upsert_into(connection, successes)
        new = insert.excluded
        keep_the_later = insert.on_conflict_do_update(
            index_elements=list(successes.primary_key),
            set_={
                column.name: new[column.name] for column in successes.c if not column.primary_key
            },
            where=successes.c.action_id < new.action_id,
        )
        connection.execute(keep_the_later, rows)


def move(connection: sa.Connection, runner: str, lane: str, into: str) -> None:
    taken = successes.delete().filter_by(runner=runner, lane=lane)
    rows = connection.execute(taken.returning(*successes.c[*Success._fields])).all()
    save(connection, runner, [Success(*row)._replace(lane=into) for row in rows])


def of_lanes_with(
    connection: sa.Connection, *chosen: sa.ColumnElement[bool]
) -> dict[tuple[str, str], list[Success]]:
    """Those that came after one of the chosen actions, by runner and lane."""
    query = sa.select(successes.c.runner, *successes.c[*Success._fields])
    found = defaultdict(list)
    for runner, *values in connection.execute(query.where(_AN_EARLIER_ACTION.where(*chosen))):
        success = Success(*values)
        found[runner, success.lane].append(success)
    return found


def prune(connection: sa.Connection, runner: str) -> None:
    """One that has no earlier action left in its lane can overtake nothing."""
    connection.execute(successes.delete().filter_by(runner=runner).where(~_AN_EARLIER_ACTION))
