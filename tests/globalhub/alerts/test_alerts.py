"""Alerts open and resolve once, from stored state, and reach a rulebook."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import pytest
from confluent_kafka.admin import NewTopic
from prometheus_client import REGISTRY

from fleetwire_consumers.globalhub import decisions
from fleetwire_consumers.globalhub.alerts.evaluator import AlertEvaluator
from fleetwire_consumers.globalhub.alerts.reconcile import reconcile
from fleetwire_consumers.globalhub.db import kv_store
from fleetwire_consumers.globalhub.db.progress import IngestProgress
from fleetwire_consumers.globalhub.jobs.scheduler import Scheduler
from fleetwire_consumers.globalhub.queries.thresholds import Thresholds
from fleetwire_consumers.globalhub.settings import JobSettings
from fleetwire_consumers.storage.server_run import server_run
from fleetwire_runtime.kafka import KafkaSettings
from fleetwire_schemas.state import Condition, InstallFailure
from fleetwire_schemas.topics import DEFAULT_TOPICS
from tests.globalhub.fleet import (
    cluster,
    execute,
    fields,
    installer,
    policy_event,
    prepare,
    replica,
)
from tests.servers.waiting import eventually
from tests.support import fleetwire, fleetwire_json, in_thread, read_topic

MINUTE = timedelta(minutes=1)
PATIENT = timedelta(hours=1)
RULEBOOK = """
- name: Alerts
  hosts: localhost
  sources:
    - ansible.eda.kafka: {host: localhost, topic: TOPIC}
  rules:
    - name: Overdue
      condition: event.body.reason == "ProvisionOverdue"
      action:
        debug: {msg: "look at {{ event.body.clusterName }}"}
