"""A page for each of `listings.LISTS`, with its filters, sorting, paging and download."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

from fastapi import APIRouter, Request
from starlette.responses import Response

from fleetwire_consumers.globalhub.queries import listings, trends, workloads
from fleetwire_consumers.globalhub.web import api, parameters
from fleetwire_consumers.globalhub.web.pages.frame import PATH_OF_LIST, View, viewing
from fleetwire_consumers.globalhub.web.site import site_of
from fleetwire_schemas.vocabulary import TASK_STATUSES

ROWS = 50

_NEWEST_FIRST = "-createdAt"
_NOT_FILTERS = ("sort", "cursor", "limit")


class Layout(NamedTuple):
    title: str
    fields: str = "search hub"
    """The filters that its form always has."""
    columns: str = ""
    empty: str = "Nothing is here yet."


_WATCHED = "They appear when a hub has them and its exporter may read them."
LAYOUTS = {
    "hubs": Layout(
        "Hubs",
        "search status",
        "name status inSync lastSeen clusters policies unreadRecords "
        "clockSkewSeconds historyBeginsAt lostRecords problem",
        "No hub has reported yet. Start fleetwire export on one.",
    ),
    "clusters": Layout(
        "Clusters",
        "search selector hub phase cloud version",
        "name hub phase since cloud region version labels",
        "No clusters yet. They appear as soon as a hub's exporter has run.",
    ),
    "installs": Layout(
        "Installs under way",
        "search selector hub cloud",
        "name hub phase cloud elapsed attempt obstacle",
        "No install is under way.",
    ),
    "policies": Layout(
        "Policies",
        "search selector hub compliance",
        "name hub severity remediationAction standards compliant nonCompliant pending unknown",
        "No hub has a policy yet.",
    ),
    "compliance": Layout(
        "Verdicts",
        "search selector hub compliance asOf",
        "cluster hub policyName compliance severity since message",
        "No policy has reached a cluster yet.",
    ),
    "changes": Layout(
        "What changed",
        "since until search selector hub compliance",
        "changedAt cluster hub policyName before after severity message",
        "Every verdict is what it was a day ago.",
    ),
    "events": Layout(
        "Events",
        "search selector hub reason since until noPolicies",
        "createdAt reason cluster hub policyName message",
        "No events yet. The first sight of a hub gives none; its next change will.",
    ),
    "alerts": Layout(
        "Alerts",
        "search selector hub status since until",
        "name status severity cluster hub openedAt resolvedAt message",
        "No alert has opened yet.",
    ),
    "applications": Layout(
        "Applications",
        "search selector hub unhealthy",
        "application cluster hub status sync health revision message",
        f"No applications. {_WATCHED}",
    ),
    "upgrades": Layout(
        "Upgrades",
        "search selector hub status unhealthy",
        "name hub status since clusters progress message",
        f"No ClusterGroupUpgrades. {_WATCHED}",
    ),
    "addons": Layout(
        "Add-ons",
        "search selector hub unhealthy",
        "name cluster hub status since message",
        f"No add-ons. {_WATCHED}",
    ),
    "tasks": Layout(
        "Tasks",
        "search hub status unhealthy",
        "name kind namespace hub action status since id message output",
        "No tasks yet. Send one with fleetwire apply.",
    ),
    "resources": Layout(
        "Resources",
        "search selector hub kind status unhealthy",
        "kind name namespace cluster hub status since message",
        f"No other resources. {_WATCHED} Add your own kinds with export --watch.",
    ),
}


def router() -> APIRouter:
    routes = APIRouter()
    for name, path in PATH_OF_LIST.items():
        routes.add_api_route(path, _endpoint(name))
    return routes


def _endpoint(name: str) -> Callable[[Request], Response]:
    layout = LAYOUTS.get(name) or Layout(name.capitalize())
    taken = parameters.taken_by(name)

    def list_page(request: Request) -> Response:
        # A link may bring more filters. The form shows them too, so that none acts unseen.
        more = [each for each in taken if request.query_params.get(each)]
        fields = [*layout.fields.split(), *(each for each in more if each not in _NOT_FILTERS)]
        with viewing(request, list(dict.fromkeys(fields)), taken) as view:
            filters = view.filters
            if name == "events":
                filters = replace(filters, sort=filters.sort or _NEWEST_FIRST)
            if not request.query_params.get("csv"):
                paged = replace(filters, limit=filters.limit or ROWS)
                answer = listings.LISTS[name](view.connection, paged)
                context = {"listing": name, "answer": answer, "sort": filters.sort}
                return view.show("list.html", layout=layout, **context, **_extras(name, view))
        return api.whole_csv(site_of(request), name, replace(filters, cursor=None))

    return list_page


def _extras(name: str, view: View) -> dict[str, Any]:
    match name:
        case "compliance" if view.filters.as_of:
            return {"then": trends.counts_at(view.connection, view.filters, view.filters.as_of)}
        case "resources":
            return {"choices": {"kind": workloads.resource_kinds(view.connection, view.filters)}}
        case "tasks":
            return {"choices": {"status": list(TASK_STATUSES)}}
        case "alerts":
            return {"choices": {"status": ["open", "resolved"]}}
        case "hubs":
            return {"choices": {"status": ["live", "degraded", "stale", "unreadable"]}}
        case _:
            return {}
