"""What the hubs have answered to tasks. Each answer is a resource of its hub."""

import sqlalchemy as sa

from fleetwire_consumers.globalhub import sql
from fleetwire_consumers.globalhub.filters import Filters, any_case_of, not_before, one_of
from fleetwire_consumers.globalhub.paging import Answer, page
from fleetwire_consumers.globalhub.tables import resources
from fleetwire_schemas.tasks import TASK_API_VERSION, TASK_KIND

IS_TASK = (resources.c.kind == TASK_KIND) & (resources.c.api_version == TASK_API_VERSION)


def list_tasks(connection: sa.Connection, filters: Filters) -> Answer:
    """hub, id, action, kind, namespace, name, cluster, status, healthy, reason, message, since,
    dryRun, replays, origin, output, stale.

    `kind`, `namespace` and `name` are those of the object that the task is about.
    """
    fields = resources.c.fields
    named = {name: fields[name].as_string() for name in ("id", "action", "reason", "origin")}
    about = {name: fields["target", name].as_string() for name in ("kind", "namespace", "name")}
    query = sql.select(
        hub=resources.c.hub,
        id=named["id"],
        action=named["action"],
        **about,
        **{name: resources.c[name] for name in ("cluster", "status", "healthy")},
        reason=named["reason"],
        message=resources.c.message,
        since=resources.c.since,
        dryRun=sa.func.coalesce(fields["dryRun"].as_boolean(), False, type_=sa.Boolean),
        replays=sa.func.coalesce(fields["replays"].as_integer(), 0, type_=sa.Integer),
        origin=named["origin"],
        output=fields["output"].as_string(),
        stale=sql.stale(resources.c.hub, filters),
    ).where(
        IS_TASK,
        sql.on_clusters(resources, filters),
        one_of(about["name"], filters.names) | one_of(named["id"], filters.names),
        any_case_of(about["kind"], filters.kinds),
        any_case_of(resources.c.status, filters.statuses),
        not_before(resources.c.since, filters.since),
    )
    if filters.unhealthy:
        query = query.where(resources.c.healthy.is_(False))
    return page(
        connection,
        query,
        filters,
        key=list(resources.c["hub", "key"]),
        search=[about["name"], named["id"]],
        sortable=["hub", "action", "kind", "name", "cluster", "status", "reason", "since"],
    )
