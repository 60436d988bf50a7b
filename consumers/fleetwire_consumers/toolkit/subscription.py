"""`subscribe`: typed events from every hub, at least once."""

import threading
from collections.abc import Callable, Collection, Generator, Iterator, Mapping
from os import PathLike
from pathlib import Path

from fleetwire_consumers.toolkit import metrics
from fleetwire_consumers.toolkit.bookmarks import Bookmarks, GroupBookmarks
from fleetwire_consumers.toolkit.decoding import read_event, report
from fleetwire_consumers.toolkit.records import Batch, Partition, Position, SetAside
from fleetwire_consumers.toolkit.stream import Stream
from fleetwire_runtime.backoff import Backoff
from fleetwire_runtime.errors import Unavailable
from fleetwire_runtime.kafka import KafkaSettings
from fleetwire_runtime.logs import get_logger
from fleetwire_schemas.events import Event
from fleetwire_schemas.topics import EVENTS_PREFIX, Topics

log = get_logger(__name__)

_NAME = "subscribe"
_BATCH_RECORDS = 200  # few, because a slow caller must still get back to Kafka in time


def subscribe(
    kafka: str | None = None,
    *,
    group: str | None = None,
    hubs: str | Collection[str] | None = None,
    reasons: str | Collection[str] | None = None,
    from_beginning: bool = True,
    once: bool = False,
    kafka_config: str | PathLike[str] | Mapping[str, str] | None = None,
    events_prefix: str = EVENTS_PREFIX,
    on_set_aside: Callable[[SetAside], None] | None = None,
    stop: threading.Event | None = None,
) -> Generator[Event, None, None]:
    """Yields the events of every hub, hubs that appear later included.

    An event counts as finished when the next one is asked for. With a `group`, finished events
    are remembered in Kafka, and a later run begins with the first unfinished one.
    The connection is made when the first event is asked for.

    Args:
        kafka: `host:port`, or several with commas between.
        group: A Kafka consumer group. Processes that name the same one share the events.
        hubs: Only these hubs.
        reasons: Only these reasons, or policy transitions such as `NonCompliant`, in any case.
        from_beginning: Where nothing is remembered, begin with the oldest event, not the next.
        once: End after the events that are there at the start.
        kafka_config: librdkafka properties, or the path of a file of them.
        events_prefix: What the names of event topics begin with.
        on_set_aside: Gets each record that can never be valid. If it raises, so does the loop.
        stop: Set it, from any thread, to end the loop.

    Raises:
        Failure: The settings are wrong, or Kafka cannot be reached at the start.
    """
    topics = Topics(events_prefix=events_prefix)
    wanted_hubs = _as_set(hubs)
    wanted_reasons = {reason.lower() for reason in _as_set(reasons)}
    bookmarks = GroupBookmarks() if group else Bookmarks()

    def wanted_topic(topic: str) -> bool:
        hub = topics.events_hub(topic)
        return hub is not None and (not wanted_hubs or hub in wanted_hubs)

    def wanted_event(event: Event) -> bool:
        words = {event.reason.lower(), (event.transition or "").lower()}
        return not wanted_reasons or not wanted_reasons.isdisjoint(words)

    stream: Stream = Stream(
        _settings(kafka, kafka_config),
        wanted_topic,
        name=_NAME,
        load=lambda partitions: bookmarks.load(stream.consumer, partitions),
        group=group,
        from_beginning=from_beginning,
    )
    stop = stop or threading.Event()
    try:
        for batch in _batches(stream, once, stop):
            for record in batch.records:
                if stop.is_set():
                    return
                match read_event(record, topics, _NAME):
                    case Event() as event if wanted_event(event):
                        yield event
                    case SetAside() as aside:
                        report(aside, _NAME)
                        if on_set_aside:
                            on_set_aside(aside)
                position = Position(stream.topic_id(record.topic), record.offset + 1)
                bookmarks.finish(
                    stream.consumer, Partition(record.topic, record.partition), position
                )
            for partition, advance in batch.advances.items():
                bookmarks.finish(stream.consumer, partition, advance.after)
            bookmarks.commit(stream.consumer)
    finally:
        bookmarks.commit(stream.consumer)
        stream.close()


def _batches(stream: Stream, once: bool, stop: threading.Event) -> Iterator[Batch]:
    backoff = Backoff()
    if once:
        stream.aim_at_the_present()
    while not stop.is_set() and not (once and stream.reached_the_present):
        try:
            batch = stream.poll(limit=_BATCH_RECORDS)
            if once and stream.problem:
                raise Unavailable(stream.problem)
        except Unavailable as fault:
            if once:
                raise
            log.warning("waiting for Kafka", cause=str(fault))
            metrics.RETRIES.labels(_NAME, "kafka").inc()
            stop.wait(backoff.next())
        else:
            backoff.reset()
            yield batch


def _settings(
    kafka: str | None, config: str | PathLike[str] | Mapping[str, str] | None
) -> KafkaSettings:
    if isinstance(config, Mapping):
        return KafkaSettings(kafka, properties=config)
    return KafkaSettings(kafka, Path(config) if config else None)


def _as_set(names: str | Collection[str] | None) -> set[str]:
    return {names} if isinstance(names, str) else set(names or ())
