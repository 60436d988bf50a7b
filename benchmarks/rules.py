"""The rule runner beside ansible-rulebook, on the same rules and the same events."""

import tempfile
import uuid
from pathlib import Path

from benchmarks import measuring, rules_engine, rules_programs
from benchmarks.databases import EmptyDatabase, add_databases_flag
from benchmarks.measuring import Samples, show
from benchmarks.rules_source import PARTS
from benchmarks.rules_workload import Workload
from tests.servers.kafka import KafkaServer

TINY = ["--runs", "1", "--rules", "10", "--worst", "0", "--part", "200", "--events", "8000"]
TINY += ["--databases", "sqlite"]


def parse(arguments):
    flags = measuring.parser(__doc__)
    flags.add_argument("--rules", type=int, nargs="+", default=[10, 100, 1000])
    flags.add_argument("--worst", type=int, default=100, help="rules that no index helps, or 0")
    flags.add_argument("--events", type=int, default=100_000, help="how many go through Kafka")
    flags.add_argument("--part", type=int, default=10_000, help="how many time ansible-rulebook")
    add_databases_flag(flags)
    options = flags.parse_args(arguments)
    if options.part % 100 or options.events % 100 or options.events < PARTS * options.part:
        flags.error(f"--part and --events are hundreds, and --events holds {PARTS} parts or more")
    return options


def main(arguments=None):
    options = parse(arguments)
    with KafkaServer() as kafka:
        for rules in options.rules:
            largest = rules == max(options.rules)  # only that one goes through Kafka too
            compare(Workload("mixed", rules, options.events), options, kafka if largest else None)
    if options.worst:
        options.runs = 1
        compare(Workload("unindexed", options.worst, PARTS * options.part), options, None)


def compare(workload, options, kafka):
    prefix = f"bench-{uuid.uuid4().hex[:8]}."
    peer, engine = [], Samples()
    runner = {name: [] for name in options.databases if kafka}
    if kafka:
        rules_programs.publish(workload, kafka, prefix)
    for _ in range(options.runs):
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            peer.append(rules_programs.ansible_rulebook(workload, folder, options.part))
            parts = 1 if workload.mix == "unindexed" else PARTS  # enough to time
            engine.append(rules_engine.matching(workload, folder, parts * options.part))
            for sort, runs in runner.items():
                with EmptyDatabase(sort) as database:
                    runs.append(rules_programs.fleetwire(workload, folder, kafka, prefix, database))
    show_matching(workload, engine, peer)
    for database, runs in runner.items():
        show_from_kafka(len(workload.kinds), database, runs, peer)


def figure(runs, name):
    return Samples(getattr(run, name) for run in runs)


def show_matching(workload, ours, peer):
    theirs, drools = figure(peer, "per_cpu_second"), figure(peer, "drools_per_cpu_second")
    show(
        f"Matching alone, {len(workload.kinds):,} {workload.mix} rules",
        {
            "Fleetwire, events a CPU-second": ours,
            "ansible-rulebook, events a CPU-second": theirs,
            "times as many": ours / theirs,
            "its Drools alone, events a CPU-second": drools,
            "times as many as Drools alone": ours / drools,
        },
    )


def show_from_kafka(rules, database, runs, peer):
    ours, theirs = figure(runs, "per_second"), figure(peer, "per_second")
    sooner = figure(peer, "load") / figure(runs, "load")
    mib = figure(runs, "mib")
    cpu = {
        f"CPU µs an event, {name}": Samples(run.microseconds[name] for run in runs)
        for name in runs[0].microseconds
    }
    show(
        f"From Kafka with state in {database}, {rules:,} mixed rules",
        {
            "Fleetwire, events a second": ours,
            "ansible-rulebook in memory, events a second": theirs,
            "times as many": ours / theirs,
            **cpu,
            "Fleetwire, seconds to the first firing": figure(runs, "load"),
            "ansible-rulebook, seconds to the first firing": figure(peer, "load"),
            "times as soon": sooner,
            "Fleetwire, peak MiB": mib,
            "ansible-rulebook by default, peak MiB": figure(peer, "mib"),
            "share of that": mib / figure(peer, "mib"),
            "ansible-rulebook at its fastest, peak MiB": figure(peer, "fast_mib"),
            "share of this": mib / figure(peer, "fast_mib"),
        },
    )


if __name__ == "__main__":
    main()
