"""`subscribe`: typed events from every hub, at least once."""

import inspect
import threading
import time
from collections.abc import Callable, Collection, Generator, Iterator, Mapping
from os import PathLike
from pathlib import Path

from fleetwire_consumers.toolkit import metrics
from fleetwire_consumers.toolkit.decoding import read_events, report
from fleetwire_consumers.toolkit.records import Offset, Partition, Record, RecordBatch, SetAside
from fleetwire_consumers.toolkit.stream import Stream
from fleetwire_consumers.toolkit.subscribing.global_topics import GlobalTopics
from fleetwire_consumers.toolkit.subscribing.offset_store import GroupOffsetStore, OffsetStore
from fleetwire_consumers.toolkit.subscribing.routes import as_set, has_reason
from fleetwire_runtime.backoff import Backoff
from fleetwire_runtime.errors import Unavailable, UsageError
from fleetwire_runtime.kafka import KafkaSettings
from fleetwire_runtime.logs import get_logger
from fleetwire_runtime.watchdog import Watch, watching
from fleetwire_schemas.events import Event
from fleetwire_schemas.topics import EVENTS_PREFIX, Topics, is_hub_name

log = get_logger(__name__)

_NAME = "subscribe"
_LOOP = "the subscriber"
_PATIENCE_SECONDS = 60.0  # with the caller's work on one event
_MOST_RECORDS = 1000
# A group waits for each member to come back to Kafka, so a batch is sized to the caller's pace.
_BATCH_SECONDS = 0.5
_LONGEST_BATCH_SECONDS = 2.0


def subscribe(
    kafka: str | None = None,
    *,
    group: str | None = None,
    hubs: str | Collection[str] | None = None,
    reasons: str | Collection[str] | None = None,
    alerts: bool | str = False,
    fleet: bool | str = False,
    from_beginning: bool = True,
    once: bool = False,
    kafka_config: str | PathLike[str] | Mapping[str, str] | None = None,
    schema_registry: str | None = None,
    events_prefix: str = EVENTS_PREFIX,
    on_set_aside: Callable[[SetAside], None] | None = None,
    before_commit: Callable[[], None] = lambda: None,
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
        alerts: Also read the global hub's alerts: True, or their topic's name if it has another.
        fleet: Likewise its fleet events: `ClusterAdded`, `ClusterMoved` and `ClusterRetired`.
        from_beginning: Where nothing is remembered, begin with the oldest event, not the next.
        once: End after the events that are there at the start.
        kafka_config: librdkafka properties, or the path of a file of them.
        schema_registry: A registry's URL, for Avro schemas other than this release's.
        events_prefix: What the names of event topics begin with.
        on_set_aside: Gets each record that this release cannot read. If it raises, so does
            the loop.
        before_commit: Flushes work that the loop has put by. If it raises, so does the loop,
            and nothing more is committed.
        stop: Set it, from any thread, to end the loop.

    Raises:
        Failure: The settings are wrong, a right is missing, or Kafka cannot be reached at
            the start.
    """
    topics = Topics(events_prefix=events_prefix)
    wanted_hubs = as_set(hubs)
    wanted_reasons = {reason.lower() for reason in as_set(reasons)}
    if wrong := [hub for hub in wanted_hubs if not is_hub_name(hub)]:
        raise UsageError(f"{wrong[0]!r} cannot be a hub's name, which is a lower-case DNS label")
    if any(map(inspect.iscoroutinefunction, (before_commit, on_set_aside))):
        raise UsageError("before_commit and on_set_aside are not awaited: give plain functions")
    global_topics = GlobalTopics(topics, alerts, fleet)
    global_topics.check(as_set(reasons))

    def is_wanted(hub: str) -> bool:
        return not wanted_hubs or hub in wanted_hubs

    def wanted_topic(topic: str) -> bool:
        hub = topics.events_hub(topic)
        return is_wanted(hub) if hub else topic == topics.shared or topic in global_topics.names

    stream = Stream(
        settings_of(kafka, kafka_config, schema_registry),
        wanted_topic,
        name=_NAME,
        load=lambda partitions: store.load(partitions),
        group=group or None,
        from_beginning=from_beginning,
        expected=[*map(topics.events, sorted(wanted_hubs) or ["*"]), *sorted(global_topics.names)],
    )
    with stream, watching(_LOOP, lambda: not stream.problem, _PATIENCE_SECONDS) as watch:
        store = GroupOffsetStore(stream, before_commit) if group else OffsetStore(before_commit)
        records = _records(stream, store, watch, once, stop or threading.Event())
        try:
            for outcome in _outcomes(records, store, topics, global_topics):
                match outcome:
                    case Event() as event if is_wanted(event.hub):
                        if has_reason(event, wanted_reasons):
                            yield event
                    case SetAside() as aside:
                        report(aside, _NAME)
                        if on_set_aside:
                            on_set_aside(aside)
        finally:
            store.commit()


def _outcomes(
    records: Iterator[Record], store: OffsetStore, topics: Topics, global_topics: GlobalTopics
) -> Iterator[Event | SetAside]:
    """A Go agent's batch is finished with its last event."""
    for record in records:
        for each in store.chunks.take(record):
            if isinstance(each, SetAside):
                yield each
            elif each.topic in global_topics.names:
                yield from global_topics.read(each)
            else:
                for outcome in read_events(each, topics, _NAME):
                    yield global_topics.vetted(each, outcome)


def _records(
    stream: Stream, store: OffsetStore, watch: Watch, once: bool, stop: threading.Event
) -> Iterator[Record]:
    """A record is finished when the next one is asked for."""
    if once:
        stream.snapshot_end_offsets()
    limit = 1
    while not stop.is_set() and not (once and stream.reached_snapshot):
        batch = _next_batch(stream, limit, watch, once, stop)
        began, done = time.monotonic(), 0
        for record in batch.records:
            if stop.is_set() or time.monotonic() - began > _LONGEST_BATCH_SECONDS:
                stream.rewind(batch.advances)
                break
            yield record
            after = Offset(stream.topic_id(record.topic), record.offset + 1)
            store.finish(Partition(record.topic, record.partition), after)
            done += 1
        else:
            for partition, advance in batch.advances.items():
                store.finish(partition, advance.after)
        if done:
            pace = done / max(time.monotonic() - began, 1e-6)
            limit = max(1, min(int(pace * _BATCH_SECONDS), limit * 2, _MOST_RECORDS))
        store.commit()  # before the next poll, which may hand partitions to another member


def _next_batch(
    stream: Stream, limit: int, watch: Watch, once: bool, stop: threading.Event
) -> RecordBatch:
    """Waits faults out, unless `once`."""
    backoff = Backoff()
    while not stop.is_set():
        watch.beat()
        try:
            if once and (obstacle := stream.obstacle):
                raise Unavailable(obstacle)
            return stream.poll(limit=limit)
        except Unavailable as fault:
            if once:
                raise
            log.warning("waiting for Kafka", cause=str(fault))
            metrics.RETRIES.labels(_NAME, "kafka").inc()
            stop.wait(backoff.next())
    return RecordBatch()


def settings_of(
    kafka: str | None, config: str | PathLike[str] | Mapping[str, str] | None, registry: str | None
) -> KafkaSettings:
    if isinstance(config, Mapping):
        return KafkaSettings(kafka, properties=config, schema_registry=registry)
    return KafkaSettings(kafka, Path(config) if config else None, schema_registry=registry)
