"""Regular expressions in Java's syntax, with a time limit on every search."""

import math
import time

import regex

from fleetwire_consumers.rules import metrics
from fleetwire_consumers.rules.clues import clue_in
from fleetwire_runtime.logs import get_logger

log = get_logger(__name__)

SEARCH_SECONDS = 0.25
MAX_REPEATS = 100_000
_SUSPECT_SEARCH_SECONDS = 0.01
_SUSPECT_FOR_SECONDS = 60.0

_JAVA_ESCAPE = regex.compile(r"\\Q(.*?)(?:\\E|\Z)|\\.", regex.DOTALL)
_JAVA_MEANINGS = {r"\z": r"\Z", r"\Z": r"(?=\n?\Z)", r"\e": r"\x1b"}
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


def _from_java(escape: regex.Match[str]) -> str:
    if escape[1] is not None:
        return regex.escape(escape[1])
    return _JAVA_MEANINGS.get(escape[0], escape[0])


class Pattern:
    def __init__(
        self, text: str, *, anchored: bool, ignorecase: bool = False, multiline: bool = False
    ) -> None:
        flags = regex.V1 | regex.ASCII
        flags |= (regex.IGNORECASE if ignorecase else 0) | (regex.MULTILINE if multiline else 0)
        text = _JAVA_ESCAPE.sub(_from_java, text)
        compiled = compile_pattern(text, flags)
        if anchored and multiline:
            compiled = compile_pattern(f"^(?:{text})", flags)
        self._find = compiled.match if anchored and not multiline else compiled.search
        self._suspect_until = 0.0
        self.clue = "" if ignorecase else clue_in(text)
        """Text that every match holds."""

    def found_in(self, text: str) -> bool | None:
        """None if it took too long. The limit then shrinks, or a run of such texts would stall."""
        if self.clue not in text:  # a time limit costs two system calls
            return False
        suspect = self._suspect_until and time.monotonic() < self._suspect_until
        try:
            limit = _SUSPECT_SEARCH_SECONDS if suspect else SEARCH_SECONDS
            return self._find(text, timeout=limit) is not None
        except (TimeoutError, MemoryError):
            if not suspect:
                log.warning("a pattern took too long, so its test does not hold", length=len(text))
            self._suspect_until = time.monotonic() + _SUSPECT_FOR_SECONDS
            metrics.PATTERN_TIMEOUTS.inc()
            return None
