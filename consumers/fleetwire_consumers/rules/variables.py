"""The values of `--vars` and `--env-vars`."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from fleetwire_consumers.rules.actions.redaction import may_be_secret
from fleetwire_consumers.rules.rulebook.document import Document
from fleetwire_runtime.errors import Failure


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
    return "******" if may_be_secret(name) else value
