"""The story's record and the exporter were written apart, and must agree."""

import uuid
from collections import defaultdict
from datetime import UTC, datetime, timedelta

import pytest

from fleetwire import subscribe
from fleetwire.simulator.api_server import ApiServer
from fleetwire.simulator.story import Story
from fleetwire.simulator.writer import HubWriter
from fleetwire.simulator.writes import KINDS, LIFECYCLE_KINDS, MANAGED_CLUSTER, Verb, Write
from fleetwire_exporter.explain.manifests import LoadedManifest
from fleetwire_exporter.explain.offline import explain
from fleetwire_exporter.service import Exporter, ExportSettings
from fleetwire_runtime.kafka import KafkaSettings
from fleetwire_schemas.vocabulary import ClusterReason
from tests.servers.waiting import eventually
from tests.support import in_thread

START = datetime.now(UTC) - timedelta(days=30)
RECORDED = KINDS + LIFECYCLE_KINDS


def of_the_story(happenings):
    return [each for each in happenings if each.cluster != "marker"]


def recorded(record):
    by_object = defaultdict(list)
    for each in of_the_story(record):
        by_object[each.cluster, each.kind, each.name].append(each.word)
    return dict(by_object)


def published(events):
    by_object = defaultdict(list)
    for event in of_the_story(events):
        about = event.body.object
        key = event.cluster or "", about.kind, about.name
        by_object[key].append(event.transition or event.reason)
    return dict(by_object)


@pytest.mark.parametrize(
    ("seed", "policies", "kinds"), [(0, 2, RECORDED), (1, 3, RECORDED), (2, 6, KINDS)]
)
def test_each_write_gives_the_transitions_that_it_stands_for(seed, policies, kinds):
    story = Story("east", seed=seed, start=START, clusters=20, policies=policies, kinds=kinds)
    baseline = [LoadedManifest("baseline", write.object) for write in story.baseline()]
    writes = story.advance(START + timedelta(days=4))
    later = [LoadedManifest("story", write.object, write.verb is Verb.REMOVE) for write in writes]
    explained = explain(baseline + later, "east")
    events = explained.events[len(explain(baseline, "east").events) :]
    assert explained.unreadable == []
    assert published(events) == recorded(story.record)
    uids = [event.body.object.uid for event in of_the_story(events)]
    assert uids == [each.uid for each in of_the_story(story.record)]
    assert len({event.id for event in events}) == len(events)


def follow(hub, story, until, apply, kubeconfig, kafka):
    """Plays the story past a running exporter, whose events must come to equal the record."""
    for write in story.baseline():
        apply(write)
    settings = KafkaSettings(kafka.bootstrap)
    exporter = Exporter(ExportSettings(hub=hub, kafka=settings, kubeconfig=kubeconfig))
    events = []

    def read(stop):
        for event in subscribe(kafka.bootstrap, hubs=hub, stop=stop):
            events.append(event)

    def catch_up():
        """The marker's end shows that the exporter has read every ManagedCluster before it."""
        marker = {"name": "marker", "uid": str(uuid.uuid4())}
        header = {"apiVersion": MANAGED_CLUSTER.api_version, "kind": MANAGED_CLUSTER.name}
        seen = len(events)
        for verb in (Verb.CREATE, Verb.REMOVE):
            apply(Write(verb, MANAGED_CLUSTER, header | {"metadata": marker, "spec": {}}))
        eventually(lambda: any(each.cluster == "marker" for each in events[seen:]), 60, 0.005)

    def has_published(record):
        return len(of_the_story(events)) >= len(of_the_story(record))

    with in_thread(exporter.run):
        eventually(lambda: not exporter.problems(), timeout=60)
        with in_thread(read):
            # Whether an outage is news depends on the cluster's power. A real hub leaves minutes
            # between the two, but here days pass in seconds, and two watches keep no common order.
            for write in story.advance(until):
                words = {each.word for each in write.transitions}
                power = write.object.get("status", {}).get("powerState")
                if power == "Stopping" or "Resumed" in words:
                    catch_up()
                apply(write)
                if words & {"Hibernating", "Resumed"}:
                    eventually(lambda: has_published(story.record), 60, 0.005)
            eventually(lambda: has_published(story.record), timeout=60)
    everything = subscribe(kafka.bootstrap, hubs=hub, once=True)
    assert published(everything) == recorded(story.record)


def test_the_exporter_on_the_simulator_publishes_the_record(hub, kafka, tmp_path):
    story = Story("east", seed=4, start=START, clusters=30, policies=3, kinds=RECORDED)
    with ApiServer(kinds=RECORDED) as server:
        kubeconfig = server.write_kubeconfig(tmp_path / "kubeconfig")
        follow(hub, story, START + timedelta(days=4), server.apply, kubeconfig, kafka)
    assert {each.word for each in story.record} >= set(ClusterReason)


def test_the_exporter_on_a_real_api_server_publishes_the_record(hub, kafka, hub_api):
    story = Story("east", seed=5, start=START, clusters=10, policies=1)
    writer = HubWriter(hub_api.kubeconfig_path)

    def apply_twice(write):
        """As a caller does who never heard the first answer."""
        writer.apply(write)
        if write.verb is not Verb.STATUS:
            writer.apply(write)

    follow(hub, story, START + timedelta(days=3), apply_twice, hub_api.kubeconfig_path, kafka)
    assert {each.word for each in story.record} >= {"Hibernating", "Deprovisioned", "Removed"}
