"""Fills in a template that only names fields of events. Jinja takes a millisecond to compile it."""

import re
from collections.abc import Mapping
from functools import lru_cache
from typing import Any, NamedTuple

_FIELD = re.compile(r"\{\{ *(events?(?:\.[A-Za-z_]\w*)+) *\}\}", re.ASCII)
_SPECIAL_TO_JINJA = re.compile(r"[{\r\n]")


class FieldTemplate(NamedTuple):
    texts: list[str]
    """Before, between and after the fields."""
    paths: list[list[str]]

    def parts(self, context: Mapping[str, Any]) -> list[str] | None:
        """None unless every field is text. Jinja knows what to do with the rest."""
        parts = [self.texts[0]]
        for path, after in zip(self.paths, self.texts[1:], strict=True):
            value = context.get(path[0])
            for key in path[1:]:
                value = value.get(key) if type(value) is dict else None
            if type(value) is not str:
                return None
            parts += value, after
        return parts


@lru_cache(maxsize=4096)
def field_template(text: str) -> FieldTemplate | None:
    parts = _FIELD.split(text)
    if _SPECIAL_TO_JINJA.search("".join(parts[::2])):
        return None
    return FieldTemplate(parts[::2], [path.split(".") for path in parts[1::2]])
