"""`fleetwire simulate`"""

import threading
from collections import Counter
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated

import typer

from fleetwire.cli import options
from fleetwire_runtime.durations import parse_duration
from fleetwire_runtime.errors import UsageError
from fleetwire_runtime.logs import get_logger
from fleetwire_runtime.shutdown import stop_on_signals
from fleetwire_runtime.startup import retry_until_up
from fleetwire_schemas.vocabulary import POLICY_REASON

log = get_logger(__name__)

_SLOWEST, _FASTEST = 0.1, 100_000


def register(app: typer.Typer) -> None:
    app.command()(simulate)


def simulate(
    kubeconfig: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="A test API server with the hub's CRDs. Required."),
    ] = None,
    seed: Annotated[int, typer.Option(metavar="N", help="The same seed, the same story.")] = 1,
    clusters: Annotated[
        int, typer.Option(metavar="N", min=1, max=50_000, help="The size of the fleet.")
    ] = 20,
    policies: Annotated[
        int, typer.Option(metavar="N", min=0, max=500, help="Policies on each cluster.")
    ] = 5,
    duration: Annotated[
        str | None,
        typer.Option("--for", metavar="DURATION", help="End this long after the fleet is made."),
    ] = None,
    speed: Annotated[
        float, typer.Option(metavar="N", help="Seconds of the hub's life in each second.")
    ] = 120,
) -> None:
    """Play a fleet into a test API server, and print each transition that it stands for."""
    if kubeconfig is None:
        raise UsageError(
            "name a test API server with --kubeconfig FILE. This command writes and deletes "
            "clusters, so it never takes $KUBECONFIG or ~/.kube/config"
        )
    if not _SLOWEST <= speed <= _FASTEST:
        raise UsageError(f"--speed: expected a number from {_SLOWEST} to {_FASTEST}")
    lasting = options.parsed("--for", duration, parse_duration)
    stop = stop_on_signals()

    from fleetwire.simulator.story import Story
    from fleetwire.simulator.writer import HubWriter
    from fleetwire.simulator.writes import POLICY, Write

    writer = HubWriter(kubeconfig)
    if removed := writer.prepare():
        log.info("removed what an earlier run left", objects=removed)
    story = Story(
        "simulated",
        seed=seed,
        start=datetime.now(UTC),
        clusters=clusters,
        policies=policies,
        speed=speed,
        keep_record=False,
        kinds=writer.kinds,
    )
    counts: Counter[str] = Counter()

    def apply(write: Write) -> None:
        retry_until_up(lambda: writer.apply(write), stop, once=False)
        counts.update(writes=1, transitions=len(write.transitions))
        for each in write.transitions:
            if each.word != POLICY_REASON:
                policy = each.name if write.kind is POLICY else ""
                about = f"{each.cluster or '-':22}  {each.word:24}  {policy}"
                line = f"{each.at.astimezone():%H:%M:%S}  {about}"
                print(line.rstrip(), flush=True)

    for write in story.baseline():
        if stop.is_set():
            return
        apply(write)
    log.info("the fleet is made; its story begins", api=writer.address, objects=counts["writes"])
    if lasting is not None:
        timer = threading.Timer(lasting.total_seconds(), stop.set)
        timer.daemon = True
        timer.start()
    story.play(apply, stop)
    log.info("the story ends; its objects stay", **counts)
