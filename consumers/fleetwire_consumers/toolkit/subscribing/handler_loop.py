"""Joins handlers to a subscription and a dead-letter topic."""

import threading
from collections.abc import Collection, Mapping, Sequence
from contextlib import closing, suppress
from os import PathLike
from typing import Any, TypedDict

from fleetwire_consumers.toolkit import metrics
from fleetwire_consumers.toolkit.records import SetAside
from fleetwire_consumers.toolkit.subscribing.dead_letter_topic import DeadLetterTopic
from fleetwire_consumers.toolkit.subscribing.dispatch import Dispatcher
from fleetwire_consumers.toolkit.subscribing.event_loop import Finish
from fleetwire_consumers.toolkit.subscribing.global_topics import GlobalTopics
from fleetwire_consumers.toolkit.subscribing.routes import HandlerRoute
from fleetwire_consumers.toolkit.subscribing.subscription import settings_of, subscribe
from fleetwire_runtime.backoff import Backoff
from fleetwire_runtime.errors import Unavailable, UsageError
from fleetwire_runtime.logs import get_logger
from fleetwire_schemas.cloudevent import Message, encode_event
from fleetwire_schemas.events import Event
from fleetwire_schemas.topics import EVENTS_PREFIX, Topics

log = get_logger(__name__)

_NAME = "handlers"


class RunOptions(TypedDict, total=False):
    dead_letters: str | None
    group: str | None
    hubs: str | Collection[str] | None
    alerts: bool | str
    fleet: bool | str
    from_beginning: bool
    once: bool
    kafka_config: str | PathLike[str] | Mapping[str, str] | None
    schema_registry: str | None
    events_prefix: str
    stop: threading.Event | None


class _Stopped(Exception):
    """While waiting to try again, so the event in hand is unfinished."""


def consume(
    routes: Sequence[HandlerRoute],
    finish: Finish,
    kafka: str | None,
    options: RunOptions,
) -> None:
    if not routes:
        raise UsageError("there is no handler: decorate a function with @handlers.on(...)")
    topics = Topics(events_prefix=options.get("events_prefix", EVENTS_PREFIX))
    global_topics = GlobalTopics(topics, options.get("alerts", False), options.get("fleet", False))
    for route in routes:
        global_topics.check(route.filter.reasons, route.filter.types)
    faults = _Faults(kafka, options, topics, global_topics)
    dispatcher = Dispatcher(routes, finish=finish, wait=faults.wait, reject=faults.reject)
    passed_on: dict[str, Any] = {**options, "stop": faults.stop}
    passed_on.pop("dead_letters", None)
    events = subscribe(
        kafka, on_set_aside=faults.set_aside, before_commit=dispatcher.flush, **passed_on
    )
    with suppress(_Stopped), closing(events):
        for event in events:
            dispatcher.take(event)


class _Faults:
    def __init__(
        self, kafka: str | None, options: RunOptions, topics: Topics, global_topics: GlobalTopics
    ) -> None:
        self.stop = options.get("stop") or threading.Event()
        self._once = options.get("once", False)
        self._topics = topics
        self._global_topics = global_topics
        self._dead_letters: DeadLetterTopic | None = None
        if name := options.get("dead_letters"):
            if self._topics.events_hub(name) or name == self._topics.shared:
                raise UsageError(f"dead_letters: {name} would be read as a hub's topic")
            if name in global_topics.names:
                raise UsageError(f"dead_letters: {name} is a topic that is read")
            settings = settings_of(
                kafka, options.get("kafka_config"), options.get("schema_registry")
            )
            self._dead_letters = DeadLetterTopic(settings, name)

    def wait(self, fault: Exception, seconds: float) -> None:
        log.warning("waiting to try again", cause=str(fault), seconds=round(seconds, 2))
        metrics.RETRIES.labels(_NAME, "later").inc()
        if self.stop.wait(seconds):
            raise _Stopped

    def reject(self, event: Event, reason: str) -> None:
        topic = self._global_topics.name_for(event.body) or self._topics.events(event.hub)
        log.warning("a handler refused an event", hub=event.hub, id=event.id, reason=reason)
        metrics.SET_ASIDE.labels(_NAME, topic).inc()
        self._keep(encode_event(event), topic, reason)

    def set_aside(self, aside: SetAside) -> None:
        record = aside.record
        origin = f"{record.topic}:{record.partition}:{record.offset}"
        self._keep(Message(record.key, record.value, record.headers), origin, aside.reason)

    def _keep(self, message: Message, origin: str, reason: str) -> None:
        """Nothing is committed past a dead letter that Kafka does not have."""
        backoff = Backoff()
        while self._dead_letters is not None:
            try:
                return self._dead_letters.write(message, origin, reason)
            except Unavailable as fault:
                if self._once:
                    raise
                self.wait(fault, backoff.next())
        return None
