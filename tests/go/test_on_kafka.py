"""The samples through a real broker, to each of the readers."""

import json
import threading
from contextlib import closing

import pytest
from confluent_kafka.admin import NewTopic

from fleetwire_consumers.globalhub.service import GlobalHub
from fleetwire_runtime.kafka import KafkaSettings
from fleetwire_schemas.topics import Topics
from tests.go.reader import Reader
from tests.go.wire import NUMBERED, SAMPLES, expected, load, pieces, sample, shown
from tests.servers.topics import create_topic
from tests.support import ROOT, fleetwire, fleetwire_json, produce, read_topic
from tests.toolkit.feed import Feed

HUBS = ("hub-east", "hub-west", "hub-old")
RULEBOOK = """
- name: go
  hosts: all
  sources:
    - ansible.eda.kafka: {topic_pattern: "%s"}
  rules:
    - name: any
      condition: event.body.reason in ["Importing", "Imported", "PolicyStatusSync"]
      action:
        debug: {msg: "saw {{ event.body.leafHubName }} {{ event.body.clusterName }}"}
"""


class Agents(Feed):
    def send(self, records):
        """Hub by hub, compressed as a Go agent does it."""
        for hub in HUBS:
            its = [message for topic, message in records if topic.endswith(hub)]
            self.write(hub, its, **{"compression.type": "snappy"})


@pytest.fixture
def agents(kafka, hub):
    made = Agents(kafka, f"{hub}.")
    admin = kafka.admin()
    for each in admin.create_topics([NewTopic(made.prefix + it, 1) for it in HUBS]).values():
        each.result()
    return made


def test_serve_restarts_among_the_samples_and_gets_them_twice(agents, database):
    topics = Topics(agents.prefix, f"state-{agents.prefix}")
    for portion in (NUMBERED[:17], NUMBERED[17:32], NUMBERED[32:], NUMBERED):
        agents.send(portion)
        settings = KafkaSettings(agents.kafka.bootstrap)
        GlobalHub(settings, database, topics=topics).run_once(threading.Event())
    reader = Reader(database)
    with closing(reader.database):
        assert shown(reader.rows) == expected()


def test_the_commands_read_a_shared_topic(kafka, hub, tmp_path):
    create_topic(kafka, hub)
    where = ["--kafka", kafka.bootstrap, "--events-prefix", f"{hub}.", "--once"]
    database = ["--db", tmp_path / "hub.db"]
    for portion in (NUMBERED[:16], NUMBERED[16:]):
        produce(kafka.bootstrap, hub, [message for _, message in portion])
        fleetwire("serve", *where, "--state-prefix", f"state-{hub}.", *database)
    assert shown(lambda what: fleetwire_json("get", what, *database)) == expected()

    lines = fleetwire("tail", *where, "--from-beginning", "--hub", "hub-old", "-o", "json").stdout
    replicated, root = (json.loads(line)["data"] for line in lines.splitlines())
    assert (replicated["clusterName"], replicated["policyName"]) == ("old-2", "require-limits")
    assert (root["reason"], root["policyName"]) == ("PolicyPropagation", "require-limits")


def test_a_rule_fires_once_for_each_event_across_a_restart(agents, tmp_path):
    rulebook = tmp_path / "rules.yml"
    rulebook.write_text(RULEBOOK % agents.prefix)
    run = ["rules", "run", rulebook, "--kafka", agents.kafka.bootstrap, "--db", tmp_path / "db"]
    first, second = pieces(sample(10), 2)
    agents.send([each for each in NUMBERED if each[1] != sample(10)])
    printed = ""
    for more in ([first], [second, sample(9)]):
        agents.write("hub-east", more)
        printed += fleetwire(*run, "--from-beginning", "--once").stdout
    clusters = [line.split()[-1] for line in printed.splitlines() if "saw" in line]
    assert sorted(clusters) == ["east-1", "east-2", "east-3", "east-4", "old-2", "west-1", "west-1"]


def test_a_rulebook_that_splits_a_batch_itself_fires_for_each_event(agents, tmp_path):
    written = (ROOT / "tests/rules/rulebook/field/go-batch.yml").read_text()
    rulebook = tmp_path / "rules.yml"
    written = written.replace("gh-status.hub2", f"{agents.prefix}hub-east")
    rulebook.write_text(
        written.replace('== "Imported"', "is defined").replace("clusterName", "reason")
    )
    agents.write("hub-east", [sample(10)])
    where = ["--kafka", agents.kafka.bootstrap, "--db", tmp_path / "db"]
    printed = fleetwire("rules", "run", rulebook, *where, "--from-beginning", "--once").stdout
    assert printed.split() == ["SuccessfulCreate", "Completed", "Importing"]


def test_subscribe_commits_past_no_half_batch_and_no_waiting_piece(agents):
    def run(count=None):
        with closing(agents.subscribe(group=agents.group, hubs="hub-east", once=True)) as events:
            taken = events if count is None else (next(events) for _ in range(count))
            return [event.reason for event in taken]

    first, second = pieces(sample(10), 2)
    agents.write("hub-east", [sample(1), first, sample(11)])
    assert run() == ["CguStarted"]
    assert agents.committed() == [1]
    agents.write("hub-east", [second])
    assert run(3) == ["CguStarted", "SuccessfulCreate", "Completed"]
    assert agents.committed() == [1]
    assert run() == ["CguStarted", "SuccessfulCreate", "Completed", "Importing"]
    assert agents.committed() == [4]


def test_a_resync_is_asked_for_as_the_go_manager_does_it(kafka, hub, tmp_path):
    where = ["--kafka", kafka.bootstrap, "--spec-topic", hub]
    assert f"{hub} must exist" in fleetwire("hubs", "resync", *where, expect=1).stderr
    create_topic(kafka, hub)
    prefixes = ["--events-prefix", f"events-{hub}.", "--state-prefix", f"state-{hub}."]
    fleetwire("serve", "--resync", *where, *prefixes, "--once", "--db", tmp_path / "hub.db")
    fleetwire("hubs", "resync", "east", *where)
    to_all, to_east = read_topic(kafka.bootstrap, hub)
    _, model = load(SAMPLES / "spec-resync.json")
    assert json.loads(to_all.value()) == json.loads(model.value)
    assert {name for name, _ in set(to_all.headers()) ^ set(model.headers)} == {"ce_id", "ce_time"}
    assert {("ce_subject", b"east"), ("ce_clustername", b"east")} <= set(to_east.headers())
