"""`fleetwire get`"""

import sys
from collections.abc import Iterable
from contextlib import closing, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated, NamedTuple

import typer

from fleetwire.cli import options
from fleetwire.cli.output import Format, Output, show
from fleetwire_runtime.durations import parse_duration
from fleetwire_runtime.errors import UsageError
from fleetwire_runtime.selectors import Selector
from fleetwire_runtime.text import did_you_mean, one_line
from fleetwire_schemas.vocabulary import TASK_STATUSES, Compliance, Phase

DEFAULT_EVENT_LIMIT = 100


class Listing(NamedTuple):
    singular: str
    table: str
    """The columns that a table shows."""
    flags: str
    """The filters that it takes, beside --hub, --search, --sort and --limit."""


_STATUSES = {
    "alerts": ["open", "resolved"],
    "hubs": ["live", "degraded", "stale", "unreadable"],
    "tasks": list(TASK_STATUSES),
}
_OF_RESOURCES = "--selector --cluster --name --status --unhealthy"
_WARNINGS = ("stale", "unreachable", "clockSkewSeconds", "lostRecords", "waiting")
"""Columns that a table shows only if some row has something in them."""

_LISTINGS = {
    "hubs": Listing(
        "hub",
        "name status inSync lastSeen clusters policies clockSkewSeconds lostRecords problem",
        "--status",
    ),
    "clusters": Listing(
        "cluster",
        "hub name phase since cloud region version stale",
        "--selector --cluster --phase --cloud --version --since",
    ),
    "policies": Listing(
        "policy",
        "hub namespace name severity compliant nonCompliant pending unknown unreachable stale "
        "standards",
        "--selector --cluster --policy --compliance",
    ),
    "compliance": Listing(
        "compliances",
        "hub cluster policyNamespace policyName compliance since unreachable stale message",
        "--selector --cluster --policy --compliance --since --as-of",
    ),
    "events": Listing(
        "event",
        "createdAt hub cluster reason policyName message",
        "--selector --cluster --policy --compliance --reason --since --until",
    ),
    "changes": Listing(
        "change",
        "changedAt hub cluster policyNamespace policyName before after message",
        "--selector --cluster --policy --compliance --since --until",
    ),
    "alerts": Listing(
        "alert",
        "name status hub cluster since resolvedAt message",
        "--selector --cluster --policy --name --status --since --until",
    ),
    "installs": Listing(
        "install",
        "hub name phase cloud startedAt elapsedSeconds usualSeconds overdue attempt stale stage",
        "--selector --cluster --phase --cloud --version",
    ),
    "resources": Listing(
        "resource",
        "hub kind namespace name cluster status healthy since stale message",
        f"{_OF_RESOURCES} --kind --since",
    ),
    "applications": Listing(
        "application",
        "application hub cluster kind status healthy sync unreachable stale message",
        f"{_OF_RESOURCES} --kind",
    ),
    "upgrades": Listing(
        "upgrade",
        "hub namespace name status startedAt clusters progress stale message",
        f"{_OF_RESOURCES} --since",
    ),
    "tasks": Listing(
        "task",
        "hub id action kind namespace name status waiting reason since stale message",
        f"{_OF_RESOURCES} --kind --since",
    ),
    "addons": Listing(
        "addon",
        "hub cluster name status healthy since unreachable stale message",
        f"{_OF_RESOURCES} --since",
    ),
}


def register(app: typer.Typer) -> None:
    app.command()(get)


def _repeatable(metavar: str, text: str) -> object:
    return typer.Option(metavar=metavar, help=f"{text} Repeatable.")


