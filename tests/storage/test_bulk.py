"""Few rows and many take different ways into PostgreSQL."""

from contextlib import closing
from datetime import UTC, datetime, timedelta, timezone

import pytest
import sqlalchemy as sa

from fleetwire_consumers.storage import bulk
from fleetwire_consumers.storage.bulk import postgres
from fleetwire_consumers.storage.columns import Json, UtcTime
from fleetwire_consumers.storage.database import Database
from fleetwire_runtime.errors import Failure, Unavailable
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
    rows = ((f"{n:04}", notes[n % len(notes)], TIMES[n % 3], -(2**62) + n) for n in range(count))
    return [dict(zip(COLUMNS, row, strict=True)) for row in rows]


def stored(connection):
    return list(map(dict, connection.execute(sa.select(THINGS).order_by("name")).mappings()))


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
            bulk.insert(connection, THINGS, rows)
            assert stored(connection) == rows
            assert connection.scalar(sa.select(sa.exists().where(THINGS.c.at == TIMES[1])))

            pairs = zip(rows, rows[::-1], strict=True)
            moved = [other | {"name": mine["name"]} for mine, other in pairs]
            bulk.upsert(connection, THINGS, moved)
            assert stored(connection) == moved

            for changed in (rows, moved):
                query = sa.select(THINGS.c.name, bulk.address(connection))
                where = dict(connection.execute(query).all())
                changes = [row | {"address": where[row["name"]]} for row in changed]
                bulk.update(connection, THINGS, changes)
                assert stored(connection) == changed

            keys = [(row["name"],) for row in rows[::2]]
            found = bulk.find(connection, sa.select(THINGS), [THINGS.c.name], [*keys, ("absent",)])
            assert sorted(found) == [tuple(row.values()) for row in moved[::2]]

            bulk.delete(connection, THINGS, [{"name": name} for (name,) in keys])
            assert stored(connection) == moved[1::2]
            bulk.delete(connection, THINGS, moved)
            assert stored(connection) == []


def test_rows_are_found_alike_by_one_column_and_by_two(opened):
    rows = things(24, NOTES[1:])
    with opened.writing() as connection:
        bulk.insert(connection, THINGS, rows)
        for by in (["note"], ["name"], ["name", "note"]):
            keys = {tuple(row[name] for name in by) for row in rows}
            query = sa.select(THINGS.c.name).where(THINGS.c.name != "0000")
            found = bulk.find(connection, query, THINGS.c[*by].values(), keys)
            assert sorted(found) == [(row["name"],) for row in rows[1:]]


def test_sqlite_holds_the_bytes_that_sqlalchemy_would_write(tmp_path):
    columns = sa.Column("at", UtcTime), sa.Column("labels", Json)
    table = sa.Table("mixed", sa.MetaData(), *columns)
    times = [*TIMES, datetime(2026, 3, 1, 12, tzinfo=timezone(timedelta(hours=2)))]
    rows = [{"at": at, "labels": labels} for at in times for labels in ({"é": NOTES}, [], None)]
    with closing(Database(str(tmp_path / "db"))) as database, database.writing() as connection:
        table.create(connection)
        bulk.insert_new(connection, table, rows)
        connection.execute(table.insert(), rows)
        raw = connection.exec_driver_sql("SELECT * FROM mixed ORDER BY rowid").all()
    assert raw[: len(rows)] == raw[len(rows) :]


@pytest.mark.parametrize("count", [1, 300])
def test_insert_refuses_a_repeat(opened, count):
    with pytest.raises(Failure, match=r"(?i)unique"), opened.writing() as connection:
        bulk.insert(connection, THINGS, things(count) + things(1))


def test_repeats_among_many_rows_are_passed_over(opened):
    rows = things(300)
    with opened.writing() as connection:
        bulk.append(connection, THINGS, rows[:150])
        repeats = [rows[0] | {"name": name, "note": "later"} for name in ("0000", "0299")]
        bulk.append(connection, THINGS, [*rows[150:], *repeats])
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

    watching = postgres.ending_frozen_copies(opened, seconds=0.4)
    with watching, pytest.raises(Unavailable), opened.writing() as connection:
        bulk.append(connection, THINGS, freezing())
    with opened.reading() as connection:
        assert stored(connection) == []
