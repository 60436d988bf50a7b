import threading

import pytest
from confluent_kafka import KafkaError, KafkaException, Producer

from fleetwire import Failure, subscribe
from fleetwire_consumers.globalhub.service import GlobalHub
from fleetwire_runtime.kafka import KafkaSettings
from tests.objects import ManagedCluster
from tests.security.roles import (
    config_file,
    documented_rights,
    export_arguments,
    grant_role,
    rules_arguments,
)
from tests.servers.topics import write
from tests.servers.waiting import eventually
from tests.support import Service, fleetwire, fleetwire_json, read_topic
from tests.toolkit.feed import Feed


@pytest.fixture
def edge(hub_api):
    ManagedCluster("edge-1").imported(1).write(hub_api.client)
    return hub_api


@pytest.mark.parametrize("login", ["mutual-tls", "scram"])
def test_the_documented_rights_are_enough(secure_kafka, edge, hub, login, tmp_path, postgres_url):
    def as_role(role):
        user = f"{hub}-{role.split()[0]}"
        grant_role(secure_kafka, user, role, hub)
        if login == "scram":
            properties = secure_kafka.add_scram_user(user, "a password")
        else:
            properties = secure_kafka.mutual_tls_config(user)
        return ["--kafka-config", config_file(tmp_path / user, properties)]

    export = [*export_arguments(hub, edge), *as_role("export"), "--once"]
    fleetwire(*export)
    for topic in ("fleetwire-alerts", "fleetwire-fleet"):
        secure_kafka.grant(f"{hub}-serve", "topic", topic, "WRITE", "CREATE")
    secure_kafka.grant(f"{hub}-serve", "topic", "fleetwire-tasks.*", "READ")
    soon_stale = ["--hub-stale-after", "1s", "--listen", "127.0.0.1:0"]
    with Service("serve", "--db", postgres_url, *soon_stale, *as_role("serve")) as serve:
        shown = fleetwire("tail", "--hub", hub, "--from-beginning", "--once", *as_role("tail"))
        assert "Imported" in shown.stdout
        fired = fleetwire(*rules_arguments(tmp_path), "--once", *as_role("rules run"))
        assert f"{hub} has edge-1" in fired.stdout
        config = as_role("subscribe")[1]
        events = subscribe(kafka_config=config, group=f"{hub}-group", hubs=hub, once=True)
        assert "Imported" in [event.reason for event in events]
        eventually(lambda: "reading the hubs" in serve.stderr)
        eventually(lambda: fleetwire_json("get", "clusters", "--hub", hub, "--db", postgres_url))
        eventually(lambda: "fleetwire-alerts" in secure_kafka.topics())
        eventually(lambda: hub.encode() in alerted_hubs(secure_kafka))
        assert serve.stop() == 0
        assert '"warning"' not in serve.stderr + shown.stderr + fired.stderr


def alerted_hubs(kafka):
    return {record.key() for record in read_topic(kafka.bootstrap, "fleetwire-alerts")}


def test_the_documented_rights_are_enough_for_tasks(secure_kafka, edge, hub, tmp_path):
    def as_user(user, *roles):
        for role in roles:
            grant_role(secure_kafka, user, role, hub)
        return [
            "--kafka-config",
            config_file(tmp_path / user, secure_kafka.mutual_tls_config(user)),
        ]

    agent = [*export_arguments(hub, edge), *as_user(hub, "export", "export --allow-tasks")]
    with Service(*agent, "--allow-tasks", "ManagedCluster:*") as exporter:
        label = ("task", "patch", "ManagedCluster/edge-1", "--label", "tier=gold", "--hub", hub)
        eventually(lambda: f"fleetwire-tasks.{hub}" in secure_kafka.topics())
        fleetwire(*label, "--wait", *as_user(f"{hub}-sender", "apply"))
        late = ("task", "resync", "--expires", "1s", "--hub", hub)
        fleetwire(*late, *as_user(f"{hub}-sender", "apply"))
        eventually(lambda: f"we need Write on fleetwire-tasks.{hub}" in exporter.stderr)
    assert edge.client.get("ManagedCluster", "edge-1")["metadata"]["labels"] == {"tier": "gold"}

    database = ("--db", tmp_path / "hub.db")
    fleetwire("serve", *database, "--once", *as_user(f"{hub}-serve", "serve"))
    listed = fleetwire("get", "tasks", *database, "--hub", hub)
    assert f"not known: serve needs Read on fleetwire-tasks.{hub}." in listed.stderr


