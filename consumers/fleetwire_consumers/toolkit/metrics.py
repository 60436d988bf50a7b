"""What every consumer reports."""

from prometheus_client import Counter, Gauge

RECORDS = Counter("fleetwire_consumer_records", "Records read.", ["consumer", "topic"])
LAG = Gauge(
    "fleetwire_consumer_lag_records",
    "Offsets between the reader and the end of a partition.",
    ["consumer", "topic", "partition"],
)
SET_ASIDE = Counter(
    "fleetwire_consumer_set_aside", "Records that can never be valid.", ["consumer", "topic"]
)
UNKNOWN_TYPES = Counter(
    "fleetwire_consumer_unknown_types", "Events of a type that we do not know.", ["consumer"]
)
EXPIRED = Counter(
    "fleetwire_consumer_expired_dead_letters", "Dead letters that retention removed.", ["consumer"]
)
LOST = Counter(
    "fleetwire_consumer_lost_records",
    "Offsets that Kafka's retention removed before they were read.",
    ["consumer", "topic"],
)
UNREADABLE = Gauge(
    "fleetwire_consumer_unreadable",
    "1 while a partition has no leader that answers.",
    ["consumer", "topic", "partition"],
)
RETRIES = Counter(
    "fleetwire_consumer_retries", "Work tried again after a fault.", ["consumer", "cause"]
)
TOPIC_RESETS = Counter(
    "fleetwire_consumer_topic_resets",
    "Partitions read from their start again, because their topic was replaced.",
    ["consumer", "topic"],
)
