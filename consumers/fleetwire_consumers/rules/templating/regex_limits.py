"""Limits on a regular expression, in a template's filter or in a condition."""

import math

import regex

SEARCH_SECONDS = 0.25
MAX_REPEATS = 100_000

_COUNT = regex.compile(r"([)}]?)\{(\d{1,20})")


def compile_pattern(text: str, flags: int = 0) -> regex.Pattern[str]:
    """Raises ValueError. The text is never quoted, as it may come from a variable."""
    # The library unrolls counted repeats, so nested ones multiply.
    counts = [(bool(group), max(int(count), 1)) for group, count in _COUNT.findall(text)]
    of_groups = math.prod(count for group, count in counts if group)
    if of_groups * max((count for group, count in counts if not group), default=1) > MAX_REPEATS:
        raise ValueError(f"the pattern's counted repeats multiply to more than {MAX_REPEATS:,}")
    try:
        return regex.compile(text, flags)
    except regex.error as error:
        raise ValueError(f"not a valid pattern: {error}") from None
    except Exception:  # the library has no one error for what it cannot parse
        raise ValueError("not a valid pattern") from None
