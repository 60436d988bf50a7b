import json
import re
from contextlib import closing, contextmanager
from itertools import islice

import pytest

from fleetwire_consumers.globalhub import decisions
from fleetwire_consumers.globalhub.db.clock import Clock
from fleetwire_consumers.globalhub.ingest import history
from fleetwire_consumers.globalhub.ingest.timestamps import BatchContext, SkewCorrector
from fleetwire_consumers.toolkit.records import Record
from tests.globalhub.fleet import execute
from tests.globalhub.offline import Offline
from tests.globalhub.web.support import serving
from tests.servers.waiting import eventually
from tests.support import cluster_event

STREAM = "/api/v1/events/stream"


@pytest.fixture
def live(database):
    offline = Offline(database)
    with closing(offline.database), serving(database) as web:
        yield offline, web


@contextmanager
def listening(web, last_id=None, **query):
    """The id that it starts at, and then the id and cluster of each event."""
    headers = {"Last-Event-ID": last_id} if last_id else {}
    with web.stream("GET", STREAM, params=query, headers=headers) as response:
        assert response.status_code == 200
        lines = response.iter_lines()
        start = next(line[4:] for line in lines if line.startswith("id: "))

        def events():
            for line in lines:
                if line.startswith("id: "):
                    its_id = line[4:]
                elif line.startswith("data: "):
                    yield its_id, json.loads(line[6:])["cluster"]

        yield start, events()


def clusters(events, count):
    return [name for _, name in islice(events, count)]


def emit(offline, *names, hub="east"):
    offline.emit(*(cluster_event(hub, name) for name in names))


def test_it_starts_now_and_resumes_where_it_was_left(live):
    offline, web = live
    emit(offline, "before")
    with listening(web) as (start, events):
        emit(offline, "a", "b")
        last_id, name = next(events)
        assert name == "a"
    emit(offline, "c", hub="west")
    with listening(web, last_id, after="0") as (_, events):
        assert clusters(events, 2) == ["b", "c"]
    with listening(web, after=start, hub="west") as (_, events):
        assert clusters(events, 1) == ["c"]
    with listening(web, after="0") as (_, events):
        assert clusters(events, 4) == ["before", "a", "b", "c"]
    for foreign in ("other-1", f"{start}000"):
        assert web.get(STREAM, params={"after": foreign}).status_code == 410


@pytest.mark.parametrize("database", ["postgres"], indirect=True)
@pytest.mark.parametrize("lost", [[], ["b", "c"]])
def test_an_id_from_before_a_failover_goes_on_from_what_the_new_server_has(live, lost):
    offline, web = live
    emit(offline, "a", *lost)
    with listening(web) as (seen, _):
        database, run, arrival = re.split("[_-]", seen)
    execute(offline.location, "DELETE FROM events WHERE arrival > 1")
    execute(offline.location, "SELECT setval(pg_get_serial_sequence('events', 'arrival'), 1)")
    execute(offline.location, f"UPDATE marks SET name = 'run-began/7' WHERE name ~ '{run}'")
    with listening(web, f"{database}_7-{arrival}") as (start, _):
        assert start == f"{database}_{run}-1"
    emit(offline, "new", *lost)
    with listening(web, f"{database}_7-{arrival}") as (_, events):
        assert clusters(events, 1 + len(lost)) == ["new", *lost]
    with listening(web, f"{database}-1") as (_, events):  # as the first release gave them
        assert clusters(events, 1) == ["new"]


def test_nothing_is_missed_after_the_newest_events_are_deleted(live):
    offline, web = live
    emit(offline, "a", "b", hub="retired")
    with listening(web) as (start, _), offline.database.writing() as connection:
        decisions.forget(connection, "retired")
    with listening(web, start) as (_, events):
        emit(offline, "c", "d", "e")
        assert clusters(events, 1) == ["c"]


@pytest.mark.parametrize("database", ["postgres"], indirect=True)
def test_an_event_that_commits_after_a_later_one_is_not_missed(live):
    offline, web = live
    waiting = "SELECT 1 FROM pg_locks WHERE locktype = 'advisory' AND NOT granted"
    emit(offline, "first")  # for which other writers wait
    with listening(web) as (_, events):
        with offline.database.writing() as slow:
            entry = Record("t", 0, 0, None, None, []), cluster_event("w", "slow")
            history.append(
                slow, [entry], {"w": SkewCorrector(Clock(), BatchContext({}, {}, watching=True))}
            )
            emit(offline, "quick")
            eventually(lambda: execute(offline.location, waiting))
        assert clusters(events, 2) == ["slow", "quick"]
