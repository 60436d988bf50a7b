"""Says whether an action may run now. It is asked when one is queued, and before each attempt."""

from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from functools import cache, partial
from hashlib import blake2b

from fleetwire_consumers.rules.engine.successors import NO_SUCCESSORS, Successors
from fleetwire_consumers.rules.gate.candidate import FOR_A_PERSON, Candidate, HeldFor, Hold, Skip
from fleetwire_consumers.rules.gate.concerns import Labels, Place, body_of, concerns_of, place_of
from fleetwire_consumers.rules.gate.passes import Passes, StepId
from fleetwire_consumers.rules.gate.storms import Storms
from fleetwire_consumers.rules.gate.versions import version_of
from fleetwire_consumers.rules.rulebook.model import Rulebook
from fleetwire_consumers.rules.rulebook.schema import BlastRadius
from fleetwire_consumers.rules.rulebook.steps import ActionStep
from fleetwire_consumers.storage.silences import Silence
from fleetwire_runtime.durations import format_duration

DEFAULT_BLAST_RADIUS = BlastRadius(clusters=5, within=3600)
"""Of an action that destroys."""


class Gate:
    def __init__(
        self,
        rulebook: Rulebook,
        passes: Passes | None = None,
        storms: Storms | None = None,
        successors: Successors = NO_SUCCESSORS,
        *,
        waits_for_storms: bool = True,
    ) -> None:
        """Without `waits_for_storms`, only those count that are in Kafka already."""
        self.passes = passes or Passes()
        self.storms = storms or Storms()
        self.successors = successors
        self.silences: Sequence[Silence] = ()
        """Also those that ended lately, since events from their time may yet be read."""
        self.inventory: Mapping[Place, Labels] = {}
        self.version_of = cache(partial(version_of, rulebook))
        self._rulebook = rulebook
        self._variables = rulebook.variables
        self._waits_for_storms = waits_for_storms

    def judge(
        self, action: Candidate, step: ActionStep, now: float, *, is_next: bool = True
    ) -> Hold | Skip | None:
        """None lets it through. Its blast radius counts that only if it `is_next` to run."""
        silences = self._silences(action, step, now) if self.silences else []
        is_new, action.is_new = action.is_new, False
        skipping = next((each for each in silences if each.actions == "skip"), None)
        # An end is never skipped: what it ends would stay open for ever.
        if skipping and is_new and not step.asks("ends", action.bound(), self._variables):
            return Skip(_said(skipping))
        is_approved = action.approved is not None and action.approved == self._version(action)
        if not is_approved and (asks := self._asks(action, step)):
            hold = self._for_a_person(action, step, asks, now)
            return Skip(action.obsolete) if action.obsolete and hold.until <= now else hold
        # One that is over holds a late reader's action until the rest of its time has been read.
        if holding := [each for each in silences if is_new or each.ends_at.timestamp() > now]:
            last = max(holding, key=lambda each: each.ends_at)
            return Hold(HeldFor.SILENCE, _said(last), last.ends_at.timestamp())
        if step.controls.storm_wait is not None and (storm := self._storm(action, step, now)):
            return storm
        if action.obsolete and action.was_set_aside:
            return Skip(action.obsolete)
        if is_next and not (is_approved or self._is_within_the_radius(action, step, now)):
            return self._for_a_person(action, step, HeldFor.BLAST_RADIUS, now)
        return None

    def note(self, action: Candidate, hold: Hold, now: float) -> bool:
        """Puts a hold on the action. Whether it is news, and not the one that it had."""
        is_news = not self._is_held_for(action, hold.held_for)
        if is_news:
            action.held_at = now
        action.held_for, action.held_because, action.held_until = hold
        if hold.held_for in FOR_A_PERSON:
            action.asks, action.version = hold.held_for, self._version(action)
        return is_news

    def _version(self, action: Candidate) -> str:
        return self.version_of(action.ruleset, action.rule)

    def _is_held_for(self, action: Candidate, held_for: str) -> bool:
        return action.held_for == held_for and not (
            held_for in FOR_A_PERSON and self._was_edited(action)
        )

    def _was_edited(self, action: Candidate) -> bool:
        return action.version is not None and action.version != self._version(action)

    def _asks(self, action: Candidate, step: ActionStep) -> str | None:
        required = step.controls.approval == "required" or self._was_edited(action)
        return action.asks or (HeldFor.APPROVAL if required or self._is_disowned(action) else None)

    def _is_disowned(self, action: Candidate) -> bool:
        """While it was held, its rule was narrowed, or turned off by a variable."""
        if action.version is not None or not action.was_set_aside:
            return False
        entries = self._rulebook.rulesets[action.ruleset].rules[action.rule].entries
        return not all(any(it.fits(event) for it in entries) for event in action.bound().values())

    def _for_a_person(self, action: Candidate, step: ActionStep, asks: str, now: float) -> Hold:
        if self._is_held_for(action, asks) and action.held_because and action.held_until:
            return Hold(asks, action.held_because, action.held_until)
        if self._was_edited(action):
            because = "it needs approval, as its rule or its variables have changed"
        elif self._is_disowned(action):
            because = "it needs approval, as its rule would no longer fire"
        elif asks == HeldFor.BLAST_RADIUS and (radius := self._radius(action, step)):
            clusters = f"{radius.clusters} cluster{'s' * (radius.clusters > 1)}"
            because = (
                f"it is past the blast radius of {clusters} in {format_duration(radius.within)}"
            )
        else:
            because = "it needs approval"
        return Hold(asks, because, now + step.controls.approval_timeout)

    def _silences(self, action: Candidate, step: ActionStep, now: float) -> list[Silence]:
        """Those that cover it, now or when it fired. Of many clusters, all must be covered."""
        times = [datetime.fromtimestamp(each, UTC) for each in (now, action.fired_at)]
        timely = [each for each in self.silences if any(map(each.is_in_force, times))]
        if not (timely and step.heeds_silences):
            return []
        concerns = concerns_of(action.bound(), self.successors, self.inventory).values()
        covering = [[s for s in timely if any(map(s.covers, its))] for its in concerns]
        return [silence for its in covering for silence in its] if all(covering) else []

    def _storm(self, action: Candidate, step: ActionStep, now: float) -> Hold | None:
        for event in action.bound().values():
            if storm := self.storms.around(body_of(event), now):
                return Hold(HeldFor.STORM, f"it belongs to the {storm[0]}", storm[1])
        wait = (step.controls.storm_wait or 0) if self._waits_for_storms else 0
        has_begun = action.held_for == HeldFor.STORM
        until = wait + (action.held_at if has_begun and action.held_at is not None else now)
        if action.released_at is not None or (has_begun and until <= now):
            return None
        return Hold(HeldFor.STORM, "it waits to see whether a storm comes", until)

    def _radius(self, action: Candidate, step: ActionStep) -> BlastRadius | None:
        if "blast_radius" in step.controls.model_fields_set:
            return step.controls.blast_radius
        destroys = step.asks("destroys", action.bound(), self._variables)
        return DEFAULT_BLAST_RADIUS if destroys else None

    def _is_within_the_radius(self, action: Candidate, step: ActionStep, now: float) -> bool:
        if (radius := self._radius(action, step)) is None:
            return True
        places = {place_of(event, self.successors) for event in action.bound().values()}
        clusters = [_key(place) for place in places if place[1]]
        its_step = StepId(action.ruleset, action.rule, action.action, action.occurrence)
        # A firing that names no cluster may be about any, so each counts as another.
        return self.passes.grant(its_step, clusters or [action.idempotency_key], radius, now)


def _key(place: Place) -> str:
    """It is stored in an index, and an event can give a name of any length."""
    return blake2b("/".join(place).encode(), digest_size=16).hexdigest()


def _said(silence: Silence) -> str:
    return f"{silence.created_by} has silenced it (silence {silence.id}): {silence.reason}"
