import time

from fleetwire_consumers.globalhub import folding, upkeep
from fleetwire_consumers.globalhub.settings import UpkeepSettings
from tests.globalhub.fleet import replica
from tests.servers.waiting import eventually
from tests.support import in_thread


def test_folding_waits_for_a_burst_but_not_for_ever(offline, monkeypatch):
    monkeypatch.setattr(upkeep, "_PATIENCE_SECONDS", 0.5)
    offline.publish("east", replica("a", "cis"))
    work = upkeep.Upkeep(offline.database, None, UpkeepSettings(alerts_topic=""))

    def burst(stop):
        while not stop.wait(0.05):
            work.note_rate(1e6)

    def folded():
        with offline.database.reading() as connection:
            return not folding.is_due(connection)

    work.note_rate(1e6)
    began = time.monotonic()
    with in_thread(burst), work.running():
        eventually(folded)
    assert time.monotonic() - began >= 0.5
