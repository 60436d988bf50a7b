"""Finds the value of a flag that was not given: in a variable, or else in the file."""

import os
from collections.abc import Collection, Mapping
from copy import copy
from dataclasses import dataclass
from pathlib import Path

import typer
from typer.core import TyperOption

from fleetwire.cli.scopes import CHECKS, Name, names_of, owners_of, restrains
from fleetwire_runtime.errors import UsageError
from fleetwire_runtime.logs import get_logger

log = get_logger(__name__)

_OFF = ("0", "false", "f", "no", "n", "off")


@dataclass(frozen=True, repr=False)
class Defaults:
    context: typer.Context
    command: str
    keys: Mapping[str, Collection[str]]
    """Of each command."""
    path: Path | None
    written: Mapping[Name, list[str]]

    def value(self, option: TyperOption, key: str) -> object:
        names = self._names(key, self._checked())
        for name in names:
            if os.environ.get(name.variable):
                reader = copy(option)  # typer knows how to split a list in a variable
                reader.envvar = name.variable
                return reader.value_from_envvar(self.context)
        for name in names:
            if texts := self.written.get(name):
                return texts if option.multiple else ",".join(texts)
        if not self.context.resilient_parsing:
            self._notice_bare(option, key)
        return option.default

    def _names(self, key: str, services: tuple[str, ...]) -> list[Name]:
        service = next((each for each in services if key in self.keys[each]), None)
        if service is None:
            return names_of(self.command, key)
        return [Name(self.command, key), *names_of(service, key)]

    def _checked(self) -> tuple[str, ...]:
        """Where both services have a key, `doctor` reads that of the role that it will take."""
        services = CHECKS.get(self.command, ())
        if self.command != "doctor":
            return services
        role = self._text("role") or ("export" if self._text("hub") else "serve")
        return services if role.lower() == "export" else services[::-1]

    def _text(self, key: str) -> str:
        names = self._names(key, CHECKS[self.command])
        found = (
            self.context.params.get(key),  # typer reads the flags that were given first
            *(os.environ.get(name.variable) for name in names),
            *(",".join(self.written.get(name, ())) for name in names),
        )
        return str(next(filter(None, found), ""))

    def _notice_bare(self, option: TyperOption, key: str) -> None:
        """Whoever set the bare name may have meant it for this command."""
        bare, own = Name("", key), Name(self.command, key)
        if text := os.environ.get(bare.variable):
            where, remedy = bare.variable, f"set {own.variable}"
        elif text := ",".join(self.written.get(bare, ())):
            where, remedy = f"{key!r} in {self.path}", f"put it under '{self.command}:'"
        if not text or (option.is_flag and text.strip().lower() in _OFF):
            return
        owners = " and ".join(owners_of(key))
        said = f"{self.command} does not take {where}" + (owners and f", which is for {owners}")
        advice = f"If it is meant for {self.command}, give --{key} or {remedy}"
        if restrains(self.command, key):
            otherwise = "move it under its own command's name" if owners else "unset it"
            raise UsageError(f"{said}, and could do more without it. {advice}; if not, {otherwise}")
        log.warning(f"{said}. {advice}")
