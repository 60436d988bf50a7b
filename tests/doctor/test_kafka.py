import pytest
from confluent_kafka import Producer
from confluent_kafka.admin import NewTopic

from fleetwire_exporter.publish.kafka.topics import EVENTS_CONFIG, STATE_CONFIG
from tests.doctor.support import assert_only_fault, examine, with_status
from tests.security.roles import config_file, documented_rights, grant_role
from tests.servers.certificates import CertificateAuthority
from tests.servers.kafka import KafkaServer
from tests.servers.ports import LOOPBACK
from tests.servers.proxy import FaultProxy
from tests.servers.topics import create_topic
from tests.servers.waiting import eventually
from tests.support import read_topic


def create_topics(kafka, hub, events=None, state=None, state_partitions=1):
    admin = kafka.admin()
    wanted = [
        NewTopic(f"gh-status.{hub}", 1, config=EVENTS_CONFIG | (events or {})),
        NewTopic(f"fleetwire-state.{hub}", state_partitions, config=STATE_CONFIG | (state or {})),
    ]
    for creation in admin.create_topics(wanted).values():
        creation.result()
    eventually(lambda: {each.topic for each in wanted} <= set(kafka.topics()))


@pytest.fixture
def as_exporter(api_server, hub, tmp_path):
    def run(properties, *more):
        config = config_file(tmp_path / "kafka", properties)
        kubeconfig = api_server.kubeconfig_path
        flags = ["--hub", hub, "--kubeconfig", kubeconfig, "--kind", "Policy", *more]
        return examine(*flags, "--kafka-config", config)

    return run


def test_the_documented_rights_pass_and_nothing_is_created(secure_kafka, as_exporter, hub):
    grant_role(secure_kafka, hub, "export", hub)
    findings = as_exporter(secure_kafka.add_scram_user(hub, "a password"))
    assert not with_status("failed", findings)
    assert {"kafka TLS", "kafka login", "kafka transactions"} <= set(with_status("ok", findings))
    assert not [topic for topic in secure_kafka.topics() if hub in topic]


@pytest.mark.parametrize(
    "right", [each for each in documented_rights() if each.role == "export"], ids=" ".join
)
def test_each_missing_right_of_an_exporter_is_named(secure_kafka, as_exporter, hub, right):
    grant_role(secure_kafka, hub, "export", hub, without=right)
    if right.operation != "Create":
        create_topics(secure_kafka, hub)
    findings = as_exporter(secure_kafka.mutual_tls_config(hub))
    [failed] = with_status("failed", findings).values()
    assert right.operation in failed["fix"]
    assert f"on the {right.resource} {right.name_for(hub)}" in failed["fix"]


@pytest.mark.parametrize(
    "right", [None, *(each for each in documented_rights() if each.role == "serve")], ids=str
)
def test_each_missing_right_of_the_global_hub_is_named(
    secure_kafka, hub, right, tmp_path, postgres_url
):
    grant_role(secure_kafka, hub, "serve", hub, without=right)
    config = config_file(tmp_path / "kafka", secure_kafka.mutual_tls_config(hub))
    findings = examine("--kafka-config", config, "--db", postgres_url)
    fixes = [each["fix"] for each in with_status("failed", findings).values()]
    assert [fix.rpartition(" ")[2] for fix in fixes] == ([right.name] if right else [])
    assert "alerts wait" in findings["kafka fleetwire-alerts rights"]["detail"]
    assert "fleet events wait" in findings["kafka fleetwire-fleet rights"]["detail"]
    assert "are not shown" in findings["kafka fleetwire-tasks.* rights"]["detail"]


def test_the_fleet_topic_is_checked_under_its_name_unless_there_is_none(
    secure_kafka, hub, tmp_path
):
    config = config_file(tmp_path / "kafka", secure_kafka.mutual_tls_config(hub))
    grant_role(secure_kafka, hub, "serve", hub)
    secure_kafka.grant(hub, "topic", f"{hub}-fleet", "WRITE", "CREATE")

    def statuses(*flags):
        findings = examine("--kafka-config", config, "--role", "serve", *flags)
        return [each["status"] for name, each in findings.items() if name.endswith("-fleet rights")]

    assert statuses() == ["warning"]
    assert statuses("--fleet-topic", f"{hub}-fleet") == ["ok"]
    assert statuses("--fleet-topic", "") == []


def test_a_reader_that_may_see_a_topic_but_not_read_it(secure_kafka, hub, tmp_path):
    create_topics(secure_kafka, hub)
    secure_kafka.grant(hub, "topic", f"gh-status.{hub}", "DESCRIBE")
    config = config_file(tmp_path / "kafka", secure_kafka.mutual_tls_config(hub))
    findings = examine("--kafka-config", config)
    assert_only_fault(findings, "kafka gh-status.* rights", says=hub, fix="Read")


