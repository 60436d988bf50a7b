"""`make chaos` in a minute: one fault or two in each sort of process."""

import pytest

from tests.chaos.faults import Fault, plan
from tests.chaos.run import run_chaos

FAULTS = [
    Fault("global hub", "kill", 0, pause=2),
    Fault("exporter", "kill", 0),
    Fault("hub's clock", "shift", 0),
    Fault("API server", "restore", 0),
    Fault("database", "kill", 0, overlaps=True),
    Fault("exporter", "freeze", 7),
    Fault("broker", "kill", 0),
    Fault("exporter", "stop", 0, overlaps=True),
]


@pytest.mark.timeout(600)
@pytest.mark.slow
def test_nothing_is_lost_or_invented_through_faults(tmp_path):
    report = run_chaos(1, FAULTS, 1000, tmp_path)
    assert report.passed, f"{report}\nThe logs are in {tmp_path}"
    assert any(strike.in_traffic for strike in report.strikes)
    assert report.figures["transactions committed"] > 0


def test_plan_follows_its_seed_and_does_everything_to_everyone():
    faults = plan(1, 200)
    assert faults == plan(1, 200) != plan(2, 200)
    assert len({(fault.target, fault.how) for fault in faults}) == 5 * 3 + 2
