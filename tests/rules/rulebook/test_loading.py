"""Mistakes in a rulebook: each gets one message with its place."""

import os
import random
import textwrap

import pytest

from fleetwire_consumers.rules.rulebook.document import Document
from fleetwire_consumers.rules.rulebook.lint import warnings
from fleetwire_consumers.rules.rulebook.loader import load_rulebook
from fleetwire_runtime.errors import Failure
from fleetwire_schemas.alerts import RESOLVED_REASON, AlertEvent, AlertName
from fleetwire_schemas.fleet import FleetEvent, FleetReason
from tests.rules.support import loaded, rule
from tests.rules.test_cases import CASES
from tests.support import ROOT, fleetwire

BOOK = """\
- name: fleet
  hosts: all
  sources:
    - ansible.eda.kafka:
        topic: gh-status.east
  rules:
    - name: greet
      condition: event.body.reason == "Imported"
      action:
        debug:
          msg: "{{ event.body.clusterName }}"
"""


def checked(tmp_path, old, new):
    assert old in BOOK
    path = tmp_path / "book.yml"
    path.write_text(BOOK.replace(old, new))
    return [
        each.removeprefix(f"{path}:") for each in warnings(load_rulebook(Document.read(path), {}))
    ]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (" == ", " = ", "8:36: rule 'greet': did not expect '= \"Imported\"': compare with =="),
        ('event.body.reason == "Imported"', ">\n        event.a == 1\n        AND x", "10:9: rule"),
        ('"Imported"', "vars.why", "8:39: rule 'greet': vars.why is not set"),
        ("condition", "conditon", "8:7: rule 'greet': unknown key 'conditon'. Did you mean"),
        ("debug", "debg", "10:9: rule 'greet': no action is called 'debg'. Did you mean 'debug'?"),
        ("debug", "webhook", "11:11: rule 'greet': unknown key 'msg'"),
        ("clusterName", "clusterName +", "11:16: rule 'greet': in a template: unexpected"),
        ("topic: gh-status.east", 'topic: "{{ a b }}"', "5:16: in a template: expected token"),
        ("clusterName", "clusterName | tojsn", "11:16: rule 'greet': no filter is called tojsn"),
        (
            "debug:\n          msg",
            "post_event:\n          ruleset: nope\n          event",
            "11:20: rule 'greet': no ruleset is called 'nope'",
        ),
        ("ansible.eda.kafka", "kafak", "4:7: the source kafak was not found"),
        ("topic: gh-status.east", "topic_pattern: (", "5:24: topic_pattern: not a valid pattern"),
        ("topic: gh-status.east", "host: kafka", "5:9: expected exactly one of topic, topics"),
        (
            "topic: gh-status.east",
            "topic: !vault abc",
            "5:16: not valid YAML: !vault takes the text",
        ),
        ("  hosts: all\n", "", "1:3: hosts is missing"),
        (BOOK, "name: fleet", "1:1: expected a list of rulesets"),
    ],
)
def test_r4_a_mistake_is_refused_with_its_rule_line_and_column(tmp_path, old, new, message):
    with pytest.raises(Failure) as refusal:
        checked(tmp_path, old, new)
    assert f"book.yml:{message}" in str(refusal.value)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("reason", "reasn", "no field body.reasn. Did you mean 'reason'?"),
        ("body.reason", "reason", "not 'reason'. Did you mean 'body.reason'?"),
        ("reason ==", "provision.failureReson ==", "Did you mean 'failureReason'?"),
        ("Imported", "imported", "the reason 'imported'. Did you mean 'Imported'?"),
        ("clusterName", "cluster_name", "no field body.cluster_name. Did you mean 'clusterName'?"),
        ("{{ event.body", "{{ events.m_0.body", "templates have event, not events"),
        ("event.body.clusterName", "token", "token is not set"),
        ('"Imported"', '"Imported" or true and true', "add brackets"),
    ],
)
def test_a_likely_mistake_gets_a_warning(tmp_path, old, new, message):
    (warning,) = checked(tmp_path, old, new)
    assert message in warning


@pytest.mark.parametrize(
    ("old", "new"),
    [
        *(("Imported", reason) for reason in (*AlertName, RESOLVED_REASON, *FleetReason)),
        *(("clusterName", field.alias) for field in AlertEvent.model_fields.values()),
        *(("clusterName", field.alias) for field in FleetEvent.model_fields.values()),
        ("Imported", "LabelsChanged"),
        ("clusterName", "previousLabels.env"),
        ("clusterName", "clusterLabels.env"),
    ],
)
def test_the_reasons_and_fields_of_alerts_fleet_events_and_labels_get_no_warning(
    tmp_path, old, new
):
    book = BOOK.replace("topic: gh-status.east", "topic_pattern: gh-status.*").replace(old, new)
    assert checked(tmp_path, BOOK, book) == []


