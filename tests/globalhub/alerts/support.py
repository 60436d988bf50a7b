"""A fleet whose trouble the test decides, and what the global hub tells of it."""

import json
import uuid
from datetime import UTC, datetime, timedelta

from fleetwire_consumers.globalhub.alerts.reconcile import reconcile
from fleetwire_consumers.globalhub.queries.listings import LISTS
from fleetwire_consumers.globalhub.settings import JobSettings
from fleetwire_consumers.storage import silences
from fleetwire_consumers.storage.silences import Silence
from fleetwire_schemas.events import Event, ResourceEvent
from tests.globalhub.fleet import cluster, execute, policy_event, replica


def ago(minutes):
    return datetime.now(UTC) - timedelta(minutes=minutes)


def names(count, first=0):
    return [f"c{n:04}" for n in range(first, first + count)]


def verdicts(hub, clusters, word, at, name="cis", previous=None):
    """The state and the events by which an exporter tells of a change."""
    previous = previous or ("Compliant" if word == "NonCompliant" else "NonCompliant")
    change = {"created_at": at, "previous_compliance": previous}
    state = [replica(each, name, word, since=at) for each in clusters]
    return state, [policy_event(hub, each, name, word, **change) for each in clusters]


def edit(hub, at, name="cis", reason="PolicyChanged"):
    root = {"api_version": "v1", "kind": "Policy", "namespace": "sec", "name": name}
    body = ResourceEvent(leaf_hub_name=hub, reason=reason, created_at=at, message="edited", **root)
    return Event(str(uuid.uuid4()), hub, None, at, body)


class Scene:
    def __init__(self, offline):
        self.offline = offline
        self.settings = {"stale_after": timedelta(days=30)}
        self._hubs, self._told = [], 0

    def hub(self, hub, clusters, **fields):
        """They are available, and have complied with the policy `cis` for long."""
        self._hubs.append(hub)
        fine = [replica(each, "cis", since=ago(90_000)) for each in clusters]
        self.offline.publish(hub, *(cluster(each, **fields) for each in clusters), *fine)

    def phase(self, clusters, word, minutes_ago=0, hub="east", **fields):
        since = ago(minutes_ago)
        self.offline.publish(hub, *(cluster(it, word, since=since, **fields) for it in clusters))

    def turn(self, clusters, word, minutes_ago=0, hub="east", **more):
        state, events = verdicts(hub, clusters, word, ago(minutes_ago), **more)
        self.offline.publish(hub, *state)
        self.offline.emit(*events)

    def silence(self, starts_ago=60, ends_ago=-60, **scope):
        times = {"starts_at": ago(starts_ago), "ends_at": ago(ends_ago)}
        with self.offline.database.writing() as connection:
            silence = Silence(**times, reason="maintenance", created_by="ada", **scope)
            return silences.add(connection, silence)

    def end(self, silence):
        with self.offline.database.writing() as connection:
            silences.end(connection, silence, "ada")

    def judge(self, hubs=None, minutes_ago=0):
        """The alerts' new events, as (reason, cluster). It keeps their `bodies`."""
        self.offline.roll_up()
        caught_up = dict.fromkeys(self._hubs if hubs is None else hubs, ago(minutes_ago))
        with self.offline.database.writing() as connection:
            reconcile(connection, caught_up, JobSettings(**self.settings))
        rows = execute(self.offline.location, "SELECT body FROM alert_outbox ORDER BY position")
        self.bodies = [json.loads(body) for (body,) in rows[self._told :]]
        self._told = len(rows)
        return [(body["reason"], body["clusterName"]) for body in self.bodies]

    def open(self, name, **filters):
        rows = self.offline.ask(LISTS["alerts"].answer, names=[name], statuses=["open"], **filters)
        return sorted(rows.rows, key=lambda row: row["cluster"] or "")
