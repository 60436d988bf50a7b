"""An endpoint that hangs holds up only its own calls."""

import threading

import pytest

from fleetwire_consumers.rules.actions import Outcome, Repeat
from tests.rules.queue.test_queue import queued, rounds
from tests.rules.support import IMPORTED, Target, rule
from tests.servers.waiting import eventually
from tests.support import cluster_event

BY_CLUSTER = "http://127.0.0.1:{{ {'a': 7, 'b': 7, 'c': 9}[event.body.clusterName] }}/"  # not run


@pytest.mark.parametrize(("strategy", "at_once"), [("sequential", 1), ("parallel", 20)])
def test_a_page_gets_past_forty_calls_that_hang(bench, target, strategy, at_once):
    recovered = threading.Event()
    target.answer = lambda _: recovered.wait(120) and 200
    with Target() as pager:
        bench.write(
            rule(IMPORTED, target.action(timeout=120)),
            rule('event.body.reason == "Unavailable"', pager.action(), "page"),
        )
        bench.send(*(cluster_event(bench.hub, f"edge-{number}") for number in range(40)))
        with bench.running(execution_strategy=strategy):
            try:
                eventually(lambda: len(target.requests) >= at_once)
                bench.send(
                    *(cluster_event(bench.hub, c, "Unavailable") for c in ("edge-0", "core"))
                )
                eventually(lambda: pager.requests, timeout=20)
                assert (len(target.requests), pager.bodies()) == (at_once, ["core"])
            finally:
                recovered.set()
            eventually(lambda: len(target.requests) == 40 and pager.bodies() == ["core", "edge-0"])


@pytest.mark.parametrize(
    ("action", "expected"),
    [
        ({"webhook": {"url": BY_CLUSTER}}, ["a c", "b"]),
        ({"splunk": {"url": BY_CLUSTER, "token": "t"}}, ["ab c"]),
        ({"run_playbook": {"name": "{{ event.body.clusterName }}.yml"}}, ["a", "b", "c"]),
    ],
)
def test_sequential_is_one_call_for_each_endpoint_and_one_job(action, expected):
    backlog, _ = queued(action, "abc", "sequential")
    assert list(rounds(backlog)) == expected


def test_under_sequential_a_playbook_and_a_controllers_job_take_turns_beside_a_webhook():
    playbook = {"run_playbook": {"name": "day2.yml"}}
    job = {"run_job_template": {"name": "day 2", "organization": "Default"}}
    backlog, _ = queued([playbook, {"webhook": {"url": BY_CLUSTER}}, job], "ab", "sequential")
    assert list(rounds(backlog)) == ["a", "a b", "a b", "b"]


def test_a_repeat_that_hangs_holds_up_no_call_to_another_endpoint():
    backlog, _ = queued({"webhook": {"url": BY_CLUSTER}}, "ac")
    (first,) = backlog.take(0)
    backlog.succeed(first, Outcome(repeat=Repeat("alert", every=10)), 0)

    assert {(job.cluster, job.repeats) for _ in range(2) for job in backlog.take(10)} == {
        ("a", True),
        ("c", False),
    }
