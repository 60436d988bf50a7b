"""The shared servers do what the other tests rely on."""

import psycopg
import pytest
from confluent_kafka import Consumer, KafkaError, Producer, TopicPartition
from confluent_kafka.admin import NewTopic

from tests.servers.kube_client import ApiError, KubeClient

POLICY = {
    "apiVersion": "policy.open-cluster-management.io/v1",
    "kind": "Policy",
    "metadata": {"name": "audit", "namespace": "policies", "finalizers": ["example.com/hold"]},
    "spec": {"disabled": False, "policy-templates": []},
    "status": {"compliant": "Pending"},
}


def create_topic(kafka, name, config=None):
    admin = kafka.admin()
    admin.create_topics([NewTopic(name, 1, config=config or {})])[name].result()


def read_values(kafka, topic, isolation="read_committed"):
    consumer = Consumer(
        {
            "bootstrap.servers": kafka.bootstrap,
            "group.id": topic,
            "isolation.level": isolation,
            "auto.offset.reset": "earliest",
            "enable.auto.commit": False,
            "enable.partition.eof": True,
            "fetch.wait.max.ms": 10,
        }
    )
    consumer.assign([TopicPartition(topic, 0, 0)])
    values = []
    while not (record := consumer.poll(30)).error():
        values.append(record.value())
    consumer.close()
    assert record.error().code() == KafkaError._PARTITION_EOF
    return values


def test_aborted_transaction_is_hidden_from_read_committed(kafka, hub):
    create_topic(kafka, hub)
    producer = Producer({"bootstrap.servers": kafka.bootstrap, "transactional.id": hub})
    producer.init_transactions(30)
    for value, end in [("lost", producer.abort_transaction), ("kept", producer.commit_transaction)]:
        producer.begin_transaction()
        producer.produce(hub, value)
        producer.flush(30)
        end(30)

    assert read_values(kafka, hub, "read_uncommitted") == [b"lost", b"kept"]
    assert read_values(kafka, hub) == [b"kept"]


def test_deleting_topics_leaves_none(clean_kafka, hub):
    create_topic(clean_kafka, hub)
    clean_kafka.delete_topics()
    assert clean_kafka.topics() == set()


def test_new_database_is_empty(postgres_url):
    with psycopg.connect(postgres_url) as connection:
        connection.execute("SET timezone = 'Europe/Prague'")
        assert connection.execute("SELECT * FROM pg_stat_user_tables").fetchall() == []


def test_objects_are_written_and_cleared(hub_api_each_crds):
    client = hub_api_each_crds.client
    assert client.create(POLICY)["status"] == {"compliant": "Pending"}

    client.patch("Policy", "audit", {"spec": {"disabled": True}}, "policies")
    client.patch_status("Policy", "audit", {"compliant": "Compliant"}, "policies")
    client.delete("Policy", "audit", "policies")
    held = client.get("Policy", "audit", "policies")
    assert (held["spec"]["disabled"], held["status"]) == (True, {"compliant": "Compliant"})

    client.clear()
    assert client.list("Policy") == []


def test_crd_is_removed_and_installed_again(hub_api):
    hub_api.client.create(POLICY)
    hub_api.client.remove_crd("Policy")
    with pytest.raises(ApiError, match="404"):
        hub_api.client.list("Policy")

    hub_api.client.install_crds()
    assert hub_api.client.list("Policy") == []


def test_service_account_has_exactly_its_current_rules(hub_api, hub, tmp_path):
    rule = {"apiGroups": [""], "resources": ["namespaces"], "verbs": ["get"]}
    token = hub_api.service_account(hub, [rule])
    client = KubeClient(hub_api.kubeconfig(tmp_path / "kubeconfig", token=token))
    assert client.get("Namespace", "kube-system")

    hub_api.set_rules(hub, [])
    with pytest.raises(ApiError, match="forbidden"):
        client.get("Namespace", "kube-system")
