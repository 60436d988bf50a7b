"""A filter plugin: a file with `main(event, **arguments)`, which runs in our process."""

import inspect
import runpy
import sys
from copy import deepcopy
from pathlib import Path
from typing import Any

import msgspec

from fleetwire_consumers.rules.actions.redaction import (
    CallRedactor,
    VariableRedactor,
)
from fleetwire_consumers.rules.conditions.values import as_list
from fleetwire_consumers.rules.rulebook.document import Document
from fleetwire_consumers.rules.rulebook.sources.filters import Event, FilterFailed
from fleetwire_runtime.documents.json_text import nests_too_deep
from fleetwire_runtime.logs import get_logger

log = get_logger(__name__)


class PluginFilter:
    def __init__(self, file: Path, arguments: Document, variables: dict[str, Any]) -> None:
        self._name = file.stem
        self._arguments = arguments.rendered(variables)
        self._redactor = CallRedactor((), VariableRedactor(variables | self._arguments))
        try:
            self._main = runpy.run_path(str(file), {"print": self._print}).get("main")
        except (Exception, SystemExit) as error:
            raise arguments.error(f"{file}: {self._cause(error)}", at_key=True) from None
        if not callable(self._main) or inspect.iscoroutinefunction(self._main):
            raise arguments.error(f"{file} needs a plain `def main(event, ...)`", at_key=True)
        try:
            inspect.signature(self._main).bind({}, **self._arguments)
        except TypeError as error:
            raise arguments.error(f"{self._name}: {error}", at_key=True) from None

    def apply(self, event: Event) -> list[Event]:
        assert self._main is not None
        try:
            # Plugins change what they are given, and other rulesets may share it.
            result = self._main(deepcopy(event), **deepcopy(self._arguments))
            events = msgspec.json.decode(msgspec.json.encode(as_list(result), enc_hook=str))
        except (Exception, SystemExit) as error:
            raise FilterFailed(f"the filter {self._name} failed: {self._cause(error)}") from None
        if not all(isinstance(each, dict) and not nests_too_deep(each) for each in events):
            raise FilterFailed(f"the filter {self._name} must return a map or a list of maps")
        return list(events)

    def _print(
        self, *values: object, sep: str | None = None, file: Any = None, **more: Any
    ) -> None:
        """Our output is for results, and what a filter prints may hold a secret."""
        if file not in (None, sys.stdout, sys.stderr):
            print(*values, sep=sep, file=file, **more)
            return
        text = self._redactor.excerpt((" " if sep is None else sep).join(map(str, values)))
        log.info("a filter says", filter=self._name, text=text)

    def _cause(self, error: BaseException) -> str:
        return self._redactor.excerpt(f"{type(error).__name__}: {error}")
