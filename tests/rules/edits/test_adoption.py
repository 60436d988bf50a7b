"""What becomes of waiting state when a rule is renamed, mistyped or removed, and put back."""

import json
from contextlib import closing

import pytest
import sqlalchemy as sa
import yaml
from prometheus_client import REGISTRY

from fleetwire_consumers.rules.store import tables
from fleetwire_consumers.storage.database import Database
from fleetwire_runtime.kafka import KafkaSettings
from tests.rules.support import IMPORTED, SAY_CLUSTER, ago, overdue, rule, ruleset
from tests.servers.waiting import eventually
from tests.support import cluster_event

STARTED, COMPLETED = "ProvisionStarted", "ProvisionCompleted"
HOURLY = {"once_within": "1 hour", "group_by_attributes": ["event.body.clusterName"]}


def mistyped(written, word):
    return json.loads(json.dumps(written).replace(word, f"{word}x"))


def send(bench, *steps, minutes_ago=0):
    at = ago(minutes=minutes_ago)
    bench.send(*(cluster_event(bench.hub, *step.split(), created_at=at) for step in steps))


def complete_late(bench, *clusters):
    """That raises the alarm of each one that is still awaited, with no wait."""
    send(bench, *(f"{cluster} {COMPLETED}" for cluster in clusters), minutes_ago=-120)


def orphaned():
    return REGISTRY.get_sample_value("fleetwire_rules_orphaned", {"runner": "rules"})


@pytest.mark.parametrize(
    "edit",
    [
        {"rules": [mistyped(overdue("1 hour"), STARTED)]},
        {"rules": [mistyped(overdue("1 hour"), COMPLETED)]},
        {"rules": [rule(IMPORTED)]},
        {"rules": [rule(IMPORTED)], "name": "another"},
    ],
    ids=["typo in the start", "typo in the end", "rule removed", "ruleset removed"],
)
@pytest.mark.parametrize("stalled", [["a"], []], ids=["some settled", "all settled"])
def test_a_revert_brings_deadlines_back_but_for_those_settled_meanwhile(bench, edit, stalled):
    bench.write(overdue("1 hour"))
    send(bench, *(f"{each} {STARTED}" for each in (*stalled, "done")))
    assert bench.once() == []

    bench.write(*edit["rules"], name=edit.get("name", "fleet"))
    send(bench, f"done {COMPLETED}")
    assert bench.once() == []

    bench.write(overdue("1 hour"))
    complete_late(bench, *stalled, "done")
    assert bench.once() == [f"overdue {each}" for each in stalled]


def test_renaming_a_ruleset_and_its_rules_keeps_all_that_they_hold(each_bench, target):
    bench = each_bench
    known = {"fact": {"known": "{{ event.body.clusterName }}"}}
    outage = 'event.body.reason == "Unavailable" and event.body.clusterName == facts.k.known'
    pair = ['event.body.reason == "Hibernating"', 'event.body.reason == "Resumed"']
    rules = [
        overdue("1 hour"),
        rule(IMPORTED, [{"set_fact": known}, SAY_CLUSTER], "remember"),
        rule({"all": ["facts.k << fact.known is defined", outage]}, {"debug": {"msg": "down"}}),
        rule({"all": pair}, {"debug": {"msg": "pair"}}, "pair"),
        rule('event.body.reason == "Upgraded"', SAY_CLUSTER, "hourly", throttle=HOURLY),
        rule('event.body.reason == "Detached"', target.action(), "call"),
    ]
    bench.write(*rules)
    imported = cluster_event(bench.hub, "known")
    bench.send(imported)
    send(bench, f"a {STARTED}", "a Hibernating", "throttled Upgraded", "a Detached")
    target.answer = lambda _: 400
    assert bench.once() == ["known", "throttled"]

    bench.write(*(each | {"name": f"new {each['name']}"} for each in rules), name="renamed")
    bench.send(imported)
    send(bench, "known Unavailable", "a Resumed", "throttled Upgraded")
    complete_late(bench, "a")

    assert bench.once() == ["down", "pair", "overdue a"]
    with closing(Database(bench.database)) as database, database.reading() as connection:
        failed = connection.execute(sa.select(tables.actions)).one()
    assert (failed.ruleset, failed.rule) == ("renamed", "new call")


def test_a_renamed_ruleset_on_a_second_connection_keeps_its_positions(bench):
    host, port = bench.kafka.bootstrap.split(":")

    def write(name):
        one = {"ansible.eda.kafka": {"host": host, "port": port, "topic": bench.topic}}
        other = {"ansible.eda.kafka": one["ansible.eda.kafka"] | {"host": "localhost"}}
        first = ruleset(rule(False), sources=[one])
        second = ruleset(rule(IMPORTED, SAY_CLUSTER), name=name, sources=[other])
        bench.path.write_text(yaml.safe_dump([first, second]))

    def once():
        return bench.once(kafka=KafkaSettings(), from_beginning=False)

    write("second")
    assert once() == []
    write("renamed")
    send(bench, "meanwhile Imported")
    assert once() == ["meanwhile"]


def test_a_reload_says_what_is_orphaned_and_a_revert_ends_that(bench, caplog):
    bench.write(overdue("1 hour"))
    send(bench, f"a {STARTED}", f"b {STARTED}")
    assert bench.once() == []
    with bench.running() as lines:
        bench.write(mistyped(overdue("1 hour"), STARTED))
        eventually(lambda: orphaned() == 2)
        bench.write(overdue("1 hour") | {"name": "mended"})
        eventually(lambda: orphaned() == 0)
        complete_late(bench, "a")
        eventually(lambda: lines == ["overdue a"])
    assert "waiting state is orphaned" in caplog.text


def test_state_from_before_snapshots_carries_on_and_outlives_a_typo(bench):
    bench.write(overdue("1 hour"))
    assert bench.once() == []
    began = ago(minutes=10).timestamp()
    with closing(Database(bench.database)) as database, database.writing() as connection:
        connection.execute(tables.runners.update().values(outline=None, clocks=None))
        for number, cluster in enumerate("ab", 1):
            data = {"body": {"reason": STARTED, "clusterName": cluster, "leafHubName": bench.hub}}
            item = {"data": data, "id": cluster, "arrived": began, "time": began}
            value = json.dumps(item | {"fact": False, "sequence": number}).encode()
            row = ("rules", "fleet", "overdue", "opener", str(number), value)
            connection.execute(tables.waiting.insert().values(row))

    narrowed = overdue("1 hour")
    narrowed["condition"]["not_all"][0] += ' and event.body.clusterName == "a"'
    bench.write(narrowed)
    complete_late(bench, "a")
    assert bench.once() == ["overdue a"]
    bench.write(overdue("1 hour"))
    complete_late(bench, "a", "b")
    assert bench.once() == ["overdue b"]
