"""`gather_facts`, with the real Ansible."""

import sys

import pytest
import yaml

from tests.rules.support import rule, ruleset
from tests.support import fleetwire, fleetwire_json

pytestmark = pytest.mark.usefixtures("forked_commands")

HERE = f"here ansible_connection=local ansible_python_interpreter={sys.executable}\n"
BROKEN = "broken ansible_connection=local ansible_python_interpreter=/absent\n"


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    joined = {"all": ['fact.ansible_system == "Linux"', "event.n == 1"]}
    say = {"debug": {"msg": "{{ events.m_0.meta.hosts }} {{ events.m_0.ansible_env.STAGE }}"}}
    gone = rule("fact.ansible_system is not defined", {"debug": {"msg": "gone"}}, "gone")
    sources = [{"generic": {"payload": [{"n": 1}]}}]
    rulebook = [ruleset(rule(joined, say), gone, sources=sources, gather_facts=True)]
    (tmp_path / "rules.yml").write_text(yaml.safe_dump(rulebook))

    def run(hosts=None, **options):
        (tmp_path / "hosts").write_text(hosts or "")
        return fleetwire(
            "rules", "run", "rules.yml", *(["-i", "hosts"] if hosts else []), **options
        )

    return run


def test_each_start_replaces_the_facts_of_the_last(run):
    assert run(HERE, env={"STAGE": "one", "API_TOKEN": "hunter2"}).stdout == "here one\n"
    second = run(HERE + BROKEN, env={"STAGE": "two"})
    assert second.stdout == "here two\n"
    assert "on broken" in second.stderr
    firings = str(fleetwire_json("get", "firings"))
    assert "API_TOKEN" in firings
    assert "hunter2" not in firings
    without = run()
    assert "there is no inventory" in without.stderr
    assert without.stdout == ""


def test_a_runner_does_not_start_if_no_host_answers(run):
    assert "cannot gather facts: " in run(BROKEN, expect=1).stderr
