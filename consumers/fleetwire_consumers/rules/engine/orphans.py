"""Waiting state that no rule takes since an edit. It is kept until it would have expired."""

from collections import Counter

import msgspec

from fleetwire_consumers.rules import metrics
from fleetwire_consumers.rules.engine.memory import Label, Memory, Shelf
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


class Orphanage:
    def __init__(self, memory: Memory) -> None:
        self._memory = memory
        self._shelves: dict[Label, Shelf[Orphan]] = {}
        self._expired: Counter[Label] = Counter()

    def __len__(self) -> int:
        return sum(len(shelf.values) for shelf in self._shelves.values())

    def open(self, label: Label) -> None:
        def expire(key: str) -> None:
            self._shelves[label].remove(key)
            self._expired[label] += 1

        if label not in self._shelves:
            self._shelves[label] = Shelf(
                self._memory, label, Orphan, lambda orphan: orphan.expires, on_due=expire
            )

    def tell(self) -> None:
        for (ruleset, rule, _), shelf in self._shelves.items():
            if shelf.values:
                log.warning(
                    "waiting state is orphaned: it fires nothing unless the edit is undone",
                    ruleset=ruleset,
                    rule=rule or "(facts)",
                    count=len(shelf.values),
                    kept_until=timestamp(max(each.expires for each in shelf.values.values())),
                )

    def report(self) -> None:
        """Of those that have expired since the last time."""
        for (ruleset, rule, _), count in self._expired.items():
            metrics.ORPHANS_EXPIRED.labels(ruleset, rule).inc(count)
            log.warning(
                "orphaned state has expired", ruleset=ruleset, rule=rule or "(facts)", count=count
            )
        self._expired.clear()
