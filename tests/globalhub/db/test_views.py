"""The documented SQL views, and every Grafana panel's query on PostgreSQL."""

import json
import re
import time
import uuid
from contextlib import closing
from datetime import UTC, datetime, timedelta

import sqlalchemy as sa

from fleetwire_consumers.globalhub.alerts.reconcile import reconcile
from fleetwire_consumers.globalhub.settings import JobSettings
from tests.globalhub.fleet import cluster, installer, policy, replica
from tests.globalhub.offline import Offline, resource
from tests.support import ROOT, cluster_event

MANUAL = (ROOT / "docs/reports.md").read_text()


def fill(offline):
    now = datetime.now(UTC)
    offline.publish("east", time=now - timedelta(days=2))
    offline.publish(
        "east",
        cluster("a", openshift_version="4.16.3"),
        cluster("b", "Unavailable"),
        installer("c", started_at=now - timedelta(hours=3)),
        policy("cis", standards=("NIST",)),
        replica("a", "cis", "NonCompliant", since=now - timedelta(days=3)),
        replica("b", "cis", "NonCompliant", since=now - timedelta(hours=3)),
        resource("Rollout.argoproj.io", "shop", "web", healthy=False),
    )
    offline.emit(
        cluster_event("east", "a", "ProvisionCompleted", provision={"duration_seconds": 60}),
        cluster_event("east", "d", "ProvisionFailed", provision={"failure_reason": "Quota"}),
    )
    offline.roll_up()
    with offline.database.writing() as connection:
        reconcile(connection, {"east": now}, JobSettings())


def expanded(query, days_ago=0):
    """As Grafana would send it, for one day."""
    end = int(time.time()) + 1 - days_ago * 86_400
    start = end - 86_400
    for macro, text in {
        "${hub:sqlstring}": "'east','west'",
        "$__unixEpochFilter(created_second)": f"created_second BETWEEN {start} AND {end}",
        "$__timeFrom()": f"'{datetime.fromtimestamp(start, UTC).isoformat()}'",
        "$__timeTo()": f"'{datetime.fromtimestamp(end, UTC).isoformat()}'",
    }.items():
        query = query.replace(macro, text)
    return query.replace("%", "%%")


def test_the_views_have_the_documented_columns(offline):
    fill(offline)
    documented = re.findall(r"^\| `(fleet_\w+)` \| (.*) \|$", MANUAL, re.MULTILINE)
    with offline.database.reading() as connection:
        assert set(sa.inspect(connection).get_view_names()) == set(dict(documented))
        for view, columns in documented:
            result = connection.exec_driver_sql(f"SELECT * FROM {view}")
            assert list(result.keys()) == re.findall(r"\w+", columns)
            assert result.all(), view


def test_every_panel_gets_rows_with_the_documented_rights(postgres_url):
    role = f"grafana_{uuid.uuid4().hex}"
    grant = re.search(r"GRANT SELECT[^;]*", MANUAL)[0].replace("TO grafana", f"TO {role}")
    offline = Offline(postgres_url)
    fill(offline)
    answers = {}
    with closing(offline.database), offline.database.reading() as connection:  # rolled back
        for statement in (f"CREATE ROLE {role}", grant, f"SET LOCAL ROLE {role}"):
            connection.exec_driver_sql(statement)
        for path in sorted((ROOT / "deploy/grafana/dashboards").glob("*.json")):
            dashboard = json.loads(path.read_text())
            hubs = dashboard["templating"]["list"][-1]["query"]
            assert connection.exec_driver_sql(hubs).all() == [("east",)]
            for panel in dashboard["panels"]:
                for target in panel["targets"]:
                    rows = connection.exec_driver_sql(expanded(target["rawSql"])).all()
                    assert rows, panel["title"]
                    answers[panel["title"]] = rows
                    for unseen in (3, -2) if panel["title"] == "Last known verdicts" else ():
                        query = expanded(target["rawSql"], days_ago=unseen)
                        assert not connection.exec_driver_sql(query).all()
    assert answers["Worst clusters"] == [("east", "a", 1)]
    trend = [count for _, word, count in answers["Last known verdicts"] if word == "NonCompliant"]
    assert trend == [1, 2, 2]
