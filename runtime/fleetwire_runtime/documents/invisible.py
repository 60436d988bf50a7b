"""Finds the characters that break a YAML file, and that an editor does not show."""

import re
import unicodedata

import yaml

_UNSEEN = "\xa0\xad\u1680\u180e\u2000-\u200f\u202a-\u202f\u205f-\u2064\u2066-\u2069\u3000\ufeff"
_NAMES = {"\t": "a tab", "\ufeff": "a byte order mark (U+FEFF)"}

UNSEEN = re.compile(f"[{_UNSEEN}]")
FORBIDDEN: re.Pattern[str] = yaml.reader.Reader.NON_PRINTABLE
AS_A_SPACE = re.compile(rf"(?:^[-?]?|[:\s])([{_UNSEEN}])|([{_UNSEEN}])(?:$|#)")
"""Where unquoted text holds one in the place of a space. Between words, it is meant."""


def named(character: str) -> str:
    name = unicodedata.name(character, "control character").lower()
    article = "an" if name[0] in "aeio" else "a"
    return _NAMES.get(character, f"{article} {name} (U+{ord(character):04X})")
