"""The shared servers do what the other tests rely on."""

import psycopg
import pytest
from confluent_kafka import Producer

from tests.servers.kube_client import ApiError, KubeClient
from tests.servers.topics import create_topic, read_values, write
from tests.servers.waiting import eventually

POLICY = {
    "apiVersion": "policy.open-cluster-management.io/v1",
    "kind": "Policy",
    "metadata": {"name": "audit", "namespace": "policies", "finalizers": ["example.com/hold"]},
    "spec": {"disabled": False, "policy-templates": []},
    "status": {"compliant": "Pending"},
}


def test_aborted_transaction_is_hidden_from_read_committed(kafka, hub):
    create_topic(kafka, hub)
    producer = Producer({"bootstrap.servers": kafka.bootstrap, "transactional.id": hub})
    producer.init_transactions(30)
    for value, end in [("lost", producer.abort_transaction), ("kept", producer.commit_transaction)]:
        producer.begin_transaction()
        producer.produce(hub, value)
        producer.flush(30)
        end(30)

    assert eventually(lambda: read_values(kafka, hub)) == [b"kept"]
    assert read_values(kafka, hub, "read_uncommitted") == [b"lost", b"kept"]


def test_compaction_and_tombstone_expiry_take_seconds(kafka, hub):
    eager = {"segment.ms": 100, "min.cleanable.dirty.ratio": 0, "delete.retention.ms": 100}
    create_topic(kafka, hub, {"cleanup.policy": "compact"} | eager)
    config = {"bootstrap.servers": kafka.bootstrap}
    write(config, hub, "deleted", key="a")
    write(config, hub, None, key="a")

    def only_the_filler_is_left():
        write(config, hub, "filler", key="b")  # only a write rolls the active segment
        assert set(read_values(kafka, hub)) == {b"filler"}

    eventually(only_the_filler_is_left)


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
