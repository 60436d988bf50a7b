"""`fleetwire-inventory`, as the real Ansible reads it."""

import json
import os
import subprocess
import sys
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
import yaml

from fleetwire.cli import client
from fleetwire.inventory.command import build_app
from fleetwire.inventory.document import Inventory
from fleetwire_runtime.errors import Failure
from tests.globalhub.fleet import cluster, installer
from tests.globalhub.offline import Offline
from tests.globalhub.web.support import serving
from tests.rules.support import rule, ruleset
from tests.support import fleetwire

BIN = Path(sys.executable).parent
SCRIPT = BIN / "fleetwire-inventory"
TOKEN = "a-token-for-the-test"
CALL = "lookup('pipe', 'touch ran')"
HOSTILE = {
    "a": "{{ " + CALL + " }}",
    "b": "{% set x = " + CALL + " %}",
    "c": "#jinja2:variable_start_string:'[%',variable_end_string:'%]'\n[% " + CALL + " %]",
    "d": CALL,
    "ansible_connection": "ssh",
    "version": "4.10",
}
BAD_KEYS = {"{{ " + CALL + " }}": "x", "__ansible_vault": "x"}


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    fleet = Offline(str(tmp_path_factory.mktemp("inventory") / "fleet.db"))
    fleet.publish(
        "us-east",
        cluster("edge", labels={"env": "prod", "example.com/tier": "pre-prod"}),
        installer("edge", "Provisioned", cloud="Amazon", region="us-east-1"),
        cluster("odd[1:3]", labels=HOSTILE | BAD_KEYS, openshift_version=HOSTILE["a"]),
        cluster("gone"),
    )
    fleet.publish("us-east", (cluster("gone")[0], None))
    long_ago = datetime.now(UTC) - timedelta(days=1)
    fleet.publish("west", cluster("edge", "Unavailable", labels={"env": "prod"}), time=long_ago)
    yield fleet
    fleet.database.close()


def run(*command, folder, expect=0, **variables):
    env = os.environ | {"ANSIBLE_INVENTORY_UNPARSED_FAILED": "1"} | variables
    options = {"stdin": subprocess.DEVNULL, "capture_output": True, "text": True, "timeout": 120}
    done = subprocess.run([BIN / command[0], *command[1:]], cwd=folder, env=env, **options)
    assert done.returncode == expect, done.stdout + done.stderr
    assert "Traceback" not in done.stderr
    return done


def test_ansible_lists_the_fleet(fleet, tmp_path):
    command = "ansible-inventory", "-i", SCRIPT, "--list"
    done = run(*command, folder=tmp_path, FLEETWIRE_DB=fleet.location)
    listed = json.loads(done.stdout)
    odd = "odd_5b_1_3a_3_5d_.us-east"
    hosts = listed["_meta"]["hostvars"]
    assert sorted(hosts) == ["edge.us-east", "edge.west", odd]
    wanted = {
        "hub_us_east": ["edge.us-east", odd],
        "cloud_amazon": ["edge.us-east"],
        "phase_unavailable": ["edge.west"],
        "label_env_prod": ["edge.us-east", "edge.west"],
        "label_example_com_tier_pre_prod": ["edge.us-east"],
        "fleetwire_stale": ["edge.west"],
    }
    assert {name: listed[name]["hosts"] for name in wanted} == wanted
    assert hosts["edge.us-east"]["fleetwire_region"] == "us-east-1"
    assert hosts[odd]["ansible_connection"] == "local"
    assert "WARNING" not in done.stderr
    assert "the key '__ansible_vault' is not valid" in done.stderr


def test_a_playbook_runs_on_a_group_and_runs_no_text_of_a_hub(fleet, tmp_path):
    facts = "{{ [fleetwire_labels, fleetwire_version, fleetwire_name] | to_json }}"
    tasks = [
        {"copy": {"content": facts, "dest": "{{ playbook_dir }}/facts.json"}},
        {"debug": {"msg": "{{ hostvars }} {{ group_names }}"}},
        {"debug": {"msg": "{{ item.value }}"}, "loop": "{{ fleetwire_labels | dict2items }}"},
        {"debug": None, "when": "{{ fleetwire_labels.d }}", "ignore_errors": True},
    ]
    play = {"hosts": "label_version_4_10", "gather_facts": False, "tasks": tasks}
    (tmp_path / "play.yml").write_text(yaml.safe_dump([play]))
    run("ansible-playbook", "-i", SCRIPT, "play.yml", folder=tmp_path, FLEETWIRE_DB=fleet.location)
    assert json.loads((tmp_path / "facts.json").read_text()) == [HOSTILE, HOSTILE["a"], "odd[1:3]"]
    assert not (tmp_path / "ran").exists()


