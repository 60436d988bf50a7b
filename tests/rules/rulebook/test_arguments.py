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
