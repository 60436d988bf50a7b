"""What surrounds every page: the navigation, and the warning about stale hubs."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa
from starlette.requests import Request
from starlette.responses import Response

from fleetwire_consumers.globalhub.queries import listings
from fleetwire_consumers.globalhub.queries.filters import Filters
from fleetwire_consumers.globalhub.queries.fleet import open_alert_counts
from fleetwire_consumers.globalhub.queries.paging import Answer
from fleetwire_consumers.globalhub.web import parameters
from fleetwire_consumers.globalhub.web.formats import csv_file
from fleetwire_consumers.globalhub.web.rendering import html
from fleetwire_consumers.globalhub.web.site import site_of
from fleetwire_runtime.errors import UsageError
from fleetwire_schemas.vocabulary import Compliance, Phase

PATH_OF_LIST = {name: f"/{name}" for name in listings.LISTS} | {"compliance": "/verdicts"}

_SECTIONS = {
    "Overview": {"/": "Fleet", "/hubs": "Hubs"},
    "Provisioning": {"/provisioning": "Summary", "/installs": "Installs"},
    "Clusters": {"/clusters": "Clusters"},
    "Compliance": {
        "/compliance": "Summary",
        "/policies": "Policies",
        "/verdicts": "Verdicts",
        "/changes": "What changed",
    },
    "Workloads": {
        "/applications": "Applications",
        "/upgrades": "Upgrades",
        "/addons": "Add-ons",
        "/resources": "Resources",
        "/tasks": "Tasks",
    },
    "Events": {"/events": "Events"},
    "Alerts": {"/alerts": "Alerts"},
    "Report": {"/report": "Report"},
}
_SECTIONS |= {
    name.capitalize(): {path: name.capitalize()}
    for name, path in PATH_OF_LIST.items()
    if not any(path in tabs for tabs in _SECTIONS.values())
}


@dataclass(frozen=True, slots=True)
class View:
    request: Request
    connection: sa.Connection
    filters: Filters
    fields: Sequence[str]
    """The parameters that its form has."""

    def show(self, template: str, status: int = 200, /, **context: Any) -> Response:
        """With `?csv=NAME`, the table of that name in `context` is downloaded."""
        if (name := self.request.query_params.get("csv")) and status == 200:
            table = context.get(name)
            if isinstance(table, Answer):
                return csv_file(name, table.columns, [table.rows])
            if not (isinstance(table, list) and all(isinstance(row, dict) for row in table)):
                raise UsageError(f"this page has no table called {name[:80]!r}")
            return csv_file(name, list(table[0]) if table else [], [table])
        hubs = listings.list_hubs(self.connection, Filters(stale_after=self.filters.stale_after))
        tab = "/" + self.request.scope["path"].split("/")[1]
        choices = {"hub": [row["name"] for row in hubs.rows], "phase": Phase}
        frame = {
            "sections": _SECTIONS,
            "tab": tab,
            "tabs": next((tabs for tabs in _SECTIONS.values() if tab in tabs), {}),
            "all_hubs": hubs.rows,
            "open_alerts": sum(open_alert_counts(self.connection, Filters()).values()),
            "fields": self.fields,
            "filters": self.filters,
            "choices": choices | {"compliance": Compliance} | context.pop("choices", {}),
        }
        return html(self.request, template, status, **frame | context)


class WrongFilter(Exception):
    """Carries the page that says so, which keeps the form, so that it can be put right."""

    def __init__(self, page: Response) -> None:
        self.page = page


@contextmanager
def viewing(request: Request, fields: Sequence[str], hidden: Sequence[str] = ()) -> Iterator[View]:
    site = site_of(request)
    with site.reading() as connection:
        try:
            given = request.query_params.multi_items()
            filters = parameters.read(given, [*fields, *hidden, "staleAfter"], site.stale_after)
            yield View(request, connection, filters, fields)
        except UsageError as wrong:
            view = View(request, connection, Filters(stale_after=site.stale_after), fields)
            page = view.show("refusal.html", 400, title="Check the filters", message=str(wrong))
            raise WrongFilter(page) from None
