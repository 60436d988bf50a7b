from datetime import UTC, datetime, timedelta

import pytest
from pydantic import ValidationError

from fleetwire_consumers.rules.actions import Rejected, RetryLater
from tests.rules.actions.real_alertmanager import AlertmanagerServer
from tests.rules.actions.stand_in import StandIn
from tests.rules.actions.support import AWKWARD, firing, run

LABELS = {"alertname": "ProvisioningOverdue", "cluster": "edge-1", "version": "4.10"}


@pytest.fixture
def alertmanager():
    with AlertmanagerServer() as server:
        yield server


def alert(url, fired=None, **arguments):
    return run("alertmanager", {"url": url, "labels": LABELS, **arguments}, fired).repeat


def test_an_alert_fires_until_it_is_resolved(alertmanager):
    labels = {"cloud": None, **LABELS}
    fires = alert(alertmanager.url, labels=labels, annotations={"summary": AWKWARD})
    other = alert(alertmanager.url, labels=LABELS | {"cluster": "edge-2"})
    shown = {each["labels"]["cluster"]: each for each in alertmanager.alerts()}
    assert shown["edge-1"]["labels"] == LABELS
    assert shown["edge-1"]["annotations"] == {"summary": AWKWARD}
    assert (fires.every, fires.times) == (60, None)

    resolves = alert(f"{alertmanager.url}/", state="resolved")
    assert [each["labels"]["cluster"] for each in alertmanager.alerts()] == ["edge-2"]
    assert (resolves.key, resolves.times) == (fires.key, 4)
    assert other.key != fires.key


def test_a_repeat_restores_an_alert_that_a_restart_lost(alertmanager):
    fired = firing(fired_at=datetime.now(UTC).replace(microsecond=0) - timedelta(days=2))
    alert(alertmanager.url, fired)
    alertmanager.restart()
    assert not alertmanager.alerts()
    alert(alertmanager.url, fired)
    [again] = alertmanager.alerts()
    assert datetime.fromisoformat(again["startsAt"]) == fired.fired_at


def test_one_replica_is_enough(alertmanager, dead_address):
    alert([f"http://{dead_address}", f"{alertmanager.url}/api/v2/alerts"])
    assert len(alertmanager.alerts()) == 1
    with pytest.raises(RetryLater, match="cannot reach"):
        alert([f"{alertmanager.url}/wrong", f"http://{dead_address}"])
    with pytest.raises(Rejected, match="404"):
        alert(f"{alertmanager.url}/wrong")


def test_a_link_that_is_no_url_is_rejected(alertmanager):
    with pytest.raises(Rejected, match="generatorURL"):
        alert(alertmanager.url, generator_url="not a URL")


@pytest.mark.parametrize("resend", [90, "90", "90s", "1m30s", "90 seconds", "1.5 Minutes"])
def test_resend_is_a_duration(receiver, resend):
    assert alert(receiver.url, resend=resend).every == 90


@pytest.mark.parametrize(
    "wrong", [{"labels": {"cluster": "a"}}, {"labels": {**LABELS, "a-b": "c"}}, {"resend": "often"}]
)
def test_wrong_arguments(receiver, wrong):
    with pytest.raises(ValidationError):
        alert(receiver.url, **wrong)


def test_a_replica_that_hangs_holds_up_neither_the_others_nor_the_next_call(receiver):
    answered = []
    with StandIn() as hanging:
        hanging.scripted.append(lambda _: answered.append(hanging.ended.wait(20)))
        alert([hanging.url, receiver.url])
        assert len(receiver.requests) == 1
        assert not answered
