"""Which records a runner reads from Kafka, and what the rules see of them."""

import json
import random
import uuid

import pytest
import yaml
from confluent_kafka import Producer

from fleetwire.testing import alert_event, fleet_event
from fleetwire_consumers.rules.runner import Runner
from fleetwire_consumers.rules.settings import RunnerSettings
from fleetwire_consumers.rules.sources.kafka import _FETCH_BYTES
from fleetwire_runtime.kafka import KafkaSettings
from fleetwire_schemas.cloudevent import Message, encode_event, to_structured
from tests.rules.support import IMPORTED, SAY_CLUSTER, ago, rule, ruleset
from tests.servers.topics import create_topic
from tests.servers.waiting import eventually
from tests.support import cluster_event, fleetwire, fleetwire_json, in_thread, produce

PRINT = {"print_event": None}


def test_a_rule_fires_once_through_the_command(each_bench):
    bench = each_bench
    bench.write(rule(IMPORTED, SAY_CLUSTER))
    bench.send(cluster_event(bench.hub), cluster_event(bench.hub, "edge-2", "Detached"))

    assert bench.run_command("--from-beginning").stdout == "edge-1\n"
    assert bench.once() == []


def test_a_null_option_is_not_given(bench):
    bench.write(
        rule(IMPORTED, SAY_CLUSTER),
        source={
            "topic": bench.topic,
            "offset": None,
            "check_hostname": "{{ unset | default(None, true) }}",
        },
    )
    bench.send(cluster_event(bench.hub))
    assert bench.once() == ["edge-1"]


def test_a_record_that_is_larger_than_a_fetch_is_read(bench):
    bench.write(rule(IMPORTED, SAY_CLUSTER))
    noise = random.Random(1).randbytes(2 * _FETCH_BYTES).hex()  # too large even when compressed
    bench.send(cluster_event(bench.hub, "large", message=noise), cluster_event(bench.hub, "next"))
    assert sorted(bench.once()) == ["large", "next"]


def test_a_new_runner_starts_at_the_end_and_a_later_hub_at_its_start(bench):
    bench.write(rule(IMPORTED, SAY_CLUSTER))
    bench.send(cluster_event(bench.hub, "last-week"))
    assert bench.once(from_beginning=False) == []

    def add_hub(name):
        create_topic(bench.kafka, f"{bench.topic}-{name}")
        bench.send(cluster_event(f"{bench.hub}-{name}", name), topic=f"{bench.topic}-{name}")

    bench.send(cluster_event(bench.hub, "today"))
    add_hub("between-runs")
    with bench.running(from_beginning=False) as lines:
        add_hub("while-running")
        eventually(lambda: len(lines) == 3)
    assert sorted(lines) == ["between-runs", "today", "while-running"]


def test_a_topic_that_an_edit_adds_starts_at_its_end_unless_it_says_earliest(bench):
    bench.write(rule(IMPORTED, SAY_CLUSTER), source={"topic": "nothing-yet"})
    bench.send(cluster_event(bench.hub, "old"))
    assert bench.once(from_beginning=False) == []

    bench.write(rule(IMPORTED, SAY_CLUSTER), source={"topics": [bench.topic]})
    assert bench.once(from_beginning=False) == []

    bench.write(rule(IMPORTED, SAY_CLUSTER), source={"topic": bench.topic, "offset": "earliest"})
    assert bench.once(from_beginning=False, name="another") == ["old"]


def test_a_hub_cannot_send_a_fleet_event_or_an_alert(bench):
    bench.write(rule(True, SAY_CLUSTER))
    forged = fleet_event("ClusterRetired", hub=bench.hub), alert_event("HubStale", hub=bench.hub)
    bench.send(*forged, cluster_event(bench.hub, "its-own"))
    assert bench.once() == ["its-own"]
    letters = fleetwire_json("dead-letters", "list", "--db", bench.database)
    assert ["only the global hub" in letter["reason"] for letter in letters] == [True, True]


def test_a_redelivered_id_fires_nothing(each_bench):
    bench = each_bench
    bench.write(rule(IMPORTED, SAY_CLUSTER))
    event = cluster_event(bench.hub)
    bench.send(event, event)
    assert bench.once() == ["edge-1"]

    bench.send(event, cluster_event(bench.hub, "edge-2"))
    assert bench.once() == ["edge-2"]


