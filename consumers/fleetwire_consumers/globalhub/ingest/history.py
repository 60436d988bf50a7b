"""Event topics give the history, and nothing else."""

from collections.abc import Iterable, Iterator, Mapping
from datetime import datetime

import sqlalchemy as sa

from fleetwire_consumers.globalhub.db import arrivals, beginnings, marks, tables, values
from fleetwire_consumers.globalhub.db.arrivals import last_arrival as last_arrival
from fleetwire_consumers.globalhub.db.clock import SLACK
from fleetwire_consumers.globalhub.ingest.dating import Dating
from fleetwire_consumers.storage import tuples
from fleetwire_consumers.toolkit.go.reading import is_from_an_agent
from fleetwire_consumers.toolkit.records import Record
from fleetwire_schemas.events import Event, PolicyEvent
from fleetwire_schemas.fast_decode import Skimmed

Entry = tuple[Record, Event | Skimmed]

_COLUMNS = (
    *("id", "hub", "type", "reason", "transition", "cluster", "policy_namespace", "policy_name"),
    *("compliance", "previous_compliance", "message", "created_at", "body"),
    *("created_second", "published_ms", "partition_number", "record_offset"),
)
_POLICY_TYPE = PolicyEvent.event_type


def append(
    connection: sa.Connection, events: Iterable[Entry], by_hub: Mapping[str, Dating]
) -> None:
    """An event that is there already is passed over."""
    watched: dict[str, int] = {}
    rows = _rows(events, by_hub, watched)
    arrivals.before_appending(connection)
    if connection.dialect.name == "postgresql":
        tuples.insert_new(connection, tables.events, _COLUMNS, rows)
    else:  # by itself, SQLite would reuse the numbers of deleted rows
        first = marks.highest_arrival(connection) + 1
        numbered = ((arrival, *row) for arrival, row in enumerate(rows, first))
        tuples.insert_new(connection, tables.events, ("arrival", *_COLUMNS), numbered)
    beginnings.note(connection, watched)


def _rows(
    events: Iterable[Entry], by_hub: Mapping[str, Dating], watched: dict[str, int]
) -> Iterator[tuples.Row]:
    """`watched` gets the first second in which they show that each hub's exporter was at work."""
    first_ms: dict[str, int] = {}
    for record, event in events:
        dating = by_hub[event.hub]
        if isinstance(event, Skimmed):
            at, published = dating.of_event(record, event.created_at, of_policy=True)
            yield _skimmed_row(record, event, at, published)
        else:
            of_policy = isinstance(event.body, PolicyEvent)
            at, published = dating.of_event(record, event.body.created_at, of_policy)
            yield _row(record, event, at, published)
        if published and published < first_ms.get(event.hub, published + 1):
            first_ms[event.hub] = published
            if not is_from_an_agent(record):  # which tells no change of a verdict
                # A late event's stamp may be from before its exporter's first start.
                happened, second = int(at.timestamp()), published // 1000
                watched[event.hub] = happened if second - happened <= SLACK else second


def _row(record: Record, event: Event, at: datetime, published_ms: int) -> tuples.Row:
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
        at,
        values.json_text(body.model_dump_json(exclude_unset=True)),
        int(at.timestamp()),
        published_ms,
        record.partition,
        record.offset,
    )


def _skimmed_row(record: Record, event: Skimmed, at: datetime, published_ms: int) -> tuples.Row:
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
        at,
        event.json,
        int(at.timestamp()),
        published_ms,
        record.partition,
        record.offset,
    )
