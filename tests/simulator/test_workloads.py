from datetime import UTC, datetime, timedelta

from fleetwire.simulator.story import Story
from fleetwire.simulator.writes import ADD_ON, MANAGED_CLUSTER, WORKLOAD_KINDS, Verb
from fleetwire_exporter.explain.manifests import LoadedManifest
from fleetwire_exporter.explain.offline import explain

START = datetime(2026, 3, 1, tzinfo=UTC)


def played():
    story = Story("east", seed=1, start=START, clusters=8, policies=1, workloads=True)
    return [*story.baseline(), *story.advance(START + timedelta(days=2))]


def test_the_exporter_reads_workloads_that_fail_and_mend_and_leave_with_their_cluster():
    writes = played()
    assert writes == played()
    ours = [each for each in writes if each.kind in WORKLOAD_KINDS]
    explained = explain(
        [LoadedManifest("story", w.object, w.verb is Verb.REMOVE) for w in ours], "east"
    )
    assert explained.unreadable == explained.skipped == []
    assert {event.reason for event in explained.events} == {
        *("AddOnAvailable", "AddOnUnavailable"),
        *("CguStarted", "CguSuccess", "CguTimedout", "CguClusterSuccess", "CguClusterTimedout"),
        *("ApplicationSynced", "ApplicationOutOfSync", "ApplicationRemoved"),
        *("ApplicationHealthy", "ApplicationDegraded"),
    }

    def named(kind, verb, field):
        return {w.object["metadata"][field] for w in writes if (w.kind, w.verb) == (kind, verb)}

    gone = named(MANAGED_CLUSTER, Verb.REMOVE, "name") & named(ADD_ON, Verb.CREATE, "namespace")
    assert set() < gone <= named(ADD_ON, Verb.REMOVE, "namespace")
