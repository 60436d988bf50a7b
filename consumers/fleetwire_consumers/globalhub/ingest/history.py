"""Event topics give the history, and nothing else."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import sqlalchemy as sa

from fleetwire_consumers.globalhub.db import arrivals, history_start, tables, values
from fleetwire_consumers.globalhub.db.clock import SLACK
from fleetwire_consumers.globalhub.ingest.timestamps import SkewCorrector
from fleetwire_consumers.storage import bulk
from fleetwire_consumers.toolkit.go.reading import is_from_an_agent
from fleetwire_consumers.toolkit.records import Record
from fleetwire_schemas.events import Event, PolicyEvent
from fleetwire_schemas.fast_decode import FastPolicyEvent

DecodedEvent = tuple[Record, Event | FastPolicyEvent]

_POLICY_TYPE = PolicyEvent.event_type


def append(
    connection: sa.Connection, events: Iterable[DecodedEvent], by_hub: Mapping[str, SkewCorrector]
) -> None:
    """An event that is there already is passed over."""
    watched: dict[str, int] = {}
    rows = _rows(events, by_hub, watched)
    arrivals.before_appending(connection)
    if connection.dialect.name == "sqlite":  # which would reuse the numbers of deleted rows
        rows = _numbered(rows, arrivals.highest_arrival(connection) + 1)
    bulk.append(connection, tables.events, rows)
    history_start.note(connection, watched)


def _numbered(rows: Iterable[dict[str, Any]], first: int) -> Iterator[dict[str, Any]]:
    for arrival, row in enumerate(rows, first):
        row["arrival"] = arrival
        yield row


def _rows(
    events: Iterable[DecodedEvent], by_hub: Mapping[str, SkewCorrector], watched: dict[str, int]
) -> Iterator[dict[str, Any]]:
    """`watched` gets the first second in which they show that each hub's exporter was at work."""
    first_ms: dict[str, int] = {}
    for record, event in events:
        row = _fast_row(event) if isinstance(event, FastPolicyEvent) else _row(event)
        of_policy = row["type"] == _POLICY_TYPE
        at, published = by_hub[event.hub].of_event(record, row["created_at"], of_policy)
        row["created_at"], row["created_second"] = at, int(at.timestamp())
        row["published_ms"] = published
        row["partition_number"], row["record_offset"] = record.partition, record.offset
        yield row
        if published and published < first_ms.get(event.hub, published + 1):
            first_ms[event.hub] = published
            if not is_from_an_agent(record):  # which tells no change of a verdict
                # A late event's stamp may be from before its exporter's first start.
                happened, second = int(at.timestamp()), published // 1000
                watched[event.hub] = happened if second - happened <= SLACK else second


def _row(event: Event) -> dict[str, Any]:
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
        "compliance": policy and values.VERDICTS[policy.compliance],
        "previous_compliance": policy and values.VERDICTS[policy.previous_compliance],
        "message": values.text(body.message),
        "created_at": body.created_at,
        "body": values.json_text(body.model_dump_json(exclude_unset=True)),
    }


def _fast_row(event: FastPolicyEvent) -> dict[str, Any]:
    """Its values fit as they are."""
    return {
        "id": event.id,
        "hub": event.hub,
        "type": _POLICY_TYPE,
        "reason": event.reason,
        "transition": event.transition,
        "cluster": event.cluster_name,
        "policy_namespace": event.policy_namespace,
        "policy_name": event.policy_name,
        "compliance": values.VERDICTS[event.compliance],
        "previous_compliance": values.VERDICTS[event.previous_compliance],
        "message": event.message,
        "created_at": event.created_at,
        "body": event.json,
    }
