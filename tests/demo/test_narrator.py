import io
import threading
from datetime import UTC, datetime, timedelta

from rich.console import Console

from fleetwire.demo.lines import Firing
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
    held = {"action": "incident", "heldFor": "storm", "because": "it waits"}
    for event in violations:
        narrator.firing(Firing.rehearsed("Tickets", "Violated", [held]), event)
        narrator.event(event)
    over.set()
    narrator.run(over)
    shown = [" ".join(line.split()) for line in screen.getvalue().splitlines()]
    assert ["Tickets: Violated" in line for line in shown] == [False, True, False] * 4
    more = f"and {len(violations) - 3} more"
    assert shown[-3:] == [
        f"east {more} NonCompliant policies/etcd-encryption",
        f"rule {more} Tickets: Violated -> incident",
        f"held {more} incident: it waits",
    ]
    assert narrator.events.total() == narrator.firings.total() == len(violations) > 10


def test_a_narrow_terminal_does_not_cut_a_command_that_is_to_be_pasted():
    command = f"fleetwire actions approve 1 --db {'deep/' * 10}fleet.db"
    screen, over = io.StringIO(), threading.Event()
    narrator = Narrator(Console(file=screen, force_terminal=True, width=40))
    narrator.printed(command)
    over.set()
    narrator.run(over)
    assert command in screen.getvalue()
