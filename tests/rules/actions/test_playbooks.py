"""Each run starts the real ansible-playbook, so a test checks several things at once."""

import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import yaml

from fleetwire_consumers.rules.actions import Failed, Rejected, RetryLater, find_action
from tests.rules.actions.support import AWKWARD, TOKEN, firing, kafka_event, opened, run
from tests.servers.waiting import eventually

TEXTS = [AWKWARD, "4.10", "42", "True", "null", "[1]", "{'a': 1}", "2026-01-02", "1:30", "", "="]
DATA = {
    "texts": [*TEXTS, "{% if x %}", "#jinja2:", "!vault x", "\x1b[2J\u2028"],
    "others": [1, 4.1, 1e30, True, None, {}, []],
    "{{ 6 * 7 }}": {"__ansible_unsafe": "a key like any other"},
}


@pytest.fixture
def project(tmp_path):
    local = f"ansible_connection=local ansible_python_interpreter={sys.executable}"
    (tmp_path / "hosts").write_text(f"one {local}\ntwo {local}\n")
    return {"inventory": tmp_path / "hosts", "rulebook_folder": tmp_path}


def playbook(project, *tasks, hosts="all"):
    play = {"hosts": hosts, "gather_facts": False, "tasks": list(tasks)}
    (project["rulebook_folder"] / "site.yml").write_text(yaml.safe_dump([play]))
    return {"name": "site.yml"}


def on_one(**fields):
    return firing(hosts=["one"], **fields)


def sleeper(project):
    """A playbook that never ends, and the file in which its task notes its process id."""
    note = project["rulebook_folder"] / "pid"
    return playbook(project, {"shell": f"echo $$ > {note}; exec sleep 300"}), note


def has_ended(note):
    state = subprocess.run(["ps", "-o", "stat=", note.read_text().strip()], capture_output=True)
    return state.stdout.strip()[:1] in (b"", b"Z")


