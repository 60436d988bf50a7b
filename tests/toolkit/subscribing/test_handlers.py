"""Handlers with no broker, through `fleetwire.testing`."""

import asyncio

import pytest

from fleetwire import ClusterEvent, Failure, Handlers, NeverValid, PolicyEvent, RetryLater
from fleetwire.testing import cluster_event, feed, feed_async, policy_event

EVENTS = [
    cluster_event("Imported", cluster="a", labels={"env": "prod"}),
    cluster_event("Detached", cluster="b", hub="us"),
    policy_event("NonCompliant", cluster="c", cluster_labels={"env": "prod"}),
    policy_event("Compliant", cluster="d"),
]


@pytest.mark.parametrize(
    ("kinds", "filters", "expected"),
    [
        ([], {}, "abcd"),
        (["imported", "NonCompliant"], {}, "ac"),
        ([PolicyEvent], {}, "cd"),
        ([ClusterEvent, "NonCompliant", "Detached"], {}, "b"),
        ([], {"hubs": "us"}, "b"),
        ([], {"labels": "env=prod"}, "ac"),
        ([PolicyEvent], {"where": lambda event: event.cluster > "c"}, "d"),
    ],
)
def test_a_handler_gets_what_it_asks_for(kinds, filters, expected):
    handlers, singly, together = Handlers(), [], []
    handlers.on(*kinds, **filters)(singly.append)
    handlers.on_batch(*kinds, **filters)(together.extend)
    feed(handlers, *EVENTS)
    assert "".join(event.cluster for event in singly) == expected
    assert together == singly


def test_a_retry_repeats_only_the_handler_that_asked_and_keeps_the_order():
    handlers, calls = Handlers(), []
    handlers.on()(lambda event: calls.append(event.cluster))

    @handlers.on()
    async def flaky(event):
        calls.append(event.cluster.upper())
        if calls.count("A") == 1:
            raise RetryLater("busy", seconds=3600)

    outcome = feed(handlers, *EVENTS[:2])
    assert "".join(calls) == "aAAbB"
    assert [(str(each), each.seconds) for each in outcome.retries] == [("busy", 3600)]


def test_a_handler_that_never_recovers_fails_the_test():
    handlers = Handlers()

    @handlers.on()
    def down(_event):
        raise RetryLater("down")

    with pytest.raises(RetryLater, match="down"):
        feed(handlers, *EVENTS)


def test_only_the_event_at_fault_leaves_a_batch():
    handlers, stored = Handlers(), []

    @handlers.on_batch(size=3)
    def store(events):
        if EVENTS[1] in events:
            raise NeverValid("too long")
        stored.extend(events)

    assert feed(handlers, *EVENTS).dead_letters == [(EVENTS[1], "too long")]
    assert stored == [EVENTS[0], *EVENTS[2:]]


def test_async_handlers_run_in_the_tests_own_loop():
    handlers, loops = Handlers(), []

    @handlers.on("Imported")
    async def note(_event):
        loops.append(asyncio.get_running_loop())

    async def main():
        await feed_async(handlers, *EVENTS)
        assert loops == [asyncio.get_running_loop()]

    asyncio.run(main())


def test_mistakes_are_named():
    handlers = Handlers()
    for mistake, words in [
        (lambda: handlers.on(print), r"@handlers.on\("),
        (lambda: handlers.on(labels="a b"), "not a label selector"),
        (lambda: handlers.on_batch(size=0), "1 at least"),
        (lambda: handlers.run(), "no handler"),
    ]:
        with pytest.raises(Failure, match=words):
            mistake()
    with pytest.raises(TypeError, match="Did you mean 'cloud'"):
        cluster_event("Imported", clowd="Amazon")
