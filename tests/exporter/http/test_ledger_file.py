"""The file that holds the outbox."""

import sqlite3
from contextlib import closing

import pytest

from fleetwire_exporter.publish.http import outbox
from fleetwire_exporter.publish.ledger_file import LedgerFile
from fleetwire_exporter.publish.sink import Fenced
from fleetwire_runtime.errors import Failure
from tests.exporter.http.test_receiver import stored
from tests.support import fleetwire

RELEASED = """
    PRAGMA application_id = 0x466C6467;
    CREATE TABLE records (key TEXT PRIMARY KEY, value BLOB NOT NULL);
    CREATE TABLE notes (key TEXT PRIMARY KEY, value BLOB NOT NULL);
    CREATE TABLE unsent (id INTEGER PRIMARY KEY, type TEXT, body BLOB);
    INSERT INTO records VALUES ('key', x'01');
    INSERT INTO notes VALUES ('hub', CAST('east' AS BLOB));
    INSERT INTO unsent VALUES (1, 'type', x'02');
"""


def test_the_first_releases_file_opens(ledger):
    with closing(sqlite3.connect(ledger)) as db:
        db.executescript(RELEASED)
    with closing(LedgerFile(ledger, "east")) as file:
        assert (list(file.records()), file.unsent()) == ([("key", b"\1")], [("type", b"\2")])
        assert outbox.Outbox(file.database).after(0) == []


def test_two_exporters_never_share_a_file_under_any_name(ledger, tmp_path):
    with closing(LedgerFile(ledger, "east")) as first:
        (tmp_path / "soft").symlink_to(ledger)
        with pytest.raises(Failure, match="another exporter has it open"):
            LedgerFile(tmp_path / "soft", "east")
        first.write_note("still", b"ours")
        (tmp_path / "hard").hardlink_to(ledger)
        with closing(LedgerFile(tmp_path / "hard", "east")), pytest.raises(Fenced):
            first.write_note("still", b"ours")


def test_a_ledger_in_a_missing_folder_says_so(tmp_path):
    with pytest.raises(Failure, match="a folder that exists"):
        LedgerFile(tmp_path / "missing/ledger", "east")


def test_events_are_not_kept_without_their_state(ledger):
    with closing(LedgerFile(ledger, "east")) as file:
        events = outbox.Outbox(file.database)
        with pytest.raises(Failure), file.database.transaction():  # noqa: PT012
            events.add([("a", stored())])
            file.write_note("none", None)
        assert events.after(0) == []


def test_past_their_bound_the_oldest_dead_letters_go(ledger, monkeypatch):
    monkeypatch.setattr(outbox, "MAX_DEAD_LETTERS", 2)
    with closing(LedgerFile(ledger, "east")) as file:
        events = outbox.Outbox(file.database)
        events.add((subject, stored()) for subject in "abcd")
        assert events.settle([1, 2, 3, 4], dict.fromkeys([1, 2, 4], "no")) == 1
        assert [it["subject"] for it in outbox.DeadLetters(file.database).listing(())] == ["b", "d"]


def test_dead_letters_makes_no_file_and_changes_no_other(tmp_path, forked_commands):
    (tmp_path / "empty").touch()
    for name, said in (("missing", "there is no file"), ("empty", "some other database")):
        assert (
            said in fleetwire("dead-letters", "list", "--ledger", tmp_path / name, expect=1).stderr
        )
    assert [(it.name, it.stat().st_size) for it in tmp_path.iterdir()] == [("empty", 0)]
    wrong = fleetwire("dead-letters", "drop", "--all", "--ledger", "a", "--db", "b", expect=2)
    assert "--db is for" in wrong.stderr
