from datetime import UTC, datetime, timedelta

from fleetwire.demo.fleet import HUBS, MOVE

START = datetime(2026, 3, 1, tzinfo=UTC)
PROMISED = {"ProvisionStarted", "ProvisionCompleted", "ProvisionFailed", "Imported", "Detaching"}
PROMISED |= {"LabelsChanged", "ProvisionBlocked", "CuratorUpgradeStarted"}


def test_every_seed_opens_with_what_the_demo_promises():
    for seed in range(8):
        stories = [hub.story(seed, START) for hub in HUBS]
        writes = [w for story in stories for w in story.advance(START + timedelta(seconds=10))]
        told = [each for write in writes for each in write.transitions]
        assert min(each.at for each in told) < START + timedelta(seconds=0.2)
        assert {each.word for each in told} >= PROMISED, seed
        assert any(each.kind == "ClusterInstance" for each in told), seed
        violated = {each.uid for each in told if each.word == "NonCompliant"}
        assert any(each.uid in violated and each.word == "Compliant" for each in told), seed
        for story in stories:
            told += [
                it for w in story.advance(START + timedelta(seconds=20)) for it in w.transitions
            ]
        [edited] = (each.at for each in told if each.word == "PolicyChanged")
        assert sum(each.word == "NonCompliant" and each.at > edited for each in told) > 20, seed
        moved = {(each.hub, each.word) for each in told if each.cluster == MOVE.cluster}
        assert moved >= {(MOVE.origin, "Detached"), (MOVE.destination, "Imported")}, seed
