"""What a real Alertmanager shows, and whom it pages."""

import base64
import json
import re
import threading
from datetime import timedelta

import pytest
import yaml
from prometheus_client import REGISTRY

from fleetwire.cli.actor import actor
from fleetwire_consumers.globalhub.alertmanagers import Alertmanager
from fleetwire_consumers.globalhub.jobs.alertmanager import sender
from fleetwire_consumers.globalhub.jobs.alertmanager.sender import AlertmanagerSender
from fleetwire_runtime.errors import Unavailable
from tests.globalhub.alerts.support import names
from tests.globalhub.fleet import cluster, execute, fields
from tests.rules.actions.real_alertmanager import AlertmanagerServer
from tests.rules.actions.stand_in import StandIn
from tests.servers.certificates import CertificateAuthority
from tests.servers.waiting import eventually
from tests.support import ROOT, fleetwire, in_thread, probe

MANUAL = (ROOT / "docs/alerts.md").read_text()
DOWN = "ClusterUnavailable"


class Paging(AlertmanagerServer):
    """It pages for each alert by itself, with the manual's rule of inhibition."""

    def __init__(self, pager):
        super().__init__()
        self.pager = pager

    @property
    def pages(self):
        told = (alert for each in self.pager.requests for alert in each.json["alerts"])
        return [(it["status"], it["labels"].get("cluster", "storm")) for it in told]

    def states(self):
        return {it["labels"].get("cluster", "storm"): it["status"]["state"] for it in self.alerts()}

    def mutes(self):
        every = json.loads(probe(self.port, "/api/v2/silences")[1])
        return [each for each in every if each["status"]["state"] == "active"]

    def _prepare(self):
        config = yaml.safe_load(re.search(r"inhibit_rules:[^`]+", MANUAL)[0])
        waits = {"group_wait": "2s", "group_interval": "1s"}
        config["route"] = {"receiver": "pager", "group_by": ["..."], **waits}
        config["receivers"] = [{"name": "pager", "webhook_configs": [{"url": self.pager.url}]}]
        (self.directory / "config.yml").write_text(json.dumps(config))


@pytest.fixture
def alertmanager():
    with StandIn() as pager, Paging(pager) as server:
        yield server


def sender_to(scene, url, **files):
    return AlertmanagerSender(scene.offline.database, Alertmanager.parse(url, **files))


@pytest.fixture
def tell(scene, alertmanager):
    """Two processes take turns."""
    senders = [sender_to(scene, alertmanager.url) for _ in range(2)]

    def judge_and_send():
        scene.judge()
        senders.reverse()
        senders[0].keep_up()

    return judge_and_send


def is_up(url):
    return REGISTRY.get_sample_value("fleetwire_alertmanager_up", {"alertmanager": url})


def test_alerts_outlast_restarts_of_either_and_resolve(fleet, sqlite, alertmanager, monkeypatch):
    monkeypatch.setattr(sender, "_RESEND_SECONDS", 1)
    east, labels = fleet.hub("east"), {"example.com/tier": "1"}
    east.publish(cluster("a", "Unavailable", labels=labels), cluster("b", "Unavailable"))
    with StandIn() as broken:
        broken.answer = lambda _: (503, "")
        replicas = [Alertmanager.parse(each.url) for each in (broken, alertmanager)]
        settings = {"alertmanagers": replicas, "stale_after": timedelta(hours=1)}
        fleet.global_hub(sqlite, **settings).run_once(threading.Event())
        [its_id] = fields(sqlite, "alerts", "id", clusters=["a"])
        assert {
            "alertname": DOWN,
            "alert_id": its_id,
            "origin": "fleetwire",
            "severity": "critical",
            "hub": "east",
            "cluster": "a",
            "label_example_com_tier": "1",
        } in [each["labels"] for each in alertmanager.alerts()]
        eventually(lambda: len(alertmanager.pages) == 2)
        east.publish(cluster("b"))
        with in_thread(fleet.global_hub(sqlite, **settings).run):
            eventually(lambda: alertmanager.pages[2:] == [("resolved", "b")])
            assert alertmanager.states() == {"a": "active"}
            alertmanager.restart()
            eventually(lambda: alertmanager.states() == {"a": "active"})
            alertmanager.stop()
            east.publish(cluster("a"))
            eventually(lambda: fields(sqlite, "alerts", "status") == ["resolved"] * 2)
            eventually(lambda: is_up(alertmanager.url) == 0)
            alertmanager.start()
            eventually(lambda: ("resolved", "a") in alertmanager.pages)
            eventually(lambda: (is_up(alertmanager.url), is_up(broken.url)) == (1, 0))


