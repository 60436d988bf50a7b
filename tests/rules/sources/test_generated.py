"""Whole runs on the sources that need no Kafka."""

import json
import threading

import pytest
import yaml

from fleetwire_consumers.rules.runner import Runner
from fleetwire_consumers.rules.settings import RunnerSettings
from tests.rules.rulebook.test_arguments import FIELD
from tests.rules.support import rule, ruleset
from tests.support import fleetwire


def printed(tmp_path, *rulesets, variables=None):
    path, variables_path, lines = tmp_path / "rules.yml", tmp_path / "vars.json", []
    path.write_text(yaml.safe_dump(list(rulesets)))
    variables_path.write_text(json.dumps(variables or {}))
    settings = RunnerSettings(rulebook=path, database=f"{path}.db", vars_file=variables_path)
    Runner(settings, write=lambda text: lines.extend(text.split("\n"))).run(threading.Event())
    return lines


def generic(payload, **more):
    return [{"eda.builtin.generic": {"payload": payload, **more}}]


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


def test_an_event_may_choose_the_ruleset_that_an_action_posts_to(tmp_path):
    (routing,) = yaml.safe_load((FIELD / "templated-ruleset.yml").read_text())
    routing["sources"] = generic([{"n": 1, "target": to} for to in ("nowhere", "other", "Field")])
    other = ruleset(rule("event.n == 2", {"debug": {"msg": "other"}}), name="other", sources=[])
    assert printed(tmp_path, routing, other) == ["other", "routed"]


@pytest.mark.parametrize("root", ["fact", "event"])
def test_a_rule_that_sets_the_fact_that_it_misses_fires_once_at_the_start(tmp_path, root):
    first = [{"debug": {"msg": "first"}}, {"set_fact": {"fact": {"limit": 2}}}]
    over = {"all": ["facts.f << fact.limit is defined", "event.n > facts.f.limit"]}
    rules = [
        rule(f"{root}.limit is not defined", first, "begin"),
        rule(over, {"debug": {"msg": "{{ events.m_1.n }}"}}),
    ]
    book = ruleset(*rules, sources=generic([{"n": 1}, {"n": 3}]))
    assert printed(tmp_path, book) == ["first", "3"]
    assert printed(tmp_path, book) == ["3"]


def test_generic_displays_its_events(tmp_path):
    assert printed(tmp_path, ruleset(sources=generic({"n": 1}, display=True))) == ['{"n": 1}']


@pytest.mark.parametrize("folder", ["extensions/eda/rulebooks", "rulebooks"])
def test_a_rulebook_is_found_by_its_name_in_a_collection(tmp_path, folder):
    rulebooks = tmp_path / "ansible_collections/acme/ops" / folder
    rulebooks.mkdir(parents=True)
    (rulebooks / "greet.yml").write_text((FIELD / "source-extra-key.yml").read_text())
    where = {"env": {"ANSIBLE_COLLECTIONS_PATH": str(tmp_path)}, "cwd": tmp_path}

    result = fleetwire("rules", "run", "acme.ops.greet", **where)

    assert result.stdout == "one\n"
    assert "unknown key 'shutdown_delay'" in result.stderr
    missing = fleetwire("rules", "check", "acme.ops.wave", expect=1, **where)
    assert "no rulebook of an installed collection acme.ops" in missing.stderr
