"""On three brokers, a partition with no leader holds up only its own hub."""

import threading
from contextlib import ExitStack
from datetime import timedelta

import pytest
from confluent_kafka import Producer

from fleetwire_consumers.toolkit import stream
from fleetwire_consumers.toolkit.stream import discovery
from fleetwire_runtime.errors import Unavailable
from tests.globalhub.fleet import Fleet, Ledger, cluster, execute, fields, prepare
from tests.servers.kafka import KafkaCluster
from tests.servers.topics import create_topic
from tests.servers.waiting import eventually
from tests.support import cluster_event, in_thread
from tests.toolkit.feed import Feed

BROKER_OF = {"cut-off": 3, "sound": 1, "dying": 2}


@pytest.mark.slow
def test_the_other_hubs_are_read_and_judged(postgres_url, sqlite, monkeypatch, caplog):
    monkeypatch.setattr(discovery, "DISCOVERY_SECONDS", 0.3)
    monkeypatch.setattr(discovery, "UNREADABLE_SECONDS", 1, raising=False)
    monkeypatch.setattr(stream, "REQUEST_SECONDS", 2)
    with ExitStack() as stack:
        kafka = stack.enter_context(KafkaCluster())
        fleet, ledgers = Fleet(kafka), {name: Ledger(name) for name in BROKER_OF}
        topics, feed = fleet.topics, Feed(kafka, fleet.topics.events_prefix)
        for name, broker in BROKER_OF.items():
            create_topic(kafka, topics.state(name), on=[[broker]])
            create_topic(kafka, topics.events(name), on=[[broker]])
        create_topic(kafka, fleet.alerts_topic, on=[[1]])
        fleet.send(topics.events("cut-off"), [cluster_event("cut-off", "old")])
        alive = set(BROKER_OF)

        def beat(stop):
            quick = {"message.timeout.ms": 1000, "topic.metadata.refresh.interval.ms": 300}
            producer = Producer({"bootstrap.servers": kafka.bootstrap, "log_level": 0, **quick})
            while not stop.wait(0.2):
                for name in alive.copy():
                    it = ledgers[name].heartbeat()
                    producer.produce(topics.state(name), it.value, it.key, headers=it.headers)
                producer.poll(0)

        def alerts(database=postgres_url):
            return set(fields(database, "alerts", "hub", "name"))

        def unreadable():
            return execute(postgres_url, "SELECT name, unreadable FROM hubs WHERE unreadable > ''")

        serve = fleet.global_hub(prepare(postgres_url), stale_after=timedelta(seconds=8))
        stack.enter_context(in_thread(beat))
        stack.enter_context(in_thread(serve.run))
        eventually(lambda: len(fields(postgres_url, "hubs", "name")) == 3)

        with kafka.leaderless(topics.state("cut-off")):
            alive.remove("dying")
            fleet.send(topics.state("sound"), ledgers["sound"].batch(cluster("a", "Unavailable")))
            seen = stack.enter_context(feed.reading(group=feed.group, from_beginning=False))
            with pytest.raises(Unavailable, match=r"partition 0 of \S+cut-off has no leader"):
                fleet.global_hub(sqlite).run_once(threading.Event())
            assert alerts(sqlite) == {("sound", "ClusterUnavailable")}

            expected = {("sound", "ClusterUnavailable"), ("dying", "HubStale")}
            eventually(lambda: alerts() == expected, timeout=60)
            why = f"partition 0 of {topics.state('cut-off')} has no leader"
            assert unreadable() == [("cut-off", why)]
            assert why in caplog.text
            assert serve.problems() == []
            eventually(lambda: feed.committed())
            feed.write("sound", ["meanwhile"])
            eventually(lambda: seen == ["meanwhile"])

        feed.write("cut-off", ["new"])
        eventually(lambda: len(seen) > 1 and not unreadable())
        assert seen == ["meanwhile", "new"]
        assert alerts() == expected
