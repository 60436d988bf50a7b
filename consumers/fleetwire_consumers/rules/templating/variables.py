"""What a template can name: the values of `--vars` and `--env-vars`, and a firing's events."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from fleetwire_consumers.rules.actions.redaction import may_be_secret
from fleetwire_runtime.documents.dialects import ANSIBLE
from fleetwire_runtime.errors import Failure
from fleetwire_runtime.files import read_yaml

Events = Mapping[str, Any]
"""By binding: `m` for a lone condition, else `m_0`, `m_1` or the name before `<<`."""


def read_variables(file: Path | None, from_environment: Sequence[str] = ()) -> dict[str, Any]:
    variables = (read_yaml(file, ANSIBLE) or {}) if file else {}
    if not isinstance(variables, dict):
        raise Failure(f"{file}: expected lines such as 'name: value'")
    for name in from_environment:
        if name not in os.environ:
            raise Failure(f"--env-vars names {name}, which is not set")
        variables[name] = os.environ[name]
    return variables


def template_names(events: Events) -> dict[str, Any]:
    return {"event": events["m"]} if events.keys() == {"m"} else {"events": events}


def masked(value: Any, name: str = "") -> Any:
    """For `debug`, which shows any variable whose name does not suggest a secret."""
    if isinstance(value, dict):
        return {key: masked(each, key) for key, each in value.items()}
    if isinstance(value, list):
        return [masked(each, name) for each in value]
    return "******" if may_be_secret(name) else value
