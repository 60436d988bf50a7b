"""Ten times the fleet: how time and memory grow as wave after wave of hubs joins one global hub.

One machine cannot run a hundred exporters, so the hubs come ten at a time and then fall silent.
"""

from collections import Counter, defaultdict

from benchmarks.contenders import Fleetwire, broker
from benchmarks.hubs import simulated_hubs
from benchmarks.measuring import Samples, parser, peak_mib, progress, show
from benchmarks.pipeline import Pipeline, add_fleet_flags, new_hub_names

TINY = ["--hubs", "1", "--clusters", "3", "--policies", "2", "--waves", "2"]


def waves(options):
    """Each has clusters of its own: an earlier wave's would be copies, which do not count."""
    for first in range(0, options.waves * options.hubs, options.hubs):
        with simulated_hubs(options.hubs, options.clusters, options.policies, first) as hubs:
            yield hubs


def totals_by_wave(kafka, sort, options):
    """After each wave, the number of policies and the figures of all waves so far."""
    kafka.delete_topics()
    replicas, totals = 0, Counter()
    with Pipeline(Fleetwire(kafka), sort, []) as pipeline:
        for wave, hubs in enumerate(waves(options), 1):
            replicas += sum(len(truth.verdicts) for truth in hubs.truths())
            for step, measured in pipeline.carry(hubs, new_hub_names(options.hubs)):
                progress(f"wave {wave}, {step}: {measured['seconds']:.1f} s")
                totals[f"{step}, s"] += measured["seconds"]
                totals["CPU s of serve and database"] += measured["consumer"] + measured["database"]
                exporters = sum(peak_mib(each.process.pid) for each in pipeline.exporters)
            totals["peak MiB of all exporters"] += exporters
            totals["peak MiB of serve"] = peak_mib(pipeline.consumer.process.pid)
            yield replicas, totals.copy()


def main(arguments=None):
    flags = parser(__doc__, runs=1)
    add_fleet_flags(flags, 350, 50, ["postgres"])
    flags.add_argument("--waves", type=int, default=10)
    options = flags.parse_args(arguments)
    with broker() as kafka:
        for sort in options.databases:
            first, last = defaultdict(Samples), defaultdict(Samples)
            for _ in range(options.runs):
                by_wave = list(totals_by_wave(kafka, sort, options))
                (few, at_first), (many, at_last) = by_wave[0], by_wave[-1]
                for what in at_first:
                    first[what].append(at_first[what])
                    last[what].append(at_last[what])
            rows = {
                what: f"{first[what]} to {last[what]}, times {last[what] / first[what]}"
                for what in first
            }
            show(f"From {few:,} policies to {many:,}, in {sort}", rows)


if __name__ == "__main__":
    main()
