"""Brings the events of `generic` and `range` to the engine."""

import time
import uuid

from fleetwire_consumers.rules.edits.snapshot import RulebookSnapshot
from fleetwire_consumers.rules.engine.memory import Item
from fleetwire_consumers.rules.rulebook.sources.filters import FilterFailed
from fleetwire_consumers.rules.rulebook.sources.generated import GeneratedSource
from fleetwire_consumers.rules.rulebook.sources.meta import event_time
from fleetwire_consumers.rules.state import RunnerState
from fleetwire_runtime.logs import get_logger

log = get_logger(__name__)

_GENERATED_AT_ONCE = 2000


class GeneratedFeed:
    """It begins again in each run, as it does in ansible-rulebook."""

    def __init__(self, ruleset: str, source: GeneratedSource) -> None:
        self.ended = False
        self.resume_at = 0.0
        self._ruleset = ruleset
        self._key: str | None = None
        self._source = source
        self._script = source.script()

    def poll(self, state: RunnerState) -> None:
        engine = state.engine
        self._follow_a_rename(state.snapshot)
        for _ in range(_GENERATED_AT_ONCE):
            now = engine.memory.now = time.time()
            if now < self.resume_at or self.ended or engine.shutdown:
                return
            step = next(self._script, None)
            if isinstance(step, str):
                engine.write(step)
                continue
            if not isinstance(step, dict):
                self.ended, self.resume_at = step is None, now + (step or 0)
                continue
            try:
                events = self._source.events(step, now, str(uuid.uuid4()))
            except FilterFailed as error:
                log.warning("an event was passed over", cause=str(error))
                continue
            for data in events if self._ruleset in engine.rulebook.rulesets else ():
                item = Item(data, str(uuid.uuid4()), now, event_time(step, now))
                state.backlog.notice(data, from_a_hub=False)
                engine.accept(self._ruleset, item)

    def _follow_a_rename(self, snapshot: RulebookSnapshot) -> None:
        if self._key is None and self._ruleset in snapshot.rulesets:
            self._key = snapshot.rulesets[self._ruleset].key
        names = (name for name, each in snapshot.rulesets.items() if each.key == self._key)
        self._ruleset = next(names, self._ruleset)
