"""The verdicts' history of `benchmarks.pages`. It is written as SQL: ingest would take an hour.

History is a train of incidents, numbered back from the present. Each is a violation and, later, a
recovery, of the replicas in turn, so one replica in twenty is NonCompliant at any time.
"""

from contextlib import closing, contextmanager
from datetime import timedelta

import sqlalchemy as sa

from fleetwire_consumers.globalhub.db import arrivals, history_start, kv_store, tables
from fleetwire_consumers.globalhub.db.spans import ALWAYS, FOREVER
from fleetwire_consumers.globalhub.db.times import hour_of
from fleetwire_consumers.storage import bulk
from fleetwire_schemas.events import PolicyEvent

DAYS = 54
"""Of the first history. Ten times as much still fits in the 18 months that are kept."""
MESSAGE = "violation - configmaps [audit] not found in namespace openshift-config"

_LARGE = "('events', 'verdict_spans', 'policy_hours')"
# These cost next to nothing to keep up, as the rows come in their order or are not in them.
_KEPT = "('events_pkey', 'events_by_time', 'events_by_reason', 'lifecycle_by_cluster')"
_INDEXES = {
    "sqlite": f"""SELECT 'DROP INDEX ' || name, sql FROM sqlite_master
        WHERE type = 'index' AND sql IS NOT NULL
            AND tbl_name IN {_LARGE} AND name NOT IN {_KEPT}""",
    "postgresql": f"""SELECT
            coalesce('ALTER TABLE ' || tablename || ' DROP CONSTRAINT ' || conname,
                'DROP INDEX ' || indexname),
            coalesce('ALTER TABLE ' || tablename || ' ADD CONSTRAINT ' || conname || ' '
                || pg_get_constraintdef(oid), indexdef)
        FROM pg_indexes LEFT JOIN pg_constraint ON conname = indexname
        WHERE tablename IN {_LARGE} AND indexname NOT IN {_KEPT}""",
}
# These last as long as the loader's own connection.
_HURRY = {
    # It sorts in runs of its cache's size, and small ones take half the time.
    "sqlite": ("PRAGMA synchronous = OFF", "PRAGMA cache_size = -8000"),
    "postgresql": ("SET work_mem = '1GB'", "SET maintenance_work_mem = '1GB'", "SET jit = off"),
}
_SPANS = """verdict_spans (hub, cluster, policy_namespace, policy_name, began, published_ms,
    record_offset, compliance, previous, arrival, ended)"""


