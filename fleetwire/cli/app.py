"""Builds the command tree, runs it, and turns each expected error into one message."""

import io
import os
import sys
from collections.abc import Callable
from importlib import import_module
from importlib.metadata import version
from pkgutil import iter_modules
from typing import Annotated

import typer

from fleetwire.cli import commands
from fleetwire.cli.settings import Settings
from fleetwire_runtime.errors import Failure
from fleetwire_runtime.logs import concealed


def _show_version(wanted: bool) -> None:
    if wanted:
        print("fleetwire", version("fleetwire"))
        raise typer.Exit


def _root(
    _: Annotated[
        bool,
        typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """What happens on your Open Cluster Management hubs, as CloudEvents on Kafka.

    Each flag is also a variable, like FLEETWIRE_GET_HUB, and a key under its command in --config.

    Shared settings need no command's name: FLEETWIRE_KAFKA, FLEETWIRE_DB.
    """


def build_app() -> typer.Typer:
    app = typer.Typer(
        cls=Settings,
        callback=_root,
        no_args_is_help=True,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    for module in iter_modules(commands.__path__, f"{commands.__name__}."):
        import_module(module.name).register(app)
    return app


def run(build: Callable[[], typer.Typer] = build_app, name: str = "fleetwire") -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a hub's text may not fit the locale
    try:
        build()(prog_name=name)
    except Failure as failure:
        print(f"{name}: {concealed(str(failure))}", file=sys.stderr)
        sys.exit(failure.exit_code)
    finally:
        _flush_quietly()


def _flush_quietly() -> None:
    """`fleetwire get events | head` closes the pipe early, which is no error."""
    try:
        sys.stdout.flush()
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