def test_an_event_has_the_shape_that_ansible_gives_it(bench):
    topic = f"plain-{bench.hub}"
    create_topic(bench.kafka, topic)
    bench.write(rule(True, PRINT), source={"topic": topic})
    headers = [("kept", b"yes"), ("null", None), ("binary", b"\xff")]
    values = [b'{"a": 1}', b"not JSON", b"[1, 2]", b"{}", None]
    bench.send(*(Message(None, value, headers) for value in values), topic=topic)

    events = [json.loads(line) for line in bench.once()]

    assert [event["body"] for event in events] == [{"a": 1}, "not JSON", [1, 2]]
    meta = events[0]["meta"]
    assert meta["headers"] == {"kept": "yes", "binary": "\ufffd"}
    assert meta["source_offset"] == f"{topic}:0:0"
    assert meta["uuid"] == str(uuid.uuid5(uuid.NAMESPACE_OID, f"{topic}:0:0"))
    assert meta["source"] == {"name": "ansible.eda.kafka", "type": "ansible.eda.kafka"}
    assert meta["produced_at"].endswith("Z")


def test_c4_every_cloudevents_mode_meets_the_same_rule(bench):
    bench.write(rule(f'{IMPORTED} and event.meta.headers.ce_source == "{bench.hub}"', SAY_CLUSTER))
    dashed = encode_event(cluster_event(bench.hub, "dashed"))
    headers = [(name.replace("ce_", "ce-"), value) for name, value in dashed.headers]
    structured = json.dumps(to_structured(cluster_event(bench.hub, "structured"))).encode()
    bench.send(
        cluster_event(bench.hub, "binary"),
        Message(None, dashed.value, headers),
        Message(None, structured, []),
    )

    assert bench.once() == ["binary", "dashed", "structured"]


def test_c7_broken_and_forged_records_become_dead_letters(bench):
    bench.write(rule(IMPORTED, SAY_CLUSTER))
    good = encode_event(cluster_event(bench.hub))
    forged = json.dumps(to_structured(cluster_event("another-hub"))).encode()
    deep = b'{"reason": "Imported", "x": ' + b"[" * 500 + b"]" * 500 + b"}"
    bench.send(
        cluster_event(bench.hub, "before"),
        *(Message(None, value, good.headers) for value in (b"{broken", b"\xff", deep, b"1")),
        cluster_event("another-hub"),
        Message(None, forged, []),
        cluster_event(bench.hub, "after"),
    )

    assert bench.once() == ["before", "after"]
    letters = fleetwire_json("dead-letters", "list", "--db", bench.database)
    signs = ["not JSON", "not utf-8", "deeper", "not a JSON object", "another-hub", "another-hub"]
    for letter, sign in zip(letters, signs, strict=True):
        assert (letter["consumer"], sign in letter["reason"]) == ("rules:rules", True)


def test_a_body_that_fits_no_rule_is_still_unwrapped_and_checked(bench):
    bench.write(rule(IMPORTED, SAY_CLUSTER))
    structured = json.dumps(to_structured(cluster_event(bench.hub, "structured"))).encode()
    bench.send(Message(None, structured, []), cluster_event("another-hub", reason="Available"))

    assert bench.once() == ["structured"]
    [letter] = fleetwire_json("dead-letters", "list", "--db", bench.database)
    assert "another-hub" in letter["reason"]


def test_rules_see_the_body_as_the_filters_left_it(bench):
    source = {"ansible.eda.kafka": {"topic": bench.topic}}
    source["filters"] = [{"json_filter": {"exclude_keys": ["message"]}}]
    unsaid = rule("event.body.message is not defined", SAY_CLUSTER)
    bench.path.write_text(yaml.safe_dump([ruleset(unsaid, sources=[source])]))
    bench.send(cluster_event(bench.hub))

    assert bench.once() == ["edge-1"]


def test_rulesets_have_their_own_sources_and_filters(bench):
    host, port = bench.kafka.bootstrap.split(":")
    source = {"ansible.eda.kafka": {"host": host, "port": port, "topic": bench.topic}}
    hosts = [{"ansible.eda.insert_hosts_to_meta": {"host_path": "body.clusterName"}}]
    say = {"debug": {"msg": "{{ event.meta.hosts | default('none') }}"}}
    rulesets = [
        ruleset(rule(IMPORTED, say), name="filtered", sources=[source | {"filters": hosts}]),
        ruleset(rule(IMPORTED, say), name="plain", sources=[source]),
    ]
    bench.path.write_text(yaml.safe_dump(rulesets))
    bench.send(cluster_event(bench.hub))

    assert bench.once(kafka=KafkaSettings()) == ["edge-1", "none"]


