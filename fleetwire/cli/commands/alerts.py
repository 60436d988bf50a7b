"""`fleetwire alerts`"""

import sys
from contextlib import closing
from typing import Annotated

import typer

from fleetwire.cli import options
from fleetwire.cli.actor import actor
from fleetwire_runtime.text import one_line


def register(app: typer.Typer) -> None:
    alerts = typer.Typer(help="Answer alerts. `get alerts` lists them.", no_args_is_help=True)
    alerts.command()(acknowledge)
    app.add_typer(alerts, name="alerts")


def acknowledge(
    ids: Annotated[list[str], typer.Argument(metavar="ID...", show_default=False)],
    reason: Annotated[
        str | None, typer.Option(metavar="TEXT", help="What others should know.")
    ] = None,
    db: options.Database = options.DEFAULT_DATABASE,
) -> None:
    """Put your name on open alerts. They stay open, and go on firing."""
    from fleetwire_consumers.globalhub.alerts import acknowledgements
    from fleetwire_consumers.globalhub.db import tables

    name = actor()
    with closing(tables.open_existing(db)) as database, database.writing() as connection:
        before = acknowledgements.acknowledge(connection, ids, name, reason)
    for alert, other in before.items():
        if other and other != name:
            print(one_line(f"{alert} had been acknowledged by {other}."), file=sys.stderr)
    print(f"Acknowledged {len(before)} as {name}.", file=sys.stderr)
