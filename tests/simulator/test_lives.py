"""What happens to a cluster or a policy across several objects, or across hubs."""

from collections import Counter
from datetime import UTC, datetime, timedelta
from urllib.parse import urlsplit

from fleetwire.simulator.moves import Move
from fleetwire.simulator.story import CLOUD, EDGE, Scene, Story
from fleetwire.simulator.writes import (
    AGENT_CLUSTER_INSTALL,
    CLUSTER_INFO,
    KINDS,
    LIFECYCLE_KINDS,
    MANAGED_CLUSTER,
    Verb,
)
from fleetwire_exporter.explain.manifests import LoadedManifest
from fleetwire_exporter.explain.offline import explain

START = datetime(2026, 3, 1, tzinfo=UTC)


def played(hours, *opening, hub="east", **options):
    options = {"clusters": 12, "policies": 1, "kinds": KINDS + LIFECYCLE_KINDS} | options
    story = Story(hub, seed=1, start=START, opening=opening, **options)
    return list(story.baseline()), list(story.advance(START + timedelta(hours=hours))), story.record


def explained(writes):
    return explain([LoadedManifest("", w.object, w.verb is Verb.REMOVE) for w in writes], "east")


def of_kind(kind, writes):
    return [write for write in writes if write.kind is kind]


def test_a_moved_cluster_has_one_id_and_address_and_no_other_shares_them():
    move = Move("mover", "east", "west", minute=10)
    lives, ids, addresses = {}, Counter(), Counter()
    for hub in ("east", "west", "north"):
        baseline, later, record = played(1, hub=hub, arrivals=CLOUD, moves=[move])
        ours = [it for it in record if (it.cluster, it.kind) == ("mover", MANAGED_CLUSTER.name)]
        lives[hub] = [each.word for each in ours]
        writes = [it for it in of_kind(MANAGED_CLUSTER, baseline + later) if it.verb != Verb.REMOVE]
        for state in explained(writes).states:
            ids[state["clusterId"], state["name"] == "mover"] += 1
            addresses[state["apiUrl"]] += 1
            for address in filter(None, (state["apiUrl"], state["consoleUrl"])):
                assert urlsplit(address).hostname.endswith(".example.com")
    assert lives == {
        "east": ["Detaching", "Detached"],
        "west": ["Available", "Imported"],
        "north": [],
    }
    assert [(is_mover, n) for (_, is_mover), n in ids.items() if n > 1] == [(True, 2)]
    assert len({its_id for its_id, _ in ids}) == len(ids) == len(addresses) > 36


def test_of_all_the_writes_to_labels_only_a_persons_are_news():
    baseline, later, _ = played(6, Scene.RELABEL, arrivals=CLOUD, workloads=True)
    writes, labels, changed = of_kind(MANAGED_CLUSTER, baseline + later), {}, Counter()
    for metadata in (write.object["metadata"] for write in writes):
        before = labels.get(metadata["uid"], metadata["labels"])
        labels[metadata["uid"]] = metadata["labels"]
        changed.update({key for key, _ in before.items() ^ metadata["labels"].items()})
    assert changed["openshiftVersion"]
    assert changed["feature.open-cluster-management.io/addon-work-manager"]
    told = [each for each in explained(writes).events if each.reason == "LabelsChanged"]
    assert len(told) == changed["team"] > 0


def test_an_edit_turns_most_of_the_fleet_and_its_revert_mends_them():
    *_, record = played(2, Scene.POLICY_OVERREACHES, clusters=20)
    edit, revert = (each.at for each in record if each.word == "PolicyChanged")

    def turned(word, after):
        soon = [each for each in record if after < each.at < after + timedelta(minutes=5)]
        return {each.cluster for each in soon if each.word == word}

    assert len(turned("NonCompliant", edit) & turned("Compliant", revert)) > 10


def test_a_stuck_zero_touch_install_has_only_its_request_until_it_is_mended():
    _, later, record = played(12, Scene.INSTALL_IS_BLOCKED, arrivals=EDGE)
    blocked = next(each for each in record if each.kind == "ClusterInstance")
    writes = [w for w in later if w.object["metadata"].get("namespace") == blocked.cluster]
    [request] = explained(writes[:2]).states
    assert request["blockedBy"] == ["ClusterInstanceValidatedFailed"]
    made = {w.kind.name: w.object["metadata"]["creationTimestamp"] for w in writes}
    assert made["ClusterInstance"] < "2026-03-01T01" < "2026-03-01T04" < made["ClusterDeployment"]
    agents = [w.object["status"] for w in of_kind(AGENT_CLUSTER_INSTALL, writes)[1:]]
    percents = [each["progress"]["totalPercentage"] for each in agents]
    assert percents == sorted(percents)
    assert (len(set(percents)), percents[-1]) == (7, 100)


def test_upgrades_are_available_under_way_and_failing():
    baseline, later, _ = played(0.45, Scene.UPGRADES, arrivals=CLOUD)
    states = explained(of_kind(CLUSTER_INFO, baseline + later)).states
    assert {each["status"] for each in states} >= {"UpgradeAvailable", "Upgrading", "UpgradeFailed"}


def test_a_hub_gets_no_object_of_a_kind_that_it_lacks():
    baseline, later, _ = played(24, *Scene, arrivals=EDGE, kinds=KINDS)
    assert {write.kind for write in baseline + later} == set(KINDS)
