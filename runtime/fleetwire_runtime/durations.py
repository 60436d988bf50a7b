"""Durations as people type them: 90s, 15m, 1h30m, 7d."""

import re
from datetime import timedelta

_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}
_PART = re.compile(r"(\d{1,9}(?:\.\d+)?) ?(ms|[smhdw]) ?")
_LONGEST = timedelta(days=100 * 365)


def parse_duration(text: str) -> timedelta:
    tidy = text.strip().lower()
    if not tidy or _PART.sub("", tidy):
        raise ValueError(f"{text!r} is not a duration such as 30s, 15m, 1h30m or 7d")
    seconds = sum(float(number) * _SECONDS[unit] for number, unit in _PART.findall(tidy))
    if seconds > _LONGEST.total_seconds():
        raise ValueError(f"{text!r} is longer than 100 years")
    return timedelta(seconds=seconds)


def format_duration(seconds: float) -> str:
    """In the largest unit that gives a whole number."""
    unit = next((each for each in "dhm" if seconds and not seconds % _SECONDS[each]), "s")
    return f"{seconds / _SECONDS[unit]:g}{unit}"
