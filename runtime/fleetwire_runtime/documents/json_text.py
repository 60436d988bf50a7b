"""Reads JSON as JSON: YAML knows no surrogate pairs, and has other ideas of numbers."""

import json
import re
from functools import partial
from typing import Any

from fleetwire_runtime.documents.nodes import MAX_DEPTH
from fleetwire_runtime.documents.source import Source
from fleetwire_runtime.documents.values import repeated
from fleetwire_runtime.errors import Failure

_FILLER = re.compile(r"(?:[\s\ufeff]|#.*|---|\.\.\.)*+")
_HALF = re.compile(r"\\u[dD][89a-fA-F]")
_ESCAPE = re.compile(r"(?i)\\ud[89ab]\w\w\\ud[c-f]\w\w|(\\ud[89a-f][0-9a-f]{2})|\\.")


def json_values(source: Source) -> list[Any] | None:
    """One JSON value after another; None if the text is YAML instead."""
    text = source.text
    position = _skip_filler(text, 0)
    if not text.startswith(("{", "["), position):
        return None
    if _HALF.search(text):  # half a surrogate pair could not be written anywhere
        text = _ESCAPE.sub(lambda each: r"\ufffd" if each[1] else each[0], text)
    twice: list[str] = []
    decoder = json.JSONDecoder(
        object_pairs_hook=partial(_object, twice),
        parse_float=source.dialect.fraction,
        parse_constant=str,
    )
    values = []
    try:
        while position < len(text):
            value, end = decoder.raw_decode(text, position)
            values.append(value)
            position = _skip_filler(text, end)
    except RecursionError:
        raise too_deep(source) from None
    except json.JSONDecodeError as error:
        if values and "\n---" not in text:
            place = source.place(error.lineno - 1, error.colno - 1)
            raise Failure(f"{place}: not valid JSON: {error.msg}") from None
        return None
    except ValueError:
        raise Failure(f"{source.name} holds a number that is too long") from None
    for key in twice:
        source.doubt(f"{source.name}: {repeated(key)}")
    return values


def nests_too_deep(value: Any, allowed: int = MAX_DEPTH) -> bool:
    if not isinstance(value, dict | list):
        return False
    inner = value.values() if isinstance(value, dict) else value
    return allowed == 0 or any(nests_too_deep(each, allowed - 1) for each in inner)


def too_deep(source: Source) -> Failure:
    return Failure(f"{source.name}: nested deeper than {MAX_DEPTH} levels")


def _object(twice: list[str], pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found = dict(pairs)
    if len(found) < len(pairs):
        twice.extend(key for key, value in pairs if found[key] != value)
    return found


def _skip_filler(text: str, position: int) -> int:
    filler = _FILLER.match(text, position)
    return filler.end() if filler else position
