"""Finds the Secrets in what a task would carry, however deep they lie."""

import re
from collections.abc import Iterator
from typing import Any

from fleetwire_runtime.errors import Failure
from fleetwire_runtime.files import parse_yaml

ADVICE = (
    "In its place, send an ExternalSecret or a SealedSecret, or a Policy whose template copies a "
    "Secret that is on the hub, with fromSecret or copySecretData"
)

_CONTENT = ("data", "stringData", "patch")  # the last as in a SyncSet's patches
_NAMES_THE_KIND = re.compile(r"""kind\\*["']?\s*:\s*\\*["']?Secret\b""")
_NAMES_CONTENT = re.compile(r"""\b(?:data|stringData)\\*["']?\s*:""")
_TEMPLATE = re.compile(r"\{\{.{0,1000}?\}\}")
_CONTROL = re.compile(r"\{\{(?:hub)?-? *(?:(?:if|else|end|range|with)\b|/\*|\$\w+ *:?=)")
_LOOKUP = re.compile(r"\b(?:fromSecret|copySecretData|lookup)\b")
_LOOKED_UP = "looked-up"


def secrets_in(value: Any, path: str = "") -> Iterator[str]:
    """Their paths. One that holds no value of its own, or only looks one up, does not count."""
    if isinstance(value, dict):
        if value.get("kind") == "Secret" and any(_is_literal(value.get(it)) for it in _CONTENT):
            yield path
        for key, each in value.items():
            yield from secrets_in(each, f"{path}.{key}")
    elif isinstance(value, list):
        for index, each in enumerate(value):
            yield from secrets_in(each, f"{path}[{index}]")
    elif isinstance(value, str) and _holds_one(value):
        yield path


def _is_literal(value: Any) -> bool:
    if isinstance(value, dict):
        return any(map(_is_literal, value.values()))
    if isinstance(value, str):
        return _without_templates(value).strip() not in ("", _LOOKED_UP)
    return value is not None


def _holds_one(text: str) -> bool:
    """As a Policy's object-templates-raw may. What cannot be parsed is taken to."""
    if not (_NAMES_THE_KIND.search(text) and _NAMES_CONTENT.search(text)):
        return False
    try:
        documents = parse_yaml(_without_templates(text), "")
    except Failure:
        return True
    return any(isinstance(each, str) or any(secrets_in([each])) for each in documents)


def _without_templates(text: str) -> str:
    return _TEMPLATE.sub(lambda found: _what_it_gives(found[0]), text)


def _what_it_gives(template: str) -> str:
    if _CONTROL.match(template):
        return ""
    return _LOOKED_UP if _LOOKUP.search(template) else "text"
