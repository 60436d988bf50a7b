"""A fault of the story would pass for one of the exporter's, and only in a long run."""

from random import Random

import pytest

from tests.chaos.checker import Comparison, compare
from tests.chaos.observers import Sighting
from tests.chaos.record import Record
from tests.chaos.story import TEMPLATES, Write, cluster_lives, replica_lives, root_lives
from tests.exporter.core import Core
from tests.objects import stamp

TODAY = 10**7


@pytest.mark.parametrize("subject", ["cluster", "root", *TEMPLATES])
def test_any_gap_that_the_story_allows_gives_just_its_events(subject):
    random, core, record, hub = Random(1), Core(), Record(), {}
    core.now = TODAY
    if subject == "cluster":
        script = cluster_lives("edge-1", random)
    elif subject == "root":
        script = root_lives("baseline", random)
    else:
        script = replica_lives("edge-1", subject, random)
    for number, step in enumerate(script):
        obj, unseen = step.object, len(record.transitions) - len(core.events)
        if random.random() < 0.1 or (step.max_unseen is not None and unseen > step.max_unseen):
            core.relist(*hub.values())
        if step.write is Write.CREATE:
            if number > 2000 and not hub:
                break
            obj.metadata |= {"uid": f"uid-{number}", "creationTimestamp": stamp(TODAY)}
        elif step.write is Write.BEGIN_DELETING:
            obj.deleting(TODAY)
        hub[obj.kind] = obj.snapshot()
        if step.write is Write.REMOVE:
            del hub[obj.kind]
        record.add(step, obj.metadata["uid"])
    core.relist()
    told = [Sighting(event.id, event.body.model_dump(mode="json")) for event in core.events]
    assert compare(record.transitions, told) == Comparison()
