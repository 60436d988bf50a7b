"""SIGKILL at bad moments, a second runner, and a database that goes away."""

import os
import threading
import time
from collections import defaultdict
from contextlib import closing

import pytest
import sqlalchemy as sa

from fleetwire_consumers.rules.store import tables
from fleetwire_consumers.storage.database import Database
from tests.rules.support import IMPORTED, SAY_CLUSTER, Bench, ago, overdue, rule
from tests.servers.waiting import eventually
from tests.support import Service, cluster_event

KILLS = int(os.environ.get("FLEETWIRE_TEST_KILLS", "3"))
"""The full run has 50, during 1,000 actions."""


def count(bench, table):
    with closing(Database(bench.database)) as database, database.reading() as connection:
        return connection.scalar(sa.select(sa.func.count()).select_from(table))


@pytest.mark.slow
def test_ten_stalls_among_a_thousand_installs_raise_ten_alerts_across_three_kills(bench, target):
    alert = target.action(body={"cluster": "{{ events.start.body.clusterName }}"})
    bench.write(overdue("90 minutes", alert))
    stalled = range(50, 1000, 100)

    def step(number, reason, at):
        return cluster_event(bench.hub, f"edge-{number}", reason, created_at=at)

    def history(numbers):
        """Each install ends 40 starts later, in time, though by the clock all are overdue."""
        for number in range(numbers.start, numbers.stop + 40):
            if number in numbers:
                yield step(number, "ProvisionStarted", ago(hours=3))
            if number - 40 in numbers and number - 40 not in stalled:
                yield step(number - 40, "ProvisionCompleted", ago(hours=2))

    bench.send(*history(range(300)))
    with bench.service("--from-beginning") as service:
        eventually(lambda: len(target.requests) == 3 and not count(bench, tables.actions))
        starts = [step(n, "ProvisionStarted", ago(minutes=30)) for n in range(300, 600)]
        bench.send(*(event for n, event in enumerate(starts, 300) if n not in stalled))
        service.kill()
    with bench.service() as service:
        bench.send(
            *(step(n, "ProvisionCompleted", ago()) for n in range(300, 600) if n not in stalled)
        )
        service.kill()
    with bench.service() as service:
        eventually(lambda: count(bench, tables.seen) == 3 + 2 * 594)
        started, deadline = ago(minutes=90, seconds=-8), time.time() + 8
        last = [*stalled[3:6], *range(600, 1000)]
        bench.send(*(step(number, "ProvisionStarted", started) for number in last))
        eventually(lambda: count(bench, tables.waiting) == len(last))
        service.kill()
    bench.send(*(step(n, "ProvisionCompleted", ago(minutes=1)) for n in last if n not in stalled))
    eventually(lambda: time.time() > deadline)
    assert len(target.requests) == 3

    bench.once()

    assert sorted(target.bodies()) == sorted(f"edge-{number}" for number in stalled)


@pytest.mark.timeout(300 + 30 * KILLS)
@pytest.mark.slow
def test_r2_kills_lose_no_action_and_a_repeat_has_its_first_key(bench, target):
    """Each kill finds some actions queued, some sent, and some answered but not yet recorded."""
    total = 20 * KILLS
    bench.write(rule(IMPORTED, target.action()), execution_strategy="parallel")
    bench.send(*(cluster_event(bench.hub, f"edge-{n % 30}", message=str(n)) for n in range(total)))

    for kill in range(1, KILLS + 1):
        time_to_kill, killed = threading.Event(), threading.Event()

        def answer(_, enough=18 * kill, time_to_kill=time_to_kill, killed=killed):
            if len(set(target.bodies("message"))) >= enough:
                time_to_kill.set()
                killed.wait(60)
            return 200

        target.answer = answer
        with Service(*bench.command("--from-beginning", "-m", 4)):
            assert time_to_kill.wait(120)
        killed.set()
    target.answer = lambda _: 200
    bench.once()

    keys, order = defaultdict(set), defaultdict(list)
    for request in target.requests:
        keys[int(request.body["message"])].add(request.key)
        order[request.body["cluster"]].append(int(request.body["message"]))
    print(f"{KILLS} kills, {len(keys)} actions, {len(target.requests) - total} repeats")
    assert sorted(keys) == list(range(total))
    assert len(target.requests) >= total + KILLS
    assert all(len(each) == 1 for each in keys.values())
    assert len(set.union(*keys.values())) == total
    assert all(numbers == sorted(numbers) for numbers in order.values())


def test_a_standby_takes_over_with_the_waiting_state(each_bench):
    bench = each_bench
    pair = ['event.body.reason == "ProvisionStarted"', IMPORTED]
    bench.write(rule({"all": pair}, {"debug": {"msg": "{{ events.m_0.body.clusterName }}"}}))

    with bench.service() as active, bench.running() as standby_lines:
        bench.send(
            *(cluster_event(bench.hub, "a", why) for why in ("ProvisionStarted", "Imported"))
        )
        eventually(lambda: active.stdout == "a\n")
        bench.send(cluster_event(bench.hub, "b", "ProvisionStarted"))
        eventually(lambda: count(bench, tables.waiting) == 1)
        active.kill()
        bench.send(cluster_event(bench.hub, "b"))
        eventually(lambda: standby_lines)

    assert standby_lines == ["b"]


def test_a_runner_that_loses_its_connections_carries_on(kafka, hub, tmp_path, postgres_url, target):
    bench = Bench(kafka, hub, tmp_path, postgres_url)
    bench.write(rule(IMPORTED, [target.action(), SAY_CLUSTER]))
    cut = threading.Event()
    target.answer = lambda _: cut.wait(60) and 200

    with bench.running() as lines, closing(Database(postgres_url)) as database:
        bench.send(cluster_event(hub, "during"))
        eventually(lambda: target.requests)
        with database.session() as session:
            session.exec_driver_sql(
                "SELECT pg_terminate_backend(pid) FROM pg_stat_activity"
                " WHERE datname = current_database() AND pid <> pg_backend_pid()"
            )
        cut.set()
        bench.send(cluster_event(hub, "after"))
        eventually(lambda: len(lines) == 2)

    assert lines == target.bodies() == ["during", "after"]


def test_a_runner_whose_epoch_is_over_writes_nothing_until_it_has_a_new_one(bench):
    bench.write(rule(IMPORTED, SAY_CLUSTER))
    with bench.running() as lines, closing(Database(bench.database)) as database:
        with database.writing() as connection:
            connection.execute(tables.runners.update().values(term=7))
        bench.send(cluster_event(bench.hub))
        eventually(lambda: lines)
        with database.reading() as connection:
            assert connection.scalar(sa.select(tables.runners.c.term)) == 8
    assert lines == ["edge-1"]