class History:
    def __init__(self, replicas, events, now):
        """`replicas` are hub, cluster and policy, in the order of their turns."""
        self.replicas = replicas
        self.violations = len(replicas) // 20
        self._incidents = events // 2
        self._gap = DAYS * 86400 // self._incidents
        self._now = now

    def present(self):
        """Each replica with its verdict, and since when it has had that."""
        for slot, key in enumerate(self.replicas):
            mended = slot >= self.violations
            age = timedelta(seconds=(slot - mended * self.violations) * self._gap)
            yield key, ("Compliant" if mended else "NonCompliant", self._now - age)

    def load(self, location, ages):
        """`ages` is a range of histories, of which 0 is the latest. All else must be rolled up."""
        incidents = range(ages.start * self._incidents, ages.stop * self._incidents)
        with closing(tables.open_existing(location)) as database:
            with database.session() as connection, _in_bulk(connection):
                self._number_replicas(connection)
                newest = arrivals.highest_arrival(connection)
                for statement in self._statements(incidents, newest, database.is_postgres):
                    connection.exec_driver_sql(statement)
            with database.session() as connection:
                newest = arrivals.highest_arrival(connection)
                kv_store.write(connection, kv_store.ROLLED_UP, newest)
                began = int(self._now.timestamp()) - DAYS * 86400 * ages.stop
                history_start.note(connection, {hub: began for hub, *_ in self.replicas})
                if database.is_postgres:
                    sequence = sa.func.pg_get_serial_sequence("events", "arrival")
                    connection.execute(sa.select(sa.func.setval(sequence, newest)))
                    connection.exec_driver_sql("VACUUM ANALYZE")  # as autovacuum would have
                    connection.exec_driver_sql("CHECKPOINT")

    def _number_replicas(self, connection):
        names = [sa.Column(name, sa.Text) for name in ("hub", "cluster", "policy")]
        slots = sa.Table(
            "slots", sa.MetaData(), *names, sa.Column("slot", sa.BigInteger), prefixes=["TEMPORARY"]
        )
        slots.create(connection)
        rows = sorted((*key, slot) for slot, key in enumerate(self.replicas))
        bulk.insert_new(
            connection, slots, [dict(zip(slots.c.keys(), r, strict=True)) for r in rows]
        )

    def _statements(self, incidents, newest, postgres):
        size = len(self.replicas)
        turns = range(incidents.stop // size, incidents.start // size - 1, -1)
        if not incidents.start:
            yield "DELETE FROM verdict_spans"
        yield f"DELETE FROM verdict_spans WHERE began = {ALWAYS}"
        for turn in turns:
            steps = self._steps(incidents, [turn], newest)
            yield self._events(steps, postgres)
            if postgres:  # where rows lie in the order of their arrival
                yield f"{self._spans(steps)} ORDER BY arrival"
        if not postgres:  # where they lie in the order of their key, as `slots` does
            yield self._spans(self._steps(incidents, turns, newest))
        yield self._first_spans(incidents.stop)
        yield from _roll_ups()

    def _steps(self, incidents, turns, newest):
        """Both ends of the incidents of these turns. Their arrivals follow `newest`."""
        i, open_now = f"(turn * {len(self.replicas)} + slot)", self.violations
        listed = " UNION ALL ".join(f"SELECT {turn} AS turn" for turn in turns)
        return f"""(
            SELECT hub, cluster, policy, {i} AS incident, mended,
                {int(self._now.timestamp())} - ({i} - mended * {open_now}) * {self._gap} AS began,
                {newest} + 2 * ({incidents.stop} - {i} + mended * {open_now}) + mended AS arrival,
                CASE mended WHEN 1 THEN 'Compliant' ELSE 'NonCompliant' END AS verdict,
                CASE mended WHEN 0 THEN 'Compliant' ELSE 'NonCompliant' END AS previous
            FROM slots CROSS JOIN ({listed}) AS turns
                CROSS JOIN (SELECT 0 AS mended UNION ALL SELECT 1) AS ends
            WHERE {i} >= {incidents.start} AND {i} < {incidents.stop} AND {i} >= mended * {open_now}
            ) AS steps"""

    def _events(self, steps, postgres):
        created = "to_timestamp(began)" if postgres else "datetime(began, 'unixepoch') || '.000000'"
        body = f"""'{{"leafHubName":"' || hub || '","clusterName":"' || cluster
            || '","policyNamespace":"sec","policyName":"' || policy || '","compliance":"' || verdict
            || '","previousCompliance":"' || previous || '","message":"{MESSAGE}"}}'"""
        return f"""INSERT INTO events (arrival, id, hub, type, reason, transition, cluster,
                policy_namespace, policy_name, compliance, previous_compliance, message,
                created_at, body, created_second, published_ms, partition_number, record_offset)
            SELECT arrival, 'bulk-' || arrival, hub, '{PolicyEvent.event_type}', 'PolicyStatusSync',
                verdict, cluster, 'sec', policy, verdict, previous, '{MESSAGE}', {created}, {body},
                began, 1000 * began, 0, 0
            FROM (SELECT * FROM {steps} ORDER BY arrival LIMIT {FOREVER}) AS ordered"""

    def _spans(self, steps):
        size, open_now, gap = len(self.replicas), self.violations, self._gap
        return f"""INSERT INTO {_SPANS}
            SELECT hub, cluster, 'sec', policy, began, 1000 * began, 0, verdict, previous, arrival,
                CASE WHEN mended = 0 AND incident >= {open_now} THEN began + {open_now * gap}
                    WHEN mended = 1 AND incident >= {size} THEN began + {(size - open_now) * gap}
                    ELSE {FOREVER} END
            FROM {steps}"""

    def _first_spans(self, incidents):
        """Each replica was Compliant until its oldest incident."""
        size = len(self.replicas)
        oldest = f"(slot + ({incidents - 1} - slot) / {size} * {size})"
        return f"""INSERT INTO {_SPANS}
            SELECT hub, cluster, 'sec', policy, {ALWAYS}, -1, 0, 'Compliant', NULL, NULL,
                {int(self._now.timestamp())} - {oldest} * {self._gap}
            FROM slots"""


def _roll_ups():
    """There are only two verdicts, so what one of them gains in an hour, the other loses."""
    yield from ("DELETE FROM policy_hours", "DELETE FROM verdict_hours")
    into = (
        "INSERT INTO policy_hours (policy_name, policy_namespace, hour, hub, compliance, replicas)"
    )
    yield f"""{into} SELECT policy, 'sec', {hour_of(ALWAYS)}, hub, 'Compliant', count(*)
        FROM slots GROUP BY policy, hub"""
    yield f"""CREATE TEMPORARY TABLE gains AS
        SELECT policy_name, (began + 3599) / 3600 * 3600 AS hour, hub,
            sum(CASE compliance WHEN 'Compliant' THEN 1 ELSE -1 END) AS gain
        FROM verdict_spans WHERE began > {ALWAYS} AND hub IN (SELECT hub FROM slots)
        GROUP BY 1, 2, 3"""
    both = "(SELECT 'Compliant' AS verdict, 1 AS sign UNION ALL SELECT 'NonCompliant', -1) AS ends"
    yield f"""{into} SELECT policy_name, 'sec', hour, hub, verdict, sign * gain
        FROM gains CROSS JOIN {both} WHERE gain != 0"""
    yield f"""INSERT INTO verdict_hours (hour, hub, compliance, replicas)
        SELECT hour, hub, verdict, sign * gain
        FROM (SELECT hour, hub, sum(gain) AS gain FROM gains GROUP BY 1, 2) AS hours
            CROSS JOIN {both}
        UNION ALL SELECT {hour_of(ALWAYS)}, hub, 'Compliant', count(*) FROM slots GROUP BY hub"""


@contextmanager
def _in_bulk(connection):
    """Indexes are made again afterwards, which is much quicker than keeping them up."""
    dialect, run = connection.dialect.name, connection.exec_driver_sql
    for setting in _HURRY[dialect]:
        run(setting)
    if dialect == "sqlite":
        run("PRAGMA journal_mode = OFF")  # `serve` sets its own again
    indexes = run(_INDEXES[dialect]).all()
    for drop, _ in indexes:
        run(drop)
    yield
    for _, create in indexes:
        run(create)