"""


def ago(minutes):
    return datetime.now(UTC) - minutes * MINUTE


def review(offline, later=0, **settings):
    """The alerts that are open afterwards."""
    settings = JobSettings(**{"stale_after": PATIENT} | settings)
    with offline.database.writing() as connection:
        reconcile(connection, {"east": ago(-later)}, settings)
    return set(offline.fields("alerts", "name", "cluster", statuses=["open"]))


def announced(offline):
    rows = execute(offline.location, "SELECT id, body FROM alert_outbox ORDER BY position")
    assert len({identity for identity, _ in rows}) == len(rows)
    return [json.loads(body)["reason"] for _, body in rows]


def test_an_alert_opens_and_resolves_once_however_many_review_it(offline):
    down = cluster("a", "Unavailable", since=ago(3))
    for entry in (down, cluster("a"), down):
        offline.publish("east", entry)
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(review, [offline] * 4))
    assert announced(offline) == ["ClusterUnavailable", "AlertResolved", "ClusterUnavailable"]
    with offline.database.writing() as connection:
        decisions.forget(connection, "east")
    assert review(offline) == set()


def test_severities_and_ids_are_those_that_were_released(offline):
    since = {"since": datetime(2026, 3, 1, tzinfo=UTC)}
    entries = installer("a", started_at=since["since"]), installer("b", "ProvisionFailed", **since)
    offline.publish("east", *entries, cluster("c", "Unavailable", **since), time=ago(120))
    review(offline)
    assert dict(offline.fields("alerts", "name", "severity")) == {
        "HubStale": "critical",
        "ProvisionOverdue": "warning",
        "ProvisionFailed": "critical",
        "ClusterUnavailable": "critical",
    }
    assert offline.fields("alerts", "id", clusters=["c"]) == [
        "9b619eed-a896-5f0c-b690-35dd41773811"
    ]


def test_thresholds_by_platform_and_label(offline):
    began = {"started_at": ago(100)}
    with offline.database.writing() as connection:
        kv_store.write(connection, kv_store.OVERDUE, ["baremetal:2h", "env=lab,!fast:4h"])
    offline.publish(
        "east",
        installer("usual", **began),
        installer("metal", cloud="BareMetal", **began),
        installer("lab", labels={"env": "lab"}, **began),
        installer("on-purpose", "Pending", created_at=ago(1000)),
    )
    assert review(offline) == {("ProvisionOverdue", "usual")}
    assert review(offline, later=30) == {("ProvisionOverdue", name) for name in ("usual", "metal")}


def test_the_time_of_a_hold_does_not_count(offline):
    blocked = {"blockers": {"RequirementsMet": Condition(status="False")}, "created_at": ago(900)}
    offline.publish(
        "east",
        installer("paused", started_at=ago(500), held=True, held_since=ago(490)),
        installer("resumed", started_at=ago(500), held_seconds=430 * 60),
        installer("released", "Pending", released_at=ago(70), **blocked),
    )
    assert review(offline) == set()
    elapsed = offline.fields("installs", "elapsedSeconds")
    assert [each and each // 60 for each in elapsed] == [None, 70, 70]
    assert review(offline, later=30) == {
        ("ProvisionOverdue", name) for name in ("resumed", "released")
    }


def test_a_failure_that_may_recover_is_an_alert_and_still_under_way(offline):
    timed_out = InstallFailure(reason="ClusterInstallationTimedOut", message="too slow")
    offline.publish("east", installer("sno", "ProvisionFailed", failure=timed_out, since=ago(5)))
    assert review(offline) == {("ProvisionFailed", "sno")}
    assert offline.fields("alerts", "message") == [
        "The install of sno failed, but may still recover: too slow"
    ]
    assert offline.fields("installs", "phase") == ["ProvisionFailed"]
    offline.publish("east", installer("sno", "Provisioned", installed=True))
    assert review(offline) == set()


@pytest.mark.parametrize("text", ["", "soon", "aws=3h", "a b:3h", "aws:"])
def test_a_wrong_threshold_is_refused(text):
    with pytest.raises(ValueError, match="is not"):
        Thresholds.parse([text])


def test_a_second_install_of_the_same_name_is_a_new_alert(offline):
    failure = InstallFailure(reason="Quota", message="no\0room")
    for uid in ("first", "second"):
        offline.publish("east", installer("a", "ProvisionFailed", uid=uid, gave_up=failure))
        assert review(offline) == {("ProvisionFailed", "a")}
    assert announced(offline) == ["ProvisionFailed", "AlertResolved", "ProvisionFailed"]


def test_a_silent_hubs_clock_stops(offline):
    entries = installer("a", started_at=ago(130)), cluster("b", "Unavailable", since=ago(125))
    offline.publish("east", *entries, time=ago(120))
    assert review(offline, unavailable_after=10 * MINUTE) == {("HubStale", None)}
    offline.publish("east")
    assert review(offline) == {("ProvisionOverdue", "a"), ("ClusterUnavailable", "b")}


@pytest.mark.parametrize("returns", [True, False])
def test_a_hub_whose_partition_is_back_has_time_to_be_heard(offline, returns):
    evaluator, topic = (
        AlertEvaluator(offline.database, JobSettings()),
        DEFAULT_TOPICS.state("east"),
    )

    def judged(minutes_ago, unreadable=None):
        at = ago(minutes_ago).timestamp()
        evaluator.evaluate(
            IngestProgress(
                DEFAULT_TOPICS, {topic: at}, at, {topic: unreadable} if unreadable else {}
            )
        )
        [(why,)] = execute(offline.location, "SELECT unreadable FROM hubs")
        return why, offline.fields("alerts", "name")

    offline.publish("east", time=ago(10))
    assert judged(5, "no leader") == judged(0.5) == judged(0.1) == ("no leader", [])
    if returns:
        offline.publish("east")
        assert judged(0) == (None, [])
    else:
        assert judged(-0.6) == (None, ["HubStale"])


def test_after_a_failover_nothing_is_judged_until_the_readers_have_seen_the_new_server(offline):
    offline.publish("east", time=ago(10))  # the later heartbeats went with the old server
    scheduler = Scheduler(offline.database, KafkaSettings(), JobSettings())
    with offline.database.reading() as connection:
        new = server_run(connection)
    for runs, alerts in [({7}, []), ({7, new}, []), ({new}, ["HubStale"])]:
        read_all = IngestProgress(DEFAULT_TOPICS, {}, ago(0).timestamp(), {}, frozenset(), runs)
        scheduler.ingest.progress = read_all
        scheduler._roll_up_and_alert(threading.Event(), rest=False)
        assert offline.fields("alerts", "name") == alerts


def test_out_of_sync_is_an_alert_only_once_a_repair_has_failed(offline):
    offline.publish("east", cluster("a"))
    for change, is_open in [("in_sync = false", 0), ("repairs = 1", 1), ("in_sync = true", 0)]:
        execute(offline.location, f"UPDATE hubs SET {change}")
        assert review(offline) == ({("HubOutOfSync", None)} if is_open else set())


def test_flapping_resolves_only_when_it_has_calmed_down(offline):
    words = ["Compliant", "NonCompliant"] * 4
    offline.publish("east", replica("a", "cis", words[6], since=ago(5)))
    for n in range(6):
        change = {"created_at": ago(55 - 10 * n), "previous_compliance": words[n]}
        offline.emit(policy_event("east", "a", "cis", words[n + 1], **change))
    offline.roll_up()
    for later in (0, 20):
        assert review(offline, later) == {("ComplianceFlapping", "a")}
    assert review(offline, later=30) == set()


@pytest.mark.slow
def test_a_backlog_raises_nothing_and_two_processes_publish_once(fleet, postgres_url):
    east = fleet.hub("east")
    filler = [replica(f"c{n}", "cis") for n in range(2500)]
    east.publish(cluster("was-down", "Unavailable"), *filler, time=ago(600))
    east.publish(cluster("was-down"), cluster("down", "Unavailable"))
    prepare(postgres_url)
    one, other = (fleet.global_hub(postgres_url, stale_after=PATIENT) for _ in range(2))

    def published():
        assert fleet.alerts_topic in fleet.kafka.topics()
        assert execute(postgres_url, "SELECT count(*) FROM alert_outbox") == [(0,)]
        bodies = [
            json.loads(each.value())
            for each in read_topic(fleet.kafka.bootstrap, fleet.alerts_topic)
        ]
        return [(body["alert"], body["clusterName"], body["status"]) for body in bodies]

    labels = {"hub": "east", "alert": "ClusterUnavailable"}
    with in_thread(one.run), in_thread(other.run):
        eventually(published, timeout=90)
        eventually(lambda: REGISTRY.get_sample_value("fleetwire_alerts_open", labels) == 1)
        east.publish(cluster("down"))
        eventually(lambda: len(published()) > 1, timeout=90)
    assert published() == [("ClusterUnavailable", "down", each) for each in ("open", "resolved")]


def test_alerts_wait_for_a_topic_that_refuses_them_and_then_reach_a_rule(fleet, sqlite, tmp_path):
    fleet.hub("east").publish(installer("slow", started_at=ago(20)))
    tiny = NewTopic(f"{fleet.alerts_topic}-tiny", 1, config={"max.message.bytes": "10"})
    fleet.admin.create_topics([tiny])[tiny.topic].result()
    serve = ["serve", *fleet.flags, "--db", sqlite, "--once", "--overdue-after", "15m"]
    serve += ["--hub-stale-after", "1h", "--report-dir", tmp_path / "reports"]
    assert (
        f"cannot publish on the topic {tiny.topic}"
        in fleetwire(*serve, "--alerts-topic", tiny.topic).stderr
    )
    assert fields(sqlite, "clusters", "name") == ["slow"]
    assert len(list((tmp_path / "reports").iterdir())) == 4
    fleetwire(*serve)
    (alert,) = fleetwire_json("get", "alerts", "--db", sqlite, "--status", "open")
    (record,) = read_topic(fleet.kafka.bootstrap, fleet.alerts_topic)
    assert json.loads(record.value())["alertId"] == alert["id"]
    assert dict(record.headers())["ce_type"] == b"io.fleetwire.event.alert"

    (rulebook := tmp_path / "alerts.yml").write_text(RULEBOOK.replace("TOPIC", fleet.alerts_topic))
    run = [
        "rules",
        "run",
        rulebook,
        "--kafka",
        fleet.kafka.bootstrap,
        "--db",
        tmp_path / "rules.db",
    ]
    assert fleetwire(*run, "--once", "--from-beginning").stdout.count("look at slow") == 1
