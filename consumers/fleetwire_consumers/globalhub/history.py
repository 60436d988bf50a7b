"""Event topics give the history, and nothing else."""

from collections.abc import Iterable

import sqlalchemy as sa

from fleetwire_consumers.globalhub import marks, tables, values
from fleetwire_consumers.storage import tuples
from fleetwire_consumers.toolkit.records import Record
from fleetwire_schemas.events import Event, PolicyEvent
from fleetwire_schemas.skimming import Skimmed

Entry = tuple[Record, Event | Skimmed]

_COLUMNS = (
    *("id", "hub", "type", "reason", "transition", "cluster", "policy_namespace", "policy_name"),
    *("compliance", "previous_compliance", "message", "created_at", "body"),
    *("created_second", "published_ms", "partition_number", "record_offset"),
)
_POLICY_TYPE = PolicyEvent.event_type
_APPENDING = 0x6576656E7473  # any number that all our processes agree on


def append(connection: sa.Connection, events: Iterable[Entry]) -> None:
    """An event that is there already is passed over."""
    rows = (
        _skimmed_row(record, event) if isinstance(event, Skimmed) else _row(record, event)
        for record, event in events
    )
    if connection.dialect.name == "postgresql":
        connection.execute(sa.select(sa.func.pg_advisory_xact_lock_shared(_APPENDING)))
        tuples.insert_new(connection, tables.events, _COLUMNS, rows)
    else:  # by itself, SQLite would reuse the numbers of deleted rows
        first = marks.highest_arrival(connection) + 1
        numbered = ((arrival, *row) for arrival, row in enumerate(rows, first))
        tuples.insert_new(connection, tables.events, ("arrival", *_COLUMNS), numbered)


def last_arrival(connection: sa.Connection) -> int:
    """No event will appear at or below it. Holds up `append` until the transaction ends."""
    if connection.dialect.name == "postgresql":  # where numbers are not committed in their order
        connection.execute(sa.select(sa.func.pg_advisory_xact_lock(_APPENDING)))
    return connection.scalar(sa.select(sa.func.max(tables.events.c.arrival))) or 0


def _row(record: Record, event: Event) -> tuples.Row:
    body = event.body
    policy = body if isinstance(body, PolicyEvent) else None
    return (
        event.id,
        event.hub,
        body.event_type,
        values.name(body.reason),
        values.name(event.transition),
        values.name(body.cluster_name),
        policy and values.name(policy.policy_namespace),
        policy and values.name(policy.policy_name),
        policy and values.VERDICTS[policy.compliance],
        policy and values.VERDICTS[policy.previous_compliance],
        values.text(body.message),
        body.created_at,
        values.json_text(body.model_dump_json(exclude_unset=True)),
        int(body.created_at.timestamp()),
        record.timestamp_ms or 0,
        record.partition,
        record.offset,
    )


def _skimmed_row(record: Record, event: Skimmed) -> tuples.Row:
    """Its values fit as they are."""
    return (
        event.id,
        event.hub,
        _POLICY_TYPE,
        event.reason,
        event.transition,
        event.cluster_name,
        event.policy_namespace,
        event.policy_name,
        values.VERDICTS[event.compliance],
        values.VERDICTS[event.previous_compliance],
        event.message,
        event.created_at,
        event.json,
        int(event.created_at.timestamp()),
        record.timestamp_ms or 0,
        record.partition,
        record.offset,
    )
