"""The main job on real servers: hub, exporter, Kafka, global hub and rules."""

import json
from functools import partial

import pytest
from cloudevents.core.bindings.kafka import KafkaMessage, from_binary
from cloudevents.core.formats.json import JSONFormat

from tests.objects import ClusterDeployment, ManagedCluster, Policy
from tests.servers.waiting import eventually
from tests.support import Service, fleetwire, fleetwire_json, read_topic

EXPECTED = {
    "edge-1": ["ProvisionStarted", "ProvisionCompleted", "Imported", "Detaching", "Detached"],
    "edge-2": ["ProvisionStarted", "ProvisionAttemptFailed", "ProvisionFailed"],
    "old-1": ["Compliant", "NonCompliant"],
    "policies/baseline": ["PolicyCreated"],
}
STEPS = sum(map(len, EXPECTED.values()))
RULEBOOK = """
- name: Day 2
  hosts: localhost
  sources:
    - ansible.eda.kafka: {topic_pattern: "gh-status.*"}
  rules:
    - name: Imported
      condition: event.body.reason == "Imported"
      action:
        debug: {msg: "day 2 for {{ event.body.clusterName }}"}
"""


def story(client):
    """Yields after each step."""
    installer, managed = ClusterDeployment("edge-1"), ManagedCluster("edge-1")
    managed.metadata["finalizers"] = ["example.com/cleanup"]
    doomed, replica = ClusterDeployment("edge-2"), Policy(cluster="old-1")
    yield installer.initialize(0).write(client), managed.write(client), Policy().write(client)
    yield installer.begin_attempt(10).write(client), doomed.begin_attempt(10).write(client)
    yield installer.complete(2410).write(client), doomed.fail_attempt(600).write(client)
    yield (
        installer.mark_installed().write(client),
        doomed.close_attempt().give_up(660).write(client),
    )
    yield managed.imported(2500).write(client)
    yield replica.write(client)
    yield replica.report("Compliant", 100).write(client), managed.delete(client)
    yield replica.report("NonCompliant", 200, text="violation - no quota").write(client)
    yield client.patch("ManagedCluster", "edge-1", {"metadata": {"finalizers": None}})
    yield installer.delete(client)


def transitions(kafka, hub):
    """By subject, as a plain consumer with the CloudEvents SDK sees them."""
    seen = {}
    for record in read_topic(kafka.bootstrap, f"gh-status.{hub}"):
        message = KafkaMessage(dict(record.headers()), record.key(), record.value())
        event = from_binary(message, JSONFormat())
        body = event.get_data()
        assert event.get_source() == body["leafHubName"] == hub
        subject = body["clusterName"] or f"{body['namespace']}/{body['name']}"
        assert event.get_subject() == record.key().decode() == subject
        word = body.get("transition") if "compliance" in body else body["reason"]
        seen.setdefault(subject, []).extend([word] if word else [])
    return seen


@pytest.fixture
def export(hub, clean_kafka, hub_api_each_crds):
    """The exporter's arguments, on a hub whose baseline holds one old cluster."""
    api = hub_api_each_crds
    ManagedCluster("old-1", {"env": "prod"}).imported(1).available(2).write(api.client)
    arguments = ["export", "--hub", hub, "--kafka", clean_kafka.bootstrap]
    arguments += ["--kubeconfig", api.kubeconfig_path]
    fleetwire(*arguments, "--once")
    assert transitions(clean_kafka, hub) == {}
    return arguments


def test_a_live_exporter_feeds_the_global_hub_and_the_rules(
    export, hub, kafka, hub_api_each_crds, postgres_url, tmp_path
):
    client = hub_api_each_crds.client
    with Service(*export) as exporter:
        eventually(lambda: is_watching(kafka, hub))
        for _ in story(client):
            pass
        eventually(lambda: sum(map(len, transitions(kafka, hub).values())) >= STEPS)
        assert exporter.stop() == 0
    assert transitions(kafka, hub) == EXPECTED

    root = client.get("Policy", "baseline", "policies")
    replica = client.get("Policy", "policies.baseline", "old-1")
    on_the_hub = {
        each["metadata"]["name"]
        for kind in ("ManagedCluster", "ClusterDeployment")
        for each in client.list(kind)
    }
    for database in (tmp_path / "hub.db", postgres_url):
        fleetwire("serve", "--kafka", kafka.bootstrap, "--db", database, "--once")
        get = partial(fleetwire_json, "get", "--db", database)
        phases = {row["name"]: row["phase"] for row in get("clusters")}
        assert phases == {"edge-2": "ProvisionFailed", "old-1": "Available"}
        assert phases.keys() == on_the_hub
        [row] = get("compliance", "-l", "env=prod")
        assert (row["cluster"], row["policyId"]) == ("old-1", root["metadata"]["uid"])
        assert row["compliance"] == replica["status"]["compliant"] == "NonCompliant"
        assert row["message"] == replica["status"]["details"][0]["history"][0]["message"]
        assert [row["inSync"] for row in get("hubs")] == [True]

    rulebook = tmp_path / "rules.yml"
    rulebook.write_text(RULEBOOK)
    run = ["rules", "run", rulebook, "--kafka", kafka.bootstrap, "--db", tmp_path / "rules.db"]
    first, second = (fleetwire(*run, "--once", "--from-beginning") for _ in range(2))
    assert first.stdout.count("day 2 for") == first.stdout.count("day 2 for edge-1") == 1
    assert "day 2" not in second.stdout


@pytest.mark.slow
def test_an_exporter_stopped_between_steps_gives_the_same_events(
    export, hub, kafka, hub_api_each_crds
):
    for _ in story(hub_api_each_crds.client):
        fleetwire(*export, "--once")
    assert transitions(kafka, hub) == EXPECTED

    def published():
        records = read_topic(kafka.bootstrap, f"gh-status.{hub}")
        records += read_topic(kafka.bootstrap, f"fleetwire-state.{hub}")
        return sum(record.key() != b"heartbeat" for record in records)

    before = published()
    fleetwire(*export, "--once")
    assert published() == before


def is_watching(kafka, hub):
    """Whether a second exporter process has said that it watches every kind."""
    records = read_topic(kafka.bootstrap, f"fleetwire-state.{hub}")
    beats = [json.loads(each.value())["state"] for each in records if each.key() == b"heartbeat"]
    statuses = {each["status"] for each in beats[-1]["watchers"].values()}
    return beats[-1]["instance"] != beats[0]["instance"] and statuses - {"absent"} == {"watching"}
