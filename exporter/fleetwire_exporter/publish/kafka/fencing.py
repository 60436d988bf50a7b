"""Which transactional id an exporter writes under, and which others it must fence.

A ledger under another prefix has an id of its own, but may last have been written under the usual
one. Its writer may still run, or have left a transaction open.
"""

from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime, timedelta

from fleetwire_exporter.publish.kafka.ledger_topic import LedgerTopic
from fleetwire_exporter.publish.kafka.writer import IdRefused, Writer
from fleetwire_exporter.publish.sink import HubTopics
from fleetwire_exporter.settings import ExportSettings
from fleetwire_runtime.errors import Failure
from fleetwire_runtime.kafka import Connection
from fleetwire_runtime.logs import get_logger
from fleetwire_schemas.state import Heartbeat
from fleetwire_schemas.topics import DEFAULT_TOPICS

log = get_logger(__name__)

_SURELY_STOPPED = timedelta(minutes=5)


def take_over(
    connection: Connection,
    settings: ExportSettings,
    topics: HubTopics,
    raise_if_cancelled: Callable[[], None],
) -> tuple[Writer, str | None]:
    """The ledger's only writer from here on, and its `Heartbeat.transactional_id`."""

    def writer_under(transactional_id: str) -> Writer:
        writer = Writer(connection, settings, topics, transactional_id, raise_if_cancelled)
        try:
            writer.fence_others()
        except BaseException:
            writer.close()
            raise
        return writer

    def last_in(topic: str) -> Heartbeat | None:
        return LedgerTopic(connection, topic, raise_if_cancelled).last_heartbeat(committed=False)

    def has_passed_on(ours: Heartbeat) -> bool:
        """To the installation with the usual prefix, which has then done the fencing."""
        topic, theirs = DEFAULT_TOPICS.state(settings.hub), None
        if topic in connection.metadata().topics:
            with suppress(Failure):
                theirs = last_in(topic)
        return theirs is not None and theirs.time > ours.time

    own, usual = (it.transactional_id(settings.hub) for it in (settings.topics, DEFAULT_TOPICS))
    if own == usual or not topics.transactions:
        return writer_under(own), None
    last = last_in(topics.state)
    if last is None or not has_usual_id(last):
        return writer_under(own), own
    try:
        writer = writer_under(own)
    except IdRefused as refusal:
        log.warning(f"writing under {usual}, which other prefixes share", cause=str(refusal))
        return writer_under(usual), None
    if may_be_running(last) and not has_passed_on(last):
        with suppress(IdRefused):  # then reading the ledger waits out an open transaction
            writer_under(usual).close()
    return writer, own


def has_usual_id(heartbeat: Heartbeat) -> bool:
    return heartbeat.atomic and heartbeat.transactional_id is None


def may_be_running(heartbeat: Heartbeat) -> bool:
    """Whether we go by its writer's clock or by the broker's."""
    latest = heartbeat.time + timedelta(seconds=max(0, -(heartbeat.clock_skew or 0)))
    return datetime.now(UTC) - latest < _SURELY_STOPPED
