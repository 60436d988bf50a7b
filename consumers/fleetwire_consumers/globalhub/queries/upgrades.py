"""Upgrades, of a wave of clusters or of one."""

from collections import Counter
from dataclasses import replace

import sqlalchemy as sa

from fleetwire_consumers.globalhub.db.tables import resources
from fleetwire_consumers.globalhub.queries.answer import Answer
from fleetwire_consumers.globalhub.queries.conditions import any_case_of
from fleetwire_consumers.globalhub.queries.filters import Filters
from fleetwire_consumers.globalhub.queries.workloads import health_columns, page_of_resources


def list_upgrades(connection: sa.Connection, filters: Filters) -> Answer:
    """hub, namespace, name, status, healthy, message, since, running, startedAt, completedAt,
    policies, members, stale, clusters (how many), progress (how many have each status).

    One row for each ClusterGroupUpgrade. Beside their own words, `statuses` takes `running`.
    """
    started, completed = (resources.c.fields[at].as_string() for at in ("startedAt", "completedAt"))
    running = started.is_not(None) & completed.is_(None) & resources.c.healthy.is_not(False)
    wanted = any_case_of(resources.c.status, filters.statuses)
    if "running" in map(str.lower, filters.statuses):
        wanted |= running
    answer = page_of_resources(
        connection,
        replace(filters, statuses=()),
        (resources.c.kind == "ClusterGroupUpgrade") & wanted,
        hub=resources.c.hub,
        namespace=resources.c.namespace,
        name=resources.c.name,
        **health_columns(),
        running=running,
        startedAt=started,
        completedAt=completed,
        policies=resources.c.fields["policies"],
        members=resources.c.members,
    )
    for row in answer.rows:
        progress = Counter(str(each.get("status")) for each in row["members"].values())
        row.update(clusters=progress.total(), progress=dict(progress))
    answer.columns.extend(["clusters", "progress"])
    return answer
