"""How far the database has followed each hub."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Self

from fleetwire_consumers.globalhub.db.hubs import Hub
from fleetwire_schemas.topics import Topics


@dataclass(frozen=True, slots=True)
class IngestProgress:
    """The database has all that each topic held at its time, of the partitions that we read."""

    topics: Topics
    times: Mapping[str, float]
    """By topic; 0 until it has been read to its end once."""
    listed_at: float
    """No other topic was there at this time."""
    unreadable: Mapping[str, str]
    """The topics that a partition holds up, and why."""
    others: frozenset[str] = frozenset()
    """The hubs whose state another process reads."""
    server_runs: frozenset[int] = frozenset()
    """Those that the readers last compared their offsets with."""

    @classmethod
    def of_all(cls, readers: Collection[Self]) -> Self:
        return cls(
            next(iter(readers)).topics,
            {topic: at for each in readers for topic, at in each.times.items()},
            min(each.listed_at for each in readers),
            {topic: why for each in readers for topic, why in each.unreadable.items()},
            frozenset(hub for each in readers for hub in each.others),
            frozenset(run for each in readers for run in each.server_runs),
        )

    def on(self, server_run: int) -> Self | None:
        """None after a failover, until the readers have found out what the new server lacks."""
        return self if self.server_runs <= {server_run} else None

    def of_hub(self, hub: Hub) -> datetime | None:
        """A hub whose topics are gone has a time too, since it must still be found stale."""
        return self._of(self._topics_of(hub))

    @property
    def everywhere(self) -> datetime | None:
        return self._of(self.times)

    @property
    def where_readable(self) -> datetime | None:
        return self._of(self.times.keys() - self.unreadable.keys())

    @property
    def own_hubs(self) -> set[str]:
        return set(filter(None, map(self.topics.state_hub, self.times))) - self.others

    @property
    def unreadable_hubs(self) -> set[str]:
        topics = self.topics
        owners = (topics.state_hub(each) or topics.events_hub(each) for each in self.unreadable)
        return set(filter(None, owners))

    def why_unreadable(self, hub: Hub) -> str | None:
        return next(filter(None, map(self.unreadable.get, self._topics_of(hub))), None)

    def _of(self, topics: Collection[str]) -> datetime | None:
        at = min([self.listed_at, *(self.times[each] for each in topics if each in self.times)])
        return datetime.fromtimestamp(at, UTC) if at else None

    def _topics_of(self, hub: Hub) -> list[str]:
        state, shared = self.topics.state(hub.name), self.topics.shared
        may_share = shared and (hub.go_agent or state not in self.times)
        return [state, self.topics.events(hub.name), *([shared] if shared and may_share else [])]
