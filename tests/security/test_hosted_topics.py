"""Topics on a real broker whose policy refuses what hosted services do."""

import re
from contextlib import closing

import pytest
from confluent_kafka import KafkaError
from confluent_kafka.admin import NewTopic

from fleetwire import Failure
from fleetwire_consumers.toolkit.subscribing.dead_letter_topic import DeadLetterTopic
from fleetwire_exporter.publish.kafka.topics import EVENTS_CONFIG, prepare_topics
from fleetwire_exporter.settings import ExportSettings
from fleetwire_runtime.kafka import Connection, KafkaSettings
from fleetwire_runtime.kafka.task_topic import prepare_task_topic
from fleetwire_runtime.kafka.topic_fitting import fit
from fleetwire_runtime.kafka.topics import topic_config
from tests.doctor.support import assert_only_fault, examine, with_status
from tests.objects import ManagedCluster
from tests.security.roles import config_file, export_arguments, grant_role
from tests.servers.hosted_kafka import (
    CONFIGS,
    EVENT_HUBS,
    EVENT_HUBS_USER,
    MSK_SERVERLESS,
    TRANSACTIONS,
)
from tests.servers.topics import create_topic
from tests.support import fleetwire, read_topic

DAY = 86_400_000
TRUST = {"fleetwire.trust.topics": "True"}


def prepare(kafka: KafkaSettings, hub):
    """An exporter's three topics, as at each of its connections."""
    with closing(Connection(kafka)) as connection:
        prepare_topics(connection, ExportSettings(hub=hub, kafka=kafka))
        prepare_task_topic(connection, connection.metadata(), f"fleetwire-tasks.{hub}")


def setting(kafka, topic, name):
    with closing(Connection(KafkaSettings(kafka.bootstrap))) as connection:
        return topic_config(connection, topic)[name]


def logged(caplog, level):
    return [each.getMessage() for each in caplog.records if each.levelname == level]


@pytest.fixture
def doctor(api_server, hub, tmp_path):
    def run(properties, *more):
        flags = ["--hub", hub, "--kubeconfig", api_server.kubeconfig_path, "--kind", "Policy"]
        return examine(*flags, "--kafka-config", config_file(tmp_path / "k", properties), *more)

    return run


def test_msk_serverless_costs_tuning_and_one_safeguard(hosted_kafka, hub, caplog):
    caplog.set_level("INFO")
    hosted_kafka.restrict(**MSK_SERVERLESS)
    kafka = KafkaSettings(hosted_kafka.bootstrap)
    prepare(kafka, hub)
    prepare(kafka, hub)
    assert setting(hosted_kafka, f"gh-status.{hub}", "retention.ms") == str(30 * DAY)
    for topic in (f"fleetwire-state.{hub}", f"fleetwire-tasks.{hub}"):
        assert setting(hosted_kafka, topic, "cleanup.policy") == "compact"
        assert setting(hosted_kafka, topic, "message.timestamp.type") == "LogAppendTime"
    [warning] = logged(caplog, "WARNING")
    assert re.search("max.compaction.lag.ms.*Secret", warning)
    assert sum("segment.bytes" in each for each in logged(caplog, "INFO")) == 1


def test_each_lost_safeguard_is_told_once(hosted_kafka, hub, caplog):
    hosted_kafka.restrict(**EVENT_HUBS)
    kafka = KafkaSettings(hosted_kafka.bootstrap)
    prepare(kafka, hub)
    prepare(kafka, hub)
    DeadLetterTopic(kafka, f"{hub}-dead")
    for topic, lost in [
        (f"gh-status.{hub}", ["retention.ms", "retention.bytes", "message.timestamp.type"]),
        (f"{hub}-dead", ["retention.ms", "max.message.bytes", "message.timestamp.type"]),
    ]:
        assert setting(hosted_kafka, topic, "retention.ms") == str(7 * DAY)
        assert re.findall(rf"{topic} lacks ([\w.]+)", caplog.text) == lost


def test_a_policy_that_demands_a_setting_and_bounds_it(hosted_kafka, hub):
    hosted_kafka.restrict(required="retention.ms", days=3)
    DeadLetterTopic(KafkaSettings(hosted_kafka.bootstrap), hub)
    assert setting(hosted_kafka, hub, "retention.ms") == str(DAY)
    assert setting(hosted_kafka, hub, "message.timestamp.type") == "LogAppendTime"


@pytest.mark.parametrize(
    ("allows", "lost"),
    [
        (lambda it, _: "min.insync.replicas" not in it.config, ["min.insync.replicas"]),
        (lambda it, _: it.replication_factor == -1, ["replicas"]),
        (lambda it, trial: trial or len(it.config) == 1, [*EVENTS_CONFIG, "message.t", "min."][1:]),
    ],
    ids=["in sync", "replicas", "validation that passes all"],
)
def test_what_one_broker_cannot_show(allows, lost):
    made = []

    def ask(topic, trial):
        if not allows(topic, trial):
            return KafkaError(KafkaError.POLICY_VIOLATION)
        made.extend([] if trial else [topic])
        return None

    found = fit(ask, NewTopic("events", 3, config=EVENTS_CONFIG), 3)
    assert all(it.name.startswith(name) for it, name in zip(found.concessions, lost, strict=True))
    assert all(each.cost for each in found.concessions)
    [topic] = made
    assert (topic.num_partitions, topic.config["cleanup.policy"]) == (3, "delete")
    assert "min.insync.replicas" not in topic.config


