"""Finds text that every match of a pattern holds, so that most searches need not be made.

A search with a time limit costs two system calls, and a rulebook may have hundreds of patterns.
"""

import re
from collections.abc import Mapping
from typing import Any, Generic, TypeVar

from fleetwire_consumers.rules.conditions.tree import Steps
from fleetwire_consumers.rules.conditions.values import ABSENT, as_text, getter

Candidate = TypeVar("Candidate")

_PIECE = re.compile(
    r"""
    (?: (?P<plain> [^\\.^$*+?()\[\]{}|] ) | \\(?P<escaped> [ -/:-@\[-`{-~] )
      | [.^$] | \\[dDsSwWbBAZ]
      | \[ \^? [\w./-]+ \]                 # a simple class
      | \( (?:\?:)? [\w .|/-]+ \)          # a simple group
    )
    (?P<repeat> (?: [*+?] | \{ [0-9]+ (?:,[0-9]*)? \} )* )
    """,
    re.VERBOSE | re.ASCII,
)


def required_text(pattern: str) -> str:
    """The longest run of plain characters. Empty unless the whole pattern is understood."""
    runs, at = [""], 0
    while at < len(pattern):
        if (piece := _PIECE.match(pattern, at)) is None:
            return ""
        character, at = piece["plain"] or piece["escaped"], piece.end()
        if character and not piece["repeat"]:
            runs[-1] += character
        else:
            runs.append("")
    return max(runs, key=len)


class Prefilter(Generic[Candidate]):
    """Finds, with one search of a field, the entries whose patterns it may match."""

    def __init__(self, field: Steps, by_literal: Mapping[str, list[Candidate]]) -> None:
        self._get = getter(field)
        self._by_literal = by_literal
        # Plain alternatives cannot backtrack, so this search needs no time limit.
        self._find_any = re.compile("|".join(map(re.escape, by_literal))).search

    def candidates(self, event: Any) -> list[Candidate]:
        text = self._get(event)
        if type(text) is not str:
            text = "" if text is ABSENT else as_text(text)
        if self._find_any(text) is None:
            return []
        return [
            each for literal, some in self._by_literal.items() if literal in text for each in some
        ]
