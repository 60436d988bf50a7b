"""The bytes that receivers get, above all where the SDK by itself would send others."""

from datetime import UTC, date, datetime

import pytest
from cloudevents.core.bindings import kafka

from fleetwire_consumers.rules.actions.cloud_events import FORMAT, cloud_event
from tests.rules.actions.support import firing, run

REQUIRED = {"specversion": "1.0", "id": "7", "source": "x", "type": "y"}


def foreign(body, **attributes):
    headers = {f"ce_{name}": text for name, text in (REQUIRED | attributes).items()}
    return firing({"body": body, "meta": {"headers": headers}}, rule="r")


def sent(receiver, fired, **arguments):
    run("webhook", {"url": receiver.url, **arguments}, fired)
    request = receiver.requests[-1]
    attributes = {name[3:]: text for name, text in request.headers.items() if name[:3] == "ce-"}
    return attributes, dict(request.headers.items())["Content-Type"], request.body


@pytest.mark.parametrize(
    "optional",
    [
        {},
        {"time": "2026-01-02T03:04:05.123456789+00:00"},
        {"time": "yesterday"},
        {"subject": "", "dataschema": "", "data": "1"},
    ],
)
def test_another_senders_attributes_travel_as_they_came(receiver, optional):
    attributes, _, _ = sent(receiver, foreign({}, **optional))
    assert attributes == REQUIRED | optional | {"ruleset": "fleet", "rule": "r"}


def test_awkward_text_is_percent_encoded_for_http_only(receiver):
    fired = foreign({}, subject='ü "5%"\r\nX: a/b')
    assert sent(receiver, fired)[0]["subject"] == "%C3%BC%20%225%25%22%0D%0AX:%20a/b"
    headers = kafka.to_binary(cloud_event(fired), FORMAT).headers
    assert headers["ce_subject"] == 'ü "5%"\r\nX: a/b'.encode()


@pytest.mark.parametrize(
    ("data", "content_type", "body"),
    [
        (
            {"a": "ü", "on": date(2026, 1, 2)},
            "application/json",
            rb'{"a":"\u00fc","on":"2026-01-02"}',
        ),
        (["a", True], "application/json", b'["a",true]'),
        (None, "application/json", b"null"),
        ("ü\ud800", "text/plain; charset=utf-8", "ü?".encode()),
    ],
)
def test_data_is_compact_json_or_plain_text(receiver, data, content_type, body):
    assert sent(receiver, foreign(None), body=data)[1:] == (content_type, body)


def test_a_structured_event_about_the_firing(receiver):
    fired = firing({"i": 1}, idempotency_key="k", fired_at=datetime(2026, 1, 2, tzinfo=UTC))
    assert sent(receiver, fired, mode="structured", body="hi") == (
        {},
        "application/cloudevents+json",
        b'{"specversion":"1.0","id":"k","source":"/fleetwire/rules/fleet",'
        b'"type":"io.fleetwire.rule.fired","time":"2026-01-02T00:00:00Z","ruleset":"fleet",'
        b'"rule":"on import","datacontenttype":"application/json","data":"hi"}',
    )
