"""The values of `--vars` and `--env-vars`, and how they are kept out of what is shown or stored."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from fleetwire_consumers.rules.rulebook.document import Document
from fleetwire_runtime.errors import Failure

_SENSITIVE = re.compile(r"pass|secret|token|key|credential|auth", re.IGNORECASE)
_SHORTEST_HIDDEN = 8  # hiding a short value such as "prod" would garble unrelated text
_SHORTEST_SENSITIVE = 3


def read_variables(file: Path | None, from_environment: Sequence[str] = ()) -> dict[str, Any]:
    variables = (Document.read(file).data or {}) if file else {}
    if not isinstance(variables, dict):
        raise Failure(f"{file}: expected lines such as 'name: value'")
    for name in from_environment:
        if name not in os.environ:
            raise Failure(f"--env-vars names {name}, which is not set")
        variables[name] = os.environ[name]
    return variables


def masked(value: Any, name: str = "") -> Any:
    """For `debug`, which shows any variable whose name does not suggest a secret."""
    if isinstance(value, dict):
        return {key: masked(each, key) for key, each in value.items()}
    if isinstance(value, list):
        return [masked(each, name) for each in value]
    return "******" if _SENSITIVE.search(name) else value


class Redactor:
    """Any variable may be a secret, so its value is replaced by its name."""

    def __init__(self, variables: Mapping[str, Any]) -> None:
        self._names = {
            text: f"{{{{ {name} }}}}"
            for name, text in _texts(variables, "")
            if len(text) >= (_SHORTEST_SENSITIVE if _SENSITIVE.search(name) else _SHORTEST_HIDDEN)
        }
        longest_first = sorted(self._names, key=len, reverse=True)
        self._values = re.compile("|".join(map(re.escape, longest_first)) or "(?!)")

    def __call__(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {key: self(each) for key, each in value.items()}
        if isinstance(value, list):
            return [self(each) for each in value]
        if isinstance(value, str):
            return self._values.sub(lambda found: self._names[found[0]], value)
        return value


def _texts(value: Any, name: str) -> Iterator[tuple[str, str]]:
    if isinstance(value, Mapping):
        for key, each in value.items():
            yield from _texts(each, f"{name}.{key}" if name else key)
    elif isinstance(value, list):
        for index, each in enumerate(value):
            yield from _texts(each, f"{name}[{index}]")
    elif type(value) in (str, int):
        yield name, str(value)
