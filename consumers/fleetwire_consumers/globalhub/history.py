"""Event topics give the history, and nothing else."""

from collections.abc import Iterable
from typing import Any

import sqlalchemy as sa

from fleetwire_consumers.globalhub import tables, values
from fleetwire_consumers.storage import bulk
from fleetwire_consumers.toolkit.records import Record
from fleetwire_schemas.events import Event, PolicyEvent


def append(connection: sa.Connection, events: Iterable[tuple[Record, Event]]) -> None:
    """An event that is there already is passed over."""
    bulk.insert_new(connection, tables.events, [_row(*each) for each in events])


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
