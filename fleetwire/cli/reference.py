"""Prints docs/settings.md from the commands themselves. Run by `make docs`."""

from typing import Any

import typer
from typer.core import TyperOption

from fleetwire.cli.app import build_app
from fleetwire.cli.settings import commands_of

_SHARED = ("--config", "--log-level")
_INTRODUCTION = """\
# Settings

Generated from the commands by `make docs`.

A flag such as `--kafka-config` is also the variable `FLEETWIRE_KAFKA_CONFIG`, and the key
`kafka-config` in the YAML file given to `--config`. The flag wins over the variable, and the
variable over the file. One file can serve several commands; a key that none of them has is an
error. Give secrets by variable or file, since flags show in the process list.

Every command also takes `--log-level` (`debug`, `info`, `warning`, `error`). Logs go to stderr:
readable on a terminal, without colour if `NO_COLOR` is set, and as JSON otherwise. Exit 1 is a
failure and 2 a wrong call. `fleetwire --install-completion` sets up your shell.

A file that you write may be UTF-8 or UTF-16, with any line ends. Unless its own page says
otherwise, it may have 16 MiB, 100 levels of nesting, and YAML aliases worth a million values.
"""


def reference() -> str:
    commands = commands_of(typer.main.get_command(build_app()))
    return "\n".join(
        [_INTRODUCTION, *(_section(name, commands[name]) for name in sorted(commands))]
    )


def _section(name: str, command: Any) -> str:
    arguments = [each for each in command.params if not isinstance(each, TyperOption)]
    usage = " ".join([name, *(each.metavar or each.name.upper() for each in arguments)])
    lines = [f"## {usage}", "", command.help.partition("\n")[0], ""]
    lines += ["| Flag | Default | Meaning |", "|---|---|---|"]
    for option in command.params:
        if isinstance(option, TyperOption) and not option.hidden and option.opts[0] not in _SHARED:
            lines.append(_row(option))
    return "\n".join([*lines, ""])


def _row(option: TyperOption) -> str:
    choices = "|".join(map(str, option.type_descriptor.choices or ()))
    value = "" if option.is_flag else option.metavar or choices
    flags = f"`{', '.join([*option.opts, *option.secondary_opts])} {value}".rstrip() + "`"
    shown = option.default is not None and option.default is not False and option.default != ""
    default = "required" if option.required else f"`{option.default}`" if shown else ""
    cells = (flags, default, " ".join((option.help or "").split()))
    return "| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |"


if __name__ == "__main__":
    print(reference(), end="")
