import threading
from contextlib import ExitStack

import pytest

from fleetwire_consumers.storage import dead_letters, offsets
from fleetwire_consumers.storage.pump import Pump, saved_offsets
from fleetwire_consumers.toolkit.records import Advance, Offset, Partition, Record, SetAside
from fleetwire_consumers.toolkit.stream import Stream
from fleetwire_runtime.errors import Unavailable
from fleetwire_runtime.kafka import KafkaSettings
from fleetwire_schemas.cloudevent import Message
from tests.servers.topics import create_topic
from tests.servers.waiting import eventually
from tests.support import in_thread, produce

NEVER = threading.Event()


class Copier:
    """Copies a topic's values into a table that would take any of them twice."""

    def __init__(self, kafka, topic, database, cleanup):
        self._kafka, self._topic, self._database, self._cleanup = kafka, topic, database, cleanup
        self.refused = set()
        create_topic(kafka, topic)
        eventually(lambda: topic in kafka.topics())
        with database.writing() as connection:
            connection.exec_driver_sql("CREATE TABLE copied (number INTEGER)")

    def write(self, *numbers):
        messages = [Message(None, b"%d" % number, []) for number in numbers]
        produce(self._kafka.bootstrap, self._topic, messages)

    def apply(self, connection, batch):
        set_aside = []
        for record in batch.records:
            if int(record.value) in self.refused:
                set_aside.append(SetAside(record, "refused"))
            else:
                connection.exec_driver_sql(f"INSERT INTO copied VALUES ({int(record.value)})")
        return set_aside

    def pump(self, apply=None, **options):
        load = saved_offsets(self._database, "copier")
        settings = KafkaSettings(self._kafka.bootstrap)
        stream = Stream(settings, self._topic.__eq__, name="copier", load=load)
        self._cleanup.enter_context(stream)
        return Pump(stream, self._database, apply or self.apply, **options)

    def copied(self):
        with self._database.reading() as connection:
            return sorted(connection.exec_driver_sql("SELECT number FROM copied").scalars())


@pytest.fixture
def copier(kafka, hub, opened):
    with ExitStack() as cleanup:
        yield Copier(kafka, hub, opened, cleanup)


def test_two_readers_of_one_partition_apply_each_record_once(copier):
    rollbacks = []
    first, second = copier.pump(), copier.pump(on_rollback=lambda: rollbacks.append(1))
    for pump in (first, second):
        pump.catch_up(NEVER)
    rollbacks.clear()
    copier.write(1, 2)
    for pump in (first, second):
        eventually(lambda pump=pump: pump.step() or (copier.copied() and pump.at_end))
    eventually(lambda: second.step() or rollbacks)
    copier.write(3)
    eventually(lambda: second.step() or copier.copied() == [1, 2, 3])


def test_a_passing_fault_is_named_and_waited_out(copier):
    mended = threading.Event()

    def apply(connection, batch):
        copier.apply(connection, batch)
        if not mended.is_set():
            raise Unavailable("the disk is full")
        return []

    copier.write(1, 2)
    pump = copier.pump(apply)
    with in_thread(pump.run):
        eventually(lambda: pump.problems() == ["the disk is full"])
        assert copier.copied() == []
        mended.set()
        eventually(lambda: copier.copied() == [1, 2] and not pump.problems())


def test_dead_letters_are_replayed_when_asked(copier, opened):
    copier.refused = {1, 2, 3}
    copier.write(1, 2, 3)
    copier.pump().catch_up(NEVER)
    copier.refused = {2}
    with opened.writing() as connection:
        ids = [row.id for row in dead_letters.listing(connection, "copier")]
        assert dead_letters.ask_for_replay(connection, "another", ids) == []
        assert sorted(dead_letters.ask_for_replay(connection, "copier", ids[:2])) == ids[:2]
    copier.pump().catch_up(NEVER)
    assert copier.copied() == [1]
    with opened.reading() as connection:
        left = dead_letters.listing(connection, None)
    assert sorted((row.record_offset, row.replay) for row in left) == [(1, False), (2, False)]


def test_a_dead_letter_is_kept_whole_and_once(opened):
    record = Record("topic", 3, 2**40, b"\xff", None, [("a", None), ("b", b"\0")], 17)
    with opened.writing() as connection:
        dead_letters.keep(connection, "me", [SetAside(record, "has \0")] * 2)
        [row] = dead_letters.listing(connection, "me")
    assert (dead_letters.record_of(row), row.reason) == (record, "has \ufffd")
    # As every release has it, or a record that is read again after an upgrade would be kept twice.
    assert row.record_digest == "e3d4253dfee50b84f643d2837d4922de9c2dccc20126776a0b70786cfb11da1f"


@pytest.mark.parametrize("believed", [None, Offset("id", 4), Offset("another-id", 5)])
def test_a_position_moves_only_from_where_it_is(opened, believed):
    partition = Partition("topic", 0)
    with opened.writing() as connection:
        offsets.advance(connection, "me", {partition: Advance(None, Offset("id", 5))})
        with pytest.raises(offsets.Overtaken):
            offsets.advance(connection, "me", {partition: Advance(believed, Offset("id", 9))})
        assert offsets.load(connection, "me") == {partition: Offset("id", 5)}
