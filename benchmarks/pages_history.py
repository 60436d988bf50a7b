"""A fleet for `benchmarks.pages`. Its state goes through Kafka; its verdicts' history is SQL.

History is a train of incidents, numbered back from the present. Each is a violation and, later, a
recovery, of the replicas in turn, so one replica in twenty is NonCompliant at any time.
"""

import random
from contextlib import closing
from datetime import UTC, datetime, timedelta

import sqlalchemy as sa

from fleetwire_consumers.globalhub import marks, tables
from fleetwire_consumers.globalhub.folding import hour_of
from fleetwire_consumers.globalhub.spans import ALWAYS, FOREVER
from fleetwire_schemas.events import PolicyEvent, Provision
from tests.globalhub.fleet import cluster, installer, policy, policy_event, replica
from tests.globalhub.offline import resource
from tests.support import cluster_event

DAYS = 54
"""Of the first history. Ten times as much still fits in the 18 months that are kept."""

_HUBS = 10
_CLOUDS = ("Amazon", "Azure", "Google", "BareMetal", "VSphere")
_FIRST_ARRIVAL = 10**9
_MESSAGE = "violation - configmaps [audit] not found in namespace openshift-config"
_ADDON = "ManagedClusterAddOn.addon.open-cluster-management.io"
_UPGRADE = "ClusterGroupUpgrade.ran.openshift.io"


