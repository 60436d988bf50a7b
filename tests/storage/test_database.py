import socket
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from fleetwire_consumers.globalhub.db import tables as global_hub
from fleetwire_consumers.rules.store import tables as rules
from fleetwire_consumers.storage import tables
from fleetwire_consumers.storage.database import Database
from fleetwire_consumers.storage.errors import Cause, SchemaTooNew, SchemaTooOld, translated
from fleetwire_runtime.errors import Failure, Unavailable, UsageError


def test_migrations_and_table_definitions_agree(opened):
    global_hub.migrate(opened)
    options = {"include_name": lambda name, sort, _: sort != "table" or "_version" not in name}
    with opened.reading() as connection:
        context = MigrationContext.configure(connection, opts=options)
        defined = [tables.metadata, rules.metadata, global_hub.metadata]
        assert compare_metadata(context, defined) == []


def test_a_later_release_is_refused(opened):
    with opened.writing() as connection:
        connection.exec_driver_sql("UPDATE storage_version SET version_num = '9999'")
    for use in (tables.migrate, tables.require):
        with pytest.raises(SchemaTooNew, match="a later release"):
            use(opened)


def test_an_earlier_release_is_named(opened, tmp_path):
    for number in (*range(1, 100), 9998):
        (tmp_path / f"{number:04}_revision.py").touch()
    with pytest.raises(SchemaTooOld, match=r"an earlier release .* run serve"):
        opened.require("storage", tmp_path, "serve")


def test_another_consumers_database_is_not_a_global_hubs(opened, database):
    with pytest.raises(Failure, match="not written by `fleetwire serve`"):
        global_hub.open_existing(database)


def test_a_foreign_file_is_refused_and_left_as_it_is(tmp_path):
    foreign, text = tmp_path / "foreign.db", tmp_path / "notes.txt"
    with closing(sqlite3.connect(foreign)) as connection:
        connection.execute("CREATE TABLE hubs (spokes)")
    text.write_text("These are notes, and no database.\n" * 10)
    for path, said in ((foreign, "not written by"), (text, "not a database")):
        before = path.read_bytes()
        with pytest.raises(Failure, match=said):
            global_hub.open_existing(str(path))
        assert path.read_bytes() == before


@pytest.mark.parametrize(
    "location",
    [
        "postgresql://me:hunter@hunter@127.0.0.1/db",
        "postgresql://me:hunter@127.0.0.1:port/db",
        "postgresql:/me:hunter@127.0.0.1/db",
        "postgresql://me:hunter@127.0.0.1:1,127.0.0.1:port/db",
        "postgresql://me:hunter@127.0.0.1,/db",
        "postgresql://me:hunter@hunter,hunter@127.0.0.1,127.0.0.2/db",
        "postgresql://me:hunter@/db?host=127.0.0.1,127.0.0.2&port=1,2,3",
        "mysql://me:hunter@127.0.0.1/db",
        "host=127.0.0.1 password=hunter",
    ],
)
def test_a_mistyped_url_is_refused_without_its_password(location):
    with pytest.raises(UsageError) as refusal:
        Database(location)
    assert "hunter" not in str(refusal.value)


def test_a_password_in_the_query_is_not_in_the_name():
    assert Database("postgres://127.0.0.1/db?password=hunter").name == "postgresql://127.0.0.1/db"


@pytest.mark.parametrize(
    ("location", "name"),
    [
        ("me:a,b|@db-0:5433,db-1,[::1]:6/db?sslmode=require", "me:***@db-0:5433,db-1,[::1]:6/db"),
        ("db-0,db-1", "db-0,db-1"),
        ("/db?host=db-0,db-1&port=5433,5434", "db-0:5433,db-1:5434/db"),
        ("me:a,b@db-0/db", "me:***@db-0/db"),
        ("me:a,b/c@db-0/db", "me:***@db-0/db"),
    ],
)
def test_a_url_may_name_several_servers(location, name):
    assert Database(f"postgresql://{location}").name == f"postgresql://{name}"


def test_a_server_that_is_silent_delays_only_the_first_connection(postgres_url):
    url = sa.make_url(postgres_url)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        both = f"@127.0.0.1:{silent.getsockname()[1]},"
        database = Database(postgres_url.replace("@", both) + "?connect_timeout=2")
        with closing(database), database.reading() as first, database.reading() as second:
            assert {it.connection.driver_connection.info.port for it in (first, second)} == {
                url.port
            }
        silent.setblocking(False)
        silent.accept()[0].close()
        with pytest.raises(BlockingIOError):
            silent.accept()


def test_a_missing_folder_is_named(tmp_path):
    with pytest.raises(Failure, match="there is no folder"):
        Database(str(Path(tmp_path, "absent", "fleetwire.db")))


def test_a_server_that_has_become_read_only_is_waited_for(postgres_url):
    with closing(Database(postgres_url)) as database:
        with database.session() as connection:
            connection.exec_driver_sql("SET default_transaction_read_only = on")
        with pytest.raises(Unavailable, match="read-only"):
            tables.migrate(database)
        tables.migrate(database)  # on a new connection


@pytest.mark.parametrize(
    ("said", "cause"),
    [
        ('FATAL:  password authentication failed for user "me"', Cause.PASSWORD),
        ('FATAL:  no pg_hba.conf entry for host "::1", SSL encryption', Cause.HOST_NOT_ALLOWED),
        ('FATAL:  database "fleet" does not exist', Cause.NO_SUCH_NAME),
        ("server does not support SSL, but SSL was required", Cause.TLS),
        ("Connection refused", Cause.OTHER),
    ],
)
def test_the_drivers_words_give_the_cause_and_the_databases_name_does_not(said, cause):
    fault = translated(sa.exc.OperationalError(None, None, Exception(said)), "passwords")
    assert (fault.cause, isinstance(fault, Unavailable)) == (cause, True)


def test_reading_is_one_snapshot(opened):
    count = sa.select(sa.func.count()).select_from(tables.positions)
    with opened.reading() as reader:
        assert reader.scalar(count) == 0
        with opened.writing() as writer:
            writer.execute(tables.positions.insert().values(("me", "topic", 0, "id", 1)))
        assert reader.scalar(count) == 0
