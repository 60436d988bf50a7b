"""`serve` and `get` through a pooler that gives each transaction another session."""

from tests.globalhub.fleet import cluster, execute, fields, letters
from tests.servers.pgbouncer import PgBouncer
from tests.support import cluster_event, fleetwire_json

LEFT_IN_SESSIONS = """SELECT
    (SELECT count(*) FROM pg_locks WHERE locktype = 'advisory'
        AND database = (SELECT oid FROM pg_database WHERE datname = current_database())),
    (SELECT count(*) FROM pg_class WHERE relpersistence = 't')"""


def test_serve_and_get_work_and_leave_nothing_in_a_session(fleet, postgres_url):
    names = [f"c{number:03}" for number in range(600)]  # enough for a COPY
    east = fleet.hub("east")
    with PgBouncer(postgres_url, sessions=2) as pooler:
        for some in (names[:-1], names[-1:]):
            east.emit(*(cluster_event("east", name) for name in some))
            east.publish(*map(cluster, some))
            fleet.serve_once(pooler.url)

        assert len(fleetwire_json("get", "clusters", "--db", pooler.url)) == len(names)
        assert sorted(fields(pooler.url, "events", "cluster", limit=1000)) == names
        assert fields(pooler.url, "hubs", "inSync") == [True]
        assert letters(pooler.url) == []
        assert execute(postgres_url, LEFT_IN_SESSIONS) == [(0, 0)]
