"""Which queued action runs when."""

import threading

import pytest

from fleetwire_consumers.rules.actions import (
    Environment,
    Failed,
    Outcome,
    Rejected,
    Repeat,
    RetryLater,
)
from fleetwire_consumers.rules.engine.engine import Engine
from fleetwire_consumers.rules.engine.memory import Item, WorkingMemory
from fleetwire_consumers.rules.queue import workers
from fleetwire_consumers.rules.queue.backlog import ActionBacklog
from fleetwire_consumers.rules.queue.job import retry_wait
from fleetwire_consumers.rules.rulebook.schema import ControlKeys
from tests.rules.support import loaded, rule
from tests.servers.waiting import eventually

NOWHERE = "http://127.0.0.1:9/"  # these actions are only queued, never run
HOOK = {"url": NOWHERE}


def queued(action, clusters, strategy="parallel"):
    rulebook = loaded(rule(True, action))
    backlog = ActionBacklog(rulebook, strategy)
    engine = Engine(rulebook, WorkingMemory(), backlog)
    for number, cluster in enumerate(clusters):
        engine.accept("fleet", Item({"body": {"clusterName": cluster}}, str(number), 0, 0))
    return backlog, engine


def rounds(backlog):
    """The clusters of the jobs that may run together, until none is left."""
    while batches := list(iter(lambda: backlog.take(0), [])):
        yield " ".join("".join(job.cluster for job in batch) for batch in batches)
        for job in (job for batch in batches for job in batch):
            backlog.succeed(job, Outcome(), 0)


@pytest.mark.parametrize(
    ("action", "strategy", "expected"),
    [
        ({"webhook": HOOK}, "sequential", ["a", "a", "B", "b"]),
        ({"webhook": HOOK}, "parallel", ["a B b", "a"]),
        ({"webhook": HOOK | {"lock": "one"}}, "parallel", ["a", "a", "B", "b"]),
        (
            {"webhook": HOOK | {"lock": "{{ event.body.clusterName | lower }}"}},
            "parallel",
            ["a B", "a b"],
        ),
        ({"splunk": HOOK | {"token": "t"}}, "sequential", ["aaBb"]),
    ],
)
def test_order_follows_the_strategy_the_cluster_and_the_lock(action, strategy, expected):
    backlog, _ = queued(action, "aaBb", strategy)
    assert list(rounds(backlog)) == expected
    assert backlog.waiting == 0


def test_a_fact_is_set_only_after_the_action_before_it():
    backlog, engine = queued([{"webhook": HOOK}, {"set_fact": {"fact": {"done": 1}}}], "a")
    assert engine.memory.size == 0
    assert [job.action for job in backlog.changed] == ["webhook", "set_fact"]


def test_a_repeat_never_overlaps_or_follows_the_call_that_cancels_it():
    backlog, _ = queued({"webhook": HOOK}, "aa")
    (first,) = backlog.take(0)
    backlog.succeed(first, Outcome(repeat=Repeat("alert", every=10)), 0)
    (second,) = backlog.take(0)
    assert backlog.take(10) == []
    backlog.fail(second, RetryLater("busy", after=5), 10)

    (again,) = backlog.take(10)
    assert (again.repeats, again.idempotency_key) == (True, first.idempotency_key)
    assert backlog.take(15) == []
    backlog.fail(again, Rejected("no"), 15)
    assert backlog.take(15) == [second]
    backlog.succeed(second, Outcome(cancel=["alert"]), 15)

    assert backlog.take(1000) == []
    assert backlog.schedule.lanes == {}


def test_a_repeat_whose_rule_was_edited_can_be_cancelled_under_its_new_key():
    backlog, _ = queued({"webhook": HOOK}, "aa")
    (first,) = backlog.take(0)
    backlog.succeed(first, Outcome(repeat=Repeat("old", every=10)), 0)
    (second,) = backlog.take(0)
    backlog.fail(second, RetryLater("busy", after=15), 0)

    (again,) = backlog.take(10)
    backlog.succeed(again, Outcome(repeat=Repeat("new", every=10)), 10)
    assert backlog.take(15) == [second]
    backlog.succeed(second, Outcome(cancel=["new"]), 15)

    assert backlog.take(1000) == []


@pytest.mark.parametrize(
    ("error", "controls", "attempts"),
    [
        (RetryLater(""), {}, 13),
        (RetryLater(""), {"retries": 0}, 1),
        (Failed(""), {}, 1),
        (Failed(""), {"retry": True}, 2),
        (Failed(""), {"retries": 3}, 4),
        (Rejected(""), {"retries": 3}, 1),
    ],
)
def test_how_often_an_action_is_tried(error, controls, attempts):
    waits = [retry_wait(error, failures, ControlKeys(**controls)) for failures in range(1, 20)]
    assert waits.index(None) + 1 == attempts


def test_waits_grow_to_a_limit_unless_the_rule_or_the_target_names_one():
    waits = [retry_wait(RetryLater(""), failures, ControlKeys()) for failures in range(1, 13)]
    assert waits[:10] == sorted(waits[:10])
    assert waits[0] <= 0.5 < 200 < waits[-1] <= 300
    assert retry_wait(RetryLater(""), 5, ControlKeys(delay="2 minutes")) == 120
    assert retry_wait(RetryLater("", after=42), 1, ControlKeys()) == 42


@pytest.mark.parametrize(("hangs", "expected"), [(True, RetryLater), (False, Rejected)])
def test_an_action_that_hangs_or_raises_frees_its_worker(monkeypatch, hangs, expected):
    backlog, engine = queued({"webhook": HOOK | {"timeout": 0.01}}, "a")
    jobs, release = backlog.take(0), threading.Event()
    run = (lambda *_: release.wait(60)) if hangs else (lambda *_: {}["fault"])
    monkeypatch.setattr(jobs[0].step.outside, "run", run)
    monkeypatch.setattr(workers, "OVERRUN_SECONDS", 0 if hangs else 60)
    pool = workers.Workers(Environment())

    pool.start(jobs, engine.rulebook)

    (call,) = eventually(pool.ended)
    assert type(call.results[0]) is expected
    release.set()
