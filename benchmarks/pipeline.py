"""From the hubs' API into the database: a first sync, and then a flip of every policy."""

import os
import tempfile
import time
import uuid
from collections import Counter, defaultdict
from contextlib import ExitStack

from benchmarks.contenders import Fleetwire, Plain, broker, wait_for
from benchmarks.databases import SORTS, EmptyDatabase, add_databases_flag
from benchmarks.hubs import FLIPPED, simulated_hubs
from benchmarks.measuring import Meter, Samples, check, parser, progress, show

TINY = ["--runs", "1", "--hubs", "2", "--clusters", "4", "--policies", "3"]
STEPS = ("first sync", "flip")


def flush_ms(times=200):
    """It decides much of the plain pipeline's rate, since that commits every row."""
    with tempfile.TemporaryFile(buffering=0) as file:
        file.write(bytes(4096 * times))
        os.fsync(file.fileno())
        began = time.monotonic()
        for page in range(times):
            os.pwrite(file.fileno(), b"x" * 4096, 4096 * page)
            os.fdatasync(file.fileno())
        return 1000 * (time.monotonic() - began) / times


def new_hub_names(count):
    return [f"hub-{uuid.uuid4().hex[:8]}" for _ in range(count)]


class Pipeline(ExitStack):
    """A consumer on an empty database. Each `carry` puts more hubs into it."""

    def __init__(self, contender, sort, names):
        super().__init__()
        self._contender = contender
        contender.prepare(names)
        self._database = self.enter_context(EmptyDatabase(sort))
        self.consumer = self.enter_context(contender.consumer(self._database.location, names))
        self._truths = {}
        self._events = 0

    def carry(self, hubs, names):
        """Yields each step's name and its figures, while the exporters still run."""
        contender, truths = self._contender, hubs.truths()
        self._truths.update(zip(names, truths, strict=True))
        hubs.rewind()
        with ExitStack() as stack:
            pairs = zip(names, hubs.kubeconfigs(), strict=True)
            self.exporters = [stack.enter_context(contender.exporter(*each)) for each in pairs]
            wait_for(hubs.all_asked, *self.exporters)
            if contender.hubs_query:  # finding a new hub is no part of its sync
                self._wait_for_count(contender.hubs_query, len(self._truths))
            self._events += sum(map(contender.events_of_first_sync, truths))
            yield "first sync", self._timed(hubs, hubs.answer, "")
            self._check_verdicts(names, flipped=False)
            wait_for(lambda: all(each.is_ready() for each in self.exporters))
            self._events += sum(map(contender.events_of_flip, truths))
            yield "flip", self._timed(hubs, hubs.flip, f" WHERE compliance = '{FLIPPED}'")
            self._check_verdicts(names, flipped=True)
            self._check_flips(names)

    def _timed(self, hubs, begin, which):
        pids = {
            "exporters": [each.process.pid for each in self.exporters],
            "consumer": [self.consumer.process.pid],
            "database": self._database.pids,
            "broker": self._contender.kafka.pids,
            "simulator": [hubs.pid()],
        }
        meter = Meter(**pids)
        begin()
        replicas = sum(len(truth.verdicts) for truth in self._truths.values())
        self._wait_for_count(self._contender.count_query + which, replicas)
        for query in self._contender.events_queries:
            self._wait_for_count(query, self._events)
        return {"seconds": meter.seconds()} | meter.cpu_seconds()

    def _wait_for_count(self, query, expected):
        """A slow count takes CPU from the pipeline, so it is seldom made until the end is near."""
        began, first = time.monotonic(), None

        def reached():
            nonlocal first
            asked = time.monotonic()
            [(count,)] = self._database.rows(query)
            now, first = time.monotonic(), count if first is None else first
            if first < count < expected:
                remaining = (now - began) * (expected - count) / (count - first)
                time.sleep(min(50 * (now - asked), remaining / 2, 2))
            return count >= expected

        wait_for(reached, self.consumer, *self.exporters)

    def _of_hubs(self, query, names):
        return self._database.rows(f"SELECT * FROM ({query}) every WHERE hub IN {(*names, '')}")

    def _check_verdicts(self, names, *, flipped):
        expected = Counter(
            (name, *key, FLIPPED if flipped else verdict)
            for name in names
            for key, verdict in self._truths[name].verdicts.items()
        )
        stored = Counter(self._of_hubs(self._contender.verdicts_query, names))
        check(stored == expected, f"{(expected - stored).total()} verdicts are missing or wrong")

    def _check_flips(self, names):
        expected = Counter((name, *key) for name in names for key in self._truths[name].flips)
        stored = Counter(self._of_hubs(self._contender.flips_query, names))
        lost, invented = (expected - stored).total(), (stored - expected).total()
        check(stored == expected, f"{lost} flips were lost, and {invented} invented")


def add_fleet_flags(flags, clusters, policies, databases):
    flags.add_argument("--hubs", type=int, default=10)
    flags.add_argument("--clusters", type=int, default=clusters, help="on each hub")
    flags.add_argument("--policies", type=int, default=policies)
    add_databases_flag(flags, databases)


def main(arguments=None):
    flags = parser(__doc__)
    add_fleet_flags(flags, 300, 45, SORTS)
    options = flags.parse_args(arguments)
    show("What a commit costs on this disk", {"one flush, ms": Samples([flush_ms()])})
    with (
        broker() as kafka,
        simulated_hubs(options.hubs, options.clusters, options.policies) as hubs,
    ):
        replicas = sum(len(truth.verdicts) for truth in hubs.truths())
        for sort in options.databases:
            figures = defaultdict(Samples)
            for contender in [Fleetwire(kafka), Plain(kafka)] * options.runs:
                kafka.delete_topics()
                names = new_hub_names(options.hubs)
                with Pipeline(contender, sort, names) as pipeline:
                    for step, measured in pipeline.carry(hubs, names):
                        progress(f"{sort}, {contender.name}, {step}: {measured['seconds']:.1f} s")
                        for what, value in measured.items():
                            figures[step, contender.name, what].append(value)
            for step in STEPS:
                report(f"{step} of {replicas:,} policies, into {sort}", step, figures)


def report(title, step, figures):
    rows = {
        f"{name}, {what if what == 'seconds' else f'CPU s of {what}'}": samples
        for (of_step, name, what), samples in figures.items()
        if of_step == step
    }
    ratio = figures[step, Plain.name, "seconds"] / figures[step, Fleetwire.name, "seconds"]
    show(title.capitalize(), rows | {"our rate / plain": ratio})


if __name__ == "__main__":
    main()
