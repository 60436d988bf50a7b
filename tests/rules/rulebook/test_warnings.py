"""What `rules check` says of a rulebook that loads, and what it keeps quiet about."""

import pytest
import yaml

from fleetwire_consumers.rules.rulebook.lint import warnings
from tests.rules.rulebook.test_arguments import FIELD, from_the_field
from tests.rules.support import loaded, rule
from tests.support import fleetwire

HUBS = {"kafka": {"topic_pattern": r"^gh-status\..+"}}
FOREIGN = {"kafka": {"topic": "switches"}}
WEBHOOK = {"ansible.eda.webhook": {"port": 5000}}
ALERTMANAGER = {"ansible.eda.alertmanager": None}
GENERIC = {"generic": {"payload": {"n": 3, "name": "7"}}}


def said(sources, condition, text="hello", **variables):
    one = rule(condition, {"debug": {"msg": text}})
    return list(warnings(loaded(one, sources=sources, variables=variables)))


@pytest.mark.parametrize("name", ["default-warning", "foreign-topic-warning", "on-alerts"])
def test_a_sound_rulebook_from_the_field_has_no_warning(name):
    assert list(warnings(from_the_field(name, m="https://slack.example"))) == []


def test_rules_from_the_field_that_never_fire():
    label, kind, verdict = warnings(from_the_field("never-fires"))
    assert "!= fails where the label maintenance is absent" in label
    assert "labels are in clusterLabels" in kind
    assert "a value of body.transition" in verdict


def test_a_quoted_number_from_the_field_fails_a_strict_check():
    files = FIELD / "quoted-number.yml", "-e", FIELD / "quoted-number.vars.yml"
    result = fleetwire("rules", "check", *files, "--strict", expect=1)
    assert "a number that is compared with text" in result.stdout


@pytest.mark.parametrize(
    ("sources", "condition", "message"),
    [
        ([HUBS], 'event.body.clusterLabels.env not in ["dev"]', "label env is absent"),
        ([HUBS], 'not (event.body.labels.env == "dev")', "label env is absent"),
        ([HUBS], "event.body.labels.frozen == true", "text is compared with true or false"),
        ([HUBS], 'event.body.provision.attempt == "2"', "a number that is compared with text"),
        ([HUBS], 'event.body.labels.a == "b" and event.body.policyName == "p"', "clusterLabels"),
        ([HUBS], 'event.body.reason == "Imported" and event.body.compliance', "no event has both"),
        ([GENERIC], 'event.n == "3"', "a number that is compared with text"),
        ([GENERIC], "event.name == 7", "text is compared with a number"),
        ([FOREIGN], 'event.body.load > "{{ 1 + 1 }}"', "a number that is compared with text"),
        ([FOREIGN], 'event.body.disks is select(">", "90")', "a number that is compared with text"),
        ([FOREIGN], 'event.state == "DOWN"', "have only body and meta, not 'state'"),
        ([FOREIGN], 'event.body.reason == "Importd"', "Did you mean 'Imported'?"),
        ([FOREIGN], 'event.body.reasn == "Imported"', "Did you mean 'reason'?"),
        ([WEBHOOK], 'event.body.reason == "imported"', "Did you mean 'Imported'?"),
        ([WEBHOOK], 'event.meta.headers["X-Gitlab-Token"] == "a"', "X-Gitlab-Token is left out"),
        ([WEBHOOK], 'event.payload.reason == "imported"', "Did you mean 'Imported'?"),
        ([HUBS], 'event.payload.reason == "Imported"', "not 'payload'. Did you mean 'body'?"),
        ([HUBS], "event.body.clusterName == edge-1", "put text in quotes"),
        ([GENERIC], {"all": []}, "all has no entries, so the rule is left out"),
        ([GENERIC], {"all": ["events.a << event.n", "events.a << event.m"]}, "another entry"),
        ([GENERIC], {"all": ["events.start << event.n", "event.n == events.strat.n"]}, "'start'?"),
    ],
)
def test_a_test_that_cannot_hold_as_it_seems_to(sources, condition, message):
    (warning,) = said(sources, condition)
    assert message in warning


@pytest.mark.parametrize(
    ("sources", "condition"),
    [
        ([HUBS], 'event.body.labels.a is not defined or event.body.labels.a != "b"'),
        ([HUBS], 'event.body.labels.tier == "1" and event.body.version >= "4.16"'),
        ([HUBS], 'event.body.transition == "NonCompliant" or event.body.labels.a == "b"'),
        ([HUBS], 'events.body.reason == "Imported"'),
        ([HUBS, FOREIGN], 'event.body.reason == "Imported" or event.body.port == 1'),
        ([HUBS, WEBHOOK], 'event.body.reason == "Imported" or event.payload.ref == "main"'),
        ([FOREIGN], 'event.body.reason == "BackOff" and event.body.labels.app != "web"'),
        ([FOREIGN], 'event.body.names contains "a" and event.body.version > 3'),
        ([WEBHOOK], 'event.body.reason == "Imported" and event.meta.headers["X-Event-Key"] == "a"'),
        ([WEBHOOK], 'event.payload.status == "up" and event.meta.endpoint == "hook"'),
        ([ALERTMANAGER], 'event.alert.labels.job != "web" or event.payload.status == "firing"'),
        ([{**WEBHOOK, "filters": [{"event_splitter": {"splitter_key": "a"}}]}], "event.body.b"),
        ([GENERIC], 'event.name == "7" and event.body.anything'),
    ],
)
def test_a_sound_test_gets_no_warning(sources, condition):
    assert said(sources, condition) == []


@pytest.mark.parametrize(
    ("sources", "condition", "text", "message"),
    [
        ([WEBHOOK], "event.payload.up", "{{ event.paylod.name }}", "Did you mean 'payload'?"),
        ([HUBS], 'event.body.policyName == "p"', "{{ event.body.labels.a }}", "clusterLabels"),
        ([GENERIC], "event.n == 3", "{{ who | default(whom) }}", "whom is not set"),
        ([GENERIC], "event.n == 3", "{{ who.name | default('x') }}", "who is not set"),
        ([GENERIC], "event.n == 3", "{{ who | d('x') }} {{ a if a is defined }}", None),
    ],
)
def test_a_template(sources, condition, text, message):
    assert [message in each for each in said(sources, condition, text)] == [True] * bool(message)


def test_what_the_rules_post_is_among_a_rulesets_events():
    post = rule("event.payload.up", {"post_event": {"event": {"next": 1}}}, "post")
    rules = post, rule("event.next == 1", name="next"), rule("event.other.up")
    (warning,) = warnings(loaded(*rules, sources=[WEBHOOK]))
    assert "not 'other'" in warning


def test_what_ansible_rulebook_passes_over_is_named(tmp_path):
    source = {**GENERIC, "range": None, "filters": [{"json_filter": None, "exclude_keys": ["n"]}]}
    ruleset = {"name": "{{ as_it_is }}", "sources": [source], "rules": []}
    path = tmp_path / "rules.yml"
    path.write_text(yaml.safe_dump([ruleset], sort_keys=False) + "  hosts: a\n")
    second, unindented = fleetwire("rules", "check", path).stdout.splitlines()
    assert "range has no effect" in second
    assert "exclude_keys has no effect; indent it under json_filter" in unindented
