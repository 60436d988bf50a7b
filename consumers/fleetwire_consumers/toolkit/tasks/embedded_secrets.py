"""Finds the values of Secrets in what a task would carry, however deep they lie."""

import re
from collections.abc import Iterator
from typing import Any

from fleetwire_runtime.errors import Failure
from fleetwire_runtime.files import parse_yaml

ADVICE = (
    "In its place, send an ExternalSecret or a SealedSecret, or a Policy that takes every value "
    "of the Secret from one on the hub, by fromSecret or copySecretData"
)

# A mistyped Secret is refused by the hub, but only once it lies in Kafka. So any case, any depth.
_KINDS = ("secret", "secrets")
_CONTENT = ("data", "stringdata", "patch")  # the last as in a SyncSet's patches
_NAMES_THE_KIND = re.compile(r"""(?i)kind\\*["']?\s*:\s*\\*["']?secrets?\b""")
_NAMES_CONTENT = re.compile(r"""(?i)\b(?:string)?data\\*["']?\s*:""")

_TEMPLATE = re.compile(r"\{\{.{0,1000}?\}\}")
_CONTROL = re.compile(r"\{\{(?:hub)?-? *(?:(?:if|else|end|range|with)\b|/\*|\$\w+ *:?=)")
_LOOKUP = re.compile(r"\b(?:fromSecret|copySecretData|lookup)\b|\A\{\{(?:hub)?-? *\$\w")
_OWN_TEXT = re.compile(r"""(?:\bdefault|\$\w+ *:?=) +\\*["`][^"`\\]""")
_LOOKED_UP = "looked-up"


def is_secret(kind: object) -> bool:
    return str(kind).lower() in _KINDS


def secrets_in(value: Any, path: str = "", *, in_secret: bool = False) -> Iterator[str]:
    """Their paths. A value that a template only looks up does not count."""
    if isinstance(value, dict):
        in_secret = in_secret or is_secret(value.get("kind"))
        for key, each in value.items():
            if in_secret and str(key).lower() in _CONTENT:
                yield from _literals(each, f"{path}.{key}")
            else:
                yield from secrets_in(each, f"{path}.{key}", in_secret=in_secret)
    elif isinstance(value, list):
        for index, each in enumerate(value):
            yield from secrets_in(each, f"{path}[{index}]", in_secret=in_secret)
    elif isinstance(value, str):
        yield from _in_text(value, path)


def _literals(value: Any, path: str) -> Iterator[str]:
    if isinstance(value, dict):
        for key, each in value.items():
            yield from _literals(each, f"{path}.{key}")
    elif isinstance(value, str):
        if _OWN_TEXT.search(value) or _without_templates(value).strip() not in ("", _LOOKED_UP):
            yield path
    elif value is not None:
        yield path


def _in_text(text: str, path: str) -> Iterator[str]:
    """As a Policy's object-templates-raw. What cannot be parsed is taken to hold one."""
    if not (_NAMES_THE_KIND.search(text) and _NAMES_CONTENT.search(text)):
        return
    try:
        documents = parse_yaml(_without_templates(text), path)
    except Failure:
        documents = [text]
    if _OWN_TEXT.search(text) or any(isinstance(each, str) for each in documents):
        yield path
    else:
        yield from (found for each in documents for found in secrets_in(each, path))


def _without_templates(text: str) -> str:
    return _TEMPLATE.sub(lambda found: _what_it_gives(found[0]), text)


def _what_it_gives(template: str) -> str:
    if _CONTROL.match(template):
        return ""
    return _LOOKED_UP if _LOOKUP.search(template) else "text"
