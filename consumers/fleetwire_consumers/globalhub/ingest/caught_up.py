"""For the alerts, until they import `db.progress`."""

from fleetwire_consumers.globalhub.db.progress import IngestProgress

CaughtUp = IngestProgress
