"""`serve` and a rule runner, while the primary is killed and its standby promoted."""

import json
import threading
import time
from collections import Counter, defaultdict

import httpx
import pytest
import yaml

from fleetwire_schemas.tasks import Action, Task, encode_task
from tests.globalhub.fleet import cluster, execute, fields
from tests.rules.support import IMPORTED, SAME_CLUSTER, Target, ago, rule, ruleset
from tests.servers.ports import reserve_port
from tests.servers.postgres import PostgresServer, Standby
from tests.servers.topics import create_topic
from tests.servers.waiting import eventually
from tests.support import Service, cluster_event, fleetwire_json, in_thread, probe

pytestmark = pytest.mark.slow

STALE_SECONDS = 8


class Site:
    """One hub, `serve`, a reader of its stream, and a runner that calls a webhook."""

    def __init__(self, fleet, hub, folder, cleanup):
        self.primary = cleanup.enter_context(PostgresServer())
        self.standby = cleanup.enter_context(Standby(self.primary))
        servers = ",".join(f"127.0.0.1:{each.port}" for each in (self.primary, self.standby))
        self.url = f"postgresql://postgres@{servers}/postgres?target_session_attrs=read-write"
        self.fleet, self.hub = fleet, fleet.hub(hub)
        self.clusters, self.events, self.streamed = [], [], []
        self._publishing = threading.Lock()
        self.target = cleanup.enter_context(Target())
        self.ports = serve_port, runner_port = [reserve_port(until=cleanup) for _ in "12"]
        create_topic(fleet.kafka, f"fleetwire-tasks.{hub}")
        serve = ("serve", *fleet.flags, "--hub-stale-after", f"{STALE_SECONDS}s")
        run = ("rules", "run", self._rulebook(folder), "--kafka", fleet.kafka.bootstrap)
        run += ("--events-prefix", fleet.topics.events_prefix, "--from-beginning")
        self.services = [
            cleanup.enter_context(Service(*command, "--db", self.url, "--listen", f":{port}"))
            for command, port in ((serve, serve_port), (run, runner_port))
        ]
        cleanup.enter_context(in_thread(self._beat))
        eventually(self.is_ready)
        cleanup.enter_context(in_thread(self._follow_the_stream))

    def is_ready(self):
        assert all(each.running for each in self.services)
        return all(probe(port, "/readyz")[0] == 200 for port in self.ports)

    def tell(self, reason, *names):
        events = [cluster_event(self.hub.name, name, reason, message=reason) for name in names]
        self.events += [each.id for each in events]
        self.hub.emit(*events)

    def add(self, *names):
        self.clusters += names
        self.tell("Imported", *names)
        with self._publishing:
            self.hub.publish(*map(cluster, names))

    def count(self, table):
        return execute(self.url, f"SELECT count(*) FROM {table}")[0][0]

    def has_all(self, *, waiting):
        assert sorted(fields(self.url, "events", "id", limit=10_000)) == sorted(self.events)
        assert sorted(fields(self.url, "clusters", "name", limit=10_000)) == sorted(self.clusters)
        assert fields(self.url, "hubs", "inSync") == [True]
        assert set(self.streamed) == set(self.events)
        assert self.count("rule_waiting WHERE rule = 'installed'") == waiting
        assert set(self.target.bodies()) >= set(self.clusters)
        return True

    def idempotency_keys(self):
        """By what was sent."""
        found = defaultdict(set)
        for request in self.target.requests:
            found[request.body["cluster"], request.body["message"]].add(request.key)
        return found

    def _rulebook(self, folder):
        install = [
            'events.start << event.body.reason == "ProvisionStarted"',
            f'events.end << event.body.reason == "ProvisionCompleted" and {SAME_CLUSTER}',
        ]
        body = {"cluster": "{{ events.end.body.clusterName }}", "message": "installed"}
        rules = (
            rule(IMPORTED, self.target.action(), "imported"),
            rule({"all": install}, self.target.action(body=body), "installed"),
        )
        sources = [{"ansible.eda.kafka": {"topic": self.hub.events_topic}}]
        book = [ruleset(*rules, sources=sources, execution_strategy="parallel")]
        (folder / "rules.yml").write_text(yaml.safe_dump(book))
        return folder / "rules.yml"

    def _beat(self, stop):
        while not stop.wait(0.5):
            with self._publishing:
                self.hub.publish()

    def _follow_the_stream(self, stop):
        """As a browser does: with the last id, and never again after a refusal."""
        last, url = "0", f"http://127.0.0.1:{self.ports[0]}/api/v1/events/stream"
        while not stop.wait(0.2):
            try:
                with httpx.stream("GET", url, params={"after": last}, trust_env=False) as response:
                    assert response.status_code in (200, 503), response.read()
                    for line in response.iter_lines():
                        name, _, value = line.partition(": ")
                        last = value if name == "id" else last
                        self.streamed += [json.loads(value)["id"]] if name == "data" else []
            except httpx.ReadTimeout:
                pass