@pytest.mark.parametrize(
    ("rules", "topic", "needs", "fix"),
    [
        ({"no_compaction": 1}, "fleetwire-state", "cleanup.policy=compact", "export --to"),
        ({"partitions": 2}, "gh-status", "3 partitions", "--partitions"),
        ({"partitions": 0}, "gh-status", "cleanup.policy=delete", "--alerts-topic ''"),
    ],
    ids=["compaction", "partitions", "no more topics"],
)
def test_no_topic_is_made_without_what_it_needs(
    hosted_kafka, doctor, hub, rules, topic, needs, fix
):
    hosted_kafka.restrict(**rules)
    findings = with_status("failed", doctor(hosted_kafka.tls_config(), "--no-transactions"))
    assert fix in findings[f"kafka {topic}.{hub} rights"]["fix"]
    with pytest.raises(Failure, match=f"{topic}.{hub} is missing.*it needs .*{needs}"):
        prepare(KafkaSettings(hosted_kafka.bootstrap), hub)
    assert f"{topic}.{hub}" not in hosted_kafka.topics()


def test_doctor_foresees_what_would_be_left_out(hosted_kafka, doctor, hub):
    hosted_kafka.restrict(**MSK_SERVERLESS, days=7)
    findings = doctor(hosted_kafka.tls_config(), "--no-transactions")
    events = f"kafka gh-status.{hub} rights"
    assert_only_fault(findings, events, says=str(7 * DAY), fix="retention.ms", status="warning")
    assert (
        "segment.ms" in with_status("ok", findings)[f"kafka fleetwire-state.{hub} rights"]["detail"]
    )
    assert not [topic for topic in hosted_kafka.topics() if hub in topic]


def test_trust_stands_in_for_a_right_but_not_for_what_kafka_tells(hosted_kafka, hub, caplog):
    for prefix in ("gh-status", "fleetwire-state", "fleetwire-tasks"):
        create_topic(hosted_kafka, f"{prefix}.{hub}")
        hosted_kafka.grant(hub, "topic", f"{prefix}.{hub}", "WRITE")
    user = hosted_kafka.mutual_tls_config(hub)
    with pytest.raises(Failure, match=r"DescribeConfigs.*fleetwire.trust.topics=true"):
        prepare(KafkaSettings(properties=user), hub)
    prepare(KafkaSettings(properties=user | TRUST), hub)
    assert caplog.text.count("is not checked, and loses data unless") == 3
    with pytest.raises(Failure, match="would erase the state"):
        prepare(KafkaSettings(hosted_kafka.bootstrap, properties=TRUST), hub)
    with pytest.raises(Failure, match="must be true or false"):
        KafkaSettings(hosted_kafka.bootstrap, properties={"fleetwire.trust.topics": "y"}).resolve()


def test_doctor_names_what_a_service_lacks(hosted_kafka, doctor, hub):
    hosted_kafka.lesser.lacks = CONFIGS
    lesser = {"bootstrap.servers": hosted_kafka.lesser_bootstrap}
    fixes = [each["fix"] for each in with_status("failed", doctor(lesser)).values()]
    assert len(fixes) == 2
    assert all("fleetwire.trust.topics=true" in each for each in fixes)
    assert not with_status("failed", doctor(lesser | TRUST))


def test_doctor_knows_the_tiers_of_event_hubs(hosted_kafka, doctor, hub, monkeypatch):
    monkeypatch.setattr("fleetwire.doctor.event_hubs._MOST_TOPICS", 1)
    grant_role(hosted_kafka, EVENT_HUBS_USER, "export", hub)
    login = hosted_kafka.plain_config(EVENT_HUBS_USER)

    def fixes(*arguments):
        warnings = with_status("warning", doctor(*arguments)).items()
        return [row["fix"] for name, row in warnings if "Event Hubs" in name]

    transactions, gzip, topics = fixes(login)
    assert "--no-transactions" in transactions
    assert "compression.type=none" in gzip
    assert "--fleet-topic ''" in topics
    assert fixes(login | {"compression.type": "none"}, "--no-transactions") == [topics]


@pytest.mark.slow
def test_the_exporters_errors_lead_to_settings_that_work(hosted_kafka, hub_api, hub, tmp_path):
    hosted_kafka.restrict(**EVENT_HUBS)
    hosted_kafka.lesser.lacks, hosted_kafka.lesser.refuses_gzip = CONFIGS + TRANSACTIONS, True
    ManagedCluster("edge-1").imported(1).write(hub_api.client)
    properties, flags = {"bootstrap.servers": hosted_kafka.lesser_bootstrap}, []

    def export(expect):
        config = config_file(tmp_path / "kafka", properties)
        command = [*export_arguments(hub, hub_api), "--once", "--kafka-config", config, *flags]
        return fleetwire(*command, expect=expect).stderr.splitlines()[-1:]

    def advises(words):
        assert words in export(1)[0]

    advises("fleetwire.trust.topics=true")
    properties |= TRUST | {"transaction.timeout.ms": 2000}
    advises("--no-transactions")
    flags.append("--no-transactions")
    del properties["transaction.timeout.ms"]
    advises("compression.type=none")
    properties["compression.type"] = "none"
    export(0)
    assert read_topic(hosted_kafka.bootstrap, f"gh-status.{hub}")
    assert read_topic(hosted_kafka.bootstrap, f"fleetwire-state.{hub}")
