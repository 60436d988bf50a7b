"""Every format, from the real exporter to every consumer."""

import json
import shlex

import pytest

from fleetwire import Failure
from fleetwire_schemas.avro_schema import schema_text, subject_of
from fleetwire_schemas.catalog import HUB_EVENTS
from fleetwire_schemas.formats import BodyFormat, Encoding
from tests.schemas.releases import Newer, event_of
from tests.servers.waiting import eventually
from tests.support import ROOT, Service, fleetwire, fleetwire_json, read_topic
from tests.toolkit.feed import code_blocks

RULEBOOK = ROOT / "consumers/examples/imported.yml"


def of_a_newer_release(registry, cluster):
    ids = {Newer: registry.add(subject_of(Newer), schema_text(Newer))}
    return Encoding(BodyFormat.AVRO, schema_ids=ids).encode(
        event_of(Newer, "eu", cluster, novelty=1)
    )


def history(db):
    return sorted(row["cluster"] for row in fleetwire_json("get", "events", "--db", db))


def test_a_topic_changes_format_in_mid_stream(clean_kafka, export, registry, hub, tmp_path):
    documented = code_blocks("formats.md", "sh")[0].replace(
        "https://registry.example.com", registry.url
    )
    clusters = ["a", "b", "c", "d"]
    export("a")
    for cluster, command in zip(clusters[1:], documented.splitlines(), strict=True):
        export(cluster, *shlex.split(command.partition("localhost:9092")[2]))
    records = read_topic(clean_kafka.bootstrap, f"gh-status.{hub}")
    starts = [b'{"le', b"Obj\1", b"\0\0\0\0", b'{"sp']
    assert list(dict.fromkeys(each.value()[:4] for each in records)) == starts
    assert set(registry.subjects) == set(map(subject_of, HUB_EVENTS.models))

    registry.outage = 503  # readers of the same release need none
    reading = ["--kafka", clean_kafka.bootstrap, "--once"]
    tail = fleetwire("tail", *reading, "--from-beginning", "--reason", "Imported", "-o", "json")
    bodies = [json.loads(line)["data"] for line in tail.stdout.splitlines()]
    assert [body["clusterName"] for body in bodies] == clusters
    assert all(body.keys() == bodies[0].keys() for body in bodies)
    fleetwire("serve", *reading, "--db", tmp_path / "hub.db")
    assert sorted(set(history(tmp_path / "hub.db"))) == clusters
    rules = fleetwire(
        "rules", "run", RULEBOOK, *reading, "--from-beginning", "--db", tmp_path / "r.db"
    )
    assert all(f"{cluster} joined {hub}" in rules.stdout for cluster in clusters)

    failed = export("e", "--format", "avro", "--schema-registry", registry.url, expect=1)
    assert f"cannot use the schema registry at {registry.url}: HTTP 503" in failed.stderr


def test_a_subscriber_waits_for_the_registry(feed, registry):
    feed.add_hub("eu", ["a", of_a_newer_release(registry, "b"), "c"])
    registry.outage, kept = 503, []
    options = {"schema_registry": registry.url, "on_set_aside": kept.append, "group": feed.group}
    with pytest.raises(Failure, match="schema registry"):
        feed.read(**options)
    with feed.reading(**options) as seen:
        eventually(lambda: registry.requests >= 3)
        assert seen == []
        registry.outage = None
        eventually(lambda: seen == ["b", "c"])
    assert kept == []


@pytest.mark.parametrize("consumer", ["serve", "rules"])
def test_a_service_waits_for_the_registry_and_replays_what_came_without_one(
    feed, registry, tmp_path, consumer
):
    db, rulebook = tmp_path / "fleetwire.db", tmp_path / "imported.yml"
    rulebook.write_text(RULEBOOK.read_text().replace(r"gh-status\.", feed.prefix))
    own = ["serve", "--state-prefix", f"{feed.prefix}state.", "--listen", "127.0.0.1:0"]
    command = own if consumer == "serve" else ["rules", "run", rulebook, "--from-beginning"]
    command += ["--kafka", feed.kafka.bootstrap, "--events-prefix", feed.prefix, "--db", db]

    feed.add_hub("eu", [of_a_newer_release(registry, "a")])
    fleetwire(*command, "--once")
    [letter] = fleetwire_json("dead-letters", "list", "--db", db)
    assert "give --schema-registry URL" in letter["reason"]

    feed.write("eu", [of_a_newer_release(registry, "b")])
    registry.outage = 503
    with Service(*command, "--schema-registry", registry.url) as service:
        eventually(lambda: registry.requests >= 2, timeout=90)
        fleetwire("dead-letters", "replay", "--db", db)
        registry.outage = None
        if consumer == "serve":
            eventually(lambda: history(db) == ["a", "b"], timeout=90)
        else:
            eventually(lambda: all(f"{each} joined eu" in service.stdout for each in "ab"), 90)
        assert "set aside" not in service.stderr
