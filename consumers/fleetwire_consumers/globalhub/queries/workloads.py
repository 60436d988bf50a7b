"""Resources of any kind, and the applications and add-ons among them."""

import sqlalchemy as sa

from fleetwire_consumers.globalhub.db.tables import members, resources
from fleetwire_consumers.globalhub.queries.answer import Answer
from fleetwire_consumers.globalhub.queries.columns import select_as
from fleetwire_consumers.globalhub.queries.conditions import (
    Column,
    any_case_of,
    counts,
    is_stale,
    is_unreachable,
    not_before,
    on_clusters,
    one_of,
)
from fleetwire_consumers.globalhub.queries.filters import Filters
from fleetwire_consumers.globalhub.queries.paging import page
from fleetwire_consumers.globalhub.queries.tasks import IS_TASK

_ORDER = list(resources.c["hub", "kind", "namespace", "name", "key"])
_OF_RESOURCE = (members.c.key == resources.c.key) & (members.c.hub == resources.c.hub)


def list_resources(connection: sa.Connection, filters: Filters) -> Answer:
    """hub, apiVersion, kind, namespace, name, cluster, status, healthy, message, since, labels,
    fields, members, stale.

    The filters on clusters match the resource's own cluster, or any of its members.
    """
    return page_of_resources(
        connection,
        filters,
        any_case_of(resources.c.kind, filters.kinds) & ~IS_TASK,
        hub=resources.c.hub,
        apiVersion=resources.c.api_version,
        kind=resources.c.kind,
        namespace=sa.func.nullif(resources.c.namespace, "", type_=sa.Text),
        name=resources.c.name,
        cluster=resources.c.cluster,
        **health_columns(),
        labels=resources.c.labels,
        fields=resources.c.fields,
        members=resources.c.members,
    )


def list_addons(connection: sa.Connection, filters: Filters) -> Answer:
    """hub, cluster, name, status, healthy, message, since, unreachable, stale."""
    return page_of_resources(
        connection,
        filters,
        resources.c.kind == "ManagedClusterAddOn",
        hub=resources.c.hub,
        cluster=resources.c.cluster,
        name=resources.c.name,
        **health_columns(),
        unreachable=is_unreachable(resources),
    )


def list_applications(connection: sa.Connection, filters: Filters) -> Answer:
    """application, hub, namespace, cluster, kind, name, status, healthy, sync, health, revision,
    message, unreachable, stale.

    One row for each application and cluster; `kind` and `name` say which object told of it.
    An application that is on no cluster has one row, with a null `cluster`.
    """
    other = members.alias("other")
    same = [other.c[name] == members.c[name] for name in ("application", "hub", "namespace")]
    better = sa.tuple_(*other.c["precedence", "key"]) < sa.tuple_(*members.c["precedence", "key"])
    query = (
        select_as(
            application=members.c.application,
            hub=members.c.hub,
            namespace=members.c.namespace,
            cluster=sa.func.nullif(members.c.cluster, "", type_=sa.Text),
            kind=resources.c.kind,
            name=resources.c.name,
            **{
                name: members.c[name]
                for name in ("status", "healthy", "sync", "health", "revision")
            },
            message=sa.case((members.c.healthy, ""), else_=resources.c.message),
            unreachable=is_unreachable(members),
            stale=is_stale(members.c.hub, filters),
        )
        .join_from(members, resources, _OF_RESOURCE)
        .where(
            members.c.application.is_not(None),
            ~sa.exists().where(*same, other.c.cluster == members.c.cluster, better),
            (members.c.cluster != "") | ~sa.exists().where(*same, other.c.cluster > ""),
            on_clusters(members, filters),
            counts(members),
            one_of(members.c.application, filters.names),
            any_case_of(resources.c.kind, filters.kinds),
            any_case_of(members.c.status, filters.statuses),
        )
    )
    if filters.unhealthy:
        query = query.where(members.c.healthy.is_(False) | (members.c.sync == "OutOfSync"))
    key = list(members.c["application", "hub", "namespace", "cluster"])
    return page(connection, query, filters, key=key, search=[key[0], key[-1]])


def resource_kinds(connection: sa.Connection, filters: Filters) -> dict[str, dict[str, int]]:
    """By kind: {total, unhealthy}."""
    unhealthy = sa.func.count().filter(resources.c.healthy.is_(False))
    query = (
        sa.select(resources.c.kind, sa.func.count(), unhealthy).group_by("kind").order_by("kind")
    )
    wanted = one_of(resources.c.hub, filters.hubs) & ~IS_TASK & counts(resources)
    rows = connection.execute(query.where(wanted))
    return {kind: {"total": total, "unhealthy": down} for kind, total, down in rows}


def health_columns() -> dict[str, Column]:
    return {name: resources.c[name] for name in ("status", "healthy", "message", "since")}


def page_of_resources(
    connection: sa.Connection, filters: Filters, wanted: Column, /, **columns: Column
) -> Answer:
    query = select_as(**columns, stale=is_stale(resources.c.hub, filters)).where(
        wanted,
        counts(resources),
        one_of(resources.c.hub, filters.hubs),
        one_of(resources.c.name, filters.names),
        any_case_of(resources.c.status, filters.statuses),
        not_before(resources.c.since, filters.since),
    )
    if filters.unhealthy:
        query = query.where(resources.c.healthy.is_(False))
    if filters.clusters or filters.selector:
        there = sa.select(*members.c["key", "hub"]).where(on_clusters(members, filters))
        query = query.where(sa.tuple_(*resources.primary_key).in_(there))
    return page(connection, query, filters, key=_ORDER, search=list(resources.c["name", "cluster"]))
