import io
import threading
from datetime import UTC, datetime, timedelta

from rich.console import Console

from fleetwire.demo.narrator import Narrator
from fleetwire.simulator.story import Scene, Story
from fleetwire_exporter.explain.manifests import LoadedManifest
from fleetwire_exporter.explain.offline import explain

START = datetime(2026, 3, 1, tzinfo=UTC)


def test_a_policy_that_turns_on_many_clusters_takes_a_few_lines_and_all_are_counted():
    opening = [Scene.POLICY_OVERREACHES]
    story = Story("east", seed=1, start=START, clusters=20, policies=1, opening=opening)
    writes = [*story.baseline(), *story.advance(START + timedelta(minutes=25))]
    events = explain([LoadedManifest("", write.object) for write in writes], "east").events
    violations = [each for each in events if each.transition == "NonCompliant"]
    screen, over = io.StringIO(), threading.Event()
    narrator = Narrator(Console(file=screen))
    for event in violations:
        narrator.firing("Tickets", "Violated", ["incident"], event)
        narrator.event(event)
    over.set()
    narrator.run(over)
    *first, last = screen.getvalue().splitlines()
    assert ["Tickets: Violated" in line for line in first] == [False, True] * 3
    more = f"east and {len(violations) - 3} more NonCompliant policies/etcd-encryption"
    assert " ".join(last.split()) == more
    assert narrator.events.total() == narrator.firings.total() == len(violations) > 10
