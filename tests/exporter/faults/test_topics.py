"""The topics that the exporter creates, and the settings that it refuses."""

import pytest
from confluent_kafka.admin import ConfigResource

from fleetwire_runtime.errors import Failure
from tests.support import fleetwire, read_topic


def described(rig, topic):
    admin, resource = rig.kafka.admin(), ConfigResource("topic", topic)
    config = admin.describe_configs([resource])[resource].result()
    partitions = len(admin.list_topics(topic, timeout=30).topics[topic].partitions)
    return partitions, config["cleanup.policy"].value, config["retention.ms"].value


def test_missing_topics_are_created(rig):
    rig.once()
    assert described(rig, rig.events_topic) == (3, "delete", str(30 * 86_400_000))
    assert described(rig, rig.state_topic)[:2] == (1, "compact")


def test_flags_name_the_topics_and_do_without_transactions(rig):
    flags = ["--events-prefix", "e.", "--state-prefix", "s.", "--partitions", 1]
    rig.add_clusters("a")
    fleetwire(*rig.command("--once", "--no-transactions", "--backfill", "5000d", *flags))
    assert {each for each in rig.kafka.topics() if rig.hub in each} == {
        f"e.{rig.hub}",
        f"s.{rig.hub}",
    }
    assert described(rig, f"e.{rig.hub}")[0] == 1
    assert [each.key() for each in read_topic(rig.kafka.bootstrap, f"e.{rig.hub}")] == [b"a"]
    offsets = [each.offset() for each in read_topic(rig.kafka.bootstrap, f"s.{rig.hub}")]
    assert offsets == list(range(len(offsets)))  # no transaction's marker lies between


@pytest.mark.parametrize(
    ("which", "settings", "named"),
    [
        ("events", {"cleanup_policy": "compact"}, "cleanup.policy=compact,"),
        ("events", {"cleanup_policy": "compact,delete"}, "cleanup.policy=compact,delete"),
        ("events", {"retention_ms": 60_000}, "retention.ms=60000"),
        ("events", {"max_message_bytes": 1000}, "max.message.bytes=1000"),
        ("state", {"cleanup_policy": "delete"}, "cleanup.policy=delete"),
        ("state", {"cleanup_policy": "compact,delete"}, "cleanup.policy=compact,delete"),
        ("state", {"cleanup_policy": "compact", "partitions": 2}, "2 partitions"),
        ("state", {"cleanup_policy": "compact", "max_message_bytes": 99}, "max.message.bytes=99"),
    ],
)
def test_a_setting_that_would_lose_data_is_refused_by_name(rig, which, settings, named):
    topic = getattr(rig, f"{which}_topic")
    rig.create_topic(topic, **settings)
    with pytest.raises(Failure, match=f"{topic} has {named}"):
        rig.once()
    assert rig.state_records() == []


def test_a_short_retention_is_warned_of(rig, caplog):
    rig.create_topic(rig.events_topic, retention_bytes=1 << 30)
    rig.once()
    assert any("events may expire early" in each for each in caplog.messages)
