"""The flags of `export --to`."""

from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from fleetwire.cli import options
from fleetwire.cli.scopes import SHARED
from fleetwire_runtime.errors import UsageError
from fleetwire_runtime.logs import get_logger

if TYPE_CHECKING:
    from fleetwire_exporter.settings import ReceiverSettings

log = get_logger(__name__)

_WHY_NOT = {
    "--allow-tasks": "tasks come through Kafka",
    "--dialect": "a Go manager reads Kafka",
    "--format": "bodies are JSON",
    "--leader-elect": "a standby would lack the ledger. Run one exporter, which locks that file",
}


def _option(help: str, metavar: str, **more: Any) -> Any:
    return typer.Option(metavar=metavar, help=help, rich_help_panel="With no Kafka", **more)


Url = Annotated[
    str | None, _option("Post each event here, as a CloudEvent. Needs --ledger.", "URL")
]
TokenFile = Annotated[Path | None, _option("A bearer token. Or set FLEETWIRE_TO_TOKEN.", "FILE")]
Ca = Annotated[Path | None, _option("The authority of the receiver's TLS.", "FILE")]
Cert = Annotated[Path | None, _option("Our certificate, for mutual TLS.", "FILE")]
Key = Annotated[Path | None, _option("Its key, unless that file holds it too.", "FILE")]
Timeout = Annotated[str | None, _option("For each answer. Else 30s.", "TIME")]
Concurrency = Annotated[int | None, _option("Requests at a time. Else 8.", "N", min=1, max=32)]
MaxUnsent = Annotated[
    int | None, _option("Stop making events while this many wait. Else 100000.", "N", min=1)
]


def settings(url: str | None, ledger: Path | None, **given: Any) -> "ReceiverSettings | None":
    """`given` has the other flags, by the names of their settings."""
    from fleetwire_exporter.settings import ReceiverSettings

    given = {name: value for name, value in given.items() if value is not None}
    flags = {name: f"--{'' if name == 'max_unsent' else 'to-'}{name}" for name in given}
    if url is None:
        if given:
            raise UsageError(f"{next(iter(flags.values())).replace('_', '-')} needs --to URL")
        return None
    url = _checked(url)
    if ledger is None:
        raise UsageError(
            "--to needs --ledger FILE, on a disk that lasts: it holds what the hub looked like, "
            "and the events that are not yet sent"
        )
    for name in ("ca", "cert", "key"):
        if name in given and not url.startswith("https:"):
            raise UsageError(f"{flags[name]} is for TLS, but --to is not an https:// URL")
    if "key" in given and "cert" not in given:
        raise UsageError("--to-key needs --to-cert")
    return ReceiverSettings(url=url, ledger=ledger, **given)


def refuse(call: typer.Context, others: dict[str, object]) -> None:
    """`others` has the values of the flags that mean nothing beside --to."""
    for flag in (flag for flag, value in others.items() if value):
        key = flag.removeprefix("--")
        if key in SHARED and not options.was_typed(call, key):  # it may be for other commands
            log.warning(f"the setting {key} is ignored: with --to, nothing goes to Kafka")
        else:
            why = _WHY_NOT.get(flag, "nothing goes to Kafka")
            raise UsageError(f"{flag} does not go with --to: {why}")


def _checked(text: str) -> str:
    """No error quotes it, since it may hold a secret."""
    from urllib3.util import parse_url

    with suppress(ValueError):
        url = parse_url(text.strip())
        if url.auth is not None:
            raise UsageError(
                "--to: a login in the URL would show in the process list. "
                "Give a token with --to-token-file or FLEETWIRE_TO_TOKEN"
            )
        if url.scheme in ("http", "https") and url.host and url.port != 0:
            return url._replace(fragment=None).url
    raise UsageError("--to: expected a URL such as https://rules.example.com:5000/fleet")