@pytest.mark.parametrize("size", [20, pytest.param(3000, marks=pytest.mark.slow)])
def test_an_outage_is_one_page_and_then_one_for_each_straggler(scene, alertmanager, tell, size):
    first, second, *rest = every = names(size)
    scene.hub("east", every)
    scene.phase([first], "Unavailable")
    tell()
    eventually(lambda: alertmanager.pages == [("firing", first)])
    scene.phase([second, *rest], "Unavailable")
    tell()
    [row] = scene.open("ClustersUnavailable")
    shown = alertmanager.alerts()
    [storm] = [each for each in shown if each["labels"]["severity"] == "critical"]
    assert storm["annotations"]["count"] == str(size)
    assert storm["annotations"]["clusters"].startswith(f"east/{first}, east/{second}, ")
    assert [each["labels"].get("storm") for each in shown].count(row["id"]) == size
    assert min(each["startsAt"] for each in shown) == storm["startsAt"]
    eventually(lambda: len(alertmanager.pages) >= 3)
    assert sorted(alertmanager.pages[1:]) == [("firing", "storm"), ("resolved", first)]
    summaries = [it.json["commonAnnotations"]["summary"] for it in alertmanager.pager.requests]
    assert f"Not mended, but now in a storm: The cluster {first} is unavailable" in summaries

    scene.phase(rest, "Available")
    tell()
    assert [each["labels"]["severity"] for each in alertmanager.alerts()] == ["critical"] * 2
    last = [("firing", first), ("firing", second), ("resolved", "storm")]
    eventually(lambda: len(alertmanager.pages) >= 6)
    assert sorted(alertmanager.pages[3:]) == last


def test_a_silence_gives_no_page_and_mends_nothing(scene, alertmanager, tell):
    scene.hub("east", ["early", "mended", "brief", "lasting"])
    scene.phase(["early", "mended"], "Unavailable", 60)
    tell()
    eventually(lambda: len(alertmanager.pages) == 2)
    silence = scene.silence()
    scene.phase(["brief", "lasting"], "Unavailable")
    tell()
    assert alertmanager.states() == {"early": "suppressed", "mended": "suppressed"}
    [mute] = alertmanager.mutes()
    sender_to(scene, alertmanager.url).keep_up()
    assert alertmanager.mutes() == [mute]
    scene.phase(["brief", "mended"], "Available")
    tell()
    assert alertmanager.states() == {"early": "suppressed"}
    sender_to(scene, alertmanager.url).keep_up()
    eventually(lambda: alertmanager.pages[2:] == [("resolved", "mended")])
    scene.end(silence)
    tell()
    assert alertmanager.states() == {"early": "active", "lasting": "active"}
    assert alertmanager.mutes() == []
    eventually(lambda: alertmanager.pages[3:] == [("firing", "lasting")])