@pytest.mark.parametrize(
    ("broken", "topic", "says", "fix"),
    [
        ({"events": {"cleanup.policy": "compact"}}, "gh-status", "erase", "policy=delete"),
        ({"events": {"retention.ms": "60000"}}, "gh-status", "retention.ms=60000", "an hour"),
        ({"events": {"max.message.bytes": "1000"}}, "gh-status", "too small", "8192"),
        ({"state": {"cleanup.policy": "delete"}}, "fleetwire-state", "erase", "policy=compact"),
        ({"state_partitions": 2}, "fleetwire-state", "2 partitions", "delete it"),
    ],
)
def test_settings_that_would_lose_data(secure_kafka, as_exporter, hub, broken, topic, says, fix):
    create_topics(secure_kafka, hub, **broken)
    findings = as_exporter(secure_kafka.tls_config())
    assert_only_fault(findings, f"kafka {topic}.{hub} settings", says=says, fix=fix)


@pytest.mark.parametrize(("name", "value"), [("retention.bytes", 9999), ("min.insync.replicas", 2)])
def test_doubtful_settings_are_warnings(secure_kafka, as_exporter, hub, name, value):
    create_topics(secure_kafka, hub, events={name: str(value)})
    findings = as_exporter(secure_kafka.tls_config())
    assert name in with_status("warning", findings)[f"kafka gh-status.{hub} settings"]["fix"]


def test_a_tasks_topic_that_is_not_compacted(secure_kafka, as_exporter, hub):
    create_topic(secure_kafka, f"fleetwire-tasks.{hub}")
    eventually(lambda: f"fleetwire-tasks.{hub}" in secure_kafka.topics())
    findings = as_exporter(secure_kafka.tls_config(), "--allow-tasks", "ConfigMap:a")
    check = f"kafka fleetwire-tasks.{hub} settings"
    assert_only_fault(findings, check, says="miss tasks", fix="cleanup.policy=compact")


def test_an_open_transaction_under_the_hubs_id_still_commits(secure_kafka, as_exporter, hub):
    create_topic(secure_kafka, hub)
    producer = Producer(secure_kafka.tls_config() | {"transactional.id": f"fleetwire.{hub}"})
    producer.init_transactions(60)
    producer.begin_transaction()
    producer.produce(hub, b"kept")
    producer.flush(30)
    grant_role(secure_kafka, hub, "export", hub)
    for properties in (secure_kafka.tls_config(), secure_kafka.mutual_tls_config(hub)):
        assert as_exporter(properties)["kafka transactions"]["status"] == "ok"
    producer.commit_transaction(30)
    assert eventually(lambda: read_topic(secure_kafka.bootstrap, hub))[0].value() == b"kept"


def test_a_broker_that_would_grant_the_probe_is_not_probed(as_exporter):
    with KafkaServer({"transaction.max.timeout.ms": 2**31 - 1}) as kafka:
        findings = as_exporter({"bootstrap.servers": kafka.bootstrap})
    assert findings["kafka transactions"]["status"] == "skipped"


def broken_connections(kafka, folder):
    stranger = CertificateAuthority(folder / "stranger")
    tls = kafka.tls_config()
    return {
        "authority": tls | {"ssl.ca.location": stranger.certificate},
        "host name": tls | {"bootstrap.servers": kafka.wrong_host_bootstrap},
        "no certificate": tls | {"bootstrap.servers": kafka.mutual_tls_bootstrap},
        "password": kafka.plain_config("alice") | {"sasl.password": "not-her-password"},
        "mechanism": kafka.plain_config("alice")
        | {"sasl.mechanism": "SCRAM-SHA-256", "bootstrap.servers": kafka.only_plain_bootstrap},
        "half": {"bootstrap.servers": kafka.tls_bootstrap, "ssl.ca.location": "ca.crt"},
    }


@pytest.mark.parametrize(
    ("fault", "check", "says", "fix"),
    [
        ("authority", "TLS", "verify failed", "ssl.ca.location"),
        ("host name", "TLS", "verify failed", "host name"),
        ("no certificate", "login", "client certificate", "ssl.certificate.location"),
        ("password", "login", "authentication", "sasl.password"),
        ("mechanism", "login", "SCRAM-SHA-256", "sasl.mechanism"),
        ("half", "settings", "security.protocol", "--kafka-config"),
    ],
)
def test_a_broken_connection(secure_kafka, tmp_path, fault, check, says, fix):
    config = config_file(tmp_path / "kafka", broken_connections(secure_kafka, tmp_path)[fault])
    findings = examine("--kafka-config", config)
    assert_only_fault(findings, f"kafka {check}", says=says, fix=fix)
    assert "not-her-password" not in str(findings)


def test_a_broker_that_is_away(secure_kafka):
    with FaultProxy(int(secure_kafka.bootstrap.rpartition(":")[2])) as proxy:
        proxy.cut()
        findings = examine("--kafka", f"{LOOPBACK}:{proxy.port}")
    assert_only_fault(findings, "kafka reach", says=str(proxy.port), fix="--kafka")