def test_a_playbook_gets_the_event_as_data(project, tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("PATH", os.defpath)  # the virtual environment is not active
    event = kafka_event(message=AWKWARD, version="4.10", data=DATA)
    seen = "{{ {'eda': ansible_eda, 'given': given, 'said': 'a ' ~ given.texts[0]} | to_json }}"
    arguments = playbook(
        project,
        {"copy": {"content": seen, "dest": f"{tmp_path}/{{{{ inventory_hostname }}}}.json"}},
        {"set_fact": {"earlier": 1}},
        {"set_fact": {"texts": "{{ given.texts }}"}},
        {"debug": {"msg": "{{ ansible_eda.event.body.message }}"}},
    )
    fired = on_one(event=event)
    arguments |= {"extra_vars": {"given": DATA}, "set_facts": True, "copy_files": True}
    outcome = run("run_playbook", arguments, fired, **project)
    names = {"ruleset": "fleet", "rule": "on import", "idempotency_key": fired.idempotency_key}
    expected = {"eda": {**names, "event": event}, "given": DATA, "said": f"a {AWKWARD}"}
    assert json.loads((tmp_path / "one.json").read_text()) == expected
    assert not (tmp_path / "two.json").exists()
    assert (outcome.set_facts, outcome.post_events) == ([{"texts": DATA["texts"]}], ())
    assert '"msg": "{{ 6 * 7 }} $(true)' in capsys.readouterr().out


def test_several_events_come_by_name_and_stats_go_back(project, capsys):
    stats = {"data": {"sum": "{{ ansible_eda.events.a.i + ansible_eda.events.b.i }}"}}
    arguments = playbook(project, {"ansible.builtin.set_stats": stats})
    arguments |= {"post_events": True, "json_mode": True}
    outcome = run(
        "run_playbook", arguments, on_one(events={"a": {"i": 1}, "b": {"i": 2}}), **project
    )
    assert outcome.post_events == [{"sum": 3}]
    printed = [json.loads(line)["event"] for line in capsys.readouterr().out.splitlines()]
    assert "playbook_on_stats" in printed


def test_a_module_gets_its_arguments_as_data(project):
    arguments = {"name": "ansible.builtin.debug", "module_args": {"msg": DATA["texts"]}}
    outcome = run("run_module", arguments | {"post_events": True}, on_one(), **project)
    assert outcome.post_events == [{"msg": DATA["texts"], "changed": False}]


def test_a_failure_names_the_task_and_no_secret(project, capsys):
    arguments = playbook(
        project, {"name": "Log in", "fail": {"msg": "no luck with {{ api_token }}"}}
    )
    arguments["extra_vars"] = {"api_token": TOKEN}
    with pytest.raises(Failed, match=r"site\.yml failed: task 'Log in' on one: no luck") as error:
        run("run_playbook", arguments, on_one(), **project)
    dump = find_action("run_playbook").Arguments(**arguments).model_dump_json()
    assert TOKEN not in str(error.value) + capsys.readouterr().out + dump


def test_a_broken_playbook_gives_ansibles_reason(project):
    with pytest.raises(Failed, match="no_such_module"):
        run("run_playbook", playbook(project, {"no_such_module": {}}), **project)


def test_a_playbook_that_matches_no_host_has_not_succeeded(project):
    with pytest.raises(Failed, match="no host of the inventory matched"):
        run("run_playbook", playbook(project, {"debug": {}}, hosts="two"), on_one(), **project)


def test_the_time_limit_ends_the_playbook(project):
    arguments, _ = sleeper(project)
    with pytest.raises(Failed, match=r"time limit of 0\.5 s"):
        run("run_playbook", arguments, on_one(time_limit=0.5), **project)


def test_closing_ends_the_task_too_and_no_secret_is_on_a_command_line(project):
    arguments, note = sleeper(project)
    with ThreadPoolExecutor() as pool, opened("run_playbook", **project) as action:
        secret = action.Arguments(**arguments, extra_vars={"password": TOKEN})
        running = pool.submit(action.run, secret, on_one())
        eventually(lambda: note.exists() and note.read_text(), timeout=60)
        command = subprocess.check_output(["pgrep", "-af", project["inventory"]], text=True)
        variables = Path(next(word for word in command.split() if word.startswith("@"))[1:])
        assert TOKEN not in command
        assert variables.parents[1].stat().st_mode & 0o077 == 0
    assert isinstance(running.exception(), RetryLater)
    eventually(lambda: has_ended(note))
    assert not variables.exists()


@pytest.mark.parametrize("hosts", [["@hosts"], ["one", "@hosts"], ["--help"], ["one\0"]])
def test_hosts_from_an_event_can_only_be_hosts(project, hosts):
    with pytest.raises(Rejected, match="not a pattern of hosts"):
        run("run_module", {"name": "ping"}, firing(hosts=hosts), **project)


@pytest.mark.parametrize(
    ("action", "arguments", "message"),
    [
        ("run_playbook", {"name": "my.site.yml"}, "no playbook 'my.site.yml'"),
        ("run_module", {"name": "shell", "module_args": {"cmd": "echo {{ event.a }}"}}, "shell"),
        ("run_module", {"name": "file", "module_args": "path={{ events.m.a }}"}, "a mapping"),
    ],
)
def test_mistakes_are_found_at_load(project, action, arguments, message):
    with opened(action, **project) as made, pytest.raises(Rejected, match=message):
        made.check(arguments)
    with opened(action) as made, pytest.raises(Rejected, match="needs an inventory: -i"):
        made.check(arguments)


@pytest.mark.parametrize(
    ("action", "arguments"),
    [
        ("run_playbook", {"name": "acme.fleet.day2"}),
        ("run_playbook", {"name": "{{ playbook }}"}),
        ("run_module", {"name": "shell", "module_args": {"cmd": "cat", "stdin": "{{ event.a }}"}}),
        ("run_module", {"name": "shell", "module_args": {"cmd": "{{ tool }} --log event"}}),
        ("run_module", {"name": "file", "module_args": "path={{ folder }}/events"}),
    ],
)
def test_what_may_work_is_not_refused_at_load(project, action, arguments):
    with opened(action, **project) as made:
        assert made.check(arguments) is None