def test_an_acknowledgement_shows_who_when_and_why(scene, alertmanager, tell):
    scene.hub("east", [])
    scene.phase(["a", "b"], "Unavailable")
    tell()
    tell()
    a, b = (row["id"] for row in scene.open(DOWN))
    acknowledge = ("alerts", "acknowledge", "--db", scene.offline.location)
    assert "no alert with the id 'x'" in fleetwire(*acknowledge, b, "x", expect=1).stderr
    fleetwire(*acknowledge, a, "--reason", "on my way")
    tell()
    rows = [(row["acknowledgedBy"], row["acknowledgedReason"]) for row in scene.open(DOWN)]
    assert rows == [(actor(), "on my way"), (None, None)]
    [noted] = [it["annotations"] for it in alertmanager.alerts() if it["labels"]["alert_id"] == a]
    assert (noted["acknowledged_by"], noted["acknowledged_reason"]) == (actor(), "on my way")
    assert noted["acknowledged_at"] > noted["since"]
    scene.phase(["b"], "Available")
    scene.judge()
    assert "has resolved" in fleetwire(*acknowledge, b, expect=1).stderr


class OnlyAlerts(StandIn):
    """A proxy that lets nothing else through."""

    def answer(self, request):
        return (200 if request.path == "/am/api/v2/alerts" else 403), ""


def test_where_muting_is_refused_a_silenced_alert_ends_and_is_forgotten(scene, monkeypatch):
    scene.hub("east", [])
    scene.phase(["a"], "Unavailable")
    with OnlyAlerts() as proxy:

        def sent():
            scene.judge()
            sender_to(scene, f"{proxy.url}/am/").keep_up()
            return [each["annotations"]["summary"][:10] for each in proxy.requests[-1].json]

        assert sent() == ["The cluste"]
        scene.silence()
        assert sent() == sent() == ["Not mended"]
        monkeypatch.setattr(sender, "_REPEAT_ENDS_FOR", timedelta(0))
        assert (sent(), sent()) == (["Not mended"], [])
    assert execute(scene.offline.location, "SELECT * FROM alertmanager_alerts") == []


def test_the_login_goes_only_to_a_trusted_server_and_into_no_error(scene, tmp_path):
    authority, login = CertificateAuthority(tmp_path / "ca"), tmp_path / "login"
    files = {"login_file": login, "ca_file": authority.certificate}
    with OnlyAlerts(authority.issue_server()) as proxy:
        url = f"{proxy.url}/am"
        with_login = url.replace("//", "//ada:p%40ss@")
        with pytest.raises(Unavailable, match="certificate"):
            sender_to(scene, with_login).keep_up()
        assert proxy.requests == []
        basic = f"Basic {base64.b64encode(b'ada:p@ss').decode()}"
        for address, text, header in (
            (with_login, "unused", basic),
            (url, "ada:p@ss\n", basic),
            (url, "t0ken\n", "Bearer t0ken"),
        ):
            login.write_text(text)
            sender_to(scene, address, **files).keep_up()
            assert proxy.requests[-1].headers["Authorization"] == header
        proxy.answer = lambda request: (401, request.headers["Authorization"])
        with pytest.raises(Unavailable) as refusal:
            sender_to(scene, with_login, **files).keep_up()
    assert str(refusal.value) == (
        f"cannot use the Alertmanager at {url}: HTTP 401 for POST /api/v2/alerts; check its login"
    )


@pytest.mark.parametrize(
    "url", ["ada:hunter2@127.0.0.1", "http://ada:hunter2/x@127.0.0.1", "http://ada:hunter2,x@[::1]"]
)
def test_a_wrong_url_is_refused_and_not_repeated(url, sqlite):
    said = fleetwire("serve", "--db", sqlite, env={"FLEETWIRE_ALERTMANAGER": url}, expect=2).stderr
    assert "--alertmanager: not a URL" in said
    assert "hunter2" not in said


@pytest.mark.parametrize(("flag", "said"), [("login-file", "one line"), ("ca", "cannot use")])
def test_a_wrong_file_is_refused(flag, said, sqlite, tmp_path):
    (file := tmp_path / "file").write_text("two\nlines")
    serve = ("serve", "--db", sqlite, f"--alertmanager-{flag}", file)
    assert "need --alertmanager" in fleetwire(*serve, expect=2).stderr
    assert said in fleetwire(*serve, "--alertmanager", "https://127.0.0.1:9", expect=2).stderr
