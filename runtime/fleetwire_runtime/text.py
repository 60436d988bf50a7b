"""Keeps text from a hub or a user harmless where it is shown."""

import difflib
from collections.abc import Iterable


def one_line(text: str) -> str:
    """For a terminal: no line breaks, and no escape sequences."""
    return "".join(char if char.isprintable() else "\ufffd" for char in " ".join(text.split()))


def did_you_mean(word: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest known word, to append to an error; or nothing."""
    by_lower = {each.lower(): each for each in known}
    nearest = difflib.get_close_matches(word.lower(), by_lower, n=1)
    return f" Did you mean {by_lower[nearest[0]]!r}?" if nearest else ""
