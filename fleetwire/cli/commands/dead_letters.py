"""`fleetwire dead-letters`"""

import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from fleetwire.cli import options
from fleetwire.cli.actor import at_the_database
from fleetwire.cli.output import Output, OutputFormat, show
from fleetwire_runtime.errors import Failure, UsageError
from fleetwire_runtime.text import one_line

if TYPE_CHECKING:
    from sqlalchemy import Connection

    from fleetwire_consumers.storage.database import Database
    from fleetwire_exporter.publish.http.outbox import DeadLetters

_LEDGER_TABLE = ("id", "eventId", "subject", "eventReason", "setAsideAt", "reason")
_TABLE = ("id", "consumer", "topic", "partition", "offset", "setAsideAt", "replayAsked", "reason")

Ids = Annotated[
    list[int] | None,
    typer.Argument(metavar="[ID]...", min=1, max=2**63 - 1, help="By default, all of them."),
]
Consumer = Annotated[
    str | None, typer.Option(metavar="NAME", help="Only this consumer's, such as global-hub.")
]
Ledger = Annotated[
    Path | None, typer.Option(metavar="FILE", help="That of `export --to`, in place of --db.")
]


def register(app: typer.Typer) -> None:
    letters = typer.Typer(help="What a consumer or `export --to` set aside.", no_args_is_help=True)
    letters.command("list")(list_letters)
    letters.command()(replay)
    letters.command()(drop)
    app.add_typer(letters, name="dead-letters")


def list_letters(
    call: typer.Context,
    ids: Ids = None,
    db: options.Database = options.DEFAULT_DATABASE,
    ledger: Ledger = None,
    consumer: Consumer = None,
    output: Output = OutputFormat.TABLE,
) -> None:
    """Show what was set aside, and why. JSON, YAML and CSV hold the records too."""
    if ledger:
        with _in_ledger(call, ledger) as letters:
            rows = letters.listing(ids or ())
        show(rows, output, [*_LEDGER_TABLE, "event"], table=_LEDGER_TABLE, empty="No dead letters.")
        return
    from fleetwire_consumers.storage import dead_letters

    with _opened(db, consumer) as database, database.reading() as connection:
        rows = [dead_letters.described(row) for row in dead_letters.listing(connection, consumer)]
    _check_found(ids, [row["id"] for row in rows])
    rows = [row for row in rows if not ids or row["id"] in ids]
    show(rows, output, [*_TABLE, "key", "value", "headers"], table=_TABLE, empty="No dead letters.")


def replay(
    call: typer.Context,
    ids: Ids = None,
    db: options.Database = options.DEFAULT_DATABASE,
    ledger: Ledger = None,
    consumer: Consumer = None,
    reason: options.Reason = None,
) -> None:
    """Ask for a second try, as after an upgrade. What fails again is set aside again."""
    if ledger:
        with _in_ledger(call, ledger) as letters:
            count = letters.replay(ids or ())
        when = "An exporter that is running sends them within seconds; else its next run does."
        _tell(count, f"Marked {count} for replay. {when}")
        return
    from fleetwire_consumers.storage import dead_letters

    with _opened(db, consumer) as database, database.writing() as connection:
        marked = dead_letters.ask_for_replay(connection, consumer, ids or ())
        _check_found(ids, marked)
        _record(connection, "replay", marked, "Marked dead letter {} for replay.", reason)
    when = "A consumer that is running takes them within seconds; any other, at its next run."
    _tell(len(marked), f"Marked {len(marked)} for replay. {when}")


def drop(
    call: typer.Context,
    ids: Annotated[
        list[int] | None, typer.Argument(metavar="[ID]...", min=1, max=2**63 - 1)
    ] = None,
    everything: Annotated[bool, typer.Option("--all", help="In place of ids.")] = False,
    db: options.Database = options.DEFAULT_DATABASE,
    ledger: Ledger = None,
    consumer: Consumer = None,
    reason: options.Reason = None,
) -> None:
    """Delete dead letters for good."""
    if bool(ids) == everything:
        raise UsageError("name the ids of the dead letters to drop, or else give --all")
    if ledger:
        with _in_ledger(call, ledger) as letters:
            count = letters.drop(ids or ())
        _tell(count, f"Dropped {count}.")
        return
    from fleetwire_consumers.storage import dead_letters

    with _opened(db, consumer) as database, database.writing() as connection:
        dropped = dead_letters.drop(connection, consumer, ids or ())
        _check_found(ids, dropped)
        _record(connection, "drop", dropped, "Dropped dead letter {}.", reason)
    _tell(len(dropped), f"Dropped {len(dropped)}.")


def _tell(count: int, done: str) -> None:
    print(done if count else "No dead letters.", file=sys.stderr)


@contextmanager
def _in_ledger(call: typer.Context, path: Path) -> Iterator["DeadLetters"]:
    """This takes no library that an exporter lacks."""
    from fleetwire_exporter.publish.http.outbox import DeadLetters
    from fleetwire_exporter.publish.ledger_database import LedgerDatabase

    for key in ("db", "consumer", "reason"):
        if options.was_typed(call, key):
            raise UsageError(f"--{key} is for a consumer's database, and not for --ledger")
    if not path.exists():
        raise Failure(f"--ledger: there is no file {path}")
    with closing(LedgerDatabase(path, claim=False)) as database:
        yield DeadLetters(database)


@contextmanager
def _opened(location: str, consumer: str | None) -> Iterator["Database"]:
    from fleetwire_consumers.storage import dead_letters, tables
    from fleetwire_consumers.storage.database import Database

    if consumer and not consumer.isprintable():
        raise UsageError(f"--consumer: {consumer!r} is not a consumer's name")
    with closing(Database(location, must_exist=True)) as database:
        tables.require(database)
        if consumer:
            with database.reading() as connection:
                owners = dead_letters.consumers(connection)
            if owners and consumer not in owners:
                hint = f"Only these have dead letters, not {consumer!r}: {', '.join(owners)}."
                print(one_line(hint), file=sys.stderr)
        yield database


def _check_found(wanted: list[int] | None, found: list[int]) -> None:
    if missing := sorted(set(wanted or ()) - set(found)):
        raise Failure(f"there is no dead letter with the id {', '.join(map(str, missing))}")


def _record(
    connection: "Connection", verb: str, ids: list[int], done: str, reason: str | None
) -> None:
    from fleetwire_consumers.storage import audit_log

    entries = (audit_log.Entry(verb, "dead-letter", each, done.format(each)) for each in ids)
    audit_log.record(connection, at_the_database(), options.reason(reason), *entries)
