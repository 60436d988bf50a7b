from datetime import UTC, datetime, timedelta

from fleetwire.demo.fleet import HUBS

START = datetime(2026, 3, 1, tzinfo=UTC)
PROMISED = {"ProvisionStarted", "ProvisionCompleted", "ProvisionFailed", "Imported", "Detaching"}


def test_every_seed_opens_with_what_the_demo_promises():
    for seed in range(15):
        stories = [hub.story(seed, START) for hub in HUBS]
        writes = [w for story in stories for w in story.advance(START + timedelta(seconds=10))]
        told = [each for write in writes for each in write.transitions]
        assert min(each.at for each in told) < START + timedelta(seconds=0.2)
        assert {each.word for each in told} >= PROMISED, seed
        violated = {each.uid for each in told if each.word == "NonCompliant"}
        assert any(each.uid in violated and each.word == "Compliant" for each in told), seed
