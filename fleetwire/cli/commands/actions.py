"""`fleetwire actions`"""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Annotated

import typer

from fleetwire.cli import options
from fleetwire.cli.output import Output, OutputFormat, show
from fleetwire_runtime.errors import Failure, UsageError
from fleetwire_runtime.text import one_line

if TYPE_CHECKING:
    from fleetwire_consumers.rules.store.jobs import Request, RequestResult
    from fleetwire_consumers.storage.database import Database

_TABLE = ("id", "status", "runner", "rule", "action", "cluster", "firedAt", "attempts", "error")
_MORE = ("ruleset", "hub", "nextAttemptAt", "idempotencyKey", "overtaken", "events")

Ids = Annotated[list[int] | None, typer.Argument(metavar="[ID]...", min=1, max=2**63 - 1)]
Name = Annotated[str | None, typer.Option(metavar="TEXT", help="Only this runner's.")]
All = Annotated[bool, typer.Option("--all", help="Every failed action.")]


def register(app: typer.Typer) -> None:
    actions = typer.Typer(help="The actions of rules that failed, or wait.", no_args_is_help=True)
    actions.command("list")(list_actions)
    actions.command()(retry)
    actions.command()(drop)
    app.add_typer(actions, name="actions")


def list_actions(
    db: options.Database = options.DEFAULT_DATABASE,
    name: Name = None,
    failed: Annotated[bool, typer.Option("--failed", help="Only the failed ones.")] = False,
    output: Output = OutputFormat.TABLE,
) -> None:
    """Show the actions that are not done. JSON, YAML and CSV hold their events too."""
    from fleetwire_consumers.rules.store import jobs

    with _opened(db, name) as database, database.reading() as connection:
        rows = jobs.listing(connection, name)
    rows = [row for row in rows if not failed or row["status"] == "failed"]
    show(rows, output, [*_TABLE, *_MORE], table=_TABLE, empty="No action has failed or is waiting.")


def retry(
    ids: Ids = None,
    db: options.Database = options.DEFAULT_DATABASE,
    name: Name = None,
    every: All = False,
    force: Annotated[
        bool, typer.Option("--force", help="Also those that a later action has overtaken.")
    ] = False,
) -> None:
    """Run actions again, by the rulebook as it is now. With no ID, every failed one."""
    _check_choice(ids, every)
    queued, overtaken = _ask("force" if force else "retry", ids, db, name)
    if queued:
        when = "An active runner takes them within seconds; any other, at its next run."
        print(f"Queued {len(queued)} again. {when}", file=sys.stderr)
    elif not overtaken:
        print("No action has failed.", file=sys.stderr)
    for number, reason in overtaken.items():
        print(one_line(f"Action {number} is {reason}."), file=sys.stderr)
    if overtaken:
        left = f"Left {len(overtaken)} in the list, since a retry could undo later work"
        advice = "`actions drop` gives them up, and --force runs them all the same"
        if ids:
            raise Failure(f"{left.lower()}; {advice}")
        print(f"{left}; {advice}.", file=sys.stderr)


def drop(
    ids: Ids = None,
    db: options.Database = options.DEFAULT_DATABASE,
    name: Name = None,
    every: All = False,
) -> None:
    """Give actions up for good."""
    _check_choice(ids, every)
    if not ids and not every:
        raise UsageError("name the actions to drop by their ids, or say --all for every failed one")
    print(f"Dropped {len(_ask('drop', ids, db, name).ids)}.", file=sys.stderr)


def _check_choice(ids: list[int] | None, every: bool) -> None:
    if ids and every:
        raise UsageError("give ids or --all, not both")


def _ask(request: "Request", ids: list[int] | None, db: str, name: str | None) -> "RequestResult":
    from fleetwire_consumers.rules.store import jobs

    with _opened(db, name) as database, database.writing() as connection:
        asked = jobs.ask(connection, request, name, ids or ())
        if missing := sorted(set(ids or ()) - {*asked.ids, *asked.overtaken}):
            raise Failure(f"there is no action with the id {', '.join(map(str, missing))}")
    return asked


@contextmanager
def _opened(location: str, name: str | None) -> Iterator["Database"]:
    from fleetwire_consumers.rules.store import runners, tables

    if name and not name.isprintable():
        raise UsageError(f"--name: {name!r} is not a runner's name")
    with tables.opened(location) as database:
        if name:
            with database.reading() as connection:
                known = runners.names(connection)
            if known and name not in known:
                hint = f"There is no runner {name!r}. This database has: {', '.join(known)}."
                print(one_line(hint), file=sys.stderr)
        yield database
