"""Tests your handlers with no broker: make events, feed them, and see what came of it."""

import asyncio
import uuid
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any, NamedTuple

from fleetwire_consumers.toolkit.subscribing.dispatch import Dispatcher, RetryLater
from fleetwire_consumers.toolkit.subscribing.event_loop import Finish, in_own_loop, in_this_loop
from fleetwire_consumers.toolkit.subscribing.handlers import Handlers
from fleetwire_runtime.text import did_you_mean
from fleetwire_schemas.alerts import RESOLVED_REASON, AlertEvent
from fleetwire_schemas.events import ClusterEvent, Event, EventBody, PolicyEvent
from fleetwire_schemas.fleet import FleetEvent

__all__ = [
    "DeadLetter",
    "Outcome",
    "alert_event",
    "cluster_event",
    "event",
    "feed",
    "feed_async",
    "fleet_event",
    "policy_event",
]


class DeadLetter(NamedTuple):
    event: Event
    reason: str


@dataclass(frozen=True, slots=True)
class Outcome:
    dead_letters: list[DeadLetter] = field(default_factory=list)
    retries: list[RetryLater] = field(default_factory=list)


def event(
    body: type[EventBody], *, hub: str = "hub-1", cluster: str | None = "edge-1", **fields: Any
) -> Event:
    """An event of any type. `fields` are its body's, in snake case."""
    if unknown := sorted(fields.keys() - body.model_fields.keys()):
        hint = did_you_mean(unknown[0], body.model_fields)
        raise TypeError(f"{body.__name__} has no field {unknown[0]!r}.{hint}")
    now = datetime.now(UTC)
    usual = {"leaf_hub_name": hub, "cluster_name": cluster, "created_at": now}
    return Event(str(uuid.uuid4()), hub, cluster, now, body.model_validate(usual | fields))


def cluster_event(reason: str, **fields: Any) -> Event:
    return event(ClusterEvent, reason=reason, **fields)


def policy_event(verdict: str, **fields: Any) -> Event:
    """A policy's verdict on a cluster has changed to this one."""
    usual = {"policy_namespace": "policies", "policy_name": "policy-1", "transition": verdict}
    return event(PolicyEvent, compliance=verdict, **usual | fields)


def fleet_event(reason: str, **fields: Any) -> Event:
    """Unless it is given, a cluster's id follows from its name."""
    usual: dict[str, Any] = {
        "cluster_id": _id_of(fields.get("cluster", "edge-1")),
        "cluster_labels": {},
    }
    return event(FleetEvent, reason=reason, **usual | fields)


def alert_event(alert: str, *, status: str = "open", **fields: Any) -> Event:
    """The alert of this name opens, or with `status="resolved"` it resolves."""
    now = datetime.now(UTC)
    usual: dict[str, Any] = {
        "reason": alert if status == "open" else RESOLVED_REASON,
        "alert_id": _id_of(alert, fields.get("hub", "hub-1"), fields.get("cluster", "edge-1")),
        "severity": "warning",
        "since": now,
        "opened_at": now,
    }
    return event(AlertEvent, alert=alert, status=status, **usual | fields)


def _id_of(*parts: object) -> str:
    return str(uuid.uuid5(uuid.NAMESPACE_OID, repr(parts)))


def feed(handlers: Handlers, *events: Event, retries: int = 10) -> Outcome:
    """Gives the events to the handlers as `run` would, but with no wait before a retry.

    After `retries` of them in all, the next `RetryLater` is raised, as any other exception is.
    """
    with in_own_loop() as finish:
        return _feed(handlers, events, retries, finish)


async def feed_async(handlers: Handlers, *events: Event, retries: int = 10) -> Outcome:
    """Like `feed`, for a test that has an event loop. `async` handlers run in it."""
    return await asyncio.to_thread(_feed, handlers, events, retries, in_this_loop())


def _feed(
    handlers: Handlers,
    events: tuple[Event, ...],
    retries: int,
    finish: Finish,
) -> Outcome:
    outcome = Outcome()

    def note_retry(fault: RetryLater, _seconds: float) -> None:
        if len(outcome.retries) >= retries:
            raise fault
        outcome.retries.append(fault)

    def note_dead_letter(refused: Event, reason: str) -> None:
        outcome.dead_letters.append(DeadLetter(refused, reason))

    dispatcher = Dispatcher(
        handlers.routes, finish=finish, wait=note_retry, reject=note_dead_letter
    )
    for each in events:
        dispatcher.take(each)
    dispatcher.flush()
    return outcome
