"""Saves queued and failed actions, and carries an operator's requests to the runner."""

import time
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from dataclasses import fields
from datetime import UTC, datetime
from typing import Any, Literal, NamedTuple, get_args

import sqlalchemy as sa

from fleetwire_consumers.rules import metrics
from fleetwire_consumers.rules.engine.match import Match
from fleetwire_consumers.rules.engine.successors import Successors
from fleetwire_consumers.rules.queue.backlog import ActionBacklog
from fleetwire_consumers.rules.queue.job import ActionJob, JobStatus
from fleetwire_consumers.rules.store import successes
from fleetwire_consumers.rules.store.lease import RunnerLease
from fleetwire_consumers.rules.store.tables import actions
from fleetwire_consumers.storage.columns import storable
from fleetwire_consumers.storage.database import Database
from fleetwire_runtime.logs import get_logger

log = get_logger(__name__)

Request = Literal["retry", "force", "drop"]
_Row = sa.Row[*tuple[Any, ...]]

_STORED = [each.name for each in fields(ActionJob) if each.metadata.get("stored", True)]
_CHANGING = (
    *("status", "attempts", "failures", "due", "error", "repeats_left"),
    *("endpoints", "only_appends", "failed_at", "forced"),
)
_BY_ID = actions.c.id == sa.bindparam("job")
_INSERT = actions.insert().returning(actions.c.id, sort_by_parameter_order=True)
_UPDATE = actions.update().where(_BY_ID)
_DELETE = actions.delete().where(_BY_ID)
_NOT_DROPPED = actions.c.request.is_distinct_from("drop")
_FAILED = actions.c.status == JobStatus.FAILED


class RequestResult(NamedTuple):
    ids: list[int]
    overtaken: dict[int, str]
    """The retries that were not passed on, each with the reason."""


def unfinished(connection: sa.Connection, runner: str) -> Iterator[ActionJob]:
    return (job for _, job in _load(connection, actions.c.runner == runner, ~_FAILED))


def save(connection: sa.Connection, runner: str, backlog: ActionBacklog) -> None:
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
            if job.status != JobStatus.FAILED:
                backlog.saved[given] = job
    successes.save(connection, runner, backlog.succeeded)
    for lane, into in backlog.merged:
        _merge_lanes(connection, runner, lane, into)
    backlog.merged.clear()
    backlog.succeeded.clear()
    backlog.changed.clear()
    backlog.removed.clear()


def count_failed(connection: sa.Connection, runner: str) -> int:
    query = sa.select(sa.func.count()).select_from(actions)
    return connection.scalar(query.filter_by(runner=runner, status=JobStatus.FAILED)) or 0


def has_requests(connection: sa.Connection, runner: str) -> bool:
    return connection.execute(sa.select(actions.c.id).where(_asked(runner))).first() is not None


def take_requests(connection: sa.Connection, runner: str) -> list[tuple[Request, ActionJob]]:
    asked = [(row.request, job) for row, job in _load(connection, _asked(runner), lock=True)]
    if asked:
        connection.execute(_UPDATE, [{"job": job.id, "request": None} for _, job in asked])
    return asked


def listing(connection: sa.Connection, runner: str | None) -> list[dict[str, Any]]:
    return [_described(*each) for each in _load(connection, _NOT_DROPPED, _of(runner))]


def ask(
    connection: sa.Connection, request: Request, runner: str | None, ids: Collection[int]
) -> RequestResult:
    """With no ids, for every failed action."""
    chosen = [_NOT_DROPPED, _of(runner), actions.c.id.in_(ids) if ids else _FAILED]
    asked = RequestResult([], {})
    if request == "drop":  # the runner holds the others in memory, and must be told
        failed = actions.delete().where(*chosen, _FAILED)
        asked.ids.extend(connection.scalars(failed.returning(actions.c.id)))
    marked = []
    for row, job in _load(connection, *chosen, lock=True):
        if request == "retry" and (reason := _why_overtaken(row, job)):
            asked.overtaken[job.id] = reason
        elif (request, row.request) == ("retry", "force"):
            asked.ids.append(job.id)
        else:
            marked.append(job.id)
    if marked:
        connection.execute(_UPDATE, [{"job": each, "request": request} for each in marked])
    asked.ids.extend(marked)
    return asked