def test_a_rule_runs_a_playbook_on_the_cluster_of_its_event(fleet, tmp_path):
    task = {"debug": {"msg": "{{ inventory_hostname }} is {{ fleetwire_phase }}"}}
    host = "{{ ansible_eda.event.body.clusterName }}.{{ ansible_eda.event.body.leafHubName }}"
    (tmp_path / "play.yml").write_text(
        yaml.safe_dump([{"hosts": host, "gather_facts": False, "tasks": [task]}])
    )
    source = {"generic": {"payload": {"body": {"clusterName": "edge", "leafHubName": "west"}}}}
    act = rule("event.body is defined", {"run_playbook": {"name": "play.yml"}})
    (tmp_path / "r.yml").write_text(yaml.safe_dump([ruleset(act, sources=[source], hosts="all")]))
    flags = "-i", "fleetwire-inventory", "--db", "fleet.db"
    ran = fleetwire("rules", "run", tmp_path / "r.yml", *flags, cwd=Path(fleet.location).parent)
    assert "edge.west is Unavailable" in ran.stdout


def test_values_that_would_share_a_group_each_get_their_own():
    def groups(*labels):
        row = {"hub": "east", "phase": "Available", "cloud": None, "stale": False}
        fleet = Inventory(row | {"name": f"c{n}", "labels": it} for n, it in enumerate(labels))
        found = fleet.document().items()
        return {name: it["hosts"] for name, it in found if name.startswith("label")}, fleet.notes

    rivals = {"a": "b-c"}, {"a": "b.c"}, {"a_b": "c"}
    named, [note] = groups(*rivals)
    assert sorted(named.values()) == [["c0.east"], ["c1.east"], ["c2.east"]]
    assert note.startswith("there is no group label_a_b_c, but ")
    assert all(name in note for name in named)
    assert groups(*rivals[:2])[0].items() < named.items()
    impostor = {"a": min(named).removeprefix("label_a_")}
    assert sorted(map(len, groups(*rivals, impostor)[0].values())) == [1, 1, 1, 1]


def test_a_server_gives_the_same_in_any_number_of_pages(fleet, monkeypatch, capsys):
    def ask(*flags):
        build_app()(list(flags), standalone_mode=False)
        return json.loads(capsys.readouterr().out)

    monkeypatch.setenv("FLEETWIRE_DB", fleet.location)
    listed = ask("--list")
    assert ask("--list", "--stale-after", "2d")["fleetwire_stale"] == {"hosts": []}
    monkeypatch.setattr(client, "MOST_ROWS", 1)
    with serving(fleet.location, token=TOKEN) as web:
        monkeypatch.setenv("FLEETWIRE_SERVER", str(web.base_url))
        monkeypatch.setenv("FLEETWIRE_DB", "absent.db")
        with pytest.raises(Failure, match="needs its token"):
            ask("--list")
        monkeypatch.setenv("FLEETWIRE_TOKEN", TOKEN)
        assert ask("--list") == listed
        assert ask("--host", "edge.west") == listed["_meta"]["hostvars"]["edge.west"]
        with pytest.raises(Failure, match=r"There is edge\.us-east, edge\.west"):
            ask("--host", "edge")


@pytest.mark.parametrize(
    ("variables", "cause"),
    [({}, "set FLEETWIRE_DB or FLEETWIRE_SERVER"), ({"FLEETWIRE_DB": "absent.db"}, "absent.db")],
)
def test_an_error_is_never_an_empty_inventory(tmp_path, variables, cause):
    done = run(SCRIPT, "--list", folder=tmp_path, expect=1, **variables)
    assert cause in done.stderr
    assert (done.stdout, list(tmp_path.iterdir())) == ("", [])
