import shutil
from contextlib import ExitStack

import pytest

from fleetwire_runtime.errors import Unavailable
from fleetwire_runtime.kafka import Connection, KafkaSettings
from tests.objects import ManagedCluster
from tests.security.roles import config_file, export_arguments, grant_role, rules_arguments
from tests.servers.certificates import CertificateAuthority
from tests.servers.secure_kafka import SecureKafkaServer, can_connect
from tests.servers.waiting import eventually
from tests.support import Service, fleetwire_json
from tests.toolkit.feed import Feed


def test_p4_every_command_takes_up_a_rotated_certificate(hub, hub_api, tmp_path):
    authorities = CertificateAuthority(tmp_path / "old"), CertificateAuthority(tmp_path / "new")
    old, new = (each.issue_client(hub) for each in authorities)
    trusted = shutil.copy(authorities[0].certificate, tmp_path / "clients-ca.crt")
    certificate = shutil.copy(old.certificate, tmp_path / "user.crt")
    key = shutil.copy(old.key, tmp_path / "user.key")
    clusters = []

    def import_cluster(name):
        ManagedCluster(name).imported(1).write(hub_api.client)
        clusters.append(name)

    def everyone_has_them():
        assert sorted(subscribed) == clusters
        for name in clusters:
            assert (
                tail.stdout.count(f"{name} is imported") == rules.stdout.count(f"has {name}") == 1
            )
        rows = fleetwire_json("get", "clusters", "--db", tmp_path / "hub.db")
        assert [row["name"] for row in rows] == clusters

    with ExitStack() as stack:
        trust = {"listener.name.mutual.ssl.truststore.location": trusted}
        kafka = stack.enter_context(SecureKafkaServer(trust))
        for role in ("export", "serve", "subscribe"):
            grant_role(kafka, hub, role, hub)

        def login(certificate, key):
            pair = {"ssl.certificate.location": str(certificate), "ssl.key.location": str(key)}
            return kafka.mutual_tls_config(hub) | pair

        properties = login(certificate, key) | {"transaction.timeout.ms": 6000}
        config = config_file(tmp_path / "kafka.properties", properties)
        services = exporter, tail, rules, _ = [
            stack.enter_context(Service(*arguments, "--kafka-config", config))
            for arguments in (
                export_arguments(hub, hub_api),
                ["tail", "--from-beginning", "--reason", "Imported"],
                rules_arguments(tmp_path),
                ["serve", "--db", tmp_path / "hub.db"],
            )
        ]
        options = {"kafka_config": config, "group": f"{hub}-group", "reasons": "Imported"}
        subscribed = stack.enter_context(
            Feed(kafka, "gh-status.").reading(kafka=kafka.mutual_tls_bootstrap, **options)
        )
        import_cluster("edge-1")
        eventually(everyone_has_them, timeout=60)

        # The worst order: half the pair is replaced, the broker turns the old one down, and
        # there is something to send.
        shutil.copy(new.certificate, certificate)
        shutil.copy(authorities[1].certificate, trusted)
        kafka.restart()
        import_cluster("edge-2")
        assert not can_connect(login(old.certificate, old.key), timeout=1)
        eventually(lambda: "waiting for Kafka" in exporter.stderr, timeout=60)
        eventually(lambda: "not usable yet" in tail.stderr)
        shutil.copy(new.key, key)
        import_cluster("edge-3")
        eventually(everyone_has_them, timeout=90)
        assert all(each.running for each in services)


def test_a_running_process_keeps_its_clients_until_new_settings_work(
    secure_kafka, hub, tmp_path, monkeypatch
):
    monkeypatch.setattr("fleetwire_runtime.kafka.connection._ROTATION_CHECK_SECONDS", 0)
    properties = secure_kafka.add_scram_user(hub, "first")
    settings = KafkaSettings(None, config_file(tmp_path / "kafka.properties", properties))
    connection = Connection(settings)
    connection.metadata()
    assert not connection.outdated()

    config_file(settings.config_file, {"bootstrap.servers": secure_kafka.bootstrap})
    assert not connection.outdated()
    with pytest.raises(Unavailable, match="no longer ask for TLS"):
        Connection(settings)

    config_file(settings.config_file, properties | {"sasl.password": "second"})
    assert not connection.outdated()
    secure_kafka.add_scram_user(hub, "second")
    assert connection.outdated()
