"""The rule engine's memory while its rules wait for ever more events."""

import argparse
import os
import tempfile
from pathlib import Path

import yaml

from benchmarks import measuring
from benchmarks.rules_engine import engine_for, feed
from fleetwire_consumers.rules.engine.memory import MAX_WAITING

TINY = ["--events", "2000", "--max-waiting", "100"]

_JOINED = "event.body.clusterName == events.m_0.body.clusterName"
_PAIR = ['event.body.reason == "Started"', f'event.body.reason == "Completed" and {_JOINED}']
_THROTTLE = {"once_within": "1 hour", "group_by_attributes": ["event.body.clusterName"]}
_RULES = [
    {"name": "join", "condition": {"all": _PAIR}},
    {"name": "throttle", "condition": 'event.body.reason == "Failed"', "throttle": _THROTTLE},
]
_REASONS = ["Started", *["Failed"] * 3, *["Other"] * 6]
_HEADERS = {"ce_specversion": "1.0", "ce_source": "east", "ce_type": "cluster"}
_HEADERS["ce_sendmode"] = "single"


def event(number):
    """Of ten events, one half-matches the join and three bring a new throttle key."""
    reason, cluster = _REASONS[number % 10], f"edge-{number}"
    body = {
        "reason": reason,
        "clusterName": cluster,
        "clusterId": f"id-{number}",
        "leafHubName": "east",
        "message": f"{cluster}: {reason}",
        "type": "Normal",
    }
    return {"body": body, "meta": {"headers": {**_HEADERS, "ce_id": str(number)}}}


def waiting_engine(limit):
    rules = [rule | {"action": {"none": None}} for rule in _RULES]
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "rules.yml")
        path.write_text(yaml.dump([{"name": "bench", "hosts": "all", "rules": rules}]))
        return engine_for(path, limit)


def main(arguments=None):
    flags = argparse.ArgumentParser(description=__doc__)
    flags.add_argument("--events", type=int, default=1_000_000, help="a multiple of 1,000")
    flags.add_argument("--max-waiting", type=int, default=MAX_WAITING)
    options = flags.parse_args(arguments)
    (engine, history), rows = waiting_engine(options.max_waiting), {}
    for number in range(1, options.events + 1):
        feed(engine, event(number))
        if number % 100 == 0:  # as a commit would
            engine.fired.clear()
            history.firings.clear()
            engine.memory.changes.clear()
        if number % (options.events // 10) == 0:
            wanted = sum(min(number // 10 * share, options.max_waiting) for share in (1, 3))
            measuring.check(engine.memory.size == wanted, f"{wanted} entries should be waiting")
            peak = measuring.number(measuring.peak_mib(os.getpid()))
            rows[f"{number:,} events, {wanted:,} waiting"] = peak
    measuring.show("Rules that wait: peak MiB", rows)


if __name__ == "__main__":
    main()
