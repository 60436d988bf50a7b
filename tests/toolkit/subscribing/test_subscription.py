import gc
import itertools
import threading
import time
from contextlib import ExitStack, closing
from pathlib import Path

import pytest
from prometheus_client import REGISTRY

import fleetwire
from fleetwire_consumers.toolkit.stream import discovery
from fleetwire_consumers.toolkit.subscribing import subscription
from tests.servers.kafka import KafkaServer
from tests.servers.ports import reserve_port
from tests.servers.waiting import eventually
from tests.support import cluster_event
from tests.toolkit.feed import Feed, names, python, transact

HANGS_ON_ONE = """
import sys, time, fleetwire
kafka, prefix, group, hang_on = sys.argv[1:]
quick = {"session.timeout.ms": "1500", "heartbeat.interval.ms": "300"}
for event in fleetwire.subscribe(kafka, events_prefix=prefix, group=group, kafka_config=quick):
    print(event.cluster, flush=True)
    time.sleep(600 if event.cluster == hang_on else 0.15)
"""


def test_typed_events_come_from_every_hub_and_can_be_filtered(feed):
    sent = [cluster_event("eu", "a", cloud="AWS"), cluster_event("us", "b", "Detached")]
    for event in sent:
        feed.add_hub(event.hub, [event], partitions=3)
    assert sorted(feed.subscribe(once=True), key=lambda event: event.hub) == sent
    assert feed.read(hubs="us") == feed.read(reasons=["detached"]) == ["b"]
    assert feed.read(hubs="eu", reasons="Detached") == []
    assert feed.read(from_beginning=False) == []


def test_once_ends_with_no_hub_at_all(feed):
    assert feed.read() == feed.read(group=feed.group) == []


def test_once_ends_though_a_writer_never_pauses(feed):
    feed.add_hub("eu", names("old", 3))
    seen = []
    for event in feed.subscribe(once=True):
        seen.append(event.cluster)
        feed.write("eu", ["new"])
    assert seen[:3] == names("old", 3)


def test_the_event_in_hand_comes_again_after_a_break_or_an_exception(feed):
    feed.add_hub("eu", "abcde")
    for event in feed.subscribe(group=feed.group):
        if event.cluster == "b":
            break
    assert feed.committed() == [1]

    with pytest.raises(ZeroDivisionError):
        [1 / (event.cluster != "d") for event in feed.subscribe(group=feed.group)]
    gc.collect()  # the traceback held the generator
    assert feed.read(group=feed.group) == ["d", "e"]
    assert feed.read(group=feed.group) == []


@pytest.mark.parametrize("pause", [0, 1.1])  # the flush ends a batch, or comes in the midst of one
def test_nothing_is_committed_past_a_flush_that_failed(feed, pause):
    feed.add_hub("eu", "abcdef")
    put_by, stored = [], []

    def flush():
        taken, put_by[:] = put_by[:], []
        if "b" in taken:
            raise OSError("disk full")
        stored.extend(taken)

    def run():
        for event in feed.subscribe(group=feed.group, once=True, before_commit=flush):
            put_by.append(event.cluster)
            time.sleep(pause if event.cluster == "b" else 0)

    with pytest.raises(OSError, match="disk full"):
        run()
    assert stored + feed.read(group=feed.group) == list("abcdef")


def test_a_flush_that_would_never_be_awaited_is_refused(feed):
    async def flush():
        pass

    with pytest.raises(fleetwire.Failure, match="not awaited"):
        feed.read(before_commit=flush)


def test_a_loop_that_is_stuck_on_an_event_shows_in_the_metrics(feed, monkeypatch, caplog):
    monkeypatch.setattr(discovery, "DISCOVERY_SECONDS", 0.2)
    monkeypatch.setattr(subscription, "_PATIENCE_SECONDS", 0.2, raising=False)
    feed.add_hub("eu", "a")
    partition = {"consumer": "subscribe", "topic": f"{feed.prefix}eu", "partition": "0"}
    sample = REGISTRY.get_sample_value
    with closing(feed.subscribe()) as events:
        next(events)
        feed.write("eu", "bc")
        eventually(lambda: sample("fleetwire_consumer_lag_records", partition) == 3, timeout=20)
        eventually(lambda: sample("fleetwire_loop_stalled_seconds", {"loop": "the subscriber"}))
        eventually(lambda: "the subscriber has been stuck" in caplog.text)


def test_c3_a_kill_leaves_the_commit_at_or_before_the_event_in_work(feed):
    feed.add_hub("eu", names("c", 12))
    with python("-c", HANGS_ON_ONE, feed.kafka.bootstrap, feed.prefix, feed.group, "c-10") as user:
        positions = []
        for expected in names("c", 11):
            assert user.stdout.readline() == f"{expected}\n"
            positions += feed.committed()
    assert positions == sorted(positions)
    [committed] = feed.committed()
    assert 0 < committed <= 10
    assert feed.read(group=feed.group) == names("c", 12)[committed:]


def test_c2_offset_gaps_are_passed_and_aborted_events_unseen(feed):
    feed.add_hub("eu")
    transact(feed, "eu", ("ab", "commit"), ("x", "abort"), ("c", "commit"), ("y", "abort"))
    with feed.reading(group=feed.group) as seen:
        eventually(lambda: seen and feed.committed() == [9])
    assert seen == ["a", "b", "c"]