@pytest.mark.parametrize(
    ("topics", "test", "missing"),
    [
        (r"topic_pattern: ^gh-status\.", '== "ClusterAdded"', "fleetwire-fleet"),
        (r"topic_pattern: gh-status\.(a|b)$", 'in ["Imported", "HubStale"]', "fleetwire-alerts"),
        (r"topic_pattern: gh-status\..+|fleetwire-alerts", '== "ClusterMoved"', "fleetwire-fleet"),
        ("topics: [gh-status, gh-status.a]", '== "AlertResolved"', "fleetwire-alerts"),
        ("topic: fleetwire-fleet", '== "Imported" and true', "gh-status.HUB"),
        ("topic: fleetwire-fleet", '!= "Imported"', None),
        ("topic: fleetwire-alerts", '== "ProvisionFailed"', None),
        ("topics: [gh-status.a, our-fleet]", '== "ClusterAdded"', None),
        ("topic_pattern: ^fleetwire-", '== "ClusterAdded"', None),
        (r"topic_pattern: ^gh-status\..+|our-fleet", '== "ClusterAdded"', None),
        (r"topic_pattern: ^(gh-status\..+|fleetwire-fleet)$", '== "ClusterAdded"', None),
    ],
)
def test_a_reason_that_no_topic_of_the_ruleset_carries(tmp_path, topics, test, missing):
    book = BOOK.replace("topic: gh-status.east", topics).replace('== "Imported"', test)
    found = [warning.partition(" comes on ")[2] for warning in checked(tmp_path, BOOK, book)]
    assert found == [f"{missing}, which no source of this ruleset reads"] * bool(missing)


@pytest.mark.parametrize(("topic", "warnings"), [("fleetwire-fleet", 1), ("gh-status.a", 0)])
def test_a_field_that_only_a_hubs_events_have(tmp_path, topic, warnings):
    book = BOOK.replace("topic: gh-status.east", f"topic: {topic}")
    book = book.replace('reason == "Imported"', 'labels.env == "prod"')
    found = checked(tmp_path, BOOK, book)
    assert ["have no field body.labels" in each for each in found] == [True] * warnings


def test_a_topic_from_a_variable_that_is_not_set_has_only_that_warning(tmp_path):
    (warning,) = checked(tmp_path, "topic: gh-status.east", 'topic: "{{ ours }}"')
    assert "ours is not set" in warning


def test_check_warns_on_stdout_and_fails_only_if_strict(tmp_path):
    path = tmp_path / "book.yml"
    path.write_bytes(BOOK.replace("Imported", "Importd").replace("\n", "\r\n").encode("utf-8-sig"))
    assert fleetwire("rules", "check", path).stdout.startswith(f"{path}:8:18: warning: ")
    fleetwire("rules", "check", path, "--strict", expect=1)


@pytest.mark.parametrize("name", ["imported", "provision-failed", "noncompliant"])
def test_a_starter_rulebook_has_no_warning(name):
    document = Document.read(ROOT / "consumers" / "examples" / f"{name}.yml")
    assert list(warnings(load_rulebook(document, {}))) == []


@pytest.mark.parametrize(
    "condition",
    [
        "not " * 5000 + "event.a",
        "event.a == " + "1 + " * 5000 + "1",
        " and event.a or ".join(["event.a"] * 2000),
        "event.a == " + "9" * 5000,
        "event.a " * 10_000,
        'event.a is regex("((a{999}){999}){999}")',
        'event.a is regex("' + "(" * 5000 + '")',
    ],
    ids=lambda text: textwrap.shorten(text[:25], 25),
)
def test_a_condition_past_a_limit_is_refused(condition):
    with pytest.raises(Failure, match="rule 'hit'"):
        loaded(rule(condition))


def test_a_seeded_fuzz_of_conditions_gives_only_clear_errors():
    chance = random.Random(4)
    written = [each["condition"] for case in CASES.values() for each in case["rulebook"]["rules"]]
    seeds = [each for each in written if isinstance(each, str)]
    pieces = [*"()[].,'\"\\<>=!+-*/{}%\n\0é٣", "{{", "}}", "<<", "1e999", "vars.x", "events.m"]
    pieces += [" and ", " or ", " not ", " is ", " in ", " select", " match", " defined", " null"]
    events = [{}, {"body": None}, *CASES["type-negations-of-mixed"]["events"]]
    outcomes = []
    for _ in range(int(os.environ.get("FLEETWIRE_TEST_FUZZ", "3000"))):
        text = chance.choice(seeds)
        for _ in range(chance.randint(1, 3)):
            at = chance.randint(0, len(text))
            piece = chance.choice([*pieces, "", "", chance.choice(seeds)[chance.randint(0, 20) :]])
            text = text[:at] + piece + text[at + chance.choice([0, 0, 1, 5]) :]
        try:
            (entry,) = (
                loaded(rule(text), variables={"x": [1]}).rulesets["fleet"].rules["hit"].entries
            )
        except Failure as failure:
            outcomes.append(str(failure))
        else:
            assert {entry.fits(event) for event in events} <= {True, False}
            outcomes.append(None)
    errors = [each for each in outcomes if each]
    print(f"{len(outcomes)} conditions, {len(errors)} refused")
    assert 0 < len(errors) < len(outcomes)
    assert all(each.startswith("rules.yml: rule 'hit': ") and each.isprintable() for each in errors)