@pytest.fixture
def site(fleet, hub, tmp_path, cleanup):
    return Site(fleet, hub, tmp_path, cleanup)


def names(prefix, count):
    return [f"{prefix}-{number}" for number in range(count)]


def test_a_synchronous_standby_takes_over_and_the_old_primary_is_left_alone(site):
    site.standby.make_synchronous()
    site.tell("ProvisionStarted", "slow")
    site.add(*names("before", 20))
    eventually(lambda: site.has_all(waiting=1))

    site.add(*names("in-flight", 300))
    eventually(lambda: len(site.target.requests) > 30, interval=0.005)
    site.primary.kill()
    site.add(*names("meanwhile", 20))
    eventually(lambda: "read-only" in probe(site.ports[0], "/readyz")[1])
    assert "refused" in probe(site.ports[0], "/readyz")[1]
    site.standby.promote()
    eventually(lambda: site.has_all(waiting=1))

    site.primary.come_back_read_only()
    site.standby.restart()
    site.tell("ProvisionCompleted", "slow")
    site.add(*names("after", 20))
    eventually(lambda: site.has_all(waiting=0) and not site.count("rule_actions"))
    eventually(site.is_ready)

    plain = site.url.partition("?")[0]
    assert len(fleetwire_json("get", "clusters", "--db", plain)) == len(site.clusters)
    assert sorted(site.streamed) == sorted(site.events)
    assert ("slow", "installed") in site.idempotency_keys()
    assert {len(each) for each in site.idempotency_keys().values()} == {1}
    repeated = [name for name, times in Counter(site.target.bodies()).items() if times > 1]
    assert all(name.startswith("in-flight") for name in repeated)


def test_what_an_asynchronous_standby_lacks_is_done_again_from_kafka(site):
    site.tell("ProvisionStarted", "kept")
    site.add("before")
    eventually(lambda: site.has_all(waiting=1) and not site.count("rule_actions"))
    site.standby.catch_up()
    site.standby.stop()
    stopped_at = time.monotonic()

    # A sequence is logged 32 numbers ahead. Past those, the standby gives the same ones out again.
    site.add(*names("lost", 60))
    site.tell("ProvisionStarted", "forgotten")
    task = Task(id="lost", action=Action.RESYNC, created_at=ago(), expires_at=ago(hours=-1))
    site.fleet.send(f"fleetwire-tasks.{site.hub.name}", [encode_task(site.hub.name, task)])
    eventually(lambda: site.has_all(waiting=2) and not site.count("rule_actions"))
    answer, accepted = threading.Event(), set()
    site.target.answer = lambda _: answer.wait(120) and 200
    site.add("running")
    eventually(lambda: site.has_all(waiting=2) and site.count("sent_tasks"))
    eventually(lambda: time.monotonic() > stopped_at + STALE_SECONDS + 4)

    def refuse_until_answered(request):
        if not answer.is_set():
            return 503
        accepted.add(request.body["cluster"])
        return 200

    site.target.answer = refuse_until_answered
    site.primary.kill()
    site.standby.promote()
    # No new event prompts either process to look at its offsets.
    eventually(lambda: site.has_all(waiting=2) and site.count("rule_actions") == 61, timeout=45)
    eventually(lambda: site.count("sent_tasks"), timeout=20)
    answer.set()
    site.tell("ProvisionCompleted", "kept", "forgotten")
    site.add("after")
    eventually(lambda: site.has_all(waiting=0) and not site.count("rule_actions"))

    assert accepted >= {*names("lost", 60), "kept", "forgotten", "after"}
    assert {len(each) for each in site.idempotency_keys().values()} == {1}
    once = Counter(site.target.bodies())
    assert [once[name] for name in ("before", "kept", "forgotten", "after")] == [1, 1, 1, 1]
    assert not site.count("alerts")
    eventually(site.is_ready)
