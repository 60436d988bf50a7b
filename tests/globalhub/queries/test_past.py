"""Compliance as of any time: in any order of arrival, from a baseline, and after pruning."""

from collections import Counter
from datetime import UTC, datetime, timedelta
from random import Random

import pytest

from fleetwire_consumers.globalhub import decisions
from fleetwire_consumers.globalhub.jobs import retention
from fleetwire_consumers.globalhub.jobs.scheduler import Scheduler
from fleetwire_consumers.globalhub.queries import trends
from fleetwire_consumers.globalhub.settings import JobSettings
from fleetwire_runtime.errors import UsageError
from fleetwire_runtime.selectors import Selector
from tests.globalhub.fleet import cluster, execute, gone, installer, policy_event, replica
from tests.support import cluster_event

START = datetime(2026, 3, 1, tzinfo=UTC)
STEP = timedelta(minutes=25)
WORDS = ("Compliant", "NonCompliant", "Pending", "Removed")


def change(cluster, step, word, previous=None):
    verdict = "Unknown" if word == "Removed" else word
    was = None if previous == "Removed" else previous
    facts = {"created_at": START + step * STEP, "transition": word, "previous_compliance": was}
    return policy_event("east", cluster, "cis", verdict, **facts)


@pytest.fixture
def offline(offline):
    offline.publish("east", time=START)  # where its history begins
    return offline


def as_of(offline, step):
    return dict(offline.fields("compliance", "cluster", "compliance", as_of=START + step * STEP))


def prune(offline, step):
    with offline.database.writing() as connection:
        while retention.step(connection, START + step * STEP):
            pass


@pytest.mark.parametrize("seed", range(2))
def test_any_order_of_arrival_and_pruning_give_the_true_past(offline, seed, monkeypatch):
    random = Random(seed)
    verdicts = {f"c{n}": random.choice(WORDS[:3]) for n in range(8)}
    states = [replica(name, "cis", word, since=START) for name, word in verdicts.items()]
    events, truth = [], {0: dict(verdicts)}
    for step in range(1, 30):
        name = random.choice(sorted(verdicts))
        word = random.choice([each for each in WORDS if each != verdicts[name]])
        events.append(change(name, step, word, verdicts[name]))
        entry = replica(name, "cis", word.replace("Removed", "Unknown"), since=START + step * STEP)
        states.append(gone(entry) if word == "Removed" else entry)
        verdicts[name] = word
        truth[step] = {name: word for name, word in verdicts.items() if word != "Removed"}
    random.shuffle(events)
    while events or states:
        size = random.randint(1, 9)
        if random.random() < 0.5:
            for event in events[:size]:
                offline.emit(event, published=event.body.created_at)
            del events[:size]
        else:
            offline.publish("east", *states[:size])
            del states[:size]
        offline.roll_up()

    def check(steps):
        for step in steps:
            assert as_of(offline, step) == truth[step]
            counts, true = (
                offline.ask(trends.counts_at, START + step * STEP),
                Counter(truth[step].values()),
            )
            assert (counts["nonCompliant"], counts["total"]) == (true["NonCompliant"], true.total())

    check(truth)
    differing = {name for name in verdicts if truth[5].get(name) != truth[25].get(name)}
    between = {"since": START + 5 * STEP, "until": START + 25 * STEP}
    assert set(offline.fields("changes", "cluster", "before", "after", **between)) == {
        (name, truth[5].get(name), truth[25].get(name)) for name in differing
    }
    monkeypatch.setattr(retention, "ROWS_AT_A_TIME", 4)
    prune(offline, 20)
    assert len(offline.fields("events", "id")) == 10
    check(range(20, 30))
    with pytest.raises(UsageError, match="no longer kept"):
        as_of(offline, 19)


def test_a_baseline_counts_from_its_since_also_after_it_changes(offline):
    offline.publish("east", replica("a", "cis", since=START + STEP))
    offline.roll_up()
    offline.publish("east", replica("a", "cis", "NonCompliant", since=START + 3 * STEP))
    offline.emit(change("a", 3, "NonCompliant", "Compliant"))
    offline.roll_up()
    assert [as_of(offline, n).get("a") for n in (0, 2, 3)] == [None, "Compliant", "NonCompliant"]


