"""What the gate would do, for a dry run, a test case or an explanation. Nothing is stored."""

from collections.abc import Sequence
from typing import Any

from fleetwire_consumers.rules.engine.match import Match
from fleetwire_consumers.rules.gate.candidate import Candidate, Hold, Skip
from fleetwire_consumers.rules.gate.concerns import body_of
from fleetwire_consumers.rules.gate.gate import Gate
from fleetwire_consumers.rules.gate.news import HoldNews
from fleetwire_consumers.rules.rulebook.model import Rulebook
from fleetwire_consumers.storage.silences import Silence


class Rehearsal:
    """Its clock is the firings' own, and nobody approves anything."""

    def __init__(
        self, rulebook: Rulebook, silences: Sequence[Silence] = (), news: HoldNews | None = None
    ) -> None:
        self.gate = Gate(rulebook)
        self.gate.silences = silences
        self._rulebook = rulebook
        self._news = news

    def notice(self, event: Any, now: float) -> None:
        """It may open a storm, or end one."""
        self.gate.storms.notice(body_of(event), now)

    def judge(self, match: Match) -> None:
        """Adds `heldFor` or `skipped`, with `because`, to the actions in `match.rehearsed`."""
        steps = self._rulebook.rulesets[match.ruleset].rules[match.rule].steps
        for step, shown in zip(steps, match.rehearsed, strict=True):
            if not (step.outside or step.is_gated):
                continue
            action = Candidate.of(match, step)
            match self.gate.judge(action, step, match.time):
                case Skip(because):
                    shown.update(skipped=True, because=because)
                case Hold(held_for, because) as hold:
                    shown.update(heldFor=str(held_for), because=because)
                    self.gate.note(action, hold, match.time)
                    if self._news:
                        self._news.tell(action, shown.get("arguments"))
        self.gate.passes.changes.clear()