def get(
    context: typer.Context,
    what: Annotated[
        str, typer.Argument(metavar="WHAT", help=", ".join(_LISTINGS), show_default=False)
    ],
    db: options.Database = options.DEFAULT_DATABASE,
    server: Annotated[
        str | None, typer.Option(metavar="URL", help="Ask a running `serve`, in place of --db.")
    ] = None,
    token_file: options.TokenFile = None,
    server_ca: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The authority of that server's TLS.")
    ] = None,
    hub: Annotated[list[str] | None, _repeatable("NAME", "Only this hub.")] = None,
    selector: Annotated[
        str | None,
        typer.Option("--selector", "-l", metavar="LABELS", help="Of clusters: env=prod,!canary."),
    ] = None,
    cluster: Annotated[list[str] | None, _repeatable("NAME", "Only this cluster.")] = None,
    policy: Annotated[list[str] | None, _repeatable("NAME", "A name or namespace/name.")] = None,
    phase: Annotated[list[str] | None, _repeatable("WORD", "Such as Provisioning.")] = None,
    compliance: Annotated[list[str] | None, _repeatable("WORD", "Such as NonCompliant.")] = None,
    reason: Annotated[
        list[str] | None, _repeatable("WORD", "An event's reason, or a policy's new verdict.")
    ] = None,
    since: Annotated[
        str | None, typer.Option(metavar="WHEN", help="A duration such as 2h, or a date or time.")
    ] = None,
    until: Annotated[str | None, typer.Option(metavar="WHEN", help="Like --since.")] = None,
    as_of: Annotated[
        str | None, typer.Option(metavar="WHEN", help="Compliance as it was at this time.")
    ] = None,
    kind: Annotated[list[str] | None, _repeatable("KIND", "Such as ManifestWork.")] = None,
    named: Annotated[
        list[str] | None,
        typer.Option("--name", metavar="NAME", help="Of a resource or an alert. Repeatable."),
    ] = None,
    status: Annotated[list[str] | None, _repeatable("WORD", "Such as open or running.")] = None,
    cloud: Annotated[list[str] | None, _repeatable("NAME", "Such as Amazon.")] = None,
    version: Annotated[list[str] | None, _repeatable("NUMBER", "4.16 matches 4.16.3.")] = None,
    unhealthy: Annotated[
        bool, typer.Option("--unhealthy", help="Only what is unhealthy or out of sync.")
    ] = False,
    search: Annotated[str | None, typer.Option(metavar="TEXT", help="A part of a name.")] = None,
    sort: Annotated[
        str | None, typer.Option(metavar="FIELD", help="By this field; -FIELD in reverse.")
    ] = None,
    limit: Annotated[
        int | None,
        typer.Option(
            min=0,
            max=2**31 - 1,
            metavar="N",
            help=f"At most N rows; 0 for all. Events: the newest {DEFAULT_EVENT_LIMIT} by default.",
        ),
    ] = None,
    stale_after: Annotated[
        str, typer.Option(metavar="DURATION", help="A hub this long without a heartbeat is stale.")
    ] = "60s",
    output: Output = Format.TABLE,
) -> None:
    """Ask the global hub's database about hubs, clusters, compliance, events, alerts and more."""
    from fleetwire_consumers.globalhub.db import tables
    from fleetwire_consumers.globalhub.queries import listings
    from fleetwire_consumers.globalhub.queries.filters import STALE_AFTER, Filters

    name = _listing_called(what)
    _refuse_others(
        name,
        selector=selector,
        cluster=cluster,
        policy=policy,
        phase=phase,
        compliance=compliance,
        reason=reason,
        since=since,
        until=until,
        as_of=as_of,
        kind=kind,
        name=named,
        status=status,
        cloud=cloud,
        version=version,
        unhealthy=unhealthy,
    )
    limited_by_default = limit is None and name == "events"
    patience = options.parsed("--stale-after", stale_after, parse_duration)
    filters = Filters(
        hubs=[options.hub_name(each) for each in options.each_of(hub)],
        selector=options.parsed("--selector", selector or None, Selector.parse),
        clusters=_names("--cluster", cluster),
        policies=_names("--policy", policy),
        phases=_words("--phase", phase, Phase),
        verdicts=_words("--compliance", compliance, Compliance),
        reasons=_names("--reason", reason),
        since=options.parsed("--since", since, _parse_since),
        until=options.parsed("--until", until, _parse_since),
        as_of=options.parsed("--as-of", as_of, _parse_since),
        kinds=_names("--kind", kind),
        names=_names("--name", named),
        statuses=_words("--status", status, _STATUSES[name])
        if name in _STATUSES
        else _names("--status", status),
        clouds=_names("--cloud", cloud),
        versions=_names("--version", version),
        unhealthy=unhealthy,
        search=",".join(_names("--search", [search or ""])),
        sort=sort,
        limit=DEFAULT_EVENT_LIMIT if limited_by_default else limit or None,
        stale_after=STALE_AFTER if patience is None else patience,
    )
    if server and (_is_typed(context, "server") or not _is_typed(context, "db")):
        from fleetwire.cli.client import Client

        answer = Client(server, token_file, server_ca).ask(name, filters)
    else:
        with closing(tables.open_existing(db)) as database, database.reading() as connection:
            answer = listings.LISTS[name](connection, filters)
    table = _LISTINGS[name].table.split()
    if output is Format.TABLE:
        unused = [each for each in _WARNINGS if not any(row.get(each) for row in answer.rows)]
        table = [column for column in table if column not in unused]
        for row in answer.rows if name == "events" else ():
            row["reason"] = row["transition"] or row["reason"]
    show(answer.rows, output, answer.columns, table=table, empty=f"No {name} found.")
    if answer.note:
        print(one_line(answer.note), file=sys.stderr)
    if limited_by_default and sort != "createdAt" and len(answer.rows) == DEFAULT_EVENT_LIMIT:
        print(f"These are the newest {DEFAULT_EVENT_LIMIT}; --limit 0 gives all.", file=sys.stderr)


def _is_typed(context: typer.Context, flag: str) -> bool:
    """A flag wins over the other one's variable or key."""
    source = context.get_parameter_source(flag)
    return source is not None and source.name == "COMMANDLINE"


def _listing_called(what: str) -> str:
    for name, listing in _LISTINGS.items():
        if what.lower() in (name, listing.singular):
            return name
    hint = did_you_mean(what, _LISTINGS)
    raise UsageError(f"cannot get {what!r}; there are {', '.join(_LISTINGS)}.{hint}")


def _refuse_others(name: str, /, **given: object) -> None:
    for flag in (f"--{key}".replace("_", "-") for key, value in given.items() if value):
        takers = [each for each, listing in _LISTINGS.items() if flag in listing.flags.split()]
        if name not in takers:
            raise UsageError(f"{flag} does not apply to {name}, only to {', '.join(takers)}")


def _names(flag: str, given: list[str] | None) -> list[str]:
    names = options.each_of(given)
    if not all(name.isprintable() for name in names):
        raise UsageError(f"{flag}: a name holds a control character, or is not UTF-8")
    return names


def _words(flag: str, given: list[str] | None, known: Iterable[str]) -> list[str]:
    spelt = {word.lower(): str(word) for word in known}
    words = options.each_of(given)
    if wrong := [word for word in words if word.lower() not in spelt]:
        raise UsageError(f"{flag}: {wrong[0]!r} is not one of {', '.join(spelt.values())}")
    return [spelt[word.lower()] for word in words]


def _parse_since(text: str) -> datetime:
    """A time with no zone is local."""
    with suppress(ValueError):
        return datetime.now(UTC) - parse_duration(text)
    with suppress(ValueError, OverflowError):
        return datetime.fromisoformat(text.strip().upper()).astimezone(UTC)
    raise ValueError(f"{text!r} is neither a duration such as 2h nor a time such as 2026-03-01")
