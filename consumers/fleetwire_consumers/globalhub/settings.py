"""What the global hub does beside reading the hubs."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import timedelta, tzinfo
from pathlib import Path

from fleetwire_consumers.globalhub.alertmanagers import Alertmanager
from fleetwire_consumers.globalhub.db.staleness import STALE_AFTER
from fleetwire_consumers.globalhub.queries.thresholds import Thresholds
from fleetwire_schemas.alerts import ALERTS_TOPIC
from fleetwire_schemas.fleet import FLEET_TOPIC


@dataclass(frozen=True, slots=True)
class StormSettings:
    fewest: int = 5
    most: int = 50
    window: timedelta = timedelta(minutes=10)

    @property
    def seconds(self) -> int:
        return max(1, int(self.window.total_seconds()))

    def threshold(self, clusters: int) -> int:
        """How many of so many clusters are a storm: a tenth, within the bounds."""
        return min(max(math.ceil(clusters / 10), self.fewest), self.most)


@dataclass(frozen=True, slots=True, kw_only=True)
class JobSettings:
    overdue: Thresholds = field(default_factory=Thresholds)
    unavailable_after: timedelta = timedelta(0)
    stale_after: timedelta = STALE_AFTER
    flapping_changes: int = 6
    flapping_window: timedelta = timedelta(hours=1)
    storms: StormSettings | None = field(default_factory=StormSettings)
    """With None, there are none."""
    alerts_topic: str | None = ALERTS_TOPIC
    """With None, alerts are kept but not published."""
    alertmanagers: Sequence[Alertmanager] = ()
    duplicate_after: timedelta = timedelta(0)
    retire_after: timedelta = timedelta(hours=1)
    fleet_topic: str | None = FLEET_TOPIC
    retention: timedelta | None = timedelta(days=548)
    """18 months. With None, history is kept for ever."""
    report_dir: Path | None = None
    timezone: tzinfo | None = None
    """Of the reports' days. None is the machine's own."""
