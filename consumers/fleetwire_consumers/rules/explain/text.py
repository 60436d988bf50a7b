"""An explanation as people read it."""

import sys
from collections.abc import Iterator
from textwrap import wrap

from fleetwire_consumers.rules.explain.rows import Explanation
from fleetwire_consumers.rules.explain.verdict import Outcome
from fleetwire_consumers.rules.explain.wording import printable
from fleetwire_runtime.text import one_line

_WORDS = {
    Outcome.FIRED: "FIRED",
    Outcome.USED_UP: "used up",
    Outcome.NO_WINDOW: "no window",
    Outcome.NO_MATCH: "no match",
    Outcome.NOT_READ: "not read",
    Outcome.REDELIVERED: "repeated",
}
_OF_A_RULESET = (Outcome.NOT_READ, Outcome.FILTERED, Outcome.REDELIVERED, Outcome.STOPPED)
_WIDTH = 11
_NARROWEST = 40


def as_lines(explanation: Explanation, columns: int | None = None) -> Iterator[str]:
    """With `columns`, a long line goes on under its own beginning."""
    case = f" (case: {explanation.case})" if explanation.case else ""
    yield one_line(explanation.title + case)
    last = "", list[str]()
    for (ruleset, rule), verdict in explanation.verdicts.items():
        if ruleset != last[0]:
            yield f"  {one_line(ruleset)}"
        yield f"    {_WORDS.get(verdict.outcome, verdict.outcome):{_WIDTH}}{one_line(rule)}"
        # What holds for a whole ruleset is said once.
        is_said = verdict.outcome in _OF_A_RULESET and (ruleset, verdict.lines) == last
        for line in () if is_said else verdict.lines:
            indent = " " * (6 + _WIDTH + len(line) - len(line.lstrip(" ")))
            width = max(columns - len(indent), _NARROWEST) if columns else sys.maxsize
            parts = wrap(
                printable(line.strip()), width, subsequent_indent="    ", break_on_hyphens=False
            )
            yield from (indent + part for part in parts)
        last = ruleset, verdict.lines
