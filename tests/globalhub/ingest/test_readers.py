"""On PostgreSQL, one process reads events and state side by side."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from datetime import UTC, datetime

import pytest

from fleetwire_consumers.globalhub.ingest import history
from fleetwire_runtime.errors import Failure
from tests.globalhub.fleet import cluster, execute, fields, prepare
from tests.servers.waiting import eventually
from tests.support import cluster_event


@pytest.fixture
def url(postgres):
    location = postgres.new_database()
    yield prepare(location)
    postgres.drop_database(location)


@contextmanager
def running(global_hub):
    stop = threading.Event()
    with ThreadPoolExecutor(1) as pool:
        try:
            yield pool.submit(global_hub.run, stop)
        finally:
            stop.set()


def test_state_goes_on_while_events_wait_and_nothing_is_judged_meanwhile(fleet, url, monkeypatch):
    waiting, free, append = threading.Event(), threading.Event(), history.append

    def held_up(*arguments):
        waiting.set()
        free.wait(25)
        append(*arguments)

    monkeypatch.setattr(history, "append", held_up)
    east, global_hub = fleet.hub("east"), fleet.global_hub(url)
    east.publish(cluster("a"))
    with running(global_hub):
        eventually(lambda: (it := global_hub._scheduler.ingest.progress) and it.everywhere)
        east.emit(cluster_event("east", "b"))
        assert waiting.wait(60)
        held_since = datetime.now(UTC)
        east.publish(cluster("b"))
        eventually(lambda: fields(url, "clusters", "name") == ["a", "b"])
        *_, of_state = global_hub._readers._all
        eventually(lambda: of_state.progress.everywhere > held_since)
        assert global_hub._scheduler.ingest.progress.everywhere < held_since
        assert fields(url, "events", "cluster") == []

        free.set()
        eventually(lambda: global_hub._scheduler.ingest.progress.everywhere > held_since)
        assert fields(url, "events", "cluster") == ["b"]


@pytest.mark.parametrize("table", ["events", "objects"])
def test_a_lasting_failure_of_either_reader_ends_the_run(fleet, url, table):
    execute(url, f"ALTER TABLE {table} ADD CONSTRAINT refused CHECK (false)")
    east = fleet.hub("east")
    east.publish(cluster("a"))
    east.emit(cluster_event("east", "a"))
    with running(fleet.global_hub(url)) as run, pytest.raises(Failure, match="refused"):
        run.result(60)