def test_c1_a_new_hub_is_found_and_read_from_its_start(feed):
    with ExitStack() as stack:
        before = threading.active_count()
        readers = [
            stack.enter_context(feed.reading(group=group, from_beginning=from_beginning))
            for group, from_beginning in [(None, True), (None, False), (feed.group, False)]
        ]
        eventually(lambda: threading.active_count() >= before + 6)  # each has had its first look
        feed.add_hub("eu", names("eu", 5))
        eventually(lambda: readers == [names("eu", 5)] * 3, timeout=15)
        feed.add_hub("us", ["us"])
        eventually(lambda: readers == [[*names("eu", 5), "us"]] * 3, timeout=15)


def test_a_group_that_began_at_the_end_misses_nothing_afterwards(feed):
    feed.add_hub("eu", ["old"])
    options = {"group": feed.group, "from_beginning": False}
    assert feed.read(**options) == []
    feed.write("eu", ["while-stopped"])
    feed.add_hub("us", ["new-hub"])
    assert sorted(feed.read(**options)) == ["new-hub", "while-stopped"]


def test_members_share_the_events_and_a_slow_one_lets_go(feed):
    feed.add_hub("eu", partitions=2)
    for partition in (0, 1):
        feed.write("eu", names(f"p{partition}", 1000), partition=partition)
    hurry, count = threading.Event(), itertools.count()

    def quick_at_first(_event):
        hurry.wait(0.2 if next(count) > 300 else 0)

    with feed.reading(quick_at_first, group=feed.group) as slow:
        eventually(lambda: len(slow) > 300)
        with feed.reading(group=feed.group) as quick:
            eventually(lambda: quick)  # the slow one's batch alone would take 40 s
        hurry.set()
        eventually(lambda: len(slow) + len(quick) >= 2000)
    assert sorted(slow + quick) == sorted(names("p0", 1000) + names("p1", 1000))


def test_an_event_that_outlasts_the_groups_patience_is_not_repeated_for_ever(feed):
    feed.add_hub("eu", ["slow", "next"])
    config = {"session.timeout.ms": 600, "max.poll.interval.ms": 700, "heartbeat.interval.ms": 100}

    def work(event):
        time.sleep(2 if event.cluster == "slow" else 0)

    with feed.reading(work, group=feed.group, kafka_config=config) as seen:
        eventually(lambda: seen and feed.committed() == [2])
    assert seen == ["slow", "next"]


@pytest.mark.parametrize("count", [20, 600])
def test_c6_a_topic_made_again_while_stopped_is_read_whole(feed, count, caplog):
    feed.add_hub("eu", names("old", 500))
    assert len(feed.read(group=feed.group)) == 500
    [saved] = feed.offsets()
    feed.delete_hub("eu")
    feed.add_hub("eu", names("new", count))
    assert feed.read(group=feed.group) == names("new", count)

    feed.restore(
        saved
    )  # Kafka drops a topic's offsets with it, but a move to a new cluster may not
    assert feed.read(group=feed.group) == names("new", count)
    assert "the topic was replaced" in caplog.text


def test_c6_a_topic_made_again_while_running_is_read_whole(feed, caplog):
    counts = {"eu": 20, "us": 600}
    for hub in counts:
        feed.add_hub(hub, names("old", 500))
    with feed.reading() as alone, feed.reading(group=feed.group) as member:
        eventually(lambda: len(alone) == len(member) == 1000)
        for hub, count in counts.items():
            feed.delete_hub(hub)
            feed.add_hub(hub, names(hub, count))
        new = {*names("eu", 20), *names("us", 600)}
        eventually(lambda: new <= set(alone) and new <= set(member))
    assert "the topic was replaced" in caplog.text


@pytest.mark.slow
def test_an_outage_is_waited_out(caplog):
    with KafkaServer(proxied=True) as kafka:
        feed = Feed(kafka, "gh-status.")
        feed.add_hub("eu", ["before"])
        options = {"kafka": kafka.proxied_bootstrap}
        with feed.reading(**options) as alone, feed.reading(group="g", **options) as member:
            eventually(lambda: alone and member)
            kafka.proxy.cut()
            feed.write("eu", ["during"])
            feed.add_hub("us", ["new-hub"])
            eventually(lambda: "waiting for Kafka" in caplog.text)
            kafka.proxy.heal()
            expected = ["before", "during", "new-hub"]
            eventually(lambda: sorted(alone) == sorted(member) == expected, timeout=60)


def test_an_unreachable_broker_is_a_failure_that_names_it():
    with ExitStack() as stack:
        address = f"127.0.0.1:{reserve_port(until=stack)}"
        with pytest.raises(fleetwire.Failure, match=f"Kafka at {address}: .*refused"):
            next(fleetwire.subscribe(address))


def test_a_name_that_no_hub_can_have_is_refused(feed):
    with pytest.raises(fleetwire.Failure, match="'EU' cannot be a hub's name"):
        feed.read(hubs="EU")


@pytest.mark.skipif(not Path("/proc/self/task").is_dir(), reason="counts threads as Linux does")
def test_no_thread_or_socket_outlives_the_loop(feed):
    def held():
        return {each for kind in ("task", "fd") for each in Path("/proc/self", kind).iterdir()}

    feed.add_hub("eu", "ab")
    gc.collect()
    gc.disable()  # a client in a cycle would otherwise be saved by chance
    try:
        before = len(held())
        feed.read(group=feed.group)
        with closing(feed.subscribe()) as events:
            next(events)
        with pytest.raises(fleetwire.Failure, match=r"session\.timeout\.ms"):
            feed.read(kafka_config={"session.timeout.ms": 900_000})
        eventually(lambda: len(held()) <= before, timeout=10)
    finally:
        gc.enable()
