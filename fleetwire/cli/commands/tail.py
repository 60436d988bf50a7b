"""`fleetwire tail`"""

import io
import json
import select
import sys
import threading
from contextlib import closing, suppress
from enum import StrEnum
from typing import Annotated

import typer

from fleetwire.cli import options
from fleetwire_runtime.errors import Unavailable
from fleetwire_runtime.logs import get_logger
from fleetwire_runtime.shutdown import stop_on_signals
from fleetwire_runtime.text import did_you_mean
from fleetwire_schemas.cloudevent import to_structured
from fleetwire_schemas.topics import EVENTS_PREFIX
from fleetwire_schemas.vocabulary import KNOWN_REASONS, POLICY_REMOVED, Compliance

log = get_logger(__name__)


class LineFormat(StrEnum):
    TEXT = "text"
    JSON = "json"


def register(app: typer.Typer) -> None:
    app.command()(tail)


def tail(
    kafka: options.Kafka = None,
    kafka_config: options.KafkaConfig = None,
    schema_registry: options.SchemaRegistry = None,
    hub: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Only this hub. Repeatable.")
    ] = None,
    reason: Annotated[
        list[str] | None,
        typer.Option(
            metavar="WORD",
            help="Only this reason or policy transition, such as Imported. Repeatable.",
        ),
    ] = None,
    alerts: Annotated[bool, typer.Option("--alerts", help="Also the global hub's alerts.")] = False,
    fleet: Annotated[
        bool, typer.Option("--fleet", help="Also ClusterAdded, ClusterMoved and ClusterRetired.")
    ] = False,
    alerts_topic: Annotated[
        str | None, typer.Option(metavar="NAME", help="As --alerts, from a topic of this name.")
    ] = None,
    fleet_topic: Annotated[
        str | None, typer.Option(metavar="NAME", help="As --fleet, from a topic of this name.")
    ] = None,
    from_beginning: options.FromBeginning = False,
    once: options.Once = False,
    output: Annotated[
        LineFormat,
        typer.Option("--output", "-o", case_sensitive=False, help="json: one CloudEvent a line."),
    ] = LineFormat.TEXT,
    events_prefix: options.EventsPrefix = EVENTS_PREFIX,
) -> None:
    """Show the live stream of events."""
    stop = stop_on_signals()

    from rich.console import Console

    from fleetwire import subscribe
    from fleetwire.display import event_line

    reasons = options.each_of(reason)
    _warn_of_unknown(reasons)
    console = Console(highlight=False)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    threading.Thread(target=_stop_when_nobody_reads, args=[stop], daemon=True).start()
    events = subscribe(
        kafka,
        kafka_config=kafka_config,
        schema_registry=schema_registry,
        hubs=[options.hub_name(name) for name in options.each_of(hub)],
        reasons=reasons,
        alerts=alerts_topic or alerts,
        fleet=fleet_topic or fleet,
        from_beginning=from_beginning,
        once=once,
        events_prefix=events_prefix,
        stop=stop,
    )
    try:
        with closing(events), suppress(BrokenPipeError):
            for event in events:
                if output is LineFormat.JSON:
                    print(json.dumps(to_structured(event)), flush=True)
                else:
                    with console.capture() as line:  # on a closed pipe, rich would exit with 1
                        console.print(event_line(event), soft_wrap=True)
                    print(line.get(), end="", flush=True)
    except Unavailable:
        if not stop.is_set():
            raise


def _stop_when_nobody_reads(stop: threading.Event) -> None:
    """So that `fleetwire tail | head -1` ends even if no further event comes."""
    with suppress(AttributeError, OSError):  # no poll on Windows, or no file behind stdout
        watch = select.poll()
        watch.register(sys.stdout, select.POLLERR)
        if any(flags & (select.POLLERR | select.POLLHUP) for _, flags in watch.poll()):
            stop.set()


def _warn_of_unknown(reasons: list[str]) -> None:
    from fleetwire_consumers.toolkit.subscribing.global_topics import GLOBAL_REASONS

    known = [*KNOWN_REASONS, *GLOBAL_REASONS, *map(str, Compliance), POLICY_REMOVED]
    for reason in reasons:
        if reason.lower() not in map(str.lower, known):
            log.warning(f"Fleetwire sends no {reason!r}.{did_you_mean(reason, known)}")
