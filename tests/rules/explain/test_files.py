"""The forms in which people have an event."""

import base64
import json

import pytest
import yaml

from fleetwire_runtime.errors import Failure
from fleetwire_schemas.cloudevent import to_structured
from tests.support import cluster_event

TAILED = to_structured(cluster_event("east"))
BODY = TAILED["data"]
ROW = {"id": "1", "hub": "east", "type": TAILED["type"], "cluster": "edge-1", "body": BODY}
ENCODED = {key: value for key, value in TAILED.items() if key != "data"} | {
    "data_base64": base64.b64encode(json.dumps(BODY).encode()).decode()
}
RULES = """
- {name: body, condition: event.body.reason == "Imported", action: {none: }}
"""


@pytest.mark.parametrize(
    "text",
    [
        json.dumps({"body": BODY, "meta": {}}),
        json.dumps(BODY),
        yaml.safe_dump(BODY),
        json.dumps({"name": "a case", "rulebook": "elsewhere.yml", "events": [{"body": BODY}]}),
    ],
)
def test_an_event_a_bare_body_or_a_case(book, explain, text):
    assert [row["fired"] for row in explain(book(RULES), text)] == [True]


@pytest.mark.parametrize("data", [TAILED, ENCODED, [ROW], {"items": [ROW], "nextCursor": None}])
def test_a_cloud_event_or_a_row_has_its_headers(book, explain, data):
    header = 'event.meta.headers.ce_source == "east" and event.meta.headers.ce_subject == "edge-1"'
    path = book(RULES.replace("condition: ", f"condition: {header} and "))

    assert [row["fired"] for row in explain(path, data)] == [True]


@pytest.mark.parametrize("between", ["\n", "\n---\n"])
def test_lines_are_played_in_order_and_a_redelivery_fires_nothing(book, explain, between):
    text = between.join(map(json.dumps, [TAILED, TAILED | {"id": "another"}, TAILED]))

    rows = explain(book(RULES), text)

    assert [(row["event"], row["outcome"]) for row in rows] == [
        (0, "fired"),
        (1, "fired"),
        (2, "redelivered"),
    ]


def test_an_event_for_another_source_is_not_wrapped(book, explain):
    head = "- name: r\n  hosts: all\n  sources: [{eda.builtin.range: {limit: 1}}]\n  rules:\n"
    path = book("- {name: r, condition: event.i == 0, action: {none: }}", head)

    assert explain(path, {"i": 0})[0]["fired"]


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("# nothing\n", "events holds no event"),
        ("- {reason: a}\n- words\n", "events:2:3: event 1: expected a map"),
        ('{"reason": "a"}\n{"reason": }', "events:2:12: not valid JSON"),
        (json.dumps(TAILED | {"id": ""}), "event 0: not a CloudEvent: it has no id"),
        ("events: [{}]\ndelays: [1, 2]\n", "1 events need 1 delays"),
        ("- {name: a, hosts: all, rules: []}", "this is a rulebook"),
    ],
)
def test_a_bad_file_is_refused_with_the_cause_and_the_place(book, explain, text, said):
    with pytest.raises(Failure, match=said):
        explain(book(RULES), text)
