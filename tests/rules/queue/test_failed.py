"""The failed list: what overtakes a retry, and when an action leaves the list."""

import threading
from contextlib import closing
from typing import NamedTuple

import pytest
import sqlalchemy as sa
from prometheus_client import REGISTRY

from fleetwire_consumers.globalhub.queries.filters import Filters
from fleetwire_consumers.globalhub.queries.listings import LISTS
from fleetwire_consumers.rules.actions import (
    Action,
    ActionArguments,
    Outcome,
    Rejected,
    Repeat,
    RetryLater,
)
from fleetwire_consumers.rules.engine.engine import Engine
from fleetwire_consumers.rules.engine.memory import Item, WorkingMemory
from fleetwire_consumers.rules.queue.backlog import ActionBacklog
from fleetwire_consumers.rules.rulebook import steps
from fleetwire_consumers.rules.store import jobs, requests, tables
from fleetwire_consumers.rules.store.lease import RunnerLease
from fleetwire_consumers.storage.database import Database
from tests.rules.support import IMPORTED, loaded, rule
from tests.servers.waiting import eventually
from tests.support import cluster_event, fleetwire

DESK = "http://127.0.0.1:9"  # a `Queue` only plays its calls


def hook(url=DESK):
    return {"webhook": {"url": url}}


class Plugin(Action):
    class Arguments(ActionArguments):
        url: str | None = None

    endpoint = "an attribute of its own"

    def run(self, arguments, firing):
        return Outcome()


class Asked(NamedTuple):
    ids: list
    overtaken: dict


class Queue:
    """A runner's backlog and its store, with the rules `open` and `resolve`."""

    def __init__(self, database):
        self.database = database

    def load(self, opening, resolving, running=(), **variables):
        named = {"open": opening, "resolve": resolving}
        rules = [rule(f'event.body.do == "{name}"', it, name) for name, it in named.items() if it]
        rulebook = loaded(*rules, variables=variables)
        self.backlog = ActionBacklog(rulebook, "sequential")
        self.engine = Engine(rulebook, WorkingMemory(), self.backlog)
        with self.database.reading() as connection:
            for job in jobs.unfinished(connection, "rules"):
                self.backlog.admit(job, running)

    def save(self):
        with self.database.writing() as connection:
            for request, job in jobs.take_requests(connection, "rules"):
                self.backlog.retry_now(job, force=request == "force")
            jobs.save(connection, "rules", self.backlog)

    def fire(self, name, cluster="a", hub="east"):
        body = {"do": name, "clusterName": cluster, "leafHubName": hub}
        self.engine.accept("fleet", Item({"body": body}, name, 0, 0))
        self.save()

    def start(self):
        self.save()
        started = self.backlog.take(0)
        self.save()
        return started

    def end(self, job, result):
        (self.backlog.succeed if isinstance(result, Outcome) else self.backlog.fail)(job, result, 0)
        self.save()

    def play(self, name, result, **where):
        self.fire(name, **where)
        self.end(*self.start(), result)

    def ask(self, request, *ids):
        with self.database.writing() as connection:
            decision = requests.Decision(actor="tester", ids=ids)
            if request == "drop":
                result = requests.drop(connection, decision)
            else:
                result = requests.retry(connection, decision, force=request == "force")
        return Asked([job.id for job in result.taken], result.refused)

    def listed(self):
        with self.database.reading() as connection:
            rows = LISTS["actions"].answer(connection, Filters()).rows
        return [(row["rule"], row["status"], row["overtaken"]) for row in rows]

    def rows(self, table):
        with self.database.reading() as connection:
            return connection.execute(sa.select(table)).all()


def migrated(location):
    with closing(Database(location)) as database:
        tables.migrate(database)
        yield Queue(database)


@pytest.fixture
def queue(tmp_path, monkeypatch):
    find = steps.find_action
    monkeypatch.setattr(steps, "find_action", lambda name: find(name) or Plugin)
    yield from migrated(str(tmp_path / "fleetwire.db"))


@pytest.fixture
def each_queue(database):
    yield from migrated(database)


