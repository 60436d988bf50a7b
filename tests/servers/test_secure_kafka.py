import pytest
from confluent_kafka import KafkaError

from tests.servers.secure_kafka import can_connect
from tests.servers.topics import create_topic, write

LOGINS = {
    "mutual-tls": lambda server: server.mutual_tls_config("alice"),
    "scram": lambda server: server.add_scram_user("alice", "a password"),
    "plain": lambda server: server.plain_config("alice"),
    "oauth": lambda server: server.oauth_config("alice"),
}


@pytest.mark.parametrize("login", LOGINS)
def test_user_writes_only_while_granted(secure_kafka, hub, login):
    config = LOGINS[login](secure_kafka)
    create_topic(secure_kafka, f"{hub}.events")

    secure_kafka.grant("alice", "topic", f"{hub}.*", "WRITE")
    assert write(config, f"{hub}.events", "allowed") is None

    secure_kafka.revoke("alice")
    assert write(config, f"{hub}.events", "denied").code() == KafkaError.TOPIC_AUTHORIZATION_FAILED


def test_wrong_host_listener_fails_only_the_host_name_check(secure_kafka):
    config = secure_kafka.tls_config()
    assert can_connect(config, timeout=30)

    config["bootstrap.servers"] = secure_kafka.wrong_host_bootstrap
    assert not can_connect(config, timeout=1)
    assert can_connect(config | {"ssl.endpoint.identification.algorithm": "none"}, timeout=30)


def test_mutual_tls_needs_a_certificate(secure_kafka):
    config = secure_kafka.tls_config() | {"bootstrap.servers": secure_kafka.mutual_tls_bootstrap}
    assert not can_connect(config, timeout=1)
