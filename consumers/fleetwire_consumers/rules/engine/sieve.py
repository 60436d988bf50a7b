"""Finds, with one search of a field, the entries whose patterns it may match."""

import re
from collections.abc import Mapping
from typing import Any, Generic, TypeVar

from fleetwire_consumers.rules.conditions.tree import Steps
from fleetwire_consumers.rules.conditions.values import ABSENT, as_text, getter

Target = TypeVar("Target")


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
