from concurrent.futures import ThreadPoolExecutor

import pytest

from fleetwire_consumers.rules.actions import Rejected, RetryLater
from fleetwire_runtime.kafka import KafkaSettings
from fleetwire_schemas.cloudevent import decode_event, open_envelope
from tests.rules.actions.support import AWKWARD, firing, kafka_event, opened, run
from tests.servers.topics import create_topic
from tests.support import read_topic


@pytest.fixture
def topic(kafka, hub):
    create_topic(kafka, f"forwarded.{hub}")
    return f"forwarded.{hub}"


@pytest.mark.parametrize("mode", ["binary", "structured"])
def test_an_event_is_forwarded_under_its_cluster(kafka, topic, mode):
    event = kafka_event(message=AWKWARD)
    fired = firing(event)
    run("kafka", {"topic": topic, "mode": mode}, fired, kafka=KafkaSettings(kafka.bootstrap))
    [record] = read_topic(kafka.bootstrap, topic)
    got = decode_event(open_envelope(record.headers(), record.value()))
    assert (got.id, got.body.message, record.key()) == (event["meta"]["uuid"], AWKWARD, b"edge-1")
    assert dict(record.headers())["idempotency-key"].decode() == fired.idempotency_key


def test_threads_share_a_producer_for_another_cluster(kafka, topic, dead_address):
    own = KafkaSettings(dead_address, properties={"security.protocol": "SSL"})
    with opened("kafka", kafka=own) as action, ThreadPoolExecutor(8) as pool:
        place = {"topic": topic, "bootstrap": kafka.bootstrap, "headers": {"team": "net"}}
        calls = [action.Arguments(**place, key=n, body={"n": n}) for n in range(20)]
        list(pool.map(lambda arguments: action.run(arguments, firing()), calls))
    records = read_topic(kafka.bootstrap, topic)
    assert {r.key(): r.value() for r in records} == {b"%d" % n: b'{"n":%d}' % n for n in range(20)}
    assert ("team", b"net") in records[0].headers()


def test_faults(kafka, topic, dead_address):
    with pytest.raises(Rejected, match="needs --kafka"):
        run("kafka", {"topic": topic})
    with pytest.raises(Rejected, match=r"nowhere\.properties"):
        run("kafka", {"topic": topic, "config_file": "nowhere.properties"})
    with pytest.raises(Rejected, match="too large"):
        run("kafka", {"topic": topic, "bootstrap": kafka.bootstrap, "body": "x" * 2_000_000})
    with pytest.raises(RetryLater, match=f"cannot use Kafka at {dead_address}"):
        run("kafka", {"topic": topic, "bootstrap": dead_address}, firing(time_limit=0.3))
    with pytest.raises(RetryLater, match="Unknown topic"):
        run("kafka", {"topic": f"{topic}.missing", "bootstrap": kafka.bootstrap})
