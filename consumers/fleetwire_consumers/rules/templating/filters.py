"""The filters that ansible-rulebook adds to Jinja. No error quotes a value: it may be a secret."""

import os.path
from collections.abc import Callable
from typing import Any

import regex

from fleetwire_consumers.rules.templating.regex_limits import SEARCH_SECONDS, compile_pattern

_YES = ("true", "t", "yes", "y", "on", "1")
_NO = ("false", "f", "no", "n", "off", "0", "")
_ESCAPE_OR_PLAIN_BRACE = regex.compile(r"(\\[NpP]\{|\\.)|\{(?!\d*,?\d*\})")


def regex_replace(
    value: Any,
    pattern: str,
    replacement: str = "",
    count: int = 0,
    ignore_case: bool = False,
    multiline: bool = False,
    mandatory_count: int = 0,
    *,
    ignorecase: bool = False,
) -> str:
    """The order is ansible-rulebook's, not Ansible's. `ignorecase` is how playbooks spell it."""
    if value is None:
        return ""
    if not (isinstance(pattern, str) and isinstance(replacement, str) and isinstance(count, int)):
        raise TypeError("regex_replace takes a pattern and a replacement as text, then a count")
    flags = regex.IGNORECASE if ignore_case or ignorecase else 0
    # To `re`, which these patterns are written for, `{s}` is text. To `regex` it allows typos.
    pattern = _ESCAPE_OR_PLAIN_BRACE.sub(lambda found: found[1] or r"\{", pattern)
    compiled = compile_pattern(pattern, flags | (regex.MULTILINE if multiline else 0))
    text, made = str(value), 0
    if count >= 0:  # as in `re`, where a negative count replaces nothing
        text, made = compiled.subn(replacement, text, count, timeout=SEARCH_SECONDS)
    if made < mandatory_count:
        raise ValueError(f"regex_replace matched {made} times, fewer than {mandatory_count}")
    return text


def to_bool(value: Any) -> bool:
    if not isinstance(value, str):
        return bool(value)
    if (word := value.strip().lower()) not in (*_YES, *_NO):
        raise ValueError("bool takes true, yes, on, 1, t or y; or false, no, off, 0, f or n")
    return word in _YES


def _of_a_path(function: Callable[[str], str]) -> Callable[[Any], str]:
    def apply(value: Any) -> str:
        if value is None:
            return ""
        if not isinstance(value, str):
            str(value)  # an undefined name says which it is
            raise TypeError(f"{function.__name__} takes text")
        return function(value)

    return apply


FILTERS: dict[str, Callable[..., Any]] = {
    "regex_replace": regex_replace,
    "bool": to_bool,
    "basename": _of_a_path(os.path.basename),
    "dirname": _of_a_path(os.path.dirname),
    "normpath": _of_a_path(os.path.normpath),
}
