"""Reads the file given to `--config`: bare keys, and a section for each command."""

import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from fleetwire.cli.scopes import SHARED, Name, owners_of
from fleetwire_runtime.documents.dialects import AS_TYPED
from fleetwire_runtime.errors import UsageError
from fleetwire_runtime.files import read_yaml
from fleetwire_runtime.text import did_you_mean


@dataclass(frozen=True)
class ConfigFile:
    path: Path
    keys: Mapping[str, Collection[str]]
    """Of each command. One file may serve several, and all of it is checked."""

    def read(self) -> dict[Name, list[str]]:
        """Each value as it would be typed on the command line."""
        written = read_yaml(self.path, AS_TYPED) or {}
        if not isinstance(written, dict):
            raise self._wrong("expected lines such as 'kafka: broker:9092'")
        found: dict[Name, list[str]] = {}
        for name, texts in self._entries("", written):
            if texts and found.setdefault(name, texts) != texts:
                raise self._wrong(f"{name.key!r} is given twice, with different values")
        return found

    def _entries(self, section: str, written: dict[str, Any]) -> Iterator[tuple[Name, list[str]]]:
        for typed, value in written.items():
            inner = _among(f"{section} {typed}", self._sections())
            if inner and isinstance(value, dict | None):
                yield from self._entries(inner, value or {})
                continue
            name = Name(section, self._key(section, typed))
            items = value if isinstance(value, list) else [value]
            if any(isinstance(item, dict | list) for item in items):
                hint = "put one that ends in a colon in quotes"
                raise self._wrong(f"{name.key} takes plain values, not nested ones; {hint}")
            yield name, [str(item) for item in items if item is not None]

    def _sections(self) -> set[str]:
        """`rules run:` may also be `run:` under `rules:`."""
        return {*self.keys, *(command.split()[0] for command in self.keys)}

    def _key(self, section: str, typed: str) -> str:
        if section in self.keys:
            if key := _among(typed, self.keys[section]):
                return key
            hint = did_you_mean(typed, self.keys[section])
            raise self._wrong(f"{section} has no setting {typed[:60]!r}.{hint}")
        commands = [each for each in self.keys if not section or each.split()[0] == section]
        known = {key for command in commands for key in self.keys[command]}
        if (key := _among(typed, known)) is None:
            if command := _among(f"{section} {typed}", self._sections()):
                raise self._wrong(f"{command} is a section: put settings on the lines under it")
            hint = did_you_mean(typed, [*known, *commands])
            raise self._wrong(f"no command has the setting {typed[:60]!r}.{hint}")
        if section or not (key in SHARED or owners_of(key)):
            places = ", ".join(f"'{each}:'" for each in commands if key in self.keys[each])
            raise self._wrong(f"put {key!r} under the command that it is for: {places}")
        return key

    def _wrong(self, problem: str) -> UsageError:
        return UsageError(f"{self.path}: {problem}")


def _among(typed: str, known: Collection[str]) -> str | None:
    return next((each for each in known if _spelling(each) == _spelling(typed)), None)


def _spelling(key: str) -> str:
    """kafka-config, kafka_config and kafkaConfig are one key."""
    return re.sub(r"[-_\s]", "", key).lower()
