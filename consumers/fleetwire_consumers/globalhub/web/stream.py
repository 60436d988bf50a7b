"""Server-sent events: the history in the order of its arrival in the database."""

import asyncio
import re
import time
from collections.abc import AsyncIterator
from typing import Annotated

import sqlalchemy as sa
from fastapi import APIRouter, Header, HTTPException, Request
from starlette.concurrency import run_in_threadpool
from starlette.responses import Response, StreamingResponse

from fleetwire_consumers.globalhub.db import arrivals, tables
from fleetwire_consumers.globalhub.queries.events import arrived
from fleetwire_consumers.globalhub.queries.filters import Filters
from fleetwire_consumers.globalhub.web import api
from fleetwire_consumers.globalhub.web.caller import identify, reading
from fleetwire_consumers.globalhub.web.formats import to_json
from fleetwire_consumers.globalhub.web.openapi import REFUSALS, Refusal, query_parameters
from fleetwire_consumers.globalhub.web.state import AppState, state_of
from fleetwire_consumers.storage.server_run import server_run
from fleetwire_runtime.errors import Failure, Unavailable, UsageError

_FILTERS = ("hub", "selector", "cluster", "policy", "compliance", "reason", "noPolicies")
_POSITION = re.compile(
    r"(?:(?P<database>\w+?)(?:_(?P<run>[0-9]{1,18}))?-)?(?P<arrival>[0-9]{1,18})"
)
_ARRIVALS_AT_A_TIME = 1000
_POLL_SECONDS = 0.25
_QUIET_SECONDS = 15.0
_AFTER = str, "Like Last-Event-ID, if there is no such header. 0 is the start of the history."
_LAST_EVENT_ID = Header(alias="Last-Event-ID", description="The id of the last message handled.")

router = APIRouter(prefix=api.PREFIX, responses=REFUSALS)


@router.get(
    "/events/stream",
    operation_id="stream_events",
    response_class=StreamingResponse,
    responses={
        200: {"content": {"text/event-stream": {}}},
        410: {"model": Refusal, "description": "The id is not from this database."},
    },
    dependencies=[query_parameters(_FILTERS, after=_AFTER)],
)
def stream_events(request: Request, last_id: Annotated[str, _LAST_EVENT_ID] = "") -> Response:
    """Each message's data is a row of the events list. With no id given, it starts now."""
    state, filters = state_of(request), api.strict_filters_of(request, _FILTERS, "after")
    after = last_id or request.query_params.get("after")
    with state.database.reading() as connection:
        database = str(connection.scalar(sa.select(tables.identity))).replace("-", "")[:8]
        run = server_run(connection)
        resumed = _resumed(connection, after, database, run) if after else None
    position = _settled(state, run) if resumed is None else resumed
    return StreamingResponse(
        _messages(request, filters, f"{database}_{run}" if run else database, run, position),
        media_type="text/event-stream",
        headers={"X-Accel-Buffering": "no"},
    )


def _resumed(connection: sa.Connection, last_id: str, database: str, run: int) -> int:
    found = _POSITION.fullmatch(last_id)
    if not found or not (found["database"] or last_id == "0"):
        raise UsageError(f"{last_id[:80]!r} is not an id that this stream gave, nor 0")
    arrival, its_run = int(found["arrival"]), int(found["run"] or run)
    if its_run != run:
        arrival = arrivals.surviving(connection, arrival, its_run)
    if found["database"] not in (None, database) or arrival > arrivals.highest_arrival(connection):
        raise HTTPException(410, "that id is from another database; start again with after=0")
    return arrival


async def _messages(
    request: Request, filters: Filters, database: str, run: int, position: int
) -> AsyncIterator[str]:
    state = state_of(request)
    settled, spoke_at = position, -_QUIET_SECONDS
    while not state.closing and identify(request):
        if time.monotonic() - spoke_at >= _QUIET_SECONDS:
            # A client can resume from here, though no event has come yet or passed its filters.
            yield f"retry: 1000\nid: {database}-{position}\n\n"
            spoke_at = time.monotonic()
        try:
            if position >= settled:
                await asyncio.sleep(_POLL_SECONDS)
                settled = await run_in_threadpool(_settled, state, run, settled)
                continue
            upto = min(position + _ARRIVALS_AT_A_TIME, settled)
            text = await run_in_threadpool(_between, request, filters, database, position, upto)
        except (Failure, HTTPException):
            return  # the client comes back with its last id, and is then told what is wrong
        position = upto
        if text:
            yield text


def _settled(state: AppState, run: int, known: int = 0) -> int:
    """The arrival below which no writer can still commit one."""
    with state.database.reading() as connection:
        if server_run(connection) != run:
            raise Unavailable("the database server has changed")
        newest = connection.scalar(sa.select(sa.func.max(tables.events.c.arrival))) or 0
    if newest <= known or not state.database.is_postgres:
        return max(newest, known)
    with state.database.writing() as connection:  # a snapshot would be older than the wait in it
        return arrivals.last_arrival(connection)


def _between(request: Request, filters: Filters, database: str, after: int, upto: int) -> str:
    with reading(request) as connection:
        rows = arrived(connection, filters, after, upto)
    return "".join(f"id: {database}-{at}\ndata: {to_json(row)}\n\n" for at, row in rows.items())
