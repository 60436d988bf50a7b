"""A position that retention has passed is told of. Other gaps between offsets are not."""

from contextlib import ExitStack

import pytest
from confluent_kafka import OFFSET_END, TopicPartition
from prometheus_client import REGISTRY

from fleetwire_consumers.toolkit.records import ANY_TOPIC, Offset, Partition
from fleetwire_consumers.toolkit.stream import Stream
from fleetwire_runtime.kafka import KafkaSettings
from fleetwire_schemas.cloudevent import Message
from tests.servers.topics import create_topic, read_values
from tests.servers.waiting import eventually
from tests.toolkit.feed import names, transact

WARNING = "retention removed records before they were read"


def trim(feed, before):
    admin = feed.kafka.admin()
    [done] = admin.delete_records([TopicPartition(f"{feed.prefix}eu", 0, before)]).values()
    done.result()


def lost(feed):
    labels = {"consumer": "subscribe", "topic": f"{feed.prefix}eu"}
    return REGISTRY.get_sample_value("fleetwire_consumer_lost_records_total", labels) or 0


@pytest.fixture
def open_stream(feed):
    with ExitStack() as stack:

        def opened(position, **properties):
            topic = f"{feed.prefix}eu"
            kafka = KafkaSettings(feed.kafka.bootstrap, properties=properties)
            saved = {Partition(topic, 0): position}
            stream = Stream(kafka, topic.__eq__, name="subscribe", load=lambda _: saved)
            return stack.enter_context(stream)

        yield opened


def read_on(stream):
    """The offsets read, and the losses told of."""
    batches = []
    stream.snapshot_end_offsets()
    eventually(lambda: batches.append(stream.poll(0.1)) or stream.reached_snapshot)
    offsets = [record.offset for batch in batches for record in batch.records]
    return offsets, [count for batch in batches for count in batch.lost.values()]


@pytest.mark.parametrize(("before", "left", "count"), [(5, ["f"], 3), (OFFSET_END, [], 4)])
def test_a_group_that_was_stopped_too_long_is_told_once(feed, caplog, before, left, count):
    feed.add_hub("eu", "ab")
    feed.read(group=feed.group)
    feed.write("eu", "cdef")
    trim(feed, before)
    assert feed.read(group=feed.group) == left
    assert feed.read(group=feed.group) == []
    assert lost(feed) == count
    [line] = [each for each in caplog.text.splitlines() if WARNING in each]
    assert f"topic='{feed.prefix}eu'" in line
    assert f"count={count}" in line


def test_a_reader_that_is_overtaken_while_it_runs_is_told(feed, open_stream):
    feed.add_hub("eu")
    feed.write("eu", names("c", 40), **{"batch.num.messages": 1})
    crawling = {"queued.min.messages": "1", "max.partition.fetch.bytes": "1"}
    stream = open_stream(Offset(ANY_TOPIC, 1), **crawling)
    assert eventually(lambda: stream.poll(limit=1).records)[0].offset == 1
    trim(feed, 38)
    offsets, losses = read_on(stream)
    assert offsets[-2:] == [38, 39]
    assert losses == [lost(feed)] == [38 - len(offsets)]

    stream.rewind()  # as after a batch that was not saved
    assert read_on(stream) == ([38, 39], [37])


def test_what_was_never_ours_to_read_is_no_loss(feed, open_stream, caplog):
    feed.add_hub("eu")
    transact(feed, "eu", ("ab", "commit"), ("x", "abort"), ("c", "commit"))
    eventually(lambda: feed.read(group=feed.group) is not None and feed.committed() == [7])
    assert read_on(open_stream(Offset(ANY_TOPIC, 2))) == ([5], [])
    trim(feed, OFFSET_END)
    feed.write("eu", "d")
    assert (
        feed.read(group=feed.group) == feed.read() == feed.read(group="new" + feed.group) == ["d"]
    )
    assert read_on(open_stream(Offset(ANY_TOPIC, 0))) == ([7], [])
    past_the_end = open_stream(Offset(ANY_TOPIC, 99))
    assert eventually(lambda: past_the_end.poll().records)[0].offset == 7
    assert WARNING not in caplog.text
    assert lost(feed) == 0


def test_compaction_is_no_loss(feed, open_stream, caplog):
    eager = {"cleanup.policy": "compact", "segment.ms": "1", "min.cleanable.dirty.ratio": "0"}
    create_topic(feed.kafka, f"{feed.prefix}eu", eager)
    feed.write("eu", [Message(b"key", b"old", [])] * 5)

    def compacted():
        feed.write("eu", [Message(b"key", b"new", [])])
        return b"old" not in read_values(feed.kafka, f"{feed.prefix}eu")

    eventually(compacted, interval=0.3)
    offsets, losses = read_on(open_stream(Offset(ANY_TOPIC, 2)))
    assert offsets[0] >= 5
    assert not losses
    assert WARNING not in caplog.text
