"""When a silent hub is stale. The command line reads this, so it must not import SQLAlchemy."""

from datetime import timedelta

STALE_AFTER = timedelta(seconds=60)
GO_GRACE = timedelta(seconds=120)
"""Added for a hub with a Go agent, whose heartbeats are a minute apart."""
