"""Saves queued and failed actions, and carries an operator's requests to the runner."""

from collections.abc import Collection, Iterator
from dataclasses import fields
from datetime import UTC, datetime
from typing import Any, Literal

import sqlalchemy as sa

from fleetwire_consumers.rules.queue.backlog import Backlog
from fleetwire_consumers.rules.queue.job import Job, Status
from fleetwire_consumers.rules.store.tables import actions
from fleetwire_consumers.storage.columns import storable

Request = Literal["retry", "drop"]

_STORED = [each.name for each in fields(Job) if each.metadata.get("stored", True)]
_CHANGING = ("status", "attempts", "failures", "due", "error", "repeats_left")
_BY_ID = actions.c.id == sa.bindparam("job")
_INSERT = actions.insert().returning(actions.c.id, sort_by_parameter_order=True)
_UPDATE = actions.update().where(_BY_ID)
_DELETE = actions.delete().where(_BY_ID)
_NOT_DROPPED = actions.c.request.is_distinct_from("drop")


def unfinished(connection: sa.Connection, runner: str) -> Iterator[Job]:
    query = sa.select(actions).filter_by(runner=runner).where(actions.c.status != Status.FAILED)
    return map(_job, connection.execute(query.order_by(actions.c.id)))


def save(connection: sa.Connection, runner: str, backlog: Backlog) -> None:
    new = [job for job in backlog.changed if not job.id]
    changed = [_row(job, _CHANGING) | {"job": job.id} for job in backlog.changed if job.id]
    if backlog.removed:
        connection.execute(_DELETE, [{"job": each} for each in backlog.removed])
    if changed:
        connection.execute(_UPDATE, changed)
    if new:
        rows = [_row(job, _STORED[1:]) | {"runner": runner} for job in new]
        for job, given in zip(new, connection.scalars(_INSERT, rows), strict=True):
            job.id = given
            if job.status != Status.FAILED:
                backlog.saved[given] = job
    backlog.changed.clear()
    backlog.removed.clear()


def count_failed(connection: sa.Connection, runner: str) -> int:
    query = sa.select(sa.func.count()).select_from(actions)
    return connection.scalar(query.filter_by(runner=runner, status=Status.FAILED)) or 0


def has_requests(connection: sa.Connection, runner: str) -> bool:
    return connection.execute(sa.select(actions.c.id).where(_asked(runner))).first() is not None


def take_requests(connection: sa.Connection, runner: str) -> list[tuple[Request, Job]]:
    query = sa.select(actions).where(_asked(runner)).order_by(actions.c.id).with_for_update()
    rows = connection.execute(query).all()
    if rows:
        connection.execute(_UPDATE, [{"job": row.id, "request": None} for row in rows])
    return [(row.request, _job(row)) for row in rows]


def listing(connection: sa.Connection, runner: str | None) -> list[dict[str, Any]]:
    query = sa.select(actions).where(_NOT_DROPPED).order_by(actions.c.id)
    rows = connection.execute(query.filter_by(runner=runner) if runner else query)
    return [_described(row) for row in rows]


def ask(
    connection: sa.Connection, request: Request, runner: str | None, ids: Collection[int]
) -> list[int]:
    """With no ids, for every failed action. Returns the ids that were found."""
    failed = actions.c.status == Status.FAILED
    chosen = [_NOT_DROPPED, actions.c.id.in_(ids) if ids else failed]
    chosen += [actions.c.runner == runner] if runner else []
    found: list[int] = []
    if request == "drop":  # the runner holds the others in memory, and must be told
        found += connection.scalars(actions.delete().where(*chosen, failed).returning(actions.c.id))
    marked = actions.update().where(*chosen).values(request=request)
    return [*found, *connection.scalars(marked.returning(actions.c.id))]


def _asked(runner: str) -> sa.ColumnElement[bool]:
    return (actions.c.runner == runner) & actions.c.request.in_(["retry", "drop"])


def _job(row: sa.Row[*tuple[Any, ...]]) -> Job:
    return Job(**{name: getattr(row, name) for name in _STORED})


def _row(job: Job, names: Collection[str]) -> dict[str, Any]:
    values = ((name, getattr(job, name)) for name in names)
    return {name: _text(value) if isinstance(value, str) else value for name, value in values}


def _text(value: str) -> str:
    return storable(value).encode(errors="replace").decode()


def _described(row: sa.Row[*tuple[Any, ...]]) -> dict[str, Any]:
    status = Status.WAITING if row.request and row.status == Status.FAILED else row.status
    waits = row.due and not row.request and status != Status.FAILED
    return {
        "id": row.id,
        "status": str(status),
        "runner": row.runner,
        "ruleset": row.ruleset,
        "rule": row.rule,
        "action": row.action,
        "hub": row.hub,
        "cluster": row.cluster,
        "firedAt": datetime.fromtimestamp(row.fired_at, UTC),
        "attempts": row.attempts,
        "nextAttemptAt": datetime.fromtimestamp(row.due, UTC) if waits else None,
        "idempotencyKey": row.idempotency_key,
        "error": row.error,
        "events": _job(row).bound(),
    }
