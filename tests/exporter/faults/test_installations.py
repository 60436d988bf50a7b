"""Two installations on one Kafka, with one hub name and prefixes of their own."""

from copy import copy

import pytest
from confluent_kafka import KafkaException, Producer
from msgspec.structs import replace

from fleetwire_schemas.ledger import encode_state
from fleetwire_schemas.topics import Topics
from tests.servers.waiting import eventually

STAGING = Topics("staging-events.", "staging-state.", "staging-tasks.")


@pytest.fixture
def staging(rig):
    other = copy(rig)
    other.events_topic, other.state_topic = STAGING.events(rig.hub), STAGING.state(rig.hub)
    return other


@pytest.mark.slow
def test_neither_fences_the_other_nor_waits_for_its_lease(rig, staging):
    [cluster] = rig.add_clusters("a")
    elect = {"leader_elect": True, "lease_namespace": "default"}
    with rig.running(**elect), staging.running(topics=STAGING, **elect):
        eventually(lambda: staging.state_topic in rig.kafka.topics(), timeout=30)
        eventually(lambda: staging.is_synced() and rig.is_synced())
        cluster.available(5).write(rig.client)
        rig.expect({"a": ["Available"]})
        staging.expect({"a": ["Available"]})


def released_exporter(staging):
    """Its producer, under the id that every installation had, after one committed heartbeat."""
    staging.once(topics=STAGING)
    heartbeat = replace(staging.heartbeats()[-1], transactional_id=None, clock_skew=None)
    config = {"bootstrap.servers": staging.kafka.bootstrap, "log_level": 0}
    producer = Producer(config | {"transactional.id": f"fleetwire.{staging.hub}"})
    producer.init_transactions(30)
    producer.begin_transaction()
    producer.produce(staging.state_topic, encode_state(heartbeat), "heartbeat")
    producer.commit_transaction(30)
    return producer


def test_an_upgrade_fences_the_earlier_release_and_aborts_what_it_left_open(rig, staging):
    rig.add_clusters("a")
    producer = released_exporter(staging)
    producer.begin_transaction()
    producer.produce(staging.state_topic, b"half a batch", "ManagedCluster/b")
    producer.flush(30)
    staging.once(topics=STAGING)
    with pytest.raises((KafkaException, SystemError)):
        producer.commit_transaction(30)
    assert staging.ledger().keys() == {"a"}
    assert staging.events() == []


def test_an_upgrade_spares_the_installation_that_has_the_old_id_by_now(rig, staging):
    [cluster] = rig.add_clusters("a")
    released_exporter(staging)
    with rig.running():
        staging.once(topics=STAGING)
        cluster.available(5).write(rig.client)
        rig.expect({"a": ["Available"]}, timeout=10)