def test_a_retry_does_not_reopen_what_was_resolved_unless_it_is_forced(bench, target):
    def retry(*arguments, **options):
        return fleetwire("actions", "retry", *arguments, "--db", bench.database, **options).stderr

    target.answer = lambda request: 400 if request.body["message"].startswith("open") else 200
    bench.write(rule(IMPORTED, target.action()))
    texts = ["open a", "open b", "resolve a"]
    bench.send(*(cluster_event(bench.hub, text[-1], message=text) for text in texts))
    bench.once()
    target.answer = lambda _: 200

    said = retry()
    bench.once()

    assert target.bodies("message") == [*texts, "open b"]
    assert "Queued 1" in said
    (left,) = bench.actions()
    assert (left["status"], left["cluster"]) == ("failed", "a")
    assert "overtaken by a later webhook of the rule 'hit'" in left["error"]
    assert "400" in left["error"]
    assert "--force" in retry(left["id"], expect=1)
    with bench.running():
        retry(left["id"], "--force")
        eventually(lambda: target.bodies("message") == [*texts, "open b", "open a"])


def test_a_later_action_that_succeeds_after_the_command_still_overtakes(bench, target):
    asked = threading.Event()
    target.answer = lambda _: 400 if len(target.requests) == 1 else asked.wait(60) and 200
    bench.write(rule(IMPORTED, target.action()))
    bench.send(*(cluster_event(bench.hub, message=text) for text in ("open", "resolve")))

    with bench.running(), closing(Database(bench.database)) as database:
        queue = Queue(database)
        eventually(lambda: len(target.requests) == 2)
        assert queue.ask("retry").ids == [1]
        eventually(lambda: not any(row.request for row in queue.rows(tables.actions)))
        asked.set()
        eventually(lambda: queue.listed() == [("hit", "failed", True)])

    assert target.bodies("message") == ["open", "resolve"]


def alerts(*urls):
    return {"alertmanager": {"url": list(urls), "labels": {"alertname": "Down"}}}


def playbook(name):
    return {"run_playbook": {"name": name}}


SPLUNK = {"splunk": {"url": DESK, "token": "t"}}
SLACK = {"slack": {"url": DESK, "text": "t"}}
KAFKA = {"kafka": {"topic": "t"}}
TASK = {"hub_task": {"task": "resync"}}
INCIDENT = {"servicenow_incident": {"url": DESK, "api_key": "k", "key": "k"}}


@pytest.mark.parametrize(
    ("opening", "resolving", "where", "overtaken"),
    [
        (hook(f"{DESK}/open"), hook(f"{DESK}/resolve?now"), {}, True),
        (hook("http://me:pw@LocalHost/"), hook("http://localhost:80"), {}, True),
        (hook(), hook(), {"cluster": "b"}, False),
        (hook(), hook(), {"hub": "west"}, False),
        (hook(), hook("https://127.0.0.1:9"), {}, False),
        (hook(), hook("http://localhost:9"), {}, False),
        (hook(), hook("http://127.0.0.1:7"), {}, False),
        (INCIDENT, hook(), {}, True),
        (alerts(DESK, "http://127.0.0.1:7"), alerts("http://127.0.0.1:7"), {}, True),
        (TASK, TASK, {}, True),
        (playbook("ticket.yml"), playbook("ticket.yml"), {}, True),
        (playbook("dns.yml"), playbook("backup.yml"), {}, False),
        (SPLUNK, SPLUNK, {}, False),
        (KAFKA, KAFKA, {}, False),
        (SLACK, SLACK, {}, False),
        ({"plugin": {"url": DESK}}, hook(), {}, True),
        ({"plugin": {"url": DESK}}, {"plugin": {"url": "http://127.0.0.1:7"}}, {}, False),
        ({"plugin": {}}, {"plugin": {}}, {}, True),
        ({"plugin": {}}, {"other_plugin": {}}, {}, False),
    ],
)
def test_what_overtakes(queue, opening, resolving, where, overtaken):
    queue.load(opening, resolving)
    queue.play("open", Rejected("no"))
    queue.play("resolve", Outcome(), **where)

    assert queue.listed() == [("open", "failed", overtaken)]
    assert bool(queue.ask("retry").overtaken) is overtaken
    assert bool(queue.start()) is not overtaken


