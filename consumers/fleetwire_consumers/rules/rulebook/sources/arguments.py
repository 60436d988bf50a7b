"""The keys that a source does not know. ansible-rulebook's plugins pass them over."""

import re
from collections.abc import Collection
from difflib import get_close_matches

from fleetwire_consumers.rules.rulebook.document import Document
from fleetwire_runtime.text import did_you_mean

_ABOUT_SECURITY = re.compile(
    r"ssl|tls|sasl|cert|secur|verify|hmac|token|secret|passw|auth(?!or$)|user_?name|(^|[_.])ca[_.]",
    re.IGNORECASE,
)


def unknown_keys(written: Document, known: Collection[str], guards: Collection[str]) -> list[str]:
    """A warning for each. One that may be meant for a guard is refused, or that would be off."""
    warnings = []
    for key, value in (written.data or {}).items():
        if key in known:
            continue
        hint = did_you_mean(key, known)
        nearest = get_close_matches(key.lower(), known, n=1, cutoff=0.75)
        suspect = any(each in guards for each in nearest) or _ABOUT_SECURITY.search(key)
        if guards and suspect and value is not None:
            message = f"unknown key {key!r}, which looks like a security option.{hint}"
            raise written[key].error(message, at_key=True)
        warnings.append(written[key].say(f"unknown key {key!r} has no effect.{hint}", at_key=True))
    return warnings
