"""The flags that several commands share."""

from collections.abc import Callable
from contextlib import suppress
from datetime import datetime, timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, TypeVar

import typer

from fleetwire_runtime.durations import parse_duration
from fleetwire_runtime.errors import UsageError
from fleetwire_runtime.text import one_line
from fleetwire_runtime.times import parse_time
from fleetwire_schemas.topics import is_hub_name

if TYPE_CHECKING:
    from fleetwire_exporter.allowances import Allowance

Value = TypeVar("Value")

DEFAULT_DATABASE = "fleetwire.db"

Kafka = Annotated[
    str | None, typer.Option("--kafka", metavar="HOST:PORT", help="Brokers, with commas between.")
]
KafkaConfig = Annotated[
    Path | None,
    typer.Option("--kafka-config", metavar="FILE", help="librdkafka properties: TLS, SASL."),
]
SchemaRegistry = Annotated[
    str | None,
    typer.Option(
        "--schema-registry", metavar="URL", help="For Avro. Its login goes in --kafka-config."
    ),
]
Database = Annotated[
    str, typer.Option("--db", metavar="FILE|URL", help="A SQLite file, or a postgresql:// URL.")
]
Once = Annotated[bool, typer.Option("--once", help="Catch up with what is there now, and exit.")]
FromBeginning = Annotated[
    bool, typer.Option("--from-beginning", help="Start with the oldest event that Kafka holds.")
]
Listen = Annotated[
    str | None,
    typer.Option("--listen", metavar="HOST:PORT", help="Serve /healthz, /readyz and /metrics."),
]
Dashboard = Annotated[
    str | None,
    typer.Option(
        "--listen",
        metavar="HOST:PORT",
        help="Serve the dashboard, the API and the probes here. By default 127.0.0.1:8080.",
    ),
]
AccessFile = Annotated[
    Path | None,
    typer.Option(
        "--access", metavar="FILE", help="Teams: their tokens or users, roles and scopes."
    ),
]
TokenFile = Annotated[
    Path | None,
    typer.Option("--token-file", metavar="FILE", help="The API's token. Or set FLEETWIRE_TOKEN."),
]
Server = Annotated[
    str | None,
    typer.Option("--server", metavar="URL", help="Ask a running `serve`, in place of --db."),
]
ServerCa = Annotated[
    Path | None,
    typer.Option("--server-ca", metavar="FILE", help="The authority of that server's TLS."),
]
Reason = Annotated[
    str | None, typer.Option("--reason", metavar="TEXT", help="Why. It is kept with your name.")
]
SpecTopic = Annotated[
    str, typer.Option("--spec-topic", metavar="TOPIC", help="Where Go agents hear of a Resync.")
]
EventsPrefix = Annotated[
    str,
    typer.Option(
        "--events-prefix", metavar="TEXT", help="An event topic's name is this, then the hub's."
    ),
]
StatePrefix = Annotated[
    str,
    typer.Option(
        "--state-prefix", metavar="TEXT", help="A state topic's name is this, then the hub's."
    ),
]
TasksPrefix = Annotated[
    str,
    typer.Option(
        "--tasks-prefix", metavar="TEXT", help="A tasks topic's name is this, then the hub's."
    ),
]


def parsed(flag: str, text: str | None, parse: Callable[[str], Value]) -> Value | None:
    """The flag's value, if it was given. `parse` raises ValueError for a wrong one."""
    try:
        return None if text is None else parse(text)
    except ValueError as error:
        raise UsageError(f"{flag}: {error}") from None


def was_typed(call: typer.Context, key: str) -> bool:
    """As a flag, and not as a variable or a key in a file."""
    source = call.get_parameter_source(key.replace("-", "_"))
    return source is not None and source.name == "COMMANDLINE"


def moment(flag: str, text: str) -> datetime:
    """In local time, unless it has a zone."""
    try:
        return parse_time(text, zone=None)
    except ValueError as error:
        raise UsageError(f"{flag}: {error}") from None


def retention(text: str) -> timedelta | None:
    """None for ever."""
    if text.strip().lower() == "forever":
        return None
    with suppress(ValueError):
        if (kept := parse_duration(text)) >= timedelta(days=1):
            return kept
    raise UsageError(
        "--retention must be 1d at least, such as 30d, or forever. An m is a minute, not a month"
    )


def reason(text: str | None) -> str | None:
    from fleetwire_consumers.globalhub.acting.orders import tidy_reason

    return parsed("--reason", text, tidy_reason)


def hub_name(name: str) -> str:
    if not is_hub_name(name):
        raise UsageError(
            f"--hub: '{one_line(name)}' is not a DNS label: use up to 63 lower-case letters, "
            "digits and dashes, with no dash at either end"
        )
    return name


Watch = Annotated[
    list[Path] | None,
    typer.Option(metavar="FILE_OR_FOLDER", help="Definitions of more kinds. Repeatable."),
]
KubernetesEvents = Annotated[
    bool,
    typer.Option("--kubernetes-events", help="Pass on Kubernetes Events about the watched kinds."),
]


def each_of(values: list[str] | None) -> list[str]:
    """A repeatable flag's values, which may also be given with commas between."""
    return [part.strip() for value in values or [] for part in value.split(",") if part.strip()]


def allowances(texts: list[str] | None) -> "tuple[Allowance, ...]":
    from fleetwire_exporter.allowances import Allowance

    return parsed("--allow-tasks", ",".join(texts or ()), Allowance.parse_all) or ()
