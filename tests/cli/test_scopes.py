"""Which command takes which variable, and which key of the --config file."""

import pytest
import typer

from fleetwire.cli import settings
from fleetwire.cli.app import build_app
from fleetwire.cli.scopes import OWNED, SHARED, Name, owners_of
from fleetwire_runtime.errors import Failure

ROOT = typer.main.get_command(build_app())
COMMANDS = settings.commands_of(ROOT)
ARGUMENTS = {"get": ["clusters"], "apply": ["-f", "x"], "task clean-up": ["edge-1"]}


@pytest.fixture
def given(tmp_path, monkeypatch):
    """What a command would be called with."""
    monkeypatch.setattr(settings, "configure_logging", lambda level: None)

    def parse(name, text="", *flags, **variables):
        (tmp_path / "c.yaml").write_text(text)
        arguments = [*ARGUMENTS.get(name, []), "--config", str(tmp_path / "c.yaml"), *flags]
        with monkeypatch.context() as patch:
            for variable, value in variables.items():
                patch.setenv(f"FLEETWIRE_{variable}", value)
            found = COMMANDS[name].make_context(name, arguments, typer.Context(ROOT)).params
        return {key: list(it) if isinstance(it, tuple) else it for key, it in found.items()}

    return parse


def test_a_filter_or_a_target_never_comes_from_another_commands_setting(given, caplog):
    flat = "kafka: k:1\nhub: east\nnamespace: policies\nkubeconfig: real\nname: day2\nkind: Policy"
    clean_up = given("task clean-up", flat)
    assert (clean_up["kafka"], clean_up["namespace"]) == ("k:1", None)
    assert not clean_up["hub"]
    assert caplog.text.count("does not take 'namespace'") == 1
    get = given("get", flat, VERSION="0.1.0", SELECTOR="a=b", DB="x.db")
    assert not any(get[each] for each in ("hub", "kind", "name", "version", "selector"))
    assert get["db"] == "x.db"
    assert given("simulate", flat)["kubeconfig"] is None


def test_the_services_take_their_bare_names(given):
    export = given("export", "namespace: [a, b]\nretention: 2d", HUB="east", KIND="Policy Cluster")
    assert (export["hub"], export["namespace"]) == ("east", ["a", "b"])
    assert export["kind"] == ["Policy", "Cluster"]
    for service in ("export", "serve", "rules run"):
        assert given(service, LISTEN=":1")["listen"] == ":1"
    assert given("serve", "retention: 2d")["retention"] == "2d"
    assert given("rules run", "retention: 2d")["retention"] == "30d"
    assert given("rules run", "dry-run: yes")["dry_run"] is True
    assert str(given("rules check", "vars: v.yml")["vars_file"]) == "v.yml"


def test_each_command_has_names_of_its_own(given):
    text = "db: all\nrules run: {db: run}\nrules:\n  runners: {db: runners}\nget:\nserve: {db: ~}"
    names = ("rules run", "rules runners", "get", "serve")
    assert [given(name, text)["db"] for name in names] == ["run", "runners", "all", "all"]
    assert given("rules run", text, DB="bare")["db"] == "bare"
    assert given("rules run", text, DB="bare", RULES_RUN_DB="own")["db"] == "own"
    assert given("task clean-up", TASK_CLEAN_UP_NAMESPACE="a")["namespace"] == "a"


def test_doctor_reads_the_settings_of_the_service_that_it_checks(given):
    text = "export: {kafka: e}\nserve: {kafka: s, db: d}\ngroup: g\n"
    doctor = given("doctor", text)
    assert (doctor["kafka"], doctor["db"], doctor["group"]) == ("s", "d", "g")
    assert given("doctor", text, "--hub", "east")["kafka"] == "e"
    assert given("doctor", text, EXPORT_HUB="east")["kafka"] == "e"
    assert given("doctor", text + "hub: east", "--role", "serve")["kafka"] == "s"


@pytest.mark.parametrize(
    ("name", "text", "variables"),
    [
        ("apply", "dry-run: true", {}),
        ("apply", "", {"DRY_RUN": "true"}),
        ("apply", "", {"EXPIRES": "1m"}),
        ("apply", "", {"ID": "once"}),
        ("task clean-up", "", {"UID": "1"}),
        ("actions drop", "name: day2", {}),
        ("dead-letters drop", "", {"CONSUMER": "day2"}),
    ],
)
def test_a_bare_name_that_would_hold_a_command_back_is_refused(given, name, text, variables):
    with pytest.raises(Failure, match=r"could do more without it.*give --"):
        given(name, text, **variables)


def test_a_restraint_is_no_obstacle_once_the_command_is_told(given):
    assert given("apply", "dry-run: true", "--dry-run")["dry_run"] is True
    assert given("apply", "dry-run: true\napply: {dry-run: no}")["dry_run"] is False
    assert given("apply", DRY_RUN="false")["dry_run"] is False


def test_a_bare_name_never_makes_a_command_bolder(given):
    assert given("actions drop", ALL="true")["every"] is False
    assert given("actions retry", FORCE="true")["force"] is False
    assert given("apply", ALL_HUBS="true")["all_hubs"] is False


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("version: 4.16", "put 'version' under the command that it is for: 'get:'"),
        ("task: {uid: a}", "put 'uid' under .*'task clean-up:'"),
        ("get: {verison: 1}", "get has no setting 'verison'. Did you mean 'version'"),
        ("exprot: {hub: a}", "Did you mean 'export'"),
        ("export: east", "export is a section"),
        ("kafka: a\nkafka: b", "given twice"),
        ("kafka-config: a\nkafkaConfig: b", "given twice"),
        ("rules run: {db: a}\nrules: {run: {db: b}}", "given twice"),
    ],
)
def test_a_key_in_the_wrong_place_is_told_where_to_go(given, text, said):
    with pytest.raises(Failure, match=said):
        given("export", text)


def test_a_value_in_the_file_is_text_as_typed(given):
    export = given("export", "hub: no\nlisten: 12:30\ncontext: 007\nnamespace: [4.10, 1e3]")
    found = [export[each] for each in ("hub", "listen", "context", "namespace")]
    assert found == ["no", "12:30", "007", ["4.10", "1e3"]]
    assert given("get", '{"get": {"version": 4.10, "unhealthy": true}}')["version"] == ["4.10"]


def test_every_name_has_one_meaning():
    keys = settings.keys_of(ROOT)
    assert all(owned <= keys[service] - SHARED for service, owned in OWNED.items())
    assert SHARED - set().union(*keys.values()) == {"config"}
    bare = SHARED.union(*OWNED.values())
    assert {key for key in bare if len(owners_of(key)) > 1} == {"listen", "once"}
    names = [Name(command, key) for command in ["", *keys] for key in keys.get(command, bare)]
    assert len({name.variable for name in names}) == len(names)
