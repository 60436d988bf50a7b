"""Hubs with the exporter's own core, and a global hub, on a clock that the test moves."""

import json
import time
import uuid
from datetime import timedelta
from functools import partial

from fleetwire_consumers.globalhub import decisions
from fleetwire_consumers.globalhub.alerts.reconcile import reconcile
from fleetwire_consumers.globalhub.db import kv_store
from fleetwire_consumers.globalhub.settings import JobSettings
from fleetwire_exporter.diff.differ import Differ
from fleetwire_schemas.cloudevent import encode_event
from fleetwire_schemas.fleet import FleetEvent
from fleetwire_schemas.topics import DEFAULT_TOPICS
from tests.exporter.core import Core
from tests.globalhub.fleet import Ledger, execute
from tests.objects import ManagedCluster, Policy, moment, stamp

RESTORED = {"velero.io/restore-name": "restore-acm"}
HOUR = 3600


def id_of(word):
    return str(uuid.uuid5(uuid.NAMESPACE_DNS, word))


class Hub:
    """Each call is one transaction of its exporter's."""

    def __init__(self, world, name):
        self.name, self.is_up = name, True
        self._world, self._ledger, self._core = world, Ledger(name), Core(baselined=False)
        self._core.differ = Differ(name, "test", self._core.differ.ledger, self._core.rules)

    def see(self, *objects):
        self._publish(self._core.see, *objects)

    def delete(self, *objects):
        for each in objects:
            self._publish(self._core.see_deleted, each)

    def baseline(self, *objects):
        self._core.differ.ledger.baselined = set()
        self._publish(self._core.relist, *objects)

    def beat(self, **heartbeat):
        self._publish(list, **heartbeat)

    def _publish(self, step, *arguments, **heartbeat):
        world, core = self._world, self._core
        core.now, before = world.now, dict(core.topic)
        events = step(*arguments)
        writes = [each for each in core.topic.items() if before.get(each[0]) != each[1]]
        at = moment(world.now)
        state = self._ledger.batch(*writes, time=at, **heartbeat)
        world.send(DEFAULT_TOPICS.state(self.name), state, at)
        if events:
            world.send(DEFAULT_TOPICS.events(self.name), [*map(encode_event, events)], at)


class World:
    def __init__(self, offline, monkeypatch):
        self.now = 0
        """In the seconds of `tests.objects`."""
        self.hubs, self.kafka = {}, []
        self.is_reading = True
        self.settings = {}
        self._uids = (id_of(f"uid-{number}") for number in range(10**6))
        monkeypatch.setattr(time, "time", lambda: moment(self.now).timestamp())
        self.use(offline)

    def __getitem__(self, name):
        return self.hubs[name]

    def use(self, offline):
        """A database that is made now."""
        self.offline, self._read, self._told = offline, 0, 0
        self.fields = partial(offline.fields, stale_after=timedelta(days=36500))
        with offline.database.writing() as connection:
            kv_store.write(connection, kv_store.FOLLOWED_SINCE, {"ms": time.time() * 1000})

    def hub(self, name, *objects):
        self.hubs[name] = hub = Hub(self, name)
        hub.baseline(*objects)
        return hub

    def pending(self, name="edge-1", labels=None):
        made = ManagedCluster(name, dict(labels or {}), uid=next(self._uids))
        made.metadata["creationTimestamp"] = stamp(self.now)
        return made

    def cluster(self, name="edge-1", labels=None, its_id=...):
        """Available from now on. By default its id is made from its name."""
        return self.joined(self.pending(name, labels), id_of(name) if its_id is ... else its_id)

    def joined(self, cluster, its_id):
        cluster.imported(self.now).available(self.now)
        return cluster.claim("id.k8s.io", its_id) if its_id else cluster

    def replica(self, cluster, verdict, at=None):
        made = Policy(cluster=cluster, uid=next(self._uids), created=self.now)
        return made.report(verdict, self.now if at is None else at)

    def send(self, *batch):
        self.kafka.append(batch)
        if self.is_reading:
            self.read()

    def read(self):
        for batch in self.kafka[self._read :]:
            self.offline.ingest(*batch)
        self._read = len(self.kafka)

    def wait(self, seconds=10):
        self.now += seconds
        for hub in self.hubs.values():
            if hub.is_up:
                hub.beat()

    def told(self, after=10, unreadable=()):
        """Lets time pass and the jobs run. Gives the fleet's new events, and keeps the `bodies`."""
        self.wait(after)
        settings = JobSettings(**self.settings)
        self.offline.judge(settings, unreadable)
        with self.offline.database.writing() as connection:
            reconcile(connection, dict.fromkeys(self.hubs, moment(self.now)), settings)
        every = self.outbox(FleetEvent)
        self.bodies, self._told = every[self._told :], len(every)
        return [(it["reason"], it["leafHubName"], it["clusterName"]) for it in self.bodies]

    def outbox(self, model):
        query = f"SELECT body FROM alert_outbox WHERE type = '{model.event_type}' ORDER BY position"
        return [json.loads(body) for (body,) in execute(self.offline.location, query)]

    def decide(self, what, *hubs):
        with self.offline.database.writing() as connection:
            return getattr(decisions, what)(connection, *hubs)

    def places(self, **filters):
        found = self.fields("clusters", "hub", "name", **filters)
        return [each for each in found if each[1] != "bystander"]

    def alerts(self):
        return self.fields("alerts", "name", "hub", "cluster", statuses=["open"])