def prune(database: Database, lease: RunnerLease, retention: float) -> None:
    """Drops the actions that failed more than `retention` seconds ago, unless a retry is asked."""
    since = sa.func.coalesce(actions.c.failed_at, actions.c.fired_at)
    old = actions.delete().filter_by(runner=lease.name, request=None)
    old = old.where(_FAILED, since < time.time() - retention)
    with database.writing() as connection:
        lease.fence(connection)
        dropped = Counter(connection.execute(old.returning(actions.c.rule, actions.c.action)))
        successes.prune(connection, lease.name)
    metrics.EXPIRED_ACTIONS.labels(lease.name).inc(dropped.total())
    for (rule, action), count in dropped.items():
        log.warning("failed actions expired", rule=rule, action=action, count=count)


def rename(
    connection: sa.Connection,
    runner: str,
    rulesets: Mapping[str, str],
    rules: Mapping[tuple[str, str], str],
) -> None:
    """`rules` are keyed by the old names of ruleset and rule. No new name is also an old one."""
    ours = actions.update().filter_by(runner=runner)
    for (ruleset, rule), name in rules.items():
        connection.execute(ours.filter_by(ruleset=ruleset, rule=rule).values(rule=name))
    for ruleset, name in rulesets.items():
        connection.execute(ours.filter_by(ruleset=ruleset).values(ruleset=name))


def follow(
    connection: sa.Connection, runner: str, successors: Successors, ruleset_keys: Mapping[str, str]
) -> None:
    """Gives each cluster one lane for its actions on a hub and on that hub's successor."""
    lanes = {}
    for _, job in _load(
        connection, _of(runner), actions.c.hub.in_(successors.aliases(successors.by_hub))
    ):
        key = ruleset_keys.get(job.ruleset, "")
        match = Match(job.ruleset, job.rule, job.bound(), {}, job.fired_at, key, successors)
        if job.lane in map(match.lane_on, successors.aliases([job.hub]) & successors.by_hub.keys()):
            lanes[job.lane] = match.lane
    for lane, into in lanes.items():
        _merge_lanes(connection, runner, lane, into)


def forget(connection: sa.Connection, runner: str) -> int:
    """For a runner that is retired. Returns how many actions went with it."""
    count = connection.execute(actions.delete().filter_by(runner=runner)).rowcount
    successes.prune(connection, runner)
    return count


def _merge_lanes(connection: sa.Connection, runner: str, lane: str, into: str) -> None:
    connection.execute(actions.update().filter_by(runner=runner, lane=lane).values(lane=into))
    successes.move(connection, runner, lane, into)


def _of(runner: str | None) -> sa.ColumnElement[bool]:
    return actions.c.runner == runner if runner else sa.true()


def _asked(runner: str) -> sa.ColumnElement[bool]:
    return (actions.c.runner == runner) & actions.c.request.in_(get_args(Request))


def _load(
    connection: sa.Connection, *chosen: sa.ColumnElement[bool], lock: bool = False
) -> Iterator[tuple[_Row, ActionJob]]:
    query = sa.select(actions).where(*chosen).order_by(actions.c.id)
    rows = connection.execute(query.with_for_update() if lock else query).all()
    known = successes.of_lanes_with(connection, *chosen, _FAILED | actions.c.failed_at.is_not(None))
    for row in rows:
        job = ActionJob(**{name: getattr(row, name) for name in _STORED})
        job.successes = known.get((row.runner, row.lane), ())
        if job.status == JobStatus.FAILED:
            job.failed_at = job.failed_at or job.fired_at  # an earlier release did not note it
        yield row, job


def _why_overtaken(row: _Row, job: ActionJob) -> str | None:
    if row.request == "force" or not (later := job.overtaken_by(job.successes)):
        return None
    when = datetime.fromtimestamp(later.done_at, UTC)
    return (
        f"overtaken by a later {later.action} of the rule {later.rule!r}, "
        f"which succeeded at the same endpoint at {when:%Y-%m-%dT%H:%M:%SZ}"
    )


def _row(job: ActionJob, names: Collection[str]) -> dict[str, Any]:
    values = ((name, getattr(job, name)) for name in names)
    return {name: _text(value) if isinstance(value, str) else value for name, value in values}


def _text(value: str) -> str:
    return storable(value).encode(errors="replace").decode()


def _described(row: _Row, job: ActionJob) -> dict[str, Any]:
    overtaken = _why_overtaken(row, job)
    status = JobStatus.WAITING if row.request and row.status == JobStatus.FAILED else row.status
    waits = row.due and not row.request and status != JobStatus.FAILED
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
        "error": f"{overtaken}; it had failed with: {row.error}" if overtaken else row.error,
        "overtaken": overtaken is not None,
        "events": job.bound(),
    }