class BigFleet:
    def __init__(self, fleet, clusters, policies, events):
        self.hubs = {f"hub-{n}": fleet.hub(f"hub-{n}") for n in range(min(_HUBS, clusters))}
        self.clusters = [(f"hub-{n % _HUBS}", f"cluster-{n:04}") for n in range(clusters)]
        self._policies = [f"policy-{n:02}" for n in range(policies)]
        self.replicas = [(*each, name) for each in self.clusters for name in self._policies]
        self._random = random.Random(1)
        self._random.shuffle(self.replicas)
        self.violations = len(self.replicas) // 20
        self._violating = set(self.replicas[: self.violations])
        self._incidents, self._histories = events // 2, 0
        self._gap = DAYS * 86400 // self._incidents
        self._now = datetime.now(UTC).replace(microsecond=0)

    def publish_state(self):
        for hub, exporter in self.hubs.items():
            ours = [(n, name) for n, (its, name) in enumerate(self.clusters) if its == hub]
            exporter.publish(*self._roots([name for _, name in ours]))
            for at in range(0, len(ours), 200):
                exporter.publish(*(x for n, c in ours[at:][:200] for x in self._objects(hub, n, c)))

    def flip(self, hub, count):
        """Verdicts change on one hub, as events and as state."""
        ours = [name for its, name in self.clusters if its == hub]
        picked = {
            (hub, self._random.choice(ours), self._random.choice(self._policies))
            for _ in range(count)
        }
        events = []
        for each in picked:
            was = self._verdict(each)
            self._violating ^= {each}
            events.append(policy_event(*each, self._verdict(each), previous_compliance=was))
        self.hubs[hub].emit(*events)
        self.hubs[hub].publish(*(self._replica(each, datetime.now(UTC)) for each in picked))
        return len(picked)

    def publish_installs(self, histories):
        """Every cluster is installed once in each history, and one in ten at the second attempt."""
        for hub, exporter in self.hubs.items():
            ours = [name for its, name in self.clusters if its == hub]
            for age in range(self._histories, histories):
                exporter.emit(*(x for name in ours for x in self._install(hub, name, age)))

    def load_history(self, location, histories):
        """Goes back until there are so many times the first history."""
        first, last = self._histories * self._incidents, histories * self._incidents
        with closing(tables.open_existing(location)) as database, database.writing() as connection:
            if not self._histories:
                connection.execute(tables.spans.delete())
            for statement in self._statements(connection, first, last):
                connection.exec_driver_sql(statement)
            newest = connection.scalar(sa.select(sa.func.max(tables.events.c.arrival)))
            if not self._histories:
                marks.write(connection, marks.FOLDED, newest)
            if database.is_postgres:
                sequence = sa.func.pg_get_serial_sequence("events", "arrival")
                connection.execute(sa.select(sa.func.setval(sequence, newest)))
                connection.exec_driver_sql("ANALYZE")  # as autovacuum would have
        self._histories = histories

    def _statements(self, connection, first, last):
        size, open_now, gap = len(self.replicas), self.violations, self._gap
        turns = [(n,) for n in range(first // size, last // size + 1)]
        for name, columns, rows in (
            ("slots", "slot hub cluster policy", sorted(_numbered(self.replicas), key=_replica_of)),
            ("turns", "turn", turns),
        ):
            kinds = {"slot": sa.BigInteger, "turn": sa.BigInteger}
            parts = [sa.Column(each, kinds.get(each, sa.Text)) for each in columns.split()]
            table = sa.Table(name, sa.MetaData(), *parts, prefixes=["TEMPORARY"])
            table.create(connection)
            connection.execute(
                table.insert(), [dict(zip(table.c.keys(), r, strict=True)) for r in rows]
            )
        now, i = int(self._now.timestamp()), f"(turn * {size} + slot)"
        steps = f"""(
            SELECT hub, cluster, policy, {i} AS incident, mended,
                {now} - ({i} - mended * {open_now}) * {gap} AS began,
                {_FIRST_ARRIVAL} - 2 * {i} + mended AS arrival,
                CASE mended WHEN 1 THEN 'Compliant' ELSE 'NonCompliant' END AS verdict,
                CASE mended WHEN 0 THEN 'Compliant' ELSE 'NonCompliant' END AS previous
            FROM slots CROSS JOIN turns CROSS JOIN (SELECT 0 AS mended UNION SELECT 1) AS both_ends
            WHERE {i} >= {first} AND {i} < {last} AND {i} >= mended * {open_now}) AS steps"""
        postgres = connection.dialect.name == "postgresql"
        created = "to_timestamp(began)" if postgres else "datetime(began, 'unixepoch') || '.000000'"
        body = f"""'{{"leafHubName":"' || hub || '","clusterName":"' || cluster
            || '","policyNamespace":"sec","policyName":"' || policy || '","compliance":"' || verdict
            || '","previousCompliance":"' || previous || '","message":"{_MESSAGE}"}}'"""
        yield f"""INSERT INTO events (arrival, id, hub, type, reason, transition, cluster,
                policy_namespace, policy_name, compliance, message, created_at, body,
                created_second, published_ms, partition_number, record_offset)
            SELECT arrival, 'bulk-' || arrival, hub, '{PolicyEvent.event_type}', 'PolicyStatusSync',
                verdict, cluster, 'sec', policy, verdict, '{_MESSAGE}', {created}, {body},
                began, 1000 * began, 0, 0
            FROM {steps} ORDER BY arrival"""
        yield f"DELETE FROM verdict_spans WHERE began = {ALWAYS}"
        into = """INSERT INTO verdict_spans (hub, cluster, policy_namespace, policy_name, began,
            published_ms, record_offset, compliance, previous, arrival, ended)"""
        yield f"""{into}
            SELECT hub, cluster, 'sec', policy, began, 1000 * began, 0, verdict, previous, arrival,
                CASE WHEN mended = 0 AND incident >= {open_now} THEN began + {open_now * gap}
                    WHEN mended = 1 AND incident >= {size} THEN began + {(size - open_now) * gap}
                    ELSE {FOREVER} END
            FROM {steps}"""
        yield f"""{into}
            SELECT hub, cluster, 'sec', policy, {ALWAYS}, -1, 0, 'Compliant', NULL, NULL, coalesce(
                (SELECT min(began) FROM verdict_spans AS its WHERE its.hub = slots.hub
                    AND its.cluster = slots.cluster AND policy_namespace = 'sec'
                    AND policy_name = slots.policy), {FOREVER})
            FROM slots"""
        hour = f"CASE WHEN began < 0 THEN {hour_of(ALWAYS)} ELSE (began + 3599) / 3600 * 3600 END"
        yield from ("DELETE FROM policy_hours", "DELETE FROM verdict_hours")
        yield f"""INSERT INTO policy_hours (policy_name, policy_namespace, hour, hub, compliance,
                replicas)
            WITH moves AS (SELECT policy_name, {hour} AS at, hub, compliance, previous,
                count(*) AS n FROM verdict_spans GROUP BY 1, 2, 3, 4, 5)
            SELECT policy_name, 'sec', at, hub, compliance, sum(n) FROM (
                SELECT policy_name, at, hub, compliance, n FROM moves UNION ALL
                SELECT policy_name, at, hub, previous, -n FROM moves WHERE previous IS NOT NULL
            ) AS gains GROUP BY 1, 3, 4, 5"""
        yield """INSERT INTO verdict_hours (hour, hub, compliance, replicas)
            SELECT hour, hub, compliance, sum(replicas) FROM policy_hours GROUP BY 1, 2, 3"""

    def _verdict(self, key):
        return "NonCompliant" if key in self._violating else "Compliant"

    def _replica(self, key, since):
        return replica(*key[1:], self._verdict(key), message=_MESSAGE, since=since)

    def _roots(self, clusters):
        for n, name in enumerate(self._policies):
            tags = {"categories": (f"category-{n % 6}",), "controls": (f"control-{n % 20}",)}
            severity = ("low", "medium", "high", "critical")[n % 4]
            yield policy(name, severity=severity, standards=(f"standard-{n % 3}",), **tags)
        members = {name: {"status": "InProgress"} for name in clusters[:100]}
        yield resource(_UPGRADE, "ztp", "to-4-17", status="InProgress", members=members)

    def _objects(self, hub, n, name):
        labels = {"name": name, "env": ("prod", "stage", "dev")[n % 3], "site": f"site-{n % 200}"}
        facts = {"labels": labels, "cloud": _CLOUDS[n % 7 % 5], "since": self._now}
        if n % 71 == 1:
            yield installer(name, started_at=self._now - timedelta(minutes=n % 120), **facts)
        else:
            phase = "Unavailable" if n % 53 == 2 else "Available"
            yield cluster(name, phase, version=f"4.{15 + n % 4}.{n % 9}", **facts)
        health = {
            "cluster": name,
            "healthy": n % 41 != 0,
            "status": "Available",
            "since": self._now,
        }
        for addon in ("work-manager", "search-collector"):
            yield resource(_ADDON, name, addon, **health)
        yield resource(
            "Application.argoproj.io", "argo", name, fields={"application": "shop"}, **health
        )
        yield from (self._replica((hub, name, each), self._now) for each in self._policies)

    def _install(self, hub, name, age):
        began = self._now - timedelta(days=DAYS * (age + self._random.random()), hours=2)
        seconds = self._random.randrange(1800, 5400)
        step = Provision(started_at=began, duration_seconds=seconds, failure_reason="QuotaExceeded")
        failed = ["ProvisionAttemptFailed"] * (self._random.random() < 0.1)
        reasons = ["ProvisionStarted", *failed, "ProvisionCompleted", "Imported", "Available"]
        for n, reason in enumerate(reasons):
            at, cloud = began + timedelta(minutes=20 * n), self._random.choice(_CLOUDS)
            yield cluster_event(hub, name, reason, created_at=at, cloud=cloud, provision=step)


def _numbered(replicas):
    return ((slot, *each) for slot, each in enumerate(replicas))


def _replica_of(row):
    return row[1:]