@pytest.mark.parametrize("right", documented_rights(), ids=" ".join)
def test_each_right_is_needed_and_named(secure_kafka, hub, right, tmp_path, request):
    grant_role(secure_kafka, hub, right.role, hub, without=right)
    config = config_file(tmp_path / "kafka", secure_kafka.mutual_tls_config(hub))
    if right.role == "export":
        arguments = export_arguments(hub, request.getfixturevalue("edge"))
    elif right.role == "export --allow-tasks":
        grant_role(secure_kafka, hub, "export", hub)
        arguments = [*export_arguments(hub, request.getfixturevalue("edge")), "--allow-tasks=A:b"]
    elif right.role == "apply":
        arguments = ["task", "resync", "--hub", hub, "--new-hub", "--wait"]
    else:
        Feed(secure_kafka, "gh-status.").add_hub(hub, ["edge-1"])
        arguments = {
            "serve": ["serve", "--db", tmp_path / "hub.db"],
            "rules run": rules_arguments(tmp_path),
            "tail": ["tail"],
        }.get(right.role)

    if right.role == "subscribe":
        with pytest.raises(Failure) as raised:
            list(subscribe(kafka_config=config, group=f"{hub}-group", once=True))
        message = str(raised.value)
    elif right.resource == "group":  # which `serve --once` does not join
        global_hub = GlobalHub(KafkaSettings(None, config), request.getfixturevalue("postgres_url"))
        with pytest.raises(Failure) as raised:
            global_hub.run(threading.Event())
        message = str(raised.value)
    else:
        arguments += ["--kafka-config", config, *([] if right.role == "apply" else ["--once"])]
        if (right.role, right.operation) == ("export", "Read"):
            fleetwire(*arguments)  # a first run has no ledger to read
        result = fleetwire(*arguments, expect=1)
        [message] = [line for line in result.stderr.splitlines() if line.startswith("fleetwire:")]
    assert right.operation in message
    assert right.name_for(hub).removesuffix("*") in message


@pytest.mark.parametrize("option", ["alerts", "fleet"])
def test_a_reader_of_the_global_hubs_topic_needs_read_on_it(secure_kafka, hub, option):
    feed, topic = Feed(secure_kafka, f"{hub}."), f"{hub}-{option}"
    feed.add_hub("eu", ["eu"])
    secure_kafka.grant(hub, "topic", f"{hub}.*", "READ")
    properties = secure_kafka.mutual_tls_config(hub)
    options = {
        "kafka": secure_kafka.mutual_tls_bootstrap,
        "kafka_config": properties,
        option: topic,
    }
    with pytest.raises(Failure, match=f"Read on the topic {topic}"):
        feed.read(**options)
    secure_kafka.grant(hub, "topic", topic, "READ")
    assert feed.read(**options) == ["eu"]


def test_a_hubs_user_can_do_nothing_as_another_hub(secure_kafka, edge, hub, tmp_path):
    other = f"{hub}-2"  # a name that begins with the first one's
    grant_role(secure_kafka, hub, "export", hub)
    properties = secure_kafka.mutual_tls_config(hub)
    for prefix in ("gh-status.", "fleetwire-state."):
        Feed(secure_kafka, prefix).add_hub(other)
        error = write(properties, prefix + other, "forged")
        assert error.code() == KafkaError.TOPIC_AUTHORIZATION_FAILED

    producer = Producer(properties | {"transactional.id": f"fleetwire.{other}"})
    with pytest.raises(KafkaException, match="TRANSACTIONAL_ID_AUTHORIZATION_FAILED"):
        producer.init_transactions(30)


def test_a_reader_of_one_hub_gets_that_hub_and_is_told_of_what_it_lacks(secure_kafka, hub):
    feed = Feed(secure_kafka, f"{hub}.")
    for name in ("eu", "us", "ap"):
        feed.add_hub(name, [name])
    secure_kafka.grant(hub, "topic", f"{hub}.eu", "READ")
    properties = secure_kafka.mutual_tls_config(hub)
    options = {"kafka": secure_kafka.mutual_tls_bootstrap, "kafka_config": properties}
    assert feed.read(**options) == ["eu"]
    with pytest.raises(Failure, match=f"Read on the topic {hub}.us"):
        feed.read(hubs=["eu", "us"], **options)
    secure_kafka.grant(hub, "topic", f"{hub}.ap", "DESCRIBE")
    with pytest.raises(Failure, match=f"Read on the topic {hub}.ap"):
        feed.read(**options)
