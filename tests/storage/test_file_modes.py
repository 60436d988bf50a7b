"""What we store is closed to the machine's other users, whatever the umask."""

import os
import sqlite3
from contextlib import closing
from datetime import UTC, datetime

import pytest

from fleetwire_consumers.globalhub.db import tables
from fleetwire_consumers.globalhub.report import daily
from fleetwire_consumers.storage.database import Database
from fleetwire_exporter.publish.ledger_file import LedgerFile
from fleetwire_runtime.errors import Failure

PRIVATE = {"db": 0o600, "db-wal": 0o600, "db-shm": 0o600}


@pytest.fixture(autouse=True)
def no_umask():
    before = os.umask(0)
    yield
    os.umask(before)


def modes(folder):
    return {each.name: each.stat().st_mode & 0o777 for each in folder.iterdir() if each.is_file()}


def written(path):
    database = Database(str(path))
    with database.writing() as connection:
        connection.exec_driver_sql("CREATE TABLE IF NOT EXISTS t (a)")
    return closing(database)


def left_open(path):
    connection = sqlite3.connect(path)
    connection.executescript("PRAGMA journal_mode=WAL; CREATE TABLE t (a)")
    return closing(connection)


def test_a_database_is_private_with_the_files_that_a_writer_or_a_reader_adds(tmp_path):
    with written(tmp_path / "db"):
        assert modes(tmp_path) == PRIVATE
    with closing(Database(str(tmp_path / "db"), must_exist=True)) as reader:
        with reader.reading() as connection:
            connection.exec_driver_sql("SELECT * FROM t")
        assert modes(tmp_path) == PRIVATE


def test_a_writer_narrows_a_database_that_was_left_open_also_through_a_link(tmp_path):
    (folder := tmp_path / "real").mkdir()
    (tmp_path / "link").symlink_to(folder / "db")
    with left_open(folder / "db"), written(tmp_path / "link"):
        assert modes(folder) == PRIVATE


def test_another_users_database_is_used_as_it_is_with_a_warning(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(os, "geteuid", lambda: tmp_path.stat().st_uid + 1)
    with left_open(tmp_path / "db"), written(tmp_path / "db"):
        assert set(modes(tmp_path).values()) == {0o644}
    assert "other users can open" in caplog.text


@pytest.mark.parametrize("open_it", [written, lambda path: LedgerFile(path, "east")])
def test_a_file_that_is_not_ours_keeps_its_mode(open_it, tmp_path):
    (tmp_path / "notes").write_text("not a database\n" * 50)
    with pytest.raises(Failure):
        open_it(tmp_path / "notes")
    assert modes(tmp_path) == {"notes": 0o666}


def test_the_ledger_is_private_with_its_journal_and_is_narrowed(tmp_path):
    for _ in ("new", "left open"):
        with closing(LedgerFile(tmp_path / "ledger", "east")):
            assert modes(tmp_path) == {f"ledger{it}": 0o600 for it in ("", "-journal", ".lock")}
        (tmp_path / "ledger").chmod(0o664)


def test_a_daily_report_is_no_more_open_than_its_folder(tmp_path):
    wanted = {None: 0o600, 0o700: 0o600, 0o711: 0o600, 0o750: 0o640, 0o777: 0o644}
    with closing(Database(str(tmp_path / "db"))) as database:
        tables.migrate(database)
        for folder_mode, file_mode in wanted.items():
            folder = tmp_path / str(folder_mode)
            if folder_mode:
                folder.mkdir(folder_mode)
            daily.write_missing(database, folder, UTC, datetime.now(UTC))
            assert set(modes(folder).values()) == {file_mode}
