"""The rule engine's speed and memory, with no Kafka: python -m benchmarks.rules [match|memory]"""

import argparse
import json
import resource
import statistics
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml

from fleetwire_consumers.rules.engine.engine import Engine
from fleetwire_consumers.rules.engine.memory import MAX_WAITING, Item, Memory
from fleetwire_consumers.rules.rulebook.document import Document
from fleetwire_consumers.rules.rulebook.loader import load_rulebook
from fleetwire_consumers.rules.sources.base import with_meta

SOURCE = {"name": "benchmark", "type": "benchmark"}
HEADERS = {
    "ce_specversion": "1.0",
    "ce_source": "east",
    "ce_type": "cluster",
    "ce_sendmode": "single",
}


def event(number: int, reason: str, cluster: str) -> dict[str, Any]:
    body = {
        "reason": reason,
        "clusterName": cluster,
        "clusterId": f"id-{number}",
        "leafHubName": "east",
        "message": f"{cluster}: {reason}",
        "type": "Normal",
    }
    return {"body": body, "meta": {"headers": {**HEADERS, "ce_id": str(number)}}}


def engine_for(rules: list[dict[str, Any]], limit: int = MAX_WAITING) -> Engine:
    named = [{"name": f"r{n}", "action": {"none": None}, **rule} for n, rule in enumerate(rules)]
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "rules.yml")
        path.write_text(
            yaml.dump([{"name": "bench", "hosts": "all", "rules": named}], Dumper=yaml.CSafeDumper)
        )
        return Engine(load_rulebook(Document.read(path), {}, for_case=True), Memory(limit))


def feed(engine: Engine, data: dict[str, Any], now: float) -> None:
    data = with_meta(data, SOURCE, now, "uuid")
    if hits := engine.networks["bench"].hits(data):
        engine.accept("bench", Item(data, "id", now, now), hits)


def match(rules: int, events: int) -> dict[str, float]:
    """One event in a hundred matches. Of the rest, half have the right reason or the right name."""
    started = time.process_time()
    test = 'event.body.reason == "ProvisionFailed" and event.body.clusterName == "edge-{}"'
    engine = engine_for([{"condition": test.format(number)} for number in range(rules)])
    load = time.process_time() - started
    stream = [
        event(n, "Imported" if n % 2 else "ProvisionFailed", f"edge-{n // 100 % rules}")
        if n % 2 or n % 100 == 0
        else event(n, "ProvisionFailed", f"other-{n}")
        for n in range(events)
    ]
    rates = []
    for _ in range(5):
        engine.fired.clear()
        started = time.process_time()
        for data in stream:
            feed(engine, data, 0.0)
        rates.append(events / (time.process_time() - started))
        if [each.rule for each in engine.fired] != [f"r{n % rules}" for n in range(events // 100)]:
            sys.exit("the wrong rules fired")
    rate = round(statistics.median(rates))
    return {"rules": rules, "load_cpu_seconds": round(load, 2), "events_per_cpu_second": rate}


def memory(events: int, limit: int = MAX_WAITING) -> Iterator[dict[str, float]]:
    """Of ten events, one half-matches a join and three bring a new throttle key. No timer rings."""
    joined = "event.body.clusterName == events.m_0.body.clusterName"
    pair = ['event.body.reason == "Started"', f'event.body.reason == "Completed" and {joined}']
    throttle = {"once_within": "1 hour", "group_by_attributes": ["event.body.clusterName"]}
    rules = [
        {"condition": {"all": pair}},
        {"condition": 'event.body.reason == "Failed"', "throttle": throttle},
    ]
    engine = engine_for(rules, limit)
    reasons = ["Started", *["Failed"] * 3, *["Other"] * 6]
    for number in range(1, events + 1):
        feed(engine, event(number, reasons[number % 10], f"edge-{number}"), 0.0)
        if number % 100 == 0:  # as a commit would
            engine.fired.clear()
            engine.memory.changes.clear()
        if number % (events // 10) == 0:
            peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024
            yield {"events": number, "waiting": engine.memory.size, "peak_mib": peak}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["match", "memory"])
    if parser.parse_args().what == "match":
        results = (match(rules, 20_000) for rules in (10, 100, 1000))
    else:
        results = (each for each in memory(1_000_000))
    for result in results:
        print(json.dumps(result), flush=True)
