"""Vaulted values work wherever ansible-rulebook reads them, and are seen only by their targets."""

import json
import os
import sys
from functools import cache
from textwrap import indent

import pytest
import yaml
from ansible.parsing.vault import VaultLib, VaultSecret

from fleetwire_consumers.rules.plan import Planner
from fleetwire_consumers.rules.queue.workers import Workers
from fleetwire_consumers.rules.rulebook.variables import read_variables
from fleetwire_consumers.rules.rulebook.vault import Vault
from fleetwire_consumers.rules.settings import RunnerSettings
from fleetwire_runtime.errors import Failure
from tests.rules.support import Target, rule, ruleset
from tests.support import fleetwire, fleetwire_json

pytestmark = pytest.mark.usefixtures("forked_commands")

WORD, LITERAL, CODE = "sw0rdf1sh & co", "l1teral {{ 6 * 7 }}", "c0deword"
PASSWORD = ("--vault-password-file", "password")


class Tagged(str):
    """Is written with `!vault`."""


class Dumper(yaml.SafeDumper):
    pass


Dumper.add_representer(Tagged, lambda it, text: it.represent_scalar("!vault", text, "|"))


@cache
def vaulted(text, password="open sesame", label=None):
    return Tagged(VaultLib().encrypt(text, VaultSecret(password.encode()), label).decode())


def assert_hidden(text):
    for secret in ("sw0rdf1sh", "l1teral", CODE, WORD[::-1], "open sesame"):
        assert secret not in text.lower()


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("EDA_VAULT_PASSWORD_FILE", raising=False)
    (tmp_path / "password").write_text("open sesame\n")
    variables = {"word": vaulted(WORD), "db": {"code": str(vaulted(CODE)), "host": "db1"}}
    (tmp_path / "vars.yml").write_text(yaml.dump(variables, Dumper=Dumper))
    return tmp_path


def write(folder, *rules, source=None):
    sources = [source or {"generic": {"payload": [{"n": 1}]}}]
    document = [ruleset(*rules, sources=sources, match_multiple_rules=True)]
    (folder / "rules.yml").write_text(yaml.dump(document, Dumper=Dumper))


def rules(command, *flags, **options):
    return fleetwire("rules", command, "rules.yml", "-e", "vars.yml", *flags, **options)


def test_a_secret_reaches_its_target_and_nothing_else(folder):
    body = {"a": "say {{ word }}", "b": vaulted(LITERAL), "c": "{{ word | upper }}"}
    body |= {"d": ["{{ word | reverse }}", "{{ event.n }}"], "db": "{{ db }}"}
    with Target() as target:
        hook = {"url": vaulted(target.url), "body": body}
        write(
            folder,
            rule("event.code == vars.db.code", {"webhook": hook}, "sent {{ word }}"),
            rule("event.n == 2", {"webhook": {**hook, "approval": "required"}}, "held"),
            rule("event.n == 2", {"set_fact": {"fact": {"x": "{{ word | upper }}"}}}, "kept"),
            rule("event.n == 2", {"debug": {"msg": "{{ {}[word] }}"}}, "faulty"),
            rule("event.n == 2", {"debug": {"msg": [vaulted(LITERAL), "{{ word }}"]}}, "said"),
            rule("event.n == 1", {"print_event": None}, "printed"),
            rule({"all": ["event.n == 98", "event.x == vars.word"]}),
            source={"generic": {"payload": [{"n": 1, "code": vaulted(CODE)}, {"n": 2}]}},
        )
        dry = rules("run", "--dry-run", *PASSWORD)
        ran = rules("run", "--log-level", "debug", *PASSWORD)
    assert [each.body for each in target.requests] == [
        {"a": f"say {WORD}", "b": LITERAL, "c": WORD.upper(), "d": [WORD[::-1], 1]}
        | {"db": {"code": CODE, "host": "db1"}}
    ]
    actions = {each["rule"]: each for each in fleetwire_json("actions", "list")}
    shown = actions["held"]["arguments"]["body"]
    assert (shown["a"], shown["d"][1], shown["db"]["host"]) == ("say **********", 2, "db1")
    assert "cannot hold a vaulted value" in actions["kept"]["error"]
    assert_hidden(dry.stdout + dry.stderr + ran.stdout + ran.stderr)
    assert_hidden(json.dumps([actions, fleetwire_json("get", "firings")]))
    # The first event was queued with its action, and SQLite keeps what is deleted for a while.
    stored = b"".join(each.read_bytes() for each in folder.glob("fleetwire.db*"))
    assert_hidden(stored.decode("latin-1").replace(f'"code":"{CODE}"', ""))


def test_a_log_or_an_error_that_quotes_a_secret_masks_it(folder):
    write(folder, rule("true"), source={"generic": {"payload_file": "{{ word }}"}})
    assert "cannot read **********" in rules("run", *PASSWORD, expect=1).stderr
    write(folder, rule("event.n == 1", {"shutdown": {"message": vaulted(LITERAL)}}))
    assert '"message": "**********"' in rules("run", *PASSWORD).stderr


