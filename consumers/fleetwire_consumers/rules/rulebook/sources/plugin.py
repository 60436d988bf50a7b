"""A source plugin: a file with `async main(queue, args)`. It is read here, and not run."""

import ast
from pathlib import Path
from typing import Any, NamedTuple

from fleetwire_consumers.rules.rulebook.document import Document
from fleetwire_consumers.rules.rulebook.sources.base import EventSource
from fleetwire_consumers.rules.rulebook.sources.lookup import PluginFolders
from fleetwire_runtime.errors import Failure


class PluginCall(NamedTuple):
    name: str
    file: Path
    arguments: dict[str, Any]


class PluginSource(EventSource):
    """That it was not found is an error only for a check or a run: a test case needs no plugin."""

    def __init__(
        self,
        plugin: str,
        written: Document,
        variables: dict[str, Any],
        folders: PluginFolders,
        file: Path | Failure,
    ) -> None:
        super().__init__(plugin, written, variables, folders)
        self._found = file

    def check(self) -> list[str]:
        self._file()
        return super().check()

    def _check_arguments(self) -> None:
        self.call()

    def call(self) -> PluginCall:
        return PluginCall(self.name, self._file(), self.arguments.rendered(self.variables))

    def _file(self) -> Path:
        if isinstance(self._found, Failure):
            raise self._found
        try:
            statements = ast.parse(self._found.read_bytes(), str(self._found)).body
        except (OSError, SyntaxError, ValueError) as error:
            raise self.arguments.error(f"{self._found}: {error}", at_key=True) from None
        if any(isinstance(each, ast.FunctionDef) and each.name == "main" for each in statements):
            raise self.arguments.error(
                f"{self._found} needs an `async def main(queue, args)`", at_key=True
            )
        return self._found
