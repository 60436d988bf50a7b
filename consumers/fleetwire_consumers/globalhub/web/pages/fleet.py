"""The overview, provisioning, and one cluster."""

from dataclasses import replace
from datetime import UTC, datetime, timedelta
from itertools import groupby

import sqlalchemy as sa
from fastapi import APIRouter, HTTPException, Request
from starlette.responses import Response

from fleetwire_consumers.globalhub.queries import compliance, events, fleet, provisioning
from fleetwire_consumers.globalhub.queries.answer import Row
from fleetwire_consumers.globalhub.queries.filters import Filters
from fleetwire_consumers.globalhub.queries.listings import LISTS
from fleetwire_consumers.globalhub.web.pages.compliance import recent_trend
from fleetwire_consumers.globalhub.web.pages.frame import framed
from fleetwire_consumers.globalhub.web.pages.lists import ROWS
from fleetwire_consumers.storage.columns import storable
from fleetwire_schemas.vocabulary import Compliance

_FEED_ROWS = 11
_FEED_EVENTS = 200
_ALERT_ROWS = 5
_TIMELINE_ROWS = 200
_TROUBLES = ("clockSkewSeconds", "lostRecords")
"""Columns that the overview shows only if some hub has something in them."""

router = APIRouter()


@router.get("/")
def overview(request: Request) -> Response:
    with framed(request, ["selector", "hub"]) as frame:
        connection, filters, now = frame.connection, frame.filters, datetime.now(UTC)
        alerts = replace(filters, statuses=["open"], limit=_ALERT_ROWS)
        hubs = LISTS["hubs"].answer(connection, filters)
        troubles = [name for name in _TROUBLES if any(row[name] for row in hubs.rows)]
        return frame.show(
            "overview.html",
            hubs=hubs,
            troubles=troubles,
            clusters=fleet.cluster_counts(connection, filters),
            installs=provisioning.under_way(connection, filters, now).rows,
            verdicts=compliance.totals(connection, filters),
            **recent_trend(connection, filters, timedelta(days=1)),
            alert_counts=fleet.open_alert_counts(connection, filters),
            alerts=LISTS["alerts"].answer(connection, alerts),
            feed=_feed(connection, filters),
        )


@router.get("/provisioning")
def installs(request: Request) -> Response:
    with framed(request, ["selector", "hub", "since"]) as frame:
        under_way = LISTS["installs"].answer(frame.connection, frame.filters)
        under_way.rows.sort(key=lambda row: (not row["overdue"], -(row["elapsedSeconds"] or 0)))
        return frame.show(
            "provisioning.html",
            installs=under_way,
            causes=provisioning.failure_causes(frame.connection, frame.filters),
            durations=provisioning.durations(frame.connection, frame.filters),
        )


@router.get("/clusters/{hub}/{name:path}")
def cluster(request: Request, hub: str, name: str) -> Response:
    hub, name = storable(hub), storable(name)
    with framed(request, [], ["cursor"]) as frame:
        connection = frame.connection
        its = replace(frame.filters, hubs=[hub], clusters=[name], cursor=None)
        some = replace(its, limit=ROWS)
        rows = LISTS["clusters"].answer(connection, its).rows
        steps = replace(frame.filters, limit=_TIMELINE_ROWS)
        timeline = events.timeline(connection, hub, name, steps)
        latest = _feed(connection, its)
        verdicts = compliance.summary(compliance.by_policy(connection, its))
        if not (rows or latest or verdicts["total"]):
            raise HTTPException(404, f"the hub {hub} has no cluster {name}, and no history of one")
        violating = replace(its, verdicts=[Compliance.NON_COMPLIANT])
        return frame.show(
            "cluster.html",
            hub=hub,
            name=name,
            cluster=rows[0] if rows else None,
            installs=LISTS["installs"].answer(connection, its),
            timeline=timeline,
            latest=latest,
            verdicts=verdicts,
            violations=LISTS["compliance"].answer(connection, violating),
            alerts=LISTS["alerts"].answer(connection, replace(some, statuses=["open"])),
            resources=LISTS["resources"].answer(connection, some),
        )


def _feed(connection: sa.Connection, filters: Filters) -> list[Row]:
    """A cluster that comes or goes makes an event for every policy, so a run of them is one row."""

    def sort_of(row: Row) -> object:
        return (row["hub"], row["cluster"], row["transition"]) if row["policyName"] else row["id"]

    newest = replace(filters, sort="-createdAt", limit=_FEED_EVENTS)
    rows = LISTS["events"].answer(connection, newest).rows
    runs = [list(run) for _, run in groupby(rows, sort_of)][:_FEED_ROWS]
    return [run[0] | {"alike": len({row["policyName"] for row in run}) - 1} for run in runs]