def test_neither_an_earlier_success_nor_a_later_failure_overtakes(queue):
    queue.load(hook(), hook())
    queue.play("resolve", Outcome())
    queue.play("open", Rejected("no"))
    queue.play("resolve", Rejected("no"))
    queue.ask("retry")

    for name in ("open", "resolve"):
        (job,) = queue.start()
        assert job.rule == name
        queue.end(job, Outcome())


def test_a_retry_goes_before_a_later_action_that_waits(queue):
    queue.load(hook(), hook())
    queue.play("open", Rejected("no"))
    queue.play("resolve", RetryLater("busy", after=60))
    queue.ask("retry")

    assert [job.rule for job in queue.start()] == ["open"]


def test_after_a_reload_a_retry_still_waits_for_the_call_that_is_running(queue):
    queue.load(hook(), hook("http://127.0.0.1:7"))
    queue.play("open", Rejected("no"))
    queue.fire("resolve")
    (running,) = queue.start()
    queue.ask("retry")
    assert queue.start() == []

    queue.load(hook(), hook("http://127.0.0.1:7"), running=[running.id])

    assert queue.start() == []


def test_the_endpoint_that_counts_is_that_of_the_mended_rule(each_queue):
    queue = each_queue
    queue.load(hook("http://127.0.0.1:7"), hook())
    queue.play("open", Rejected("no"))
    queue.play("resolve", Outcome())
    assert queue.ask("retry").ids
    queue.load(hook(), hook())

    assert queue.start() == []
    assert queue.listed() == [("open", "failed", True)]


def test_force_outlasts_a_restart_but_not_a_further_failure(each_queue):
    queue = each_queue
    queue.load(hook(), hook())
    queue.play("open", Rejected("no"))
    queue.play("resolve", Outcome())
    queue.ask("force")
    queue.save()
    queue.load(hook(), hook())

    queue.end(*queue.start(), Rejected("no"))

    assert queue.ask("retry").overtaken


def test_a_failed_repeat_is_overtaken_by_what_cancelled_it(queue):
    queue.load(hook(), hook())
    queue.play("open", Outcome(repeat=Repeat("alert", every=10)))
    queue.load(None, hook())
    queue.play("resolve", Outcome(cancel=["alert"]))

    assert queue.listed() == [("open", "failed", True)]


def test_failed_actions_expire_and_successes_go_with_them(each_queue, monkeypatch):
    def expired():
        return REGISTRY.get_sample_value(
            "fleetwire_rules_expired_actions_total", {"runner": "rules"}
        )

    queue, lease, logged = each_queue, RunnerLease(each_queue.database, "rules"), []
    monkeypatch.setattr(jobs.log, "warning", lambda _, **fields: logged.append(fields))
    queue.load(hook("{{ desk }}"), hook("{{ desk }}"), desk="http://s3cret.localhost/s3cret")
    for cluster in "abc":
        queue.play("open", Rejected("no"), cluster=cluster)
    for cluster in "aaaxyz":
        queue.play("resolve", Outcome(), cluster=cluster)
    queue.fire("resolve", cluster="w")
    assert "s3cret" not in str(queue.rows(tables.actions) + queue.rows(tables.successes))
    assert lease.acquire()

    jobs.prune(queue.database, lease, retention=3600)  # they were fired in 1970, and failed now
    before = expired()
    assert (len(queue.listed()), len(queue.rows(tables.successes)), logged) == (4, 1, [])
    assert queue.ask("retry", 3).ids
    jobs.prune(queue.database, lease, retention=0)
    lease.release()

    assert queue.listed() == [("open", "waiting", False), ("resolve", "waiting", False)]
    assert queue.rows(tables.successes) == []
    assert (expired() - before, logged) == (2, [{"rule": "open", "action": "webhook", "count": 2}])


def test_a_runner_drops_a_failed_action_after_its_retention(bench, target):
    target.answer = lambda _: 400
    bench.write(rule(IMPORTED, target.action()))
    bench.send(cluster_event(bench.hub))
    bench.once()
    with closing(Database(bench.database)) as database:
        with database.writing() as connection:
            long_ago = tables.actions.c.failed_at - 31 * 86400
            assert connection.execute(tables.actions.update().values(failed_at=long_ago)).rowcount
        bench.once()
        assert Queue(database).listed() == []
