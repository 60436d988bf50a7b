"""`fleetwire serve`"""

import gc
from typing import Annotated

import typer

from fleetwire.cli import options
from fleetwire_runtime.shutdown import stop_on_signals
from fleetwire_schemas.topics import EVENTS_PREFIX, STATE_PREFIX, Topics


def register(app: typer.Typer) -> None:
    app.command()(serve)


def serve(
    kafka: options.Kafka = None,
    kafka_config: options.KafkaConfig = None,
    db: options.Database = options.DEFAULT_DATABASE,
    once: options.Once = False,
    listen: options.Listen = None,
    group: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            help="The consumer group in which processes on one PostgreSQL share the hubs. "
            "By default, fleetwire-hub- and the database's id.",
        ),
    ] = None,
    events_prefix: options.EventsPrefix = EVENTS_PREFIX,
    state_prefix: options.StatePrefix = STATE_PREFIX,
) -> None:
    """Run the global hub: gather every hub's clusters, policies and events in one database."""
    stop = stop_on_signals()

    from fleetwire_consumers.globalhub.service import GlobalHub
    from fleetwire_runtime.kafka import KafkaSettings
    from fleetwire_runtime.probes import Address, serve_probes

    address = options.parsed("--listen", listen, Address.parse)
    topics = Topics(events_prefix, state_prefix)
    hub = GlobalHub(KafkaSettings(kafka, kafka_config), db, topics=topics, group=group)
    # A batch is many short-lived objects with no cycles, which the collector would keep walking.
    gc.freeze()
    gc.set_threshold(100_000)
    with serve_probes(address, hub.problems):
        (hub.run_once if once else hub.run)(stop)
