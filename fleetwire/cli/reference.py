"""Prints docs/settings.md from the commands themselves. Run by `make docs`."""

from pathlib import Path
from typing import Any

import typer
from typer.core import TyperOption

from fleetwire.cli.app import build_app
from fleetwire.cli.scopes import OWNED, SHARED, Name
from fleetwire.cli.settings import commands_of, key_of

_OF_EVERY_COMMAND = ("--config", "--log-level")
_INTRODUCTION = Path(__file__).with_suffix(".md")


def reference() -> str:
    commands = commands_of(typer.main.get_command(build_app()))
    shared = ", ".join(f"`{key}`" for key in sorted(SHARED))
    sections = (_section(name, commands[name]) for name in sorted(commands))
    return "\n".join([_INTRODUCTION.read_text().format(shared=shared), *sections])


def _section(name: str, command: Any) -> str:
    arguments = [each for each in command.params if not isinstance(each, TyperOption)]
    usage = " ".join([name, *(each.metavar or each.name.upper() for each in arguments)])
    lines = [f"## {usage}", "", command.help.partition("\n")[0], ""]
    lines += [f"Variables begin with `{Name(name, '').variable}_`.", ""]
    lines += ["| Flag | Default | Meaning |", "|---|---|---|"]
    for option in command.params:
        if (
            isinstance(option, TyperOption)
            and not option.hidden
            and option.opts[0] not in _OF_EVERY_COMMAND
        ):
            lines.append(_row(name, option))
    return "\n".join([*lines, ""])


def _row(command: str, option: TyperOption) -> str:
    choices = "|".join(map(str, option.type_descriptor.choices or ()))
    value = "" if option.is_flag else option.metavar or choices
    flags = f"`{', '.join([*option.opts, *option.secondary_opts])} {value}".rstrip() + "`"
    flags += " (bare)" if key_of(option) in OWNED.get(command, ()) else ""
    shown = option.default is not None and option.default is not False and option.default != ""
    default = "required" if option.required else f"`{option.default}`" if shown else ""
    cells = (flags, default, " ".join((option.help or "").split()))
    return "| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |"


if __name__ == "__main__":
    print(reference(), end="")
