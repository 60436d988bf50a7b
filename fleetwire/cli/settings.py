"""Gives every flag of every command a FLEETWIRE_* variable and a key in `--config FILE`.

A flag wins over its variable, and the variable over the file.
"""

from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperGroup, TyperOption

from fleetwire.cli.examples import examples_of
from fleetwire_runtime.errors import WrongCall
from fleetwire_runtime.files import read_yaml
from fleetwire_runtime.logs import configure_logging
from fleetwire_runtime.text import did_you_mean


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
            command.params.extend(_shared_options())
            for option in _options(command):
                option.envvar = "FLEETWIRE_" + _key(option).upper().replace("-", "_")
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


def _key(option: TyperOption) -> str:
    return next(flag for flag in option.opts if flag.startswith("--")).removeprefix("--")


def _spelling(key: object) -> str:
    """kafka-config, kafka_config and kafkaConfig are one key."""
    return str(key).strip().lower().replace("-", "").replace("_", "")


def _load_config(context: typer.Context, path: Path | None) -> None:
    if path is None:
        return
    written = read_yaml(path) or {}
    if not isinstance(written, dict):
        raise WrongCall(f"{path}: expected lines such as 'kafka: broker:9092'")
    # One file may serve several commands, so only a key that none of them has is wrong.
    commands = commands_of(context.find_root().command).values()
    known = {_spelling(_key(each)): _key(each) for one in commands for each in _options(one)}
    for key in written:
        if _spelling(key) not in known:
            hint = did_you_mean(str(key), known.values())
            raise WrongCall(f"{path}: no command has the setting {key!r}.{hint}")
    values = {_spelling(key): value for key, value in written.items() if value is not None}
    context.default_map = {
        str(option.name): _as_typed(values[_spelling(_key(option))], option, path)
        for option in _options(context.command)
        if _spelling(_key(option)) in values
    }


def _as_typed(value: object, option: TyperOption, path: Path) -> str | list[str]:
    """The value as it would come from the command line."""
    items = value if isinstance(value, list) else [value]
    if any(isinstance(item, dict | list) for item in items):
        raise WrongCall(f"{path}: {_key(option)} takes plain values, not nested ones")
    texts = [str(item) for item in items]
    return texts if option.multiple else ",".join(texts)


def _set_log_level(level: LogLevel) -> None:
    configure_logging(level)


def _shared_options() -> list[TyperOption]:
    def declaration(
        config: Annotated[
            Path | None,
            typer.Option(
                callback=_load_config, is_eager=True, metavar="FILE", help="Flags, as a YAML file."
            ),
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
    return options
