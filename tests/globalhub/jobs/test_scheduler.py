import threading
import time
from datetime import timedelta

from fleetwire_consumers.globalhub.jobs import rollups, scheduler
from fleetwire_consumers.globalhub.settings import JobSettings
from fleetwire_schemas.cloudevent import Message
from tests.globalhub.fleet import execute, letters, replica
from tests.servers.waiting import eventually
from tests.support import in_thread


def test_dead_letters_go_after_the_retention_period(fleet, sqlite):
    fleet.hub("east").emit(*[Message(None, b"junk", [])] * 2, partition=0)
    fleet.serve_once(sqlite)
    execute(sqlite, "UPDATE dead_letters SET set_aside_at = '2001-01-01 00:00:00' WHERE id = 1")
    for retention, left in [(None, [1, 2]), (timedelta(days=1), [2])]:
        fleet.global_hub(sqlite, retention=retention).run_once(threading.Event())
        assert [each["id"] for each in letters(sqlite)] == left


def test_roll_ups_wait_for_a_burst_but_not_for_ever(offline, monkeypatch):
    monkeypatch.setattr(scheduler, "_PATIENCE_SECONDS", 0.5)
    offline.publish("east", replica("a", "cis"))
    work = scheduler.Scheduler(offline.database, None, JobSettings(alerts_topic=""))

    def burst(stop):
        while not stop.wait(0.05):
            work.ingest.note_rate(1e6)

    def rolled_up():
        with offline.database.reading() as connection:
            return not rollups.is_due(connection)

    work.ingest.note_rate(1e6)
    began = time.monotonic()
    with in_thread(burst), work.running(lambda: True):
        eventually(rolled_up)
    assert time.monotonic() - began >= 0.5
