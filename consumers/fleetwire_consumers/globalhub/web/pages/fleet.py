"""The overview, and provisioning."""

from dataclasses import replace
from datetime import UTC, datetime, timedelta
from itertools import groupby

import sqlalchemy as sa
from fastapi import APIRouter, Request
from starlette.responses import Response

from fleetwire_consumers.globalhub.queries import compliance, fleet, provisioning
from fleetwire_consumers.globalhub.queries.alerts import open_alert_counts
from fleetwire_consumers.globalhub.queries.answer import Row
from fleetwire_consumers.globalhub.queries.filters import Filters
from fleetwire_consumers.globalhub.queries.listings import LISTS
from fleetwire_consumers.globalhub.web.pages.compliance import recent_trend
from fleetwire_consumers.globalhub.web.pages.frame import framed

_FEED_ROWS = 11
_FEED_EVENTS = 200
_ALERT_ROWS = 5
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
            alert_counts=open_alert_counts(connection, filters),
            alerts=LISTS["alerts"].answer(connection, alerts),
            feed=feed(connection, filters),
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


def feed(connection: sa.Connection, filters: Filters) -> list[Row]:
    """A cluster that comes or goes makes an event for every policy, so a run of them is one row."""

    def sort_of(row: Row) -> object:
        return (row["hub"], row["cluster"], row["transition"]) if row["policyName"] else row["id"]

    newest = replace(filters, sort="-createdAt", limit=_FEED_EVENTS)
    rows = LISTS["events"].answer(connection, newest).rows
    runs = [list(run) for _, run in groupby(rows, sort_of)][:_FEED_ROWS]
    return [run[0] | {"alike": len({row["policyName"] for row in run}) - 1} for run in runs]
