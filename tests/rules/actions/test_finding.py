import pytest
from pydantic import ValidationError

from fleetwire_consumers.rules.actions import Rejected, action_names, find_action
from fleetwire_runtime.errors import Failure
from tests.rules.actions.support import TOKEN, firing, opened

PLUGIN = """
from fleetwire_consumers.rules.actions import Action, ActionArguments, Outcome, Rejected

class Greet(Action):
    class Arguments(ActionArguments):
        name: str

    def run(self, arguments, firing):
        if not arguments.name:
            raise Rejected("nobody to greet")
        return Outcome(set_facts=[{"greeted": arguments.name}])
"""
ENTRY_POINTS = """
[fleetwire.actions]
greet = greeting:Greet
webhook = greeting:Greet
missing = greeting:Missing
not_an_action = greeting:Outcome
"""


@pytest.fixture
def plugin(tmp_path, monkeypatch):
    (tmp_path / "greeting.py").write_text(PLUGIN)
    metadata = tmp_path / "greeting-1.dist-info"
    metadata.mkdir()
    (metadata / "METADATA").write_text("Name: greeting\nVersion: 1\n")
    (metadata / "entry_points.txt").write_text(ENTRY_POINTS)
    monkeypatch.syspath_prepend(tmp_path)


@pytest.mark.parametrize("name", action_names())
def test_an_unknown_key_is_refused_and_the_runners_keys_are_free(name):
    arguments = find_action(name).Arguments
    common = {"retry", "retries", "delay", "timeout", "lock", "ruleset", "var_root"}
    assert not common & arguments.model_fields.keys()
    with pytest.raises(ValidationError, match="tokn") as error:
        arguments.model_validate({"tokn": TOKEN})
    assert TOKEN not in str(error.value)


def test_an_installed_package_adds_an_action(plugin):
    assert "greet" in action_names()
    with opened("greet") as greet:
        calls = [(greet.Arguments(name=name), firing()) for name in ("", "you")]
        refused, done = greet.run_batch(calls)
    assert isinstance(refused, Rejected)
    assert done.set_facts == [{"greeted": "you"}]


def test_a_package_cannot_replace_a_built_in_action(plugin):
    assert find_action("webhook").__name__ == "Webhook"
    assert find_action("pager") is None


@pytest.mark.parametrize("name", ["missing", "not_an_action"])
def test_a_broken_entry_point_is_named(plugin, name):
    with pytest.raises(Failure, match=f"action {name}.*greeting:"):
        find_action(name)
