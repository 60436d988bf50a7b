"""Ten times the fleet: how time and memory grow as wave after wave of hubs joins one global hub.

One machine cannot run a hundred exporters, so the hubs come ten at a time and then fall silent.
"""

from collections import Counter, defaultdict

from benchmarks.contenders import Fleetwire, broker
from benchmarks.hubs import simulated_hubs
from benchmarks.measuring import Samples, parser, peak_mib, progress, show
from benchmarks.pipeline import Pipeline, add_fleet_flags, new_hub_names

TINY = ["--hubs", "1", "--clusters", "3", "--policies", "2", "--waves", "2"]


def totals_by_wave(kafka, hubs, sort, waves):
    """After each wave, the figures of all waves so far."""
    kafka.delete_topics()
    totals = Counter()
    with Pipeline(Fleetwire(kafka), sort, []) as pipeline:
        for wave in range(waves):
            for step, measured in pipeline.carry(hubs, new_hub_names(len(hubs.kubeconfigs()))):
                progress(f"wave {wave + 1}, {step}: {measured['seconds']:.1f} s")
                totals[f"{step}, s"] += measured["seconds"]
                totals["CPU s of serve and database"] += measured["consumer"] + measured["database"]
                exporters = sum(peak_mib(each.process.pid) for each in pipeline.exporters)
            totals["peak MiB of all exporters"] += exporters
            totals["peak MiB of serve"] = peak_mib(pipeline.consumer.process.pid)
            yield totals.copy()


def main(arguments=None):
    flags = parser(__doc__, runs=1)
    add_fleet_flags(flags, 350, 50, ["postgres"])
    flags.add_argument("--waves", type=int, default=10)
    options = flags.parse_args(arguments)
    fleet = (options.hubs, options.clusters, options.policies)
    with broker() as kafka, simulated_hubs(*fleet) as hubs:
        replicas = sum(len(truth.verdicts) for truth in hubs.truths())
        for sort in options.databases:
            first, last = defaultdict(Samples), defaultdict(Samples)
            for _ in range(options.runs):
                by_wave = list(totals_by_wave(kafka, hubs, sort, options.waves))
                for what in by_wave[0]:
                    first[what].append(by_wave[0][what])
                    last[what].append(by_wave[-1][what])
            rows = {
                what: f"{first[what]} to {last[what]}, times {last[what] / first[what]}"
                for what in first
            }
            show(f"From {replicas:,} policies to {replicas * options.waves:,}, in {sort}", rows)


if __name__ == "__main__":
    main()