def test_the_flag_stands_in_for_an_address_whose_variables_are_not_set(bench):
    source = {
        "host": "{{ host }}",
        "port": "{{ port }}",
        "topic_pattern": rf"^gh-status\.{bench.hub}",
    }
    bench.write(rule(IMPORTED, SAY_CLUSTER), source=source)
    bench.send(cluster_event(bench.hub))

    assert bench.once() == ["edge-1"]
    assert "'host' is undefined" in fleetwire("rules", "run", bench.path, expect=1).stderr


def test_a_source_logs_in_with_its_own_tls_and_sasl_options(secure_kafka, bench):
    create_topic(secure_kafka, bench.topic)
    produce(secure_kafka.bootstrap, bench.topic, [cluster_event(bench.hub)])
    login = secure_kafka.add_scram_user(bench.hub, "s3cret-word")
    secure_kafka.grant(bench.hub, "topic", bench.topic, "READ")
    host, port = secure_kafka.sasl_bootstrap.split(":")
    source = {
        "host": host,
        "port": int(port),
        "topic": bench.topic,
        "cafile": login["ssl.ca.location"],
        "security_protocol": "SASL_SSL",
        "sasl_mechanism": login["sasl.mechanism"],
        "sasl_plain_username": bench.hub,
        "sasl_plain_password": "{{ KAFKA_PASSWORD }}",
    }
    bench.write(rule(IMPORTED, SAY_CLUSTER), source=source)

    flags = ("-E", "KAFKA_PASSWORD", "--db", bench.database, "--once", "--from-beginning")
    result = fleetwire(
        "rules", "run", "-r", bench.path, *flags, env={"KAFKA_PASSWORD": "s3cret-word"}
    )

    assert result.stdout == "edge-1\n"


@pytest.mark.parametrize("from_beginning", [False, True])
def test_it_runs_in_a_thread_on_the_mock_broker(tmp_path, from_beginning):
    owner = Producer({"test.mock.num.brokers": 1, "log_level": 0})
    (broker,) = owner.list_topics(timeout=30).brokers.values()
    address, path = f"{broker.host}:{broker.port}", tmp_path / "rules.yml"
    sources = [{"ansible.eda.kafka": {"topic_pattern": "gh-status.*"}}]
    path.write_text(yaml.safe_dump([ruleset(rule(IMPORTED), sources=sources)]))
    produce(address, "gh-status.east", [cluster_event("east", "old")])
    fired = []
    settings = RunnerSettings(
        rulebook=path, kafka=KafkaSettings(address), dry_run=True, from_beginning=from_beginning
    )
    runner = Runner(settings, fired.append)

    with in_thread(runner.run):
        eventually(lambda: not runner.problems())
        produce(address, "gh-status.east", [cluster_event("east", "new")])
        expected = {"old", "new"} if from_beginning else {"new"}
        eventually(lambda: {match.cluster for match in fired} == expected)


def test_a_dry_run_sends_nothing_and_leaves_the_real_state_alone(bench, target):
    bench.write(rule(IMPORTED, target.action(body={"code": "{{ code }}"})))
    bench.send(cluster_event(bench.hub))
    variables = bench.path.with_name("vars.yml")
    variables.write_text("code: s3cret-word")

    output = bench.run_command("--dry-run", "--from-beginning", "-e", variables).stdout

    (action,) = json.loads(output)["actions"]
    assert action["arguments"]["body"] == {"code": "{{ code }}"}
    assert target.requests == []
    bench.once(vars_file=variables)
    assert target.bodies("code") == ["s3cret-word"]


def test_replay_shows_what_would_have_fired_since_then(bench, target):
    bench.write(rule(IMPORTED, target.action()))
    producer = Producer({"bootstrap.servers": bench.kafka.bootstrap})
    for cluster, hours in [("too-old", 50), ("recent", 5)]:
        message = encode_event(cluster_event(bench.hub, cluster))
        stamp = int(ago(hours=hours).timestamp() * 1000)
        producer.produce(bench.topic, message.value, headers=message.headers, timestamp=stamp)
    producer.flush(30)

    rows = fleetwire_json(
        "rules", "replay", bench.path, "--since", "1d", "--kafka", bench.kafka.bootstrap
    )

    assert [(row["rule"], row["cluster"]) for row in rows] == [("hit", "recent")]
    assert target.requests == []


def test_a_shutdown_leaves_later_events_for_the_next_run(bench):
    bench.write(rule(IMPORTED, [SAY_CLUSTER, {"shutdown": {"message": "enough"}}]))
    bench.send(cluster_event(bench.hub, "first"), cluster_event(bench.hub, "second"))

    assert [bench.once(), bench.once()] == [["first"], ["second"]]
