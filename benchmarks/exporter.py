"""One exporter on one large simulated hub: CPU at saturation, memory, restart and idling."""

import time
import uuid
from collections import defaultdict
from contextlib import ExitStack

from benchmarks.contenders import Fleetwire, Plain, broker, wait_for
from benchmarks.hubs import FLIPPED, simulated_hubs
from benchmarks.measuring import Meter, Samples, check, parser, peak_mib, progress, show
from benchmarks.tap import Tap, check_transitions

TINY = ["--runs", "1", "--clusters", "6", "--policies", "4", "--idle", "1"]


class Run(ExitStack):
    """An exporter from its start. `figures` gathers what the steps measure."""

    def __init__(self, contender, hubs, figures):
        super().__init__()
        self._contender, self._hubs, self._figures = contender, hubs, figures
        self._hub = f"hub-{uuid.uuid4().hex[:8]}"
        self._truth = hubs.truths()[0]
        self._peak = 0
        hubs.rewind()
        contender.prepare([self._hub])

    def first_sync(self):
        began = self._start()
        wait_for(self._hubs.all_asked, self._exporter, interval=0.02)
        self._tap = self.enter_context(Tap(self._contender.kafka, self._contender.topic(self._hub)))
        self._hubs.answer()
        expected = self._contender.events_of_first_sync(self._truth)
        wait_for(lambda: len(self._tap) >= expected and self._exporter.is_ready(), self._exporter)
        self._figures["first sync"].append(time.monotonic() - began)
        check(len(self._tap.take()) == expected, "the first sync gave too many events")

    def restart(self):
        self._peak = peak_mib(self._exporter.process.pid)
        self._exporter.kill()
        began = self._start()
        wait_for(self._exporter.is_ready, self._exporter)
        self._figures["restart"].append(time.monotonic() - began)

    def idle(self, seconds):
        meter = Meter(exporter=[self._exporter.process.pid])
        time.sleep(seconds)
        self._figures["idle"].append(100 * meter.cpu_seconds()["exporter"] / seconds)
        check(not len(self._tap), "there were events, though nothing changed")

    def flip(self):
        meter = Meter(
            exporter=[self._exporter.process.pid],
            simulator=[self._hubs.pid()],
            broker=self._contender.kafka.pids,
        )
        self._hubs.flip()
        expected = self._contender.events_of_flip(self._truth)
        wait_for(lambda: len(self._tap) >= expected, self._exporter)
        flips = self._truth.flips
        for part, used in meter.microseconds_for_each(len(flips)).items():
            self._figures[part].append(used)
        check_transitions(self._tap.take(), [(*key, FLIPPED) for key in flips])

    def relist(self):
        hidden = self._hubs.expire()
        wait_for(lambda: len(self._tap), self._exporter)
        time.sleep(1)
        check_transitions(self._tap.take(), hidden)
        self._figures["memory"].append(max(self._peak, peak_mib(self._exporter.process.pid)))

    def _start(self):
        began, kubeconfig = time.monotonic(), self._hubs.kubeconfigs()[0]
        self._exporter = self.enter_context(self._contender.exporter(self._hub, kubeconfig))
        return began


def main(arguments=None):
    flags = parser(__doc__)
    flags.add_argument("--clusters", type=int, default=3500)
    flags.add_argument("--policies", type=int, default=50)
    flags.add_argument("--idle", type=int, default=30, help="seconds")
    options = flags.parse_args(arguments)
    ours, plain = defaultdict(Samples), defaultdict(Samples)
    with broker() as kafka, simulated_hubs(1, options.clusters, options.policies) as hubs:
        for number in range(options.runs):
            progress(f"run {number + 1} of {options.runs}")
            with Run(Fleetwire(kafka), hubs, ours) as run:
                run.first_sync()
                run.restart()
                run.idle(options.idle)
                run.flip()
                run.relist()
            with Run(Plain(kafka), hubs, plain) as run:
                run.first_sync()
                run.flip()
                run.relist()
        replicas = len(hubs.truths()[0].verdicts)
    report(replicas, ours, plain)


def report(replicas, ours, plain):
    cpu = {
        f"{part}, {name}": figures[part]
        for part in ("exporter", "simulator", "broker")
        for name, figures in (("Fleetwire", ours), ("plain", plain))
    }
    ratio = ours["exporter"] / plain["exporter"]
    show(f"CPU µs per transition, as {replicas:,} policies flip", cpu | {"ours / plain": ratio})
    show(
        "Peak memory through first sync, restart, flip and relist",
        {
            "Fleetwire, MiB": ours["memory"],
            "plain, MiB": plain["memory"],
            "ours / plain": ours["memory"] / plain["memory"],
        },
    )
    show(
        "From the start of the process",
        {
            "first sync, Fleetwire, s": ours["first sync"],
            "first sync, plain, s": plain["first sync"],
            "restart with 0 events, s": ours["restart"],
            "restart / first sync": ours["restart"] / ours["first sync"],
            "idle after it, % of a core": ours["idle"],
        },
    )


if __name__ == "__main__":
    main()
