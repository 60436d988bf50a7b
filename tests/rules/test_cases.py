"""`rules test` on `cases/`: what ansible-rulebook 1.3.2 did with each rulebook, as recorded."""

import json
from pathlib import Path

import pytest

from fleetwire_consumers.rules.cases import run_cases
from tests.support import fleetwire, fleetwire_json

FOLDER = Path(__file__).with_name("cases")
CASES = {path.stem: json.loads(path.read_text("utf-8")) for path in sorted(FOLDER.glob("*.json"))}

# Where the recorded result is a defect: each firing here, as its rule and its bindings.
MEANT = {
    "all-empty": "",
    "all-forward-reference": "hit m_0=0 m_1=1",
    "all-not-defined-entry": "act m_0=0, freeze m=1",
    "all-one-event-both": "hit m_0=0 m_1=1",
    "all-same-test-joined": "hit m_0=0 m_1=2, hit m_0=1 m_1=4",
    "all-same-test-twice": "hit m_0=0 m_1=1, hit m_0=2 m_1=3",
    "arith-multiply": "hit m=2",
    "cmp-big-integer": "gt m=0, eq m=1, gt m=1",
    "consume-two-joins-same-end": "r0 m_0=0 m_1=2, r1 m_0=1 m_1=3",
    "fact-retract-fires-not-defined": "import m=0, detach m=1, gone m=fact",
    "fact-template-types": "copy m=0, seen m=fact",
    "logic-double-not": "hit m=0",
    "missing-negated-is-defined": "hit m=1, hit m=3",
    "missing-not-defined-alone": "hit m=0, hit m=2",
    "path-dash-in-dot-access": "hit m=0",
    "retract-not-defined-one-left": "set m=0, unset m=1",
    "select-patterns": "match m=0, search m=0, regex m=0, search m=1, regex m=1",
    "selectattr-join": "hit s=0 m_1=2",
    "throttle-odd-key": "hit m=0, hit m=2",
    "timed-all-with-fact": "r0 m=0, r1 m_0=fact m_1=1, r1 m_0=fact m_1=2",
    "timed-not-all-join-named": "hit start=1",
    "timed-not-all-many-one-end": "hit m_0=3",
    "timed-once-within-earlier-rule": "r0 m=0, r1 m=1",
    "timed-once-within-multiple": "r0 m=0, r1 m=0, r1 m=1, r0 m=2, r1 m=2",
}


@pytest.fixture(scope="module")
def results():
    return {row["name"]: row for row in fleetwire_json("rules", "test", FOLDER, expect=1)}


def test_every_case_without_a_quirk_gives_what_was_recorded(results):
    for name, case in CASES.items():
        if "quirk" not in case:
            got = {key: results[name].get(key) for key in ("fired", "error", "passed")}
            assert got == {
                "fired": case.get("fired"),
                "error": case.get("error"),
                "passed": True,
            }, name


def test_every_quirk_gives_what_its_author_meant(results):
    def brief(firing):
        bound = firing["events"].items()
        return " ".join(
            [firing["rule"], *(f"{k}={v if type(v) is int else 'fact'}" for k, v in bound)]
        )

    quirks = [name for name, case in CASES.items() if "quirk" in case]
    assert {name: ", ".join(map(brief, results[name]["fired"])) for name in quirks} == MEANT


@pytest.mark.parametrize("name", ["select-join", "events-prefix", "retract-undefined"])
def test_a_case_from_the_field_passes(name):
    (result,) = run_cases([FOLDER.parent / "rulebook" / "field" / f"{name}.yml"], {})
    assert result["passed"], result


def test_yaml_cases_name_a_rulebook_and_explain_a_failure(tmp_path):
    (tmp_path / "book.yml").write_text(
        """
        - name: fleet
          hosts: all
          sources: [{ansible.eda.kafka: {host: "{{ never_given }}", topic: t}}]
          rules:
            - {name: hit, condition: event.body.n > 1, action: {debug: {msg: "{{ event.typo }}"}}}
        """
    )
    (tmp_path / "cases.yml").write_text(
        """
        - {name: right, rulebook: book.yml, events: [{body: {n: 2}}], fired: [{rule: hit}]}
        - {name: wrong, rulebook: book.yml, events: [{body: {n: 1}}], fired: [{rule: hit}]}
        """
    )

    result = fleetwire("rules", "test", tmp_path / "cases.yml", "-o", "json", expect=1)

    right, wrong = json.loads(result.stdout)
    assert (right["passed"], wrong["passed"]) == (True, False)
    assert "firing 1: expected" in wrong["message"]
    assert "no attribute 'typo'" in result.stderr
    assert "1 of 2 cases failed" in result.stderr
