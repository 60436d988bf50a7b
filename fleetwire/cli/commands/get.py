"""`fleetwire get`"""

import sys
from collections.abc import Mapping
from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer

from fleetwire.cli import options
from fleetwire.cli.filter_flags import filter_flags, filters_of
from fleetwire.cli.output import Output, OutputFormat, show
from fleetwire_consumers.globalhub.queries.answer import Answer, Row
from fleetwire_consumers.globalhub.queries.filters import FILTERS, Filters, word_of
from fleetwire_consumers.globalhub.queries.listings import LISTS, Listing
from fleetwire_runtime.errors import UsageError
from fleetwire_runtime.text import did_you_mean, one_line

TAIL_ROWS = 100

_TAILED = ", ".join(name for name, listing in LISTS.items() if listing.tail_by).capitalize()


def register(app: typer.Typer) -> None:
    app.command()(get)


@filter_flags(FILTERS)
def get(
    context: typer.Context,
    what: Annotated[str, typer.Argument(metavar="WHAT", help=", ".join(LISTS), show_default=False)],
    db: options.Database = options.DEFAULT_DATABASE,
    server: Annotated[
        str | None, typer.Option(metavar="URL", help="Ask a running `serve`, in place of --db.")
    ] = None,
    token_file: options.TokenFile = None,
    server_ca: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The authority of that server's TLS.")
    ] = None,
    *,
    limit: Annotated[
        int | None,
        typer.Option(
            min=0,
            max=2**31 - 1,
            metavar="N",
            help=f"At most N rows; 0 for all. {_TAILED}: the newest {TAIL_ROWS} by default.",
        ),
    ] = None,
    output: Output = OutputFormat.TABLE,
    **flags: Any,
) -> None:
    """Ask the global hub's database about hubs, clusters, compliance, events, alerts and more."""
    listing = _listing_called(what)
    is_tailed = limit is None and listing.tail_by is not None
    filters = replace(_filters(listing, flags), limit=TAIL_ROWS if is_tailed else limit or None)
    if server and (_is_typed(context, "server") or not _is_typed(context, "db")):
        from fleetwire.cli.client import ApiClient

        answer = ApiClient(server, token_file, server_ca).ask(listing.name, filters)
    else:
        from fleetwire_consumers.globalhub.db import tables

        with closing(tables.open_existing(db)) as database, database.reading() as connection:
            answer = listing.answer(connection, filters)
    _print(listing, answer, output)
    if is_tailed and filters.sort != listing.tail_by and len(answer.rows) == TAIL_ROWS:
        print(f"These are the newest {TAIL_ROWS}; --limit 0 gives all.", file=sys.stderr)


def _listing_called(what: str) -> Listing:
    for listing in LISTS.values():
        if what.lower() in (listing.name, listing.alias):
            return listing
    hint = did_you_mean(what, LISTS)
    raise UsageError(f"cannot get {what!r}; there are {', '.join(LISTS)}.{hint}")


def _filters(listing: Listing, flags: Mapping[str, Any]) -> Filters:
    for name, value in flags.items():
        if value and name not in listing.takes:
            flag = FILTERS[name].flag
            takers = ", ".join(each.name for each in LISTS.values() if name in each.takes)
            raise UsageError(f"{flag} does not apply to {listing.name}, only to {takers}")
    filters = filters_of(flags)
    for status in filters.statuses if listing.statuses else ():
        options.parsed("--status", status, partial(word_of, listing.statuses))
    return filters


def _is_typed(context: typer.Context, flag: str) -> bool:
    """A flag wins over the other one's variable or key."""
    source = context.get_parameter_source(flag)
    return source is not None and source.name == "COMMANDLINE"


def _print(listing: Listing, answer: Answer, output: OutputFormat) -> None:
    rows = list(map(_for_table, answer.rows)) if output is OutputFormat.TABLE else answer.rows
    table = [
        column.removesuffix("?")
        for column in listing.columns.split()
        if not column.endswith("?") or any(row.get(column[:-1]) for row in rows)
    ]
    show(rows, output, answer.columns, table=table, empty=f"No {listing.name} found.")
    if answer.note:
        print(one_line(answer.note), file=sys.stderr)


def _for_table(row: Row) -> Row:
    """All policies' events have one reason, so their transition says more."""
    return row | {"reason": row["transition"]} if row.get("transition") else row
