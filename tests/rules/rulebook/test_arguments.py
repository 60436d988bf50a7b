"""Null and unknown arguments of sources, filters and actions."""

from pathlib import Path

import pytest

from fleetwire_consumers.rules.rulebook.document import Document
from fleetwire_consumers.rules.rulebook.lint import warnings
from fleetwire_consumers.rules.rulebook.loader import load_rulebook
from fleetwire_runtime.errors import Failure
from fleetwire_runtime.kafka import KafkaSettings
from tests.rules.support import loaded, rule

FIELD = Path(__file__).with_name("field")


def from_the_field(name, **variables):
    return load_rulebook(Document.read(FIELD / f"{name}.yml"), variables)


def with_source(source):
    return loaded(rule("event.body.n == 1"), sources=[source])


def source_of(rulebook):
    return next(iter(rulebook.rulesets.values())).sources[0]


def test_a_null_option_of_kafka_is_not_given():
    subscription = source_of(from_the_field("kafka-null-option")).subscription(KafkaSettings())
    assert (subscription.named_topics, subscription.kafka.properties) == (("field.a",), {})


def test_a_null_argument_of_any_source_or_filter_is_not_given():
    kafka = {"topic": "a", "topics": None, "offset": None, "encoding": None, "verify_mode": None}
    subscription = source_of(with_source({"kafka": kafka})).subscription(KafkaSettings("k:1"))
    assert (subscription.from_beginning, subscription.encoding) == (False, "utf-8")

    generic = {"payload": {"a-b": 1}, "loop_count": None, "event_delay": "{{ none }}"}
    filters = [{"dashes_to_underscores": {"overwrite": None}}]
    source = source_of(with_source({"generic": generic, "filters": filters}))
    (event,) = [each for each in source.script() if each]
    assert source.events(event, 0, "")[0]["a_b"] == 1

    with pytest.raises(Failure, match="limit is missing"):
        source_of(with_source({"range": {"limit": None}})).script()


def test_an_unknown_key_of_a_source_gets_a_warning():
    rulebook = from_the_field("source-extra-key")
    (warning,) = warnings(rulebook)
    assert "5:9: unknown key 'shutdown_delay' has no effect" in warning
    assert [each for each in source_of(rulebook).script() if each] == [{"n": 1}]


@pytest.mark.parametrize(
    "source",
    [
        {"kafka": {"topic": "a", "ofset": "earliest"}},
        {"kafka": {"topic": "a", "client_id": "{{ never_set }}"}},
        {"kafka": {"topic": "a", "ssl_context": None}},
        {"range": {"limit": 1, "password": "it has no login"}},
    ],
)
def test_the_value_of_an_unknown_key_is_never_read(source):
    (warning,) = [each for each in warnings(with_source(source)) if "no field" not in each]
    assert "has no effect" in warning


@pytest.mark.parametrize(
    "key", ["ca_file", "CAFile", "keyfle", "ssl_cafile", "sasl_username", "security.protocol"]
)
def test_a_key_that_looks_like_a_security_option_is_refused(key):
    with pytest.raises(Failure, match="looks like a security option"):
        with_source({"kafka": {"topic": "a", key: "x"}})


def test_a_token_that_is_not_indented_enough_is_refused():
    with pytest.raises(Failure, match="expected one source"):
        with_source({"webhook": {"port": 5000}, "token": "s3cret"})


@pytest.mark.parametrize(
    ("host", "address"),
    [("a", "a:9093"), ("::1", "[::1]:9093"), ("a:9092,b:9092,c", "a:9092,b:9092,c:9093")],
)
def test_the_host_of_kafka_may_be_a_list(host, address):
    source = source_of(with_source({"kafka": {"topic": "t", "host": host, "port": 9093}}))
    assert source.subscription(KafkaSettings()).kafka.bootstrap == address


def test_a_null_argument_of_an_action_is_not_given():
    keys = {"name": "a.yml", "extra_vars": "{{ event.none }}", "verbosity": None, "retries": None}
    rulebook = loaded(rule("event.n", [{"run_playbook": keys}, {"debug": {"msg": None}}]))
    playbook, debug = (rulebook.shown(step, {"m": {"none": None}}) for step in rulebook.steps)
    assert (playbook, debug) == ({"name": "a.yml"}, {"msg": None})


@pytest.mark.parametrize("keys", [{"approval": None}, {"blast_radius": None}, {"pretyy": None}])
def test_an_empty_key_of_the_gate_and_an_unknown_one_are_still_refused(keys):
    with pytest.raises(Failure, match=next(iter(keys))):
        loaded(rule("event.n", {"print_event": keys}))


@pytest.mark.parametrize(
    ("filter", "expected"),
    [
        ({"normalize_keys": None}, {"a_b": 2}),
        ({"dashes_to_underscores": None}, {"a_b": 1}),
        ({"json_filter": {"exclude_keys": "*-*"}}, {"a_b": 2}),
    ],
)
def test_which_of_two_keys_a_filter_keeps(filter, expected):
    source = source_of(with_source({"range": {"limit": 1}, "filters": [filter]}))
    (event,) = source.events({"a-b": 1, "a_b": 2}, 0, "")
    assert event == expected | {"meta": event["meta"]}


def test_an_event_keeps_what_it_or_a_filter_says_of_its_source():
    named = [{"insert_meta_info": {"source_name": "lab", "source_type": "probe"}}]
    for filters, given, expected in [
        (named, {}, {"name": "lab", "type": "probe"}),
        ([], {"meta": {"source": {"name": "own"}}}, {"name": "own", "type": "range"}),
    ]:
        source = source_of(with_source({"range": {"limit": 1}, "filters": filters}))
        assert source.events(given, 0, "")[0]["meta"]["source"] == expected
