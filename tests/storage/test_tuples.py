"""Few rows and many take different ways into PostgreSQL."""

from contextlib import closing
from datetime import UTC, datetime

import pytest
import sqlalchemy as sa

from fleetwire_consumers.storage import copying, tuples
from fleetwire_consumers.storage.columns import UtcTime
from fleetwire_consumers.storage.database import Database
from fleetwire_runtime.errors import Unavailable
from tests.servers.waiting import eventually

THINGS = sa.Table(
    "things",
    sa.MetaData(),
    sa.Column("name", sa.Text, primary_key=True),
    sa.Column("note", sa.Text),
    sa.Column("at", UtcTime),
    sa.Column("number", sa.BigInteger),
)
COLUMNS = THINGS.c.keys()
NOTES = [None, "", "null", "NULL", ' {a,"b"} ', "back\\slash\\", "é\U0001f600\x7f", "%s ?"]
TIMES = [None, datetime(1, 1, 1, tzinfo=UTC), datetime(9999, 12, 31, 1, 2, 3, 4, tzinfo=UTC)]


def things(count, notes=NOTES):
    return [(f"{n:04}", notes[n % len(notes)], TIMES[n % 3], -(2**62) + n) for n in range(count)]


def stored(connection):
    return list(map(tuple, connection.execute(sa.select(THINGS).order_by("name"))))


@pytest.fixture
def opened(database):
    with closing(Database(database)) as opened:
        with opened.writing() as connection:
            THINGS.create(connection)
        yield opened


def test_values_come_back_as_they_went_in(opened):
    for count, notes in ((24, NOTES), (24, ["line\nbreak\x01", "\\n", None]), (300, NOTES)):
        rows = things(count, notes)
        with opened.writing() as connection:
            tuples.insert(connection, THINGS, COLUMNS, rows)
            assert stored(connection) == rows
            assert connection.scalar(sa.select(sa.exists().where(THINGS.c.at == TIMES[1])))

            addresses = dict(tuples.find(connection, THINGS, ["name"], [row[0] for row in rows]))
            moved = [(mine[0], *other[1:]) for mine, other in zip(rows, rows[::-1], strict=True)]
            changes = [(*rest, addresses[name]) for name, *rest in moved]
            tuples.update(connection, THINGS, COLUMNS[1:], changes)
            assert stored(connection) == moved

            found = tuples.find(connection, THINGS, ["name"], addresses)
            tuples.delete(connection, THINGS, [address for _, address in found])
            assert stored(connection) == []


def test_repeats_among_many_rows_are_passed_over(opened):
    rows = things(300)
    with opened.writing() as connection:
        tuples.insert_new(connection, THINGS, COLUMNS, rows[:150])
        repeats = [(name, "later", None, 0) for name in ("0000", "0299")]
        tuples.insert_new(connection, THINGS, COLUMNS, [*rows[150:], *repeats])
    with opened.reading() as connection:
        assert stored(connection) == rows


@pytest.mark.parametrize("database", ["postgres"], indirect=True)
def test_a_process_that_freezes_in_a_copy_loses_its_locks(opened):
    locks = "SELECT count(*) FROM pg_locks WHERE relation = 'things'::regclass"

    def held():
        with opened.reading() as connection:
            return connection.exec_driver_sql(locks).scalar()

    def freezing():
        yield from things(300)
        assert held()
        eventually(lambda: not held())

    watching = copying.ending_frozen_copies(opened, seconds=0.4)
    with watching, pytest.raises(Unavailable), opened.writing() as connection:
        tuples.insert_new(connection, THINGS, COLUMNS, freezing())
    with opened.reading() as connection:
        assert stored(connection) == []
