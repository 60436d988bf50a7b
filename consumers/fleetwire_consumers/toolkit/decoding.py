"""Turns the records of event topics into typed events."""

from fleetwire_consumers.toolkit import metrics
from fleetwire_consumers.toolkit.go import reading as go
from fleetwire_consumers.toolkit.records import Record, SetAside
from fleetwire_runtime.logs import get_logger
from fleetwire_schemas.catalog import ALERTS, FLEET
from fleetwire_schemas.cloudevent import Malformed, UnknownType, decode_event
from fleetwire_schemas.events import Event
from fleetwire_schemas.go import wire
from fleetwire_schemas.topics import Topics, is_hub_name

log = get_logger(__name__)

GLOBAL_TYPES = {model.event_type: model for model in (*ALERTS.models, *FLEET.models)}
NOT_A_HUBS = "only the global hub sends this type of event, and on its own topics"


def read_events(record: Record, topics: Topics, consumer: str) -> list[Event | SetAside]:
    """A Go agent's record can hold any number."""
    if go.is_from_an_agent(record):
        return go.read_events(record, topics.events_hub(record.topic))
    outcome = read_event(record, topics, consumer)
    if isinstance(outcome, Event) and not is_hub_name(outcome.hub):  # on the shared topic
        return [SetAside(record, f"the source {outcome.hub!r} cannot be a hub's name")]
    return [outcome] if outcome else []


def read_event(record: Record, topics: Topics, consumer: str) -> Event | SetAside | None:
    """None for a Go agent's message that we know, and do not need."""
    try:
        return decode_event(record.envelope(topics.events_hub(record.topic)))
    except Malformed as error:
        return SetAside(record, str(error))
    except UnknownType as unknown:
        if (kind := str(unknown)) in wire.UNUSED_TYPES:
            return None
        if kind in GLOBAL_TYPES:
            return SetAside(record, NOT_A_HUBS)
        metrics.UNKNOWN_TYPES.labels(consumer).inc()
        return SetAside(record, f"this release does not know the event type {kind[:200]!r}")


def read_global_event(record: Record) -> Event | SetAside:
    """From the topic of alerts, or that of fleet events."""
    try:
        return decode_event(record.envelope(None), GLOBAL_TYPES)
    except Malformed as error:
        return SetAside(record, str(error))
    except UnknownType as kind:
        return SetAside(record, f"the event type {str(kind)[:200]!r} is no alert or fleet event")


def report(aside: SetAside, consumer: str) -> None:
    record = aside.record
    metrics.SET_ASIDE.labels(consumer, record.topic).inc()
    log.warning(
        "a record was set aside",
        topic=record.topic,
        partition=record.partition,
        offset=record.offset,
        reason=aside.reason,
    )
