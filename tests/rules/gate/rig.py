"""A runner's own state, gate and workers on a real database, with events handed to it directly."""

import json
import math
import time
import uuid
from datetime import UTC, datetime, timedelta

import yaml

from fleetwire_consumers.globalhub.queries.filters import Filters
from fleetwire_consumers.globalhub.queries.listings import LISTS
from fleetwire_consumers.rules.actions import Environment
from fleetwire_consumers.rules.engine.memory import Item
from fleetwire_consumers.rules.plan import Planner
from fleetwire_consumers.rules.queue.workers import Workers
from fleetwire_consumers.rules.settings import RunnerSettings
from fleetwire_consumers.rules.state import RunnerState
from fleetwire_consumers.rules.store import requests
from fleetwire_consumers.rules.store.lease import RunnerLease
from fleetwire_consumers.storage import silences
from tests.rules.support import ruleset


def about(cluster, reason="Imported", hub="east", **fields):
    return {
        "leafHubName": hub,
        "clusterName": cluster,
        "reason": reason,
        "message": reason,
    } | fields


def verdict(cluster, word, policy="etcd", **fields):
    named = {"policyNamespace": "policies", "policyName": policy, "message": f"{policy} {word}"}
    return about(cluster, "PolicyStatusSync", transition=word, compliance=word, **named, **fields)


class Rig:
    def __init__(self, database, location, folder, target):
        self.database, self.location, self.target = database, location, target
        self.path, self.vars_file = folder / "rules.yml", folder / "vars.yml"
        self.lines = []
        self.lease = RunnerLease(database, "rules")
        assert self.lease.acquire()
        self._workers = Workers(Environment())

    def close(self):
        self._workers.close()
        self.lease.release()

    def write(self, *rules, variables=None, **more):
        """An edit, and a restart."""
        source = {"eda.builtin.range": {"limit": 1}}
        self.path.write_text(yaml.safe_dump([ruleset(*rules, sources=[source], **more)]))
        self.vars_file.write_text(yaml.safe_dump(variables or {}))
        self.restart()

    def restart(self):
        settings = RunnerSettings(rulebook=self.path, vars_file=self.vars_file)
        self.state = RunnerState(
            settings, self.database, self.lease, self._workers, lambda _: None, self.lines.append
        )
        self.state.use(Planner(settings, self._workers).plan)
        self.state.refresh()

    def feed(self, *bodies, arrived=None, from_a_hub=True):
        state = self.state
        state.follow_requests()
        for body in bodies:
            now = state.engine.memory.now = time.time()
            body = {"createdAt": datetime.fromtimestamp(arrived or now, UTC).isoformat()} | body
            event, identity = {"body": body, "meta": {}}, str(uuid.uuid4())
            state.backlog.notice(event, from_a_hub=from_a_hub)
            state.engine.accept("fleet", Item(event, identity, arrived or now, arrived or now))
        state.dispatch(start=False)

    def send(self, *bodies, **how):
        self.feed(*bodies, **how)
        self.settle()

    def settle(self, *, later=0.0, read_up_to=math.inf):
        """Until nothing more can run. `later` moves the clock of the holds on."""
        state = self.state
        state.follow_requests()
        while True:
            state.review_held(time.time() + later, lambda _: read_up_to)
            state.dispatch(start=True)
            if not self._workers.calls:
                return
            self._workers.wait(1)

    def decide(self, verb, *ids, **more):
        with self.database.writing() as connection:
            decision = requests.Decision(actor="tester", ids=ids, **more)
            return getattr(requests, verb)(connection, decision)

    def silence(self, *, start=0, seconds=3600, **more):
        starts_at = datetime.now(UTC) + timedelta(seconds=start)
        times = {"starts_at": starts_at, "ends_at": starts_at + timedelta(seconds=seconds)}
        with self.database.writing() as connection:
            silence = silences.Silence(reason="patching", created_by="tester", **times, **more)
            return silences.add(connection, silence)

    def end(self, number):
        with self.database.writing() as connection:
            silences.end(connection, number, "tester")

    def rows(self, name, **filters):
        with self.database.reading() as connection:
            return LISTS[name].answer(connection, Filters(**filters)).rows

    def listed(self):
        """Each action that is not done, as its cluster and what it waits for."""
        return [(row["cluster"], row["heldFor"] or row["status"]) for row in self.rows("actions")]

    def ids(self, cluster):
        return [row["id"] for row in self.rows("actions", clusters=[cluster])]

    def outcomes(self):
        return [[each["outcome"] for each in row["actions"]] for row in self.rows("firings")]

    def ran(self, field="cluster"):
        return self.target.bodies(field)

    def everything_stored(self):
        return json.dumps([self.rows("actions"), self.rows("firings")], default=str)
