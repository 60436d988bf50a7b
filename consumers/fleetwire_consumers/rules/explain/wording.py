"""How an explanation writes values, paths and times."""

import json
from pathlib import Path
from typing import Any

from fleetwire_consumers.rules.actions.redaction import VariableRedactor, shorten
from fleetwire_consumers.rules.conditions.tree import Steps
from fleetwire_consumers.rules.conditions.values import ABSENT
from fleetwire_consumers.rules.rulebook.sources.meta import LATEST_TIME, timestamp

_LONGEST_VALUE = 200
_KINDS = {str: "text", int: "a number", float: "a number", bool: "a boolean", list: "a list"}


def value_text(value: Any, redact: VariableRedactor) -> str:
    """The cut comes last: it could part a secret."""
    if value is ABSENT:
        return "absent"
    text = redact(json.dumps(redact(value), ensure_ascii=False))
    return shorten(printable(text), _LONGEST_VALUE)


def printable(text: str) -> str:
    """Unlike `one_line` it hides nothing: a stray space or sign may be why a test failed."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def kind_of(value: Any) -> str:
    return _KINDS.get(type(value), "a map")


def path_text(root: str, steps: Steps) -> str:
    return root + "".join(
        f".{step}" if str(step).isidentifier() else f"[{json.dumps(step)}]" for step in steps
    )


def brief(place: str) -> str:
    """Without the folder, which is the same in every line."""
    return Path(place).name


def time_text(seconds: float) -> str:
    return timestamp(int(min(seconds, LATEST_TIME)))
