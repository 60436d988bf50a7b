"""The built-in event filters."""

import json

import pytest

from fleetwire_consumers.rules.rulebook.sources.filters import FILTERS


@pytest.mark.parametrize(
    ("name", "arguments", "event", "expected"),
    [
        (
            "json_filter",
            {"exclude_keys": ["*_url"], "include_keys": ["clone_url"]},
            {"a": {"clone_url": 1, "web_url": 2}},
            [{"a": {"clone_url": 1}}],
        ),
        ("dashes_to_underscores", {}, {"l": [{"a-b": 1, "a_b": 2}]}, [{"l": [{"a_b": 1}]}]),
        ("normalize_keys", {"overwrite": False}, {"a./b": 1, "a_b": 2}, [{"a_b": 2}]),
        (
            "insert_hosts_to_meta",
            {"host_path": "a/0", "path_separator": "/", "host_separator": ";"},
            {"a": ["x;y"]},
            [{"a": ["x;y"], "meta": {"hosts": ["x", "y"]}}],
        ),
        (
            "event_splitter",
            {"splitter_key": "a.b", "attributes_key_map": {"id": "id"}, "extras": {"e": 0}},
            {"id": 7, "a": {"b": [{"n": 1}, {"n": 2}]}},
            [{"n": 1, "id": 7, "e": 0}, {"n": 2, "id": 7, "e": 0}],
        ),
    ],
)
def test_a_filter_gives_new_events_and_leaves_its_input_alone(name, arguments, event, expected):
    before = json.dumps(event)
    assert FILTERS[name](**arguments).apply(event) == expected
    assert json.dumps(event) == before
