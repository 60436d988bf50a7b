"""Ansible passes no flag but `--list` or `--host`, so each of the others has a variable."""

import json
import sys
from pathlib import Path
from typing import Annotated

import typer

from fleetwire.cli import lists
from fleetwire.cli.extras import advising
from fleetwire.cli.filter_flags import filters_of
from fleetwire.cli.options import DEFAULT_DATABASE
from fleetwire.inventory import COMMAND
from fleetwire.inventory.document import Inventory
from fleetwire_consumers.globalhub.queries.listings import LISTS
from fleetwire_runtime.errors import Failure, UsageError
from fleetwire_runtime.text import did_you_mean, one_line

_EXAMPLES = (
    "Examples:",
    f'FLEETWIRE_DB=fleetwire.db ansible-inventory -i "$(which {COMMAND})" --graph',
    f"{COMMAND} --server https://fleet.example.com --host edge-1.east",
)


def build_app() -> typer.Typer:
    app = typer.Typer(add_completion=False, pretty_exceptions_enable=False)
    settings = {"help_option_names": ["-h", "--help"]}
    command = app.command(epilog="\n\n".join(_EXAMPLES), context_settings=settings)
    command(advising(COMMAND, inventory))
    return app


def inventory(
    context: typer.Context,
    everything: Annotated[
        bool, typer.Option("--list", metavar=" ", help="Every group and host.")
    ] = False,
    host: Annotated[
        str | None, typer.Option(metavar="CLUSTER.HUB", help="One host's variables.")
    ] = None,
    db: Annotated[
        str, typer.Option(envvar="FLEETWIRE_DB", metavar="FILE|URL", help="The global hub's.")
    ] = DEFAULT_DATABASE,
    server: Annotated[
        str | None,
        typer.Option(envvar="FLEETWIRE_SERVER", metavar="URL", help="In place of --db."),
    ] = None,
    token_file: Annotated[
        Path | None,
        typer.Option(envvar="FLEETWIRE_TOKEN_FILE", metavar="FILE", help="Or FLEETWIRE_TOKEN."),
    ] = None,
    server_ca: Annotated[
        Path | None,
        typer.Option(envvar="FLEETWIRE_SERVER_CA", metavar="FILE", help="For the server's TLS."),
    ] = None,
    stale_after: Annotated[
        str | None,
        typer.Option(envvar="FLEETWIRE_STALE_AFTER", metavar="DURATION", help="As for `get`."),
    ] = None,
) -> None:
    """Each cluster as an Ansible host, in groups by hub, cloud, phase and label."""
    if everything == (host is not None):
        raise UsageError("give either --list or --host NAME")
    server = lists.chosen_server(context)
    if not server and db == DEFAULT_DATABASE and not Path(db).exists():
        raise Failure(f"there is no ./{db}; set FLEETWIRE_DB or FLEETWIRE_SERVER")
    filters = filters_of({"staleAfter": stale_after})
    fleet = Inventory(lists.ask(context, LISTS["clusters"], filters, server).rows)
    if host is None:
        print(json.dumps(fleet.document(), indent=2))
        for note in fleet.notes:
            print(f"{COMMAND}: {one_line(note)}", file=sys.stderr)
    elif host in fleet.hosts:
        print(json.dumps(fleet.hosts[host], indent=2))
    else:
        namesakes = [each for each in fleet.hosts if each.startswith(f"{host}.")]
        hint = f" There is {', '.join(namesakes)}." if namesakes else ""
        raise Failure(f"no host is called {host!r}.{hint or did_you_mean(host, fleet.hosts)}")
