"""`tests/ecosystem` holds these notes to the real ansible-rulebook."""

import json

from fleetwire_consumers.rules.rulebook.document import Document
from fleetwire_consumers.rules.rulebook.loader import load_rulebook
from fleetwire_consumers.rules.rulebook.portability import notes
from fleetwire_consumers.rules.templating.vaulted import Vaulted
from tests.rules.support import loaded, rule
from tests.rules.test_cases import CASES
from tests.support import fleetwire


def test_each_cause_is_one_note_and_no_warning(tmp_path):
    path = tmp_path / "book.yml"
    path.write_text(
        """\
- name: fleet
  hosts: all
  sources: [{ansible.eda.kafka: {topic: t}}]
  rules:
    - name: r
      condition: event.body.reason == "Imported"
      actions:
        - run_playbook:
            name: a.yml
            timeout: 5
        - run_module: {name: ping, timeout: 5}
        - webhook: {url: "http://127.0.0.1:1"}
"""
    )

    result = fleetwire("rules", "check", path, "--strict")

    said = "note: ansible-rulebook would not load this"
    assert result.stdout.splitlines() == [
        f"{path}:10:13: {said}: its actions have no key timeout (here and in 1 more place)",
        f"{path}:12:11: {said}: it has no action webhook",
    ]
    assert "Warnings: 0" in result.stderr


def test_a_vaulted_value_is_text():
    say = rule("event.a", {"debug": {"msg": Vaulted("$ANSIBLE_VAULT;1.1;AES256")}})
    assert notes(loaded(say, sources=[{"range": {"limit": 1}}])) == []


def test_of_the_recorded_cases_just_those_that_it_refused_have_a_note(tmp_path):
    for name, case in CASES.items():
        if not case.get("error") or "quirk" in case:
            ruleset = {"sources": [{"eda.builtin.range": {"limit": 1}}]} | case["rulebook"]
            document = Document(tmp_path, json.dumps([ruleset]), [ruleset])
            found = notes(load_rulebook(document, case.get("vars") or {}))
            assert bool(found) == case.get("error", False), name
