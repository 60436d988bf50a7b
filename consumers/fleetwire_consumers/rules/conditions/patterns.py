"""Regular expressions in Java's syntax, with a time limit on every search."""

import time

import regex

from fleetwire_consumers.rules import metrics
from fleetwire_consumers.rules.conditions.prefilter import required_text
from fleetwire_consumers.rules.templating.regex_limits import SEARCH_SECONDS, compile_pattern
from fleetwire_runtime.logs import get_logger

log = get_logger(__name__)

_SUSPECT_SEARCH_SECONDS = 0.01
_SUSPECT_FOR_SECONDS = 60.0

_JAVA_ESCAPE = regex.compile(r"\\Q(.*?)(?:\\E|\Z)|\\.", regex.DOTALL)
_JAVA_MEANINGS = {r"\z": r"\Z", r"\Z": r"(?=\n?\Z)", r"\e": r"\x1b"}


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
        self.literal = "" if ignorecase else required_text(text)
        """Text that every match holds."""

    def found_in(self, text: str) -> bool | None:
        """None if it took too long. The limit then shrinks, or a run of such texts would stall."""
        if self.literal not in text:  # a time limit costs two system calls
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
