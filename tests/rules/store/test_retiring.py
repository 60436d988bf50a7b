"""The state of runners that no longer run, and what a running one lets expire."""

import json
import time
from contextlib import closing

import sqlalchemy as sa
from prometheus_client import REGISTRY

from fleetwire_consumers.rules.store import tables
from fleetwire_consumers.storage import tables as shared
from fleetwire_consumers.storage.database import Database
from fleetwire_schemas.cloudevent import Message
from tests.rules.support import IMPORTED, ago, overdue, rule
from tests.support import cluster_event, fleetwire

DAY = 86400


def leave_state(bench, target, *runners, **settings):
    """A deadline, a failed action, a dead letter and a position for each."""
    target.answer = lambda _: 400
    bench.write(overdue("1 hour"), rule(IMPORTED, target.action()))
    events = (cluster_event(bench.hub, reason=each) for each in ("ProvisionStarted", "Imported"))
    bench.send(*events, Message(None, b"{broken", []))
    for name in runners:
        bench.once(name=name, **settings)


def owners(bench):
    """For each table, the runners that have rows in it."""
    columns = [tables.runners.c.name, shared.positions.c.consumer, shared.dead_letters.c.consumer]
    columns += [table.c.runner for table in (tables.leases, tables.waiting, tables.actions)]
    with closing(Database(bench.database)) as database, database.reading() as connection:
        return {
            each.table.name: {
                name.removeprefix("rules:") for name in connection.scalars(sa.select(each))
            }
            for each in columns
        }


def change(bench, statement):
    with closing(Database(bench.database)) as database, database.writing() as connection:
        connection.execute(statement)


def test_a_retired_runner_is_listed_and_forgotten_and_an_active_one_is_refused(bench, target):
    leave_state(bench, target, "old", "old:kept")

    def command(*words, **options):
        return fleetwire("rules", *words, "--db", bench.database, **options)

    with bench.running(name="old:kept"):
        old, kept = json.loads(command("runners", "-o", "json").stdout)
        assert "is active" in command("forget", "old:kept", "--force", expect=1).stderr
        assert "1 queued or failed" in command("forget", "old", expect=1).stderr
        said = command("forget", "old", "--force").stderr

    assert (old["name"], old["active"], old["waiting"], old["failedActions"]) == (
        "old",
        False,
        1,
        1,
    )
    assert (kept["active"], kept["expiresAt"], bool(old["expiresAt"])) == (True, None, True)
    assert "Waiting: 1. Actions: 1. Dead letters: 1." in said
    assert all(names == {"old:kept"} for names in owners(bench).values())


def test_a_runner_expires_only_after_the_retention_period_and_a_days_notice(
    each_bench, target, caplog
):
    bench = each_bench
    leave_state(bench, target, "gone", "down", retention=DAY)
    bench.once(name="patient", retention=float("inf"))

    def absent(name, days):
        lease = tables.leases.update().filter_by(runner=name)
        change(bench, lease.values(renewed_at=time.time() - days * DAY))

    def expired():
        return REGISTRY.get_sample_value("fleetwire_rules_expired_runners_total")

    before = expired()
    for name, days in {"gone": 400, "down": 29, "patient": 400}.items():
        absent(name, days)
    bench.once()
    assert all(names == {"rules", "gone", "down", "patient"} for names in owners(bench).values())
    assert "its state goes in a day" in caplog.text

    change(bench, tables.runners.update().values(absent_since=time.time() - 1.1 * DAY))
    bench.once()
    assert all(names == {"rules", "down", "patient"} for names in owners(bench).values())
    assert (expired(), "a retired runner has expired" in caplog.text) == (before + 1, True)


def test_one_retention_period_bounds_dead_letters_and_failed_actions(bench, target):
    leave_state(bench, target, "rules")
    change(bench, shared.dead_letters.update().values(set_aside_at=ago(days=3)))
    change(bench, tables.actions.update().values(failed_at=time.time() - 3 * DAY))

    bench.once()
    assert all(owners(bench).values())
    bench.run_command("--retention", "2d")
    assert {name for name, its in owners(bench).items() if not its} == {
        "dead_letters",
        "rule_actions",
    }


def test_a_mistyped_runner_gets_no_all_clear(bench, target):
    leave_state(bench, target, "hook")
    for command in (["list"], ["retry"], ["drop", "--all"]):
        asked = fleetwire("actions", *command, "--db", bench.database, "--name", "hok")
        assert "There is no runner 'hok'. This database has: hook." in asked.stderr
    for command in ("retry", "drop"):
        both = fleetwire("actions", command, 1, "--all", "--db", bench.database, expect=2)
        assert "not both" in both.stderr