def test_every_way_to_give_passwords(folder):
    (folder / "script").write_text(f"#!{sys.executable}\nprint('second')")
    (folder / "script").chmod(0o700)
    (folder / "windows").write_bytes(b"\xef\xbb\xbfopen sesame\r\n")
    write(
        folder,
        rule("event.n == vars.word and vars.other == 'x'", {"debug": {"msg": "fired"}}),
        source={"generic": {"payload": {"n": vaulted(WORD + "\n")}}},
    )
    second = ("-E", "other", "--vault-id", "two@script")
    env = {"other": vaulted("x", "second", "two")}
    for flags, more in (
        (("--vault-id", "windows"), {}),
        ((), {"EDA_VAULT_PASSWORD_FILE": "password"}),
        ((), {"FLEETWIRE_VAULT_PASSWORD_FILE": "password"}),
        (("--ask-vault-pass",), {}),
    ):
        ran = rules("run", *second, *flags, env=env | more, input="open sesame\n")
        assert ran.stdout == "fired\n"


def test_each_command_takes_the_password_and_says_where_it_lacks_one(folder):
    write(folder, rule("event.code == vars.db.code"))
    case = {"rulebook": "rules.yml", "events": [{"code": CODE}], "fired": [{"rule": "hit"}]}
    (folder / "case.json").write_text(json.dumps(case))
    fleetwire("rules", "test", "case.json", "-e", "vars.yml", *PASSWORD)
    explained = rules("explain", "--event", "case.json", "-o", "json", *PASSWORD).stdout
    assert [each["fired"] for each in json.loads(explained)] == [True]
    assert_hidden(explained)
    (folder / "wrong").write_text("guess")
    for command in ("run", "replay --since 1d", "explain --event x", "trigger --rule hit --all"):
        said = rules(*command.split(), expect=1).stderr
        assert "vars.yml:2:9: this value is encrypted; give its password" in said
        said = rules(*command.split(), "--vault-id", "wrong", expect=1).stderr
        assert "vars.yml:2:9: no vault password that was given decrypts this value" in said


def test_check_needs_no_password_for_the_rest(folder):
    condition = "event.body.reason == vars.word and event.body.message is match(vars.db.code)"
    hook = {"url": vaulted("http://localhost"), "body": "{{ word }}", "retries": vaulted("2")}
    source = {"range": {"limit": vaulted("3"), "delay": "{{ word | bool | int }}"}}
    write(folder, rule(condition, {"webhook": hook}), source=source)
    assert "Left encrypted, with no vault password: vars.yml:2:9 and 4 more." in (
        rules("check", "--strict").stderr
    )
    kafka = {"ansible.eda.kafka": {"topic_pattern": "gh-status.*", "port": vaulted("9092")}}
    write(folder, rule(condition, {"webhook": hook}), source=kafka)
    rules("check", "--strict")
    assert "has the reason '**********'" in rules("check", *PASSWORD).stdout
    write(folder, rule(condition), source={"range": {"limit": vaulted("3"), "delay": "soon"}})
    assert "delay" in rules("check", expect=1).stderr
    write(folder, rule(condition, {"webhook": {**hook, "urll": vaulted("x")}}))
    assert "unknown key 'urll'" in rules("check", expect=1).stderr


def test_a_reload_follows_a_new_password(folder):
    write(folder, rule("true"))
    settings = RunnerSettings(
        rulebook=folder / "rules.yml",
        vars_file=folder / "vars.yml",
        vault=Vault(folder / "password"),
    )
    planner = Planner(settings, Workers(settings.environment))
    settings.vars_file.write_text(yaml.dump({"word": vaulted("next", "new")}, Dumper=Dumper))
    assert [planner.reload(), planner.reload()] == [False, False]
    (folder / "password").write_text("new")
    os.utime(folder / "password", (1, 1))
    assert [planner.reload(), planner.reload()] == [False, True]
    assert planner.plan.rulebook.variables == {"word": "next"}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("a: !vault |\n" + indent(vaulted("x")[:-40], "  "), "1:4: this encrypted value is dam"),
        ("a: !vault |\n" + indent(vaulted("x", "no", "prod"), "  "), "whose vault id is 'prod'"),
        ("a: !vault |\n" + indent(vaulted(b"\xff"), "  "), "is not UTF-8"),
        (vaulted("a: b"), "is encrypted as a whole"),
    ],
    ids=["cut", "another id", "binary", "whole file"],
)
def test_a_value_that_cannot_be_read_is_named(folder, text, cause):
    (folder / "vars.yml").write_text(text)
    with pytest.raises(Failure, match=cause):
        read_variables(folder / "vars.yml", vault=Vault(folder / "password"))


def test_a_password_that_cannot_be_used_is_named(folder, monkeypatch):
    with pytest.raises(Failure, match=r"cannot read the vault password: .*absent was not found"):
        Vault(folder / "absent")
    monkeypatch.setitem(sys.modules, "ansible", None)
    with pytest.raises(Failure, match=r"pip install 'fleetwire\[ansible\]'"):
        Vault(folder / "password")
