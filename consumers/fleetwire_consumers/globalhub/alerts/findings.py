"""What is wrong with the fleet, by its stored state."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple

import sqlalchemy as sa

from fleetwire_consumers.globalhub.db.hubs import Hub
from fleetwire_consumers.globalhub.db.tables import clusters, installs, spans
from fleetwire_consumers.globalhub.db.times import second_of
from fleetwire_consumers.globalhub.queries import provisioning
from fleetwire_consumers.globalhub.queries.conditions import Query
from fleetwire_consumers.globalhub.queries.filters import Filters
from fleetwire_consumers.globalhub.settings import UpkeepSettings
from fleetwire_schemas.alerts import AlertName
from fleetwire_schemas.cloudevent import format_time
from fleetwire_schemas.vocabulary import Compliance, Phase

_SETTLED = (Compliance.COMPLIANT.value, Compliance.NON_COMPLIANT.value)


class Subject(NamedTuple):
    """At most one alert about it is open at a time."""

    name: str
    hub: str
    cluster: str | None = None
    policy_namespace: str | None = None
    policy_name: str | None = None


@dataclass(frozen=True, slots=True)
class Finding:
    subject: Subject
    since: datetime | None
    message: str
    details: dict[str, Any] = field(default_factory=dict)
    """An `installer` among them tells one install from the next of the same name."""
    opens: bool = True
    """False for what is only bad enough to keep an open alert open."""


def find(
    connection: sa.Connection, hubs: Collection[Hub], now: datetime, settings: UpkeepSettings
) -> Iterator[Finding]:
    """All that Kafka held of these hubs at `now` must be in the database."""
    heard = {hub.name: hub.fresh_at for hub in hubs if hub.fresh_at}
    if not heard:
        return
    for hub in hubs:
        yield from _of_hub(hub, now, settings)
    # Of a silent hub we know nothing past its last heartbeat, so its clock stops there.
    silent = {hub.name for hub in hubs if hub.is_stale(now, settings.stale_after)}
    known_until = {name: at if name in silent else now for name, at in heard.items()}
    filters = Filters(hubs=list(heard), stale_after=settings.stale_after)
    yield from _of_installs(connection, filters, now)
    yield from _outages(connection, known_until, settings)
    yield from _flapping(connection, heard, now, settings)


def _of_hub(hub: Hub, now: datetime, settings: UpkeepSettings) -> Iterator[Finding]:
    if hub.fresh_at and hub.is_stale(now, settings.stale_after):
        last = format_time(hub.fresh_at.replace(microsecond=0))
        message = f"The hub {hub.name} has sent no heartbeat since {last}"
        certain = not hub.is_in_doubt(now, settings.stale_after)
        yield Finding(Subject(AlertName.HUB_STALE, hub.name), hub.fresh_at, message, opens=certain)
    if hub.in_sync is False:
        compared = hub.closing_heartbeat is not None and not hub.replaying
        yield Finding(
            Subject(AlertName.HUB_OUT_OF_SYNC, hub.name),
            hub.repaired_at,
            f"The database differs from the hub {hub.name}, and a repair did not help",
            opens=hub.repairs > (0 if compared else 1),
        )


def _of_installs(connection: sa.Connection, filters: Filters, now: datetime) -> Iterator[Finding]:
    query = sa.select(installs, *clusters.c["cloud", "labels", "since"]).where(
        installs.c.hub.in_(filters.hubs)
    )
    rows = connection.execute(query.join_from(installs, clusters, provisioning.OF_CLUSTER)).all()
    under_way = provisioning.under_way(connection, filters, now).rows
    overdue = {(row["hub"], row["name"]): row for row in under_way if row["overdue"]}
    for row in rows:
        details = {"installer": row.object, "cloud": row.cloud, "labels": row.labels}
        details |= {"attempt": row.attempt, "failureReason": row.failure_reason}
        if row.phase == Phase.PROVISION_FAILED:
            cause = row.failure_message or row.failure_reason or "no cause was given"
            subject = Subject(AlertName.PROVISION_FAILED, row.hub, row.name)
            final = row.gave_up_at is not None
            outlook = "" if final else ", but may still recover"
            message = f"The install of {row.name} failed{outlook}: {cause}"
            yield Finding(subject, row.gave_up_at or row.since, message, details | {"final": final})
        elif late := overdue.get((row.hub, row.name)):
            limit = late["overdueAfterSeconds"]
            yield Finding(
                Subject(AlertName.PROVISION_OVERDUE, row.hub, row.name),
                row.counts_from + timedelta(seconds=limit),
                f"The install of {row.name} has taken more than {limit / 60:.4g} minutes",
                details | {"blockers": row.blockers, "overdueAfterSeconds": limit},
            )


def _outages(
    connection: sa.Connection, known_until: dict[str, datetime], settings: UpkeepSettings
) -> Iterator[Finding]:
    query = sa.select(clusters).filter_by(phase=Phase.UNAVAILABLE.value)
    grace = settings.unavailable_after
    for row in connection.execute(query.where(clusters.c.hub.in_(known_until))):
        yield Finding(
            Subject(AlertName.CLUSTER_UNAVAILABLE, row.hub, row.name),
            row.since,
            f"The cluster {row.name} is unavailable",
            {"cloud": row.cloud, "labels": row.labels},
            opens=not (grace and row.since) or known_until[row.hub] - row.since >= grace,
        )


def _flapping(
    connection: sa.Connection, hubs: Collection[str], now: datetime, settings: UpkeepSettings
) -> Iterator[Finding]:
    """It resolves at half the count that opens it, so that the alert does not flap too."""
    replica = spans.c["hub", "cluster", "policy_namespace", "policy_name"]
    window, enough = settings.flapping_window, settings.flapping_changes
    query: Query = sa.select(*replica, sa.func.count(), sa.func.min(spans.c.began)).where(
        spans.c.began.between(second_of(now - window), second_of(now)),
        spans.c.previous != spans.c.compliance,
        spans.c.previous.in_(_SETTLED),
        spans.c.compliance.in_(_SETTLED),
    )
    groups = query.group_by(*replica).having(sa.func.count() * 2 > enough)
    for hub, cluster, namespace, name, changes, first in connection.execute(groups):
        if hub in hubs:
            yield Finding(
                Subject(AlertName.COMPLIANCE_FLAPPING, hub, cluster, namespace, name),
                datetime.fromtimestamp(first, UTC),
                f"The policy {namespace}/{name} changed its verdict on {cluster} {changes} times "
                f"in {window.total_seconds() / 60:.4g} minutes",
                {"changes": changes},
                opens=changes >= enough,
            )
