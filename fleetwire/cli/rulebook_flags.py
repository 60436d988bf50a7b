"""The flags of every command that reads a rulebook."""

from pathlib import Path
from typing import Annotated

import typer

from fleetwire_runtime.errors import UsageError

Rulebook = Annotated[Path | None, typer.Argument(metavar="RULEBOOK", show_default=False)]
RulebookFlag = Annotated[
    Path | None, typer.Option("--rulebook", "-r", metavar="FILE", help="In place of RULEBOOK.")
]
Vars = Annotated[Path | None, typer.Option("--vars", "-e", metavar="FILE", help="Variables.")]
EnvVars = Annotated[
    list[str] | None,
    typer.Option("--env-vars", "-E", metavar="A,B", help="Variables from the environment."),
]


def chosen(argument: Path | None, flag: Path | None) -> Path:
    if file := argument or flag:
        return file
    raise UsageError("name a rulebook file")


def runner_name(name: str | None, file: Path) -> str:
    if not (name or file.stem).isprintable() or len(name or "") > 200:
        raise UsageError("--name takes up to 200 printable characters")
    return name or file.stem
