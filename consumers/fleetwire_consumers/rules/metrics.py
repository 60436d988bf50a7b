"""What the rule runner reports."""

from prometheus_client import Counter, Gauge

ACTIVE = Gauge("fleetwire_rules_active", "1 for the active runner, 0 on standby.", ["runner"])
FIRINGS = Counter("fleetwire_rules_firings", "Matches of a rule.", ["ruleset", "rule"])
WAITING = Gauge(
    "fleetwire_rules_waiting", "Partial matches, throttle groups and facts held.", ["runner"]
)
EVICTED = Counter(
    "fleetwire_rules_evicted", "Waiting state dropped at the cap.", ["ruleset", "rule"]
)
REDELIVERED = Counter("fleetwire_rules_redelivered", "Events with an id that was seen before.")
REQUESTS = Counter("fleetwire_rules_requests", "Posted to a source.", ["source", "status"])
SOURCE_FAILURES = Counter("fleetwire_rules_source_failures", "Restarts of a plugin.", ["source"])
SKIPPED = Counter("fleetwire_rules_skipped_records", "Records with no body.")
PATTERN_TIMEOUTS = Counter("fleetwire_rules_pattern_timeouts", "Searches that took too long.")
QUEUED = Gauge("fleetwire_rules_queued_actions", "Actions that wait or run.", ["runner"])
FAILED = Gauge("fleetwire_rules_failed_actions", "The length of the failed list.", ["runner"])
ATTEMPTS = Counter(
    "fleetwire_rules_action_attempts", "Ended as done, retried or failed.", ["action", "result"]
)
RELOADS = Counter("fleetwire_rules_reloads", "Edits that were loaded or refused.", ["result"])
EXPIRED_ACTIONS = Counter(
    "fleetwire_rules_expired_actions", "Dropped after the retention period.", ["runner"]
)
ORPHANED = Gauge(
    "fleetwire_rules_orphaned", "Waiting state that no rule of the rulebook takes.", ["runner"]
)
ORPHANS_EXPIRED = Counter(
    "fleetwire_rules_orphans_expired", "Orphaned state whose time ran out.", ["ruleset", "rule"]
)
RUNNERS_EXPIRED = Counter(
    "fleetwire_rules_expired_runners", "Retired runners whose state was dropped."
)
CLOCK_SKEW = Gauge(
    "fleetwire_rules_clock_skew_seconds", "By how much a hub is taken to be ahead.", ["hub"]
)
HELD = Gauge("fleetwire_rules_held_actions", "Actions that the gate holds.", ["runner", "held_for"])
HOLDS = Counter(
    "fleetwire_rules_holds", "Times that an action was held.", ["ruleset", "rule", "held_for"]
)
SKIPPED_ACTIONS = Counter(
    "fleetwire_rules_skipped_actions", "Silenced, or over before its release.", ["ruleset", "rule"]
)
