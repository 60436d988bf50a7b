"""The token that guards the global hub's listener. It is no flag, which a process list shows."""

import os
from pathlib import Path

from fleetwire_runtime.errors import UsageError
from fleetwire_runtime.files import read_text

VARIABLE = "FLEETWIRE_TOKEN"

_SHORTEST, _LONGEST = 16, 1024


def read_token(file: Path | None) -> str | None:
    """From the file if one is named, else from the variable."""
    text = read_text(file, 8 * _LONGEST) if file else os.environ.get(VARIABLE)
    if text is None:
        return None
    token = text.strip()
    if not (_SHORTEST <= len(token) <= _LONGEST and all("!" <= char <= "~" for char in token)):
        raise UsageError(
            f"{file or VARIABLE}: a token is one word of {_SHORTEST} to {_LONGEST} ASCII "
            "characters; `openssl rand -hex 32` makes one"
        )
    return token
