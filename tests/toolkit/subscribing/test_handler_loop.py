"""Handlers on a real broker: what is committed, and what becomes a dead letter."""

import asyncio
import json

import pytest
from confluent_kafka.admin import NewTopic

from fleetwire import Failure, Handlers, NeverValid, RetryLater
from fleetwire_schemas.cloudevent import Message, encode_event
from tests.servers.waiting import eventually
from tests.support import cluster_event, in_thread, read_topic
from tests.toolkit.feed import names


@pytest.fixture
def handlers():
    return Handlers()


@pytest.fixture
def options(feed):
    return {"kafka": feed.kafka.bootstrap, "events_prefix": feed.prefix, "group": feed.group}


def refuse(_event):
    raise NeverValid("no such site")


def test_what_can_never_be_valid_goes_to_the_dead_letter_topic(feed, handlers, options, hub):
    later = encode_event(cluster_event("eu"))
    later.headers.append(("ce_type", b"io.example.later"))
    feed.add_hub("eu", ["a", Message(b"key", b"junk", [("trace", b"1")]), "b", later])
    seen = []
    handlers.on(where=lambda event: event.cluster == "a")(refuse)
    handlers.on()(lambda event: seen.append(event.cluster))
    handlers.run(**options, once=True, dead_letters=f"dead-{hub}")
    assert (seen, feed.committed()) == (["a", "b"], [4])
    refused, junk, unknown = read_topic(feed.kafka.bootstrap, f"dead-{hub}")
    assert json.loads(refused.value())["clusterName"] == "a"
    assert dict(refused.headers())["fleetwire_reason"] == b"no such site"
    assert (junk.key(), junk.value(), junk.headers()[0]) == (b"key", b"junk", ("trace", b"1"))
    assert dict(junk.headers())["fleetwire_origin"].decode() == f"{feed.prefix}eu:0:1"
    assert unknown.value() == later.value
    assert b"io.example.later" in dict(unknown.headers())["fleetwire_reason"]


def test_nothing_is_committed_past_a_dead_letter_that_was_not_written(feed, handlers, options, hub):
    feed.add_hub("eu", ["a", "b"])
    admin, tiny = (
        feed.kafka.admin(),
        NewTopic(f"dead-{hub}", 1, config={"max.message.bytes": "100"}),
    )
    admin.create_topics([tiny])[tiny.topic].result()
    handlers.on(where=lambda event: event.cluster == "b")(refuse)
    with pytest.raises(Failure, match="cannot write to the dead-letter topic"):
        handlers.run(**options, once=True, dead_letters=tiny.topic)
    assert feed.committed() == [1]
    with pytest.raises(Failure, match="read as a hub's topic"):
        handlers.run(**options, once=True, dead_letters=f"{feed.prefix}dead")


def test_a_batch_that_fails_comes_again(feed, handlers, options):
    clusters, stored, broken = names("edge", 40), [], {"edge-20"}
    feed.add_hub("eu", clusters)

    @handlers.on_batch(size=5)
    def store(events):
        batch = [event.cluster for event in events]
        if broken.intersection(batch):
            raise OSError("disk full")
        stored.append(batch)

    with pytest.raises(OSError, match="disk full"):
        handlers.run(**options, once=True)
    assert 0 < feed.committed()[0] <= sum(map(len, stored))
    broken.clear()
    handlers.run(**options, once=True)
    assert list(dict.fromkeys(each for batch in stored for each in batch)) == clusters
    assert max(map(len, stored)) == 5
    assert feed.committed() == [40]


@pytest.mark.parametrize("decorator", [Handlers.on, Handlers.on_batch])
def test_a_stop_during_retries_leaves_the_event_for_the_next_run(
    feed, handlers, options, decorator
):
    feed.add_hub("eu", ["a"])
    tries = []

    @decorator(handlers)
    def busy(_):
        tries.append(1)
        raise RetryLater(seconds=0.01 if len(tries) < 3 else 3600)

    with in_thread(lambda stop: handlers.run(**options, stop=stop)):
        eventually(lambda: len(tries) == 3)
    assert feed.read(group=feed.group) == ["a"]


def test_cancelling_lets_the_event_in_hand_finish(feed, handlers, options):
    feed.add_hub("eu", ["a", "b"])

    async def main():
        began, go_on = asyncio.Event(), asyncio.Event()

        @handlers.on()
        async def slow(_event):
            began.set()
            await go_on.wait()

        running = asyncio.create_task(handlers.run_async(**options))
        await asyncio.wait_for(began.wait(), 60)
        running.cancel()
        await asyncio.sleep(0)
        go_on.set()
        with pytest.raises(asyncio.CancelledError):
            await running

    asyncio.run(main())
    assert feed.committed() == [1]
