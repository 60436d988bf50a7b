"""Finds text that every match of a pattern holds, so that most searches need not be made."""

import re

_PIECE = re.compile(
    r"""
    (?: (?P<plain> [^\\.^$*+?()\[\]{}|] ) | \\(?P<escaped> [ -/:-@\[-`{-~] )
      | [.^$] | \\[dDsSwWbBAZ]
      | \[ \^? [\w./-]+ \]                 # a simple class
      | \( (?:\?:)? [\w .|/-]+ \)          # a simple group
    )
    (?P<repeat> (?: [*+?] | \{ [0-9]+ (?:,[0-9]*)? \} )* )
    """,
    re.VERBOSE | re.ASCII,
)


def clue_in(pattern: str) -> str:
    """The longest run of plain characters. Empty unless the whole pattern is understood."""
    runs, at = [""], 0
    while at < len(pattern):
        if (piece := _PIECE.match(pattern, at)) is None:
            return ""
        character, at = piece["plain"] or piece["escaped"], piece.end()
        if character and not piece["repeat"]:
            runs[-1] += character
        else:
            runs.append("")
    return max(runs, key=len)
