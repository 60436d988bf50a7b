"""Finds text that every match of a pattern holds, so that most searches need not be made."""

import re
from collections.abc import Mapping
from typing import Any, Generic, TypeVar

from fleetwire_consumers.rules.conditions.tree import Steps
from fleetwire_consumers.rules.conditions.values import ABSENT, as_text, getter

Target = TypeVar("Target")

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


def clue_in(pattern: str) -> str:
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


class Sieve(Generic[Target]):
    def __init__(self, field: Steps, by_clue: Mapping[str, list[Target]]) -> None:
        self._get = getter(field)
        self._by_clue = by_clue
        # Plain alternatives cannot backtrack, so this search needs no time limit.
        self._find_any = re.compile("|".join(map(re.escape, by_clue))).search

    def candidates(self, event: Any) -> list[Target]:
        text = self._get(event)
        if type(text) is not str:
            text = "" if text is ABSENT else as_text(text)
        if self._find_any(text) is None:
            return []
        return [each for clue, some in self._by_clue.items() if clue in text for each in some]
