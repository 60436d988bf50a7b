"""Gives every flag of every command a FLEETWIRE_* variable and a key in `--config FILE`.

A flag wins over a variable, and a variable over the file. `scopes` says what they are called.
"""

from enum import StrEnum
from functools import cache, partial
from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperGroup, TyperOption

from fleetwire.cli.config_file import ConfigFile
from fleetwire.cli.defaults import Defaults
from fleetwire.cli.examples import examples_of
from fleetwire.cli.extras import advising
from fleetwire.cli.scopes import names_of
from fleetwire_runtime.logs import configure_logging


class LogLevel(StrEnum):
    DEBUG = "debug"
    INFO = "info"
    WARNING = "warning"
    ERROR = "error"


class Settings(TyperGroup):
    """The root of the command tree."""

    def __init__(self, **arguments: Any) -> None:
        super().__init__(**arguments)
        for name, command in commands_of(self).items():
            command.epilog = "\n\n".join(["Examples:", *examples_of(name)])
            command.callback = advising(name, command.callback)
            config, log_level = _shared_options()
            config.envvar = [each.variable for each in names_of(name, "config")]
            config.callback = partial(_load_defaults, name)
            command.params[:0] = [config, log_level]  # read before any flag that was left out
            for option in _options(command):
                option.show_envvar = False
                option.metavar = " " if option.is_flag else option.metavar


def commands_of(group: Any, prefix: str = "") -> dict[str, Any]:
    """By their whole names, such as `rules run`."""
    found: dict[str, Any] = {}
    for name, command in group.commands.items():
        is_group = isinstance(command, TyperGroup)
        found |= commands_of(command, f"{prefix}{name} ") if is_group else {prefix + name: command}
    return found


def _options(command: Any) -> list[TyperOption]:
    return [parameter for parameter in command.params if isinstance(parameter, TyperOption)]


def key_of(option: TyperOption) -> str:
    return next(flag for flag in option.opts if flag.startswith("--")).removeprefix("--")


def keys_of(root: Any) -> dict[str, set[str]]:
    """What a variable or the file can set, for each command."""
    return {
        name: set(map(key_of, _options(command))) - {"config"}
        for name, command in commands_of(root).items()
    }


def _load_defaults(command: str, context: typer.Context, _: object, file: str | None) -> None:
    keys, path = keys_of(context.find_root().command), Path(file) if file else None
    defaults = Defaults(context, command, keys, path, ConfigFile(path, keys).read() if path else {})
    # Typer calls each only if its flag was not given, and again if that gives None.
    context.default_map = {
        str(option.name): cache(partial(defaults.value, option, key_of(option)))
        for option in _options(context.command)
    }


def _set_log_level(level: LogLevel) -> None:
    configure_logging(level)


def _shared_options() -> list[TyperOption]:
    def declaration(
        config: Annotated[
            Path | None, typer.Option(metavar="FILE", help="Flags, as a YAML file.")
        ] = None,
        log_level: Annotated[
            LogLevel,
            typer.Option(callback=_set_log_level, case_sensitive=False, help="How much to log."),
        ] = LogLevel.INFO,
    ) -> None:
        """Only here to be read by typer."""

    holder = typer.Typer(add_completion=False)
    holder.command()(declaration)
    options = _options(typer.main.get_command(holder))
    for option in options:
        option.expose_value = False
        option.rich_help_panel = "Of every command"
    return options