@pytest.mark.parametrize("rolls_up_between", [False, True])
@pytest.mark.parametrize(
    ("first", "skew"), [("Unknown", 2), ("Pending", 2), ("Unknown", 1200), (None, 0)]
)
def test_a_new_replica_was_not_there_before_whatever_the_clocks_say(
    offline, first, skew, rolls_up_between
):
    """Its first sight is dated after its first verdict, or Kafka no longer has it."""
    if first:
        seen = {"created_at": START + STEP + timedelta(seconds=skew)}
        sync = {"transition": None} if first == "Unknown" else {}
        offline.emit(policy_event("east", "a", "cis", first, **seen, **sync))
    if rolls_up_between:
        offline.roll_up()
    offline.emit(change("a", 1, "NonCompliant", first or "Unknown"))
    offline.publish("east", replica("a", "cis", "NonCompliant", since=START + STEP))
    offline.roll_up()
    assert [as_of(offline, n).get("a") for n in (0, 1, 2)] == [None, *["NonCompliant"] * 2]
    points = offline.ask(trends.trend, START, START + 2 * STEP)
    assert (points[0]["total"], points[-1]["total"]) == (0, 1)
    moves = offline.ask(trends.movement, START, START + 2 * STEP)
    assert moves["added"] == 1
    assert moves["violations"] == 1 or skew > 600


def test_a_cluster_was_unreachable_between_its_own_events(offline):
    offline.publish("east", replica("a", "cis", "NonCompliant", since=START + 3 * STEP))
    offline.emit(
        change("a", 1, "Compliant"),
        cluster_event("east", "a", "Unavailable", created_at=START + 2 * STEP),
        change("a", 3, "NonCompliant", "Compliant"),
        cluster_event("east", "a", "Available", created_at=START + 4 * STEP),
    )
    offline.roll_up()
    marks = [offline.fields("compliance", "unreachable", as_of=START + n * STEP) for n in (1, 3, 4)]
    assert marks == [[False], [True], [False]]


@pytest.mark.parametrize("others", [0, 30])
def test_a_selectors_past_is_the_same_for_few_clusters_as_for_all(offline, others):
    offline.emit(change("a", 1, "Compliant"), change("a", 3, "NonCompliant", "Compliant"))
    ours = [cluster("a", labels={"env": "prod"}), replica("a", "cis", "NonCompliant")]
    offline.publish("east", *ours, *(cluster(f"c{n}") for n in range(others)))
    offline.roll_up()
    then = offline.ask(trends.counts_at, START + 2 * STEP, selector=Selector.parse("env=prod"))
    assert (then["compliant"], then["total"]) == (1, 1)


def test_old_news_that_came_lately_is_not_pruned(offline):
    offline.emit(change("a", 1, "Compliant"), change("a", 2, "Pending", "Compliant"))
    offline.roll_up()
    prune(offline, 10)
    assert as_of(offline, 1) == {"a": "Compliant"}


def test_the_hourly_roll_ups_are_bounded_and_answer_as_before(offline, monkeypatch):
    words = ["Compliant", "NonCompliant", "Pending"] * 40
    for step in range(1, 100):
        event = change("a", step, words[step], words[step - 1])
        offline.emit(event, published=event.body.created_at)
    for step, verdict, transition in ((1, "Pending", "Pending"), (9, "Unknown", "Removed")):
        facts = {"created_at": START + step * STEP, "transition": transition}
        offline.emit(
            policy_event("east", "b", "gone", verdict, **facts), published=START + step * STEP
        )
    offline.publish("east", replica("a", "cis", words[99]), replica("b", "cis", since=START))
    offline.roll_up()

    def answers():
        times = [START + step * STEP for step in range(83, 100)]  # the first is not on the hour
        for narrow in ({}, {"policies": ["cis"]}):
            yield [offline.ask(trends.counts_at, time, **narrow) for time in times]
            yield offline.ask(trends.trend, times[0], times[0] + timedelta(days=9), **narrow)
        yield execute(offline.location, "SELECT sum(change) FROM fleet_compliance_by_hour")

    before = list(answers())
    monkeypatch.setattr(retention, "ROWS_AT_A_TIME", 16)
    prune(offline, 83)
    assert list(answers()) == before
    for table in ("verdict_hours", "policy_hours"):
        [(first,)] = execute(offline.location, f"SELECT min(hour) FROM {table}")
        assert first >= (START + 83 * STEP).timestamp()
    assert not execute(offline.location, "SELECT 1 FROM policy_hours WHERE policy_name = 'gone'")


def test_events_after_a_forgotten_hub_are_folded_too(offline):
    offline.emit(policy_event("west", "w", "cis"))
    offline.roll_up()
    with offline.database.writing() as connection:
        decisions.forget(connection, "west")
    offline.emit(change("a", 1, "Pending"))
    offline.roll_up()
    assert as_of(offline, 1) == {"a": "Pending"}


def test_an_upgraded_database_fills_its_new_tables(offline):
    offline.publish("east", installer("a"), replica("a", "cis", since=START))
    for table in ("installs", "policy_counts", "touched_clusters"):
        execute(offline.location, f"DELETE FROM {table}")
    execute(offline.location, "INSERT INTO marks VALUES ('derive/east', 'true')")
    Scheduler(offline.database, None, JobSettings()).prepare()
    offline.roll_up()
    assert offline.fields("installs", "name") == ["a"]
    assert offline.fields("policies", "compliant") == [1]
    assert as_of(offline, 1) == {"a": "Compliant"}
