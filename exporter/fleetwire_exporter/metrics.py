"""What the exporter reports."""

from prometheus_client import Counter, Gauge

_PREFIX = "fleetwire_exporter_"

EVENTS = Counter(_PREFIX + "events", "Events committed.", ["hub", "reason"])
STATE_RECORDS = Counter(_PREFIX + "state_records", "State records committed.", ["hub"])
FILTERED = Counter(_PREFIX + "filtered", "Observations that a filter left out.", ["hub", "kind"])
REFUSED = Counter(
    _PREFIX + "refused", "Observations of an unexpected shape or size.", ["hub", "kind"]
)
TRIMMED = Counter(_PREFIX + "trimmed_events", "Events cut down to fit their topic.", ["hub"])
RETRIES = Counter(_PREFIX + "retries", "Faults that were tried again.", ["hub", "source"])
BASELINES = Counter(_PREFIX + "baselines", "Silent baselines begun.", ["hub", "cause"])
TASKS = Counter(_PREFIX + "tasks", "Results of tasks.", ["hub", "reason"])
DELIVERIES = Counter(_PREFIX + "deliveries", "What became of posted events.", ["hub", "outcome"])
UNSENT = Gauge(_PREFIX + "unsent_events", "Events that the receiver has yet to take.", ["hub"])
DEAD_LETTERS = Gauge(_PREFIX + "dead_letters", "Refused events in the ledger file.", ["hub"])
OBJECTS = Gauge(_PREFIX + "objects", "Objects in the ledger.", ["hub", "kind"])
WATCH_AGE = Gauge(
    _PREFIX + "watch_age_seconds", "Time since the hub last answered for a kind.", ["hub", "kind"]
)
WATCH_HEALTHY = Gauge(
    _PREFIX + "watch_healthy", "1 while a kind is watched or absent.", ["hub", "kind"]
)
QUEUED = Gauge(_PREFIX + "queued_changes", "Changes that wait for Kafka.", ["hub"])
PUBLISHING = Gauge(_PREFIX + "publishing", "1 on the leader, 0 on a standby.", ["hub"])
CLOCK_SKEW = Gauge(
    _PREFIX + "clock_skew_seconds", "How far our clock is ahead of the broker's.", ["hub"]
)
PAUSED = Gauge(_PREFIX + "paused", "1 while a restore from backup is suspected.", ["hub"])
