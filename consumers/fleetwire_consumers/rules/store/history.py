"""Saves each firing and each step in the life of its actions, and drops them when they are old."""

import time
from typing import Any

import msgspec
import sqlalchemy as sa

from fleetwire_consumers.rules.actions.redaction import Concealer
from fleetwire_consumers.rules.gate.concerns import body_of, labels_in, text_in
from fleetwire_consumers.rules.queue.history import (
    FiringRecord,
    History,
    LogEntry,
    firing_ids_from,
)
from fleetwire_consumers.rules.store.lease import RunnerLease
from fleetwire_consumers.rules.store.tables import action_log, actions, firings
from fleetwire_consumers.storage import bulk
from fleetwire_consumers.storage.columns import storable
from fleetwire_consumers.storage.database import Database

_ROWS_AT_A_TIME = 5000
_STEPS_AT_A_TIME = 20
"""What is left then waits for the next minute, so that reading goes on."""


def save(
    connection: sa.Connection, runner: str, history: History, triggered_by: str | None = None
) -> None:
    """After the jobs, which then have their ids."""
    own = {"runner": runner, "triggered_by": triggered_by}
    rows = [_firing(each, history.conceal) | own for each in history.firings]
    bulk.insert_new(connection, firings, rows)
    bulk.insert_new(connection, action_log, list(map(_entry, history.entries)))
    history.firings.clear()
    history.entries.clear()


def fired_before(moment: float) -> sa.ColumnElement[bool]:
    return firings.c.id < firing_ids_from(moment)


def prune(database: Database, lease: RunnerLease, retention: float) -> None:
    """A firing stays for as long as one of its actions is in the queue or on the failed list."""
    unfinished = sa.select(actions.c.firing).where(actions.c.firing.is_not(None))
    old = sa.select(firings.c.id).where(
        fired_before(max(time.time() - retention, 0)),
        firings.c.runner == lease.name,
        firings.c.id.not_in(unfinished),
    )
    for _ in range(_STEPS_AT_A_TIME):
        with database.writing() as connection:
            lease.fence(connection)
            some = connection.scalars(old.limit(_ROWS_AT_A_TIME)).all()
            if some:
                connection.execute(action_log.delete().where(action_log.c.firing.in_(some)))
                connection.execute(firings.delete().where(firings.c.id.in_(some)))
        if len(some) < _ROWS_AT_A_TIME:
            return


def forget(connection: sa.Connection, runner: str) -> None:
    its = sa.select(firings.c.id).filter_by(runner=runner)
    connection.execute(action_log.delete().where(action_log.c.firing.in_(its)))
    connection.execute(firings.delete().filter_by(runner=runner))


def _firing(record: FiringRecord, conceal: Concealer) -> dict[str, Any]:
    match = record.match
    cluster = match.cluster
    bodies = map(body_of, match.events.values())
    body = next((each for each in bodies if cluster and each.get("clusterName") == cluster), {})
    labels = labels_in(body)
    steps = [(step.action, step not in record.queued) for step in record.steps]
    return {
        "id": record.id,
        "ruleset": match.ruleset,
        "rule": match.rule,
        "hub": _text(match.hub),
        "cluster": _text(cluster),
        "cluster_id": _text(text_in(body, "clusterId")),
        "labels": labels and {storable(key): storable(str(it)) for key, it in labels.items()},
        "fired_at": match.time,
        "actions": msgspec.json.encode(steps).decode(),
        "events": msgspec.json.encode(conceal(match.events)).decode(),
    }


def _entry(entry: LogEntry) -> dict[str, Any]:
    job = entry.job
    return {
        "firing": job.firing,
        "action_id": job.id or None,
        "action": job.action,
        "position": job.position,
        "outcome": entry.outcome,
        "attempts": entry.attempts,
        "at": entry.at,
        "message": _text(entry.message),
        "made": _text(entry.made),
        "actor": _text(entry.actor),
    }


def _text(value: str | None) -> str | None:
    """Cut, since PostgreSQL's index takes no long value, and anyone can write an event."""
    return (
        storable(value[:2000]).encode(errors="replace")[:2000].decode(errors="ignore")
        if value
        else None
    )
