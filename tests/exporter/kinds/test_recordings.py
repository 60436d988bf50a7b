"""What OCM's real controllers wrote on a hub, against the steps that were taken there."""

import json
from collections import defaultdict
from pathlib import Path

import pytest

from fleetwire_exporter.explain.manifests import load_manifests
from fleetwire_exporter.explain.offline import explain
from tests.exporter.diff.test_any_history import is_subsequence

RECORDINGS = Path(__file__).parents[4] / "shared" / "recordings" / "ocm"

pytestmark = pytest.mark.skipif(not RECORDINGS.is_dir(), reason="../shared has no recordings")


@pytest.mark.parametrize(
    ("scenario", "later"),
    [
        ("violate-mend", []),
        ("restart-controllers", []),
        ("binding-override", []),
        ("disable-enable", ["PolicyChanged"] * 2),
        ("edit-while-violated", ["PolicyChanged"] * 4),
        ("recreate-policy", ["PolicyDeleted", "PolicyCreated"]),
    ],
)
def test_a_root_tells_of_peoples_edits_and_not_of_the_controllers_writes(scenario, later):
    events = explain(load_manifests(RECORDINGS / f"{scenario}.jsonl"), "hub").events
    told = [
        each.reason for each in events if each.body.object.kind == "Policy" and not each.cluster
    ]
    assert told == ["PolicyCreated", *later]


@pytest.mark.parametrize("path", sorted(RECORDINGS.glob("*.jsonl")), ids=lambda path: path.stem)
def test_a_recording_gives_its_transitions_and_its_gap_invents_none(path):
    scenario, _, gap = path.stem.partition(".")
    right = json.loads((RECORDINGS / f"{scenario}.expected.json").read_text())["expected"]
    explained = explain(load_manifests(path), "hub")
    told = defaultdict(list)
    for event in explained.events:
        about = event.body.object
        name = f"{about.namespace}/{about.name}" if about.namespace else about.name
        is_root = about.kind == "Policy" and not event.cluster
        if event.transition and not is_root and about.kind != "PlacementDecision":  # a script's
            told[about.kind if about.kind == "PolicySet" else name].append(event.transition)
    assert explained.unreadable == []
    assert len({event.id for event in explained.events}) == len(explained.events)
    if not gap:
        assert told == right
    for name, words in told.items():
        assert is_subsequence(words, right[name]), f"{name}: {words} is not in {right[name]}"
        assert words[-1] == right[name][-1]
