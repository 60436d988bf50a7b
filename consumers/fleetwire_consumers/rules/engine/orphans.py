"""Waiting state that no rule takes since an edit. It is kept until it would have expired."""

from collections import Counter

import msgspec

from fleetwire_consumers.rules import metrics
from fleetwire_consumers.rules.engine.memory import StateId, StateMap, WorkingMemory
from fleetwire_consumers.rules.rulebook.sources.meta import timestamp
from fleetwire_runtime.logs import get_logger

log = get_logger(__name__)


class Orphan(msgspec.Struct):
    value: msgspec.Raw
    """As its rule had stored it."""
    sequence: int
    expires: float
    exact: bool
    """Else its rule's timeout was not on record, and it may be kept for longer."""


class Orphans:
    def __init__(self, memory: WorkingMemory) -> None:
        self._memory = memory
        self._maps: dict[StateId, StateMap[Orphan]] = {}
        self._expired: Counter[StateId] = Counter()

    def __len__(self) -> int:
        return sum(len(state_map.values) for state_map in self._maps.values())

    def open(self, state_id: StateId) -> None:
        def expire(key: str) -> None:
            self._maps[state_id].remove(key)
            self._expired[state_id] += 1

        if state_id not in self._maps:
            self._maps[state_id] = StateMap(
                self._memory, state_id, Orphan, lambda orphan: orphan.expires, on_due=expire
            )

    def warn_of_kept(self) -> None:
        for (ruleset, rule, _), state_map in self._maps.items():
            if state_map.values:
                log.warning(
                    "waiting state is orphaned: it fires nothing unless the edit is undone",
                    ruleset=ruleset,
                    rule=rule or "(facts)",
                    count=len(state_map.values),
                    kept_until=timestamp(max(each.expires for each in state_map.values.values())),
                )

    def warn_of_expired(self) -> None:
        """Of those that have expired since the last time."""
        for (ruleset, rule, _), count in self._expired.items():
            metrics.ORPHANS_EXPIRED.labels(ruleset, rule).inc(count)
            log.warning(
                "orphaned state has expired", ruleset=ruleset, rule=rule or "(facts)", count=count
            )
        self._expired.clear()
