"""Event text is data, and no template or pattern can stall the runner."""

import json
import threading

import pytest
import yaml

from fleetwire_consumers.rules.conditions.patterns import Pattern
from fleetwire_consumers.rules.rulebook.sources.filters import FILTERS
from fleetwire_consumers.rules.runner import Runner
from fleetwire_consumers.rules.settings import RunnerSettings
from fleetwire_consumers.rules.templating.templates import TemplateError, render
from tests.rules.support import rule, ruleset


def printed(tmp_path, *rulesets, variables=None):
    path, variables_path, lines = tmp_path / "rules.yml", tmp_path / "vars.json", []
    path.write_text(yaml.safe_dump(list(rulesets)))
    variables_path.write_text(json.dumps(variables or {}))
    settings = RunnerSettings(rulebook=path, database=f"{path}.db", vars_file=variables_path)
    Runner(settings, write=lambda text: lines.extend(text.split("\n"))).run(threading.Event())
    return lines


def generic(payload, **more):
    return [{"eda.builtin.generic": {"payload": payload, **more}}]


@pytest.mark.parametrize("text", ["4.10", "True", "[1]", "None", "007", "{{ 6 * 7 }}", ""])
def test_text_stays_text(text):
    context = {"event": {"items": text}}
    assert render({"a": ["{{ event.items }}"]}, context) == {"a": [text]}
    assert render("{{ event.items }}{{ '' }}", context) == text


def test_one_expression_keeps_its_type():
    context = {"event": {"n": 3, "labels": {"a": None}}}
    assert render(["{{ event.n + 1 }}", "{{ event.labels }}"], context) == [4, {"a": None}]
    assert (
        render("{{ event.x.y | default('/a/b') | basename | regex_replace('b', 'c') }}", context)
        == "c"
    )


@pytest.mark.parametrize(
    "template",
    [
        "{{ event.__class__ }}",
        "{{ lipsum.__globals__ }}",
        "{{ event.clear() }}",
        "{{ event.missing }}",
        "{{ [event.missing] }}",
        "{{ 9 ** (9 ** 9) }}",
        "{{ 'a' * 10000000000 }}",
        "{{ 'a' | center(10000000000) }}",
        "{{ 'a'.ljust(10000000000) }}",
        "{{ '%10000000000s' % 'a' }}",
        "{{ '{:10000000000}'.format('a') }}",
        "{{ ('a' * 5000000).replace('a', 'a' * 5000) }}",
        "{% set n = namespace(s='a') %}{% for _ in range(99) %}"
        "{% set n.s = n.s ~ n.s %}{% endfor %}{{ 1 }}",
        "{% for _ in range(99999) %}{% for _ in range(99999) %}{% endfor %}{% endfor %}{{ 1 }}",
        "{% macro m() %}{{ m() }}{% endmacro %}{{ m() }}",
        "{{ ('a' * 60 ~ '!') | regex_replace('(a|aa)+$', '') }}",
    ],
)
def test_a_template_that_reaches_out_or_runs_away_fails_alone(template):
    with pytest.raises(TemplateError):
        render(template, {"event": {"a": 1}})


def test_a_pattern_that_backtracks_gives_up_and_still_works():
    pattern = Pattern("(a|aa)+$", anchored=True)
    assert [pattern.found_in("a" * 60 + "!") for _ in range(3)] == [None] * 3
    assert pattern.found_in("aaa")


def test_printed_text_cannot_steer_a_terminal_and_is_never_rendered_again(tmp_path):
    payload = tmp_path / "payload.json"
    payload.write_text(json.dumps({"text": "\x1b[2J\x9b{{ 6 * 7 }}\nfake line"}))
    copy = {"post_event": {"event": {"copy": "{{ event.text }}"}}}
    show = [
        {"debug": {"msg": "{{ event.copy }} {{ api_token }}"}},
        {"debug": {"var": "event.copy"}},
    ]
    rules = [
        rule("event.text is defined", copy),
        rule(True, [*show, {"debug": None}, {"print_event": None}], "show"),
    ]
    sources = generic(None, payload_file="payload.json")

    lines = printed(tmp_path, ruleset(*rules, sources=sources), variables={"api_token": "s3cret"})

    assert len(lines) == 4
    assert all(line.isprintable() and "{{ 6 * 7 }}" in line for line in lines)
    assert "s3cret" not in "".join(lines)


def test_generated_sources_feed_rulesets_that_can_reach_each_other(tmp_path):
    hand_over = {"post_event": {"ruleset": "second", "event": {"from": "{{ event.i }}"}}}
    first = ruleset(rule("event.i > 0", hand_over), sources=[{"range": {"limit": 3}}])
    say = [
        {"debug": {"msg": "{{ event.from }}"}},
        {"print_event": {"var_root": "meta.source.type"}},
    ]
    sources = generic([{"from": "own"}], loop_count=2, shutdown_after=600)
    second = ruleset(rule("event.from is defined", say), name="second", sources=sources)

    lines = printed(tmp_path, first, second)

    assert lines == ["1", '"internal"', "2", '"internal"', *["own", '"eda.builtin.generic"'] * 2]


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
