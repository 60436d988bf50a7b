"""Event topics give the history, and nothing else."""

from collections.abc import Iterable
from typing import Any

import sqlalchemy as sa

from fleetwire_consumers.globalhub import marks, tables, values
from fleetwire_consumers.storage import bulk
from fleetwire_consumers.toolkit.records import Record
from fleetwire_schemas.events import Event, PolicyEvent

_APPENDING = 0x6576656E7473  # any number that all our processes agree on


def append(connection: sa.Connection, events: Iterable[tuple[Record, Event]]) -> None:
    """An event that is there already is passed over."""
    if rows := [_row(*each) for each in events]:
        if connection.dialect.name == "postgresql":
            connection.execute(sa.select(sa.func.pg_advisory_xact_lock_shared(_APPENDING)))
        else:  # by itself, SQLite would reuse the numbers of deleted rows
            for arrival, row in enumerate(rows, marks.highest_arrival(connection) + 1):
                row["arrival"] = arrival
        bulk.insert_new(connection, tables.events, rows)


def last_arrival(connection: sa.Connection) -> int:
    """No event will appear at or below it. Holds up `append` until the transaction ends."""
    if connection.dialect.name == "postgresql":  # where numbers are not committed in their order
        connection.execute(sa.select(sa.func.pg_advisory_xact_lock(_APPENDING)))
    return connection.scalar(sa.select(sa.func.max(tables.events.c.arrival))) or 0


def _row(record: Record, event: Event) -> dict[str, Any]:
    body = event.body
    policy = body if isinstance(body, PolicyEvent) else None
    return {
        "id": event.id,
        "hub": event.hub,
        "type": body.event_type,
        "reason": values.name(body.reason),
        "transition": values.name(event.transition),
        "cluster": values.name(body.cluster_name),
        "policy_namespace": policy and values.name(policy.policy_namespace),
        "policy_name": policy and values.name(policy.policy_name),
        "compliance": policy and policy.compliance.value,
        "message": values.text(body.message),
        "created_at": body.created_at,
        "body": values.json_text(body.model_dump_json(exclude_unset=True)),
        "created_second": int(body.created_at.timestamp()),
        "published_ms": record.timestamp_ms or 0,
        "partition_number": record.partition,
        "record_offset": record.offset,
    }
