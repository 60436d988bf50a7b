"""/api/v1: one route for each of `listings.LISTS`."""

import inspect
from collections.abc import Callable, Collection, Iterator
from dataclasses import replace
from typing import Any

from fastapi import APIRouter, Request
from pydantic import BaseModel
from starlette.responses import Response

from fleetwire_consumers.globalhub.queries import listings
from fleetwire_consumers.globalhub.queries.filters import Filters
from fleetwire_consumers.globalhub.queries.paging import Answer, Row
from fleetwire_consumers.globalhub.web import parameters
from fleetwire_consumers.globalhub.web.formats import csv_file, to_json
from fleetwire_consumers.globalhub.web.site import Site, site_of
from fleetwire_runtime.errors import UsageError
from fleetwire_runtime.text import did_you_mean

PREFIX = "/api/v1"

_USUAL_ROWS = 100
_ROWS_AT_A_TIME = 5000
_FORMAT = {
    "name": "format",
    "in": "query",
    "description": "With no limit, csv gives every row.",
    "schema": {"type": "string", "enum": ["json", "csv"]},
}


class Page(BaseModel):
    """`items` are the rows of `fleetwire get -o json`. `nextCursor` is null on the last page.

    `note` says why a time that was asked about is not known, or only in part.
    """

    items: list[dict[str, Any]]
    nextCursor: str | None  # noqa: N815
    columns: list[str]
    note: str | None


class Refusal(BaseModel):
    error: str


REFUSALS: dict[int | str, dict[str, Any]] = {
    400: {"model": Refusal, "description": "A parameter is wrong."},
    401: {"model": Refusal, "description": "Send `Authorization: Bearer TOKEN`."},
    503: {"model": Refusal, "description": "The database cannot be used just now."},
}


def router() -> APIRouter:
    routes = APIRouter(prefix=PREFIX, responses=REFUSALS)
    for name, question in listings.LISTS.items():
        fields = (inspect.getdoc(question) or "").partition("\n\n")[0]
        routes.add_api_route(
            f"/{name}",
            _endpoint(name),
            operation_id=f"list_{name}",
            summary=f"List {name}",
            description=f"Each row has: {fields}",
            responses={200: {"model": Page, "content": {"text/csv": {}}}},
            openapi_extra={"parameters": [*described(parameters.taken_by(name)), _FORMAT]},
        )
    return routes


def described(names: Collection[str]) -> Iterator[dict[str, Any]]:
    for name in names:
        parameter = parameters.PARAMETERS[name]
        one = {"type": "integer" if name == "limit" else "string"}
        schema = {"type": "array", "items": one} if parameter.many else one
        yield {"name": name, "in": "query", "description": parameter.help, "schema": schema}


def filters_of(request: Request, taken: Collection[str], *others: str) -> Filters:
    """A mistyped filter is refused: passed over, it would give rows that were not asked for."""
    for name in request.query_params:
        if name not in (*taken, *others):
            hint = did_you_mean(name, taken)
            raise UsageError(f"{name[:80]!r} does not apply here, only {', '.join(taken)}.{hint}")
    return parameters.read(request.query_params.multi_items(), taken, site_of(request).stale_after)


def whole_csv(site: Site, name: str, filters: Filters) -> Response:
    """Read a page at a time, so that a slow download holds neither memory nor a transaction."""

    def ask(cursor: str | None) -> Answer:
        # Events usually page backwards.
        sort = filters.sort or ("createdAt" if name == "events" else None)
        paged = replace(filters, sort=sort, cursor=cursor, limit=_ROWS_AT_A_TIME)
        with site.reading() as connection:
            return listings.LISTS[name](connection, paged)

    def pages(answer: Answer) -> Iterator[list[Row]]:
        yield answer.rows
        while answer.next_cursor:
            answer = ask(answer.next_cursor)
            yield answer.rows

    first = ask(filters.cursor)
    return _noted(csv_file(name, first.columns, pages(first)), first)


def _noted(download: Response, answer: Answer) -> Response:
    if answer.note:
        download.headers["Fleetwire-Note"] = answer.note
    return download


def _endpoint(name: str) -> Callable[[Request], Response]:
    def answer_with_rows(request: Request) -> Response:
        filters = filters_of(request, parameters.taken_by(name), "format")
        form = request.query_params.get("format", "json").lower()
        if form not in ("json", "csv"):
            raise UsageError("format: it is json or csv")
        if form == "csv" and not filters.limit:
            return whole_csv(site_of(request), name, filters)
        with site_of(request).reading() as connection:
            limited = replace(filters, limit=filters.limit or _USUAL_ROWS)
            answer = listings.LISTS[name](connection, limited)
        if form == "csv":
            response = _noted(csv_file(name, answer.columns, [answer.rows]), answer)
        else:
            page = {"items": answer.rows, "nextCursor": answer.next_cursor}
            document = to_json(page | {"columns": answer.columns, "note": answer.note})
            response = Response(document, media_type="application/json")
        if answer.next_cursor:
            query = request.url.include_query_params(cursor=answer.next_cursor).query
            response.headers["Link"] = f'<{PREFIX}/{name}?{query}>; rel="next"'
        return response

    return answer_with_rows
