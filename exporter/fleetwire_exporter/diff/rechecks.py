"""The objects of which time alone may bring news, though they do not change."""

from collections.abc import Iterator

from msgspec.structs import replace

from fleetwire_exporter.changes import ObservedChange
from fleetwire_exporter.diff.joins import Joins
from fleetwire_exporter.kinds.base import DiffContext, Instant
from fleetwire_exporter.ledger.ledger import Ledger
from fleetwire_schemas.ledger import ObjectKey
from fleetwire_schemas.state import State


class Rechecks:
    def __init__(self, ledger: Ledger, joins: Joins) -> None:
        self._ledger = ledger
        self._joins = joins
        self._waiting: dict[str, ObservedChange] = {}

    def note(self, change: ObservedChange, state: State | None) -> None:
        observed = None if state is None else change.kind.to_recheck(change.observed, state)
        if observed is None:
            self._waiting.pop(change.key, None)
        else:
            self._waiting[change.key] = replace(change, observed=observed)

    def due(self, now: Instant) -> Iterator[ObservedChange]:
        for key, change in list(self._waiting.items()):
            context = DiffContext(now, installer=self._joins.installer(ObjectKey.parse(key).name))
            if (state := self._ledger.get(key)) and change.kind.is_due(state, context):
                yield change
