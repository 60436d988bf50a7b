"""`fleetwire hubs`"""

import sys
from contextlib import closing
from typing import Annotated

import typer

from fleetwire.cli import options
from fleetwire_runtime.errors import UsageError
from fleetwire_schemas.topics import is_hub_name


def register(app: typer.Typer) -> None:
    hubs = typer.Typer(help="Look after the global hub's list of hubs.", no_args_is_help=True)
    hubs.command()(forget)
    hubs.command()(resync)
    app.add_typer(hubs, name="hubs")


def resync(
    names: Annotated[
        list[str] | None, typer.Argument(metavar="[NAME]...", show_default=False)
    ] = None,
    kafka: options.Kafka = None,
    kafka_config: options.KafkaConfig = None,
    spec_topic: options.SpecTopic = "gh-spec",
) -> None:
    """Ask the Go agents of these hubs, or of all, to send their whole state again."""
    from fleetwire_consumers.globalhub.go.resync import ask_for_resync
    from fleetwire_runtime.kafka import KafkaSettings

    ask_for_resync(KafkaSettings(kafka, kafka_config), spec_topic, [*map(_hub, names or ())])


def _hub(name: str) -> str:
    if not is_hub_name(name):
        raise UsageError(f"{name!r} is not a hub's name; `fleetwire get hubs` lists them")
    return name


def forget(
    name: Annotated[str, typer.Argument(metavar="NAME", show_default=False)],
    db: options.Database = options.DEFAULT_DATABASE,
) -> None:
    """Drop a retired hub, with its clusters, policies and history. Its topics are left alone."""
    from fleetwire_consumers.globalhub.db import hubs, tables

    _hub(name)
    with closing(tables.open_existing(db)) as database, database.writing() as connection:
        hubs.forget(connection, name)
    print(f"Forgot {name}. It comes back if its exporter sends a new heartbeat.", file=sys.stderr)
