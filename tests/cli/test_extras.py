"""On a base install, a command advises the extras that hold what it needs."""

import json
import re
import subprocess
import sys
import tomllib

import pytest

from tests.support import ROOT

EXTRAS = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]
ADVICE = {
    "hub": [
        "serve --kafka 127.0.0.1:1 --once --db none/x",
        "get clusters",
        "report",
        "hubs forget a",
        "dead-letters list",
        "dead-letters replay",
        "dead-letters drop --all",
        "doctor --db none/x",
    ],
    "rules": [
        "rules run x.yml",
        "rules check x.yml",
        "rules test x.yml",
        "rules replay x.yml --since 1h",
        "rules runners",
        "rules forget a",
        "actions list",
        "actions retry",
        "actions drop --all",
    ],
    "hub,rules": ["demo --for 1s"],
    "rules,postgres": ["actions list --db postgresql:///x?host=/none"],
}
# One process runs many commands, since each start takes a second.
SCRIPT = """
import json, sys
absent, commands = json.loads(sys.argv[1])
sys.modules.update(dict.fromkeys(absent))
import typer
from fleetwire.cli.app import build_app
from fleetwire_runtime.errors import Failure
root, said = typer.main.get_command(build_app()), []
for command in commands:
    try:
        root(command.split(), standalone_mode=False)
    except Failure as failure:
        said.append(str(failure))
print("\\n" + json.dumps(said))
"""


def libraries(extras):
    return {re.match(r"[\w-]+", each)[0] for extra in extras for each in EXTRAS[extra]}


def failures(installed, commands, folder, before=()):
    """Each of `commands` must fail, and none of `before`."""
    absent = libraries(EXTRAS.keys() - {"all"}) - libraries(installed)
    given = json.dumps([[each.replace("-", "_") for each in absent], [*before, *commands]])
    result = subprocess.run(
        [sys.executable, "-c", SCRIPT, given], cwd=folder, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stderr
    return dict(zip(commands, json.loads(result.stdout.splitlines()[-1]), strict=True))


def test_on_a_base_install_each_command_advises_its_own_extras(tmp_path):
    wanted = {command: extras for extras, commands in ADVICE.items() for command in commands}
    said = failures([], list(wanted), tmp_path)
    assert {key: re.findall(r"fleetwire\[(.*?)\]", said[key])[0] for key in said} == wanted


def test_help_and_a_server_need_no_extra(tmp_path):
    said = failures([], ["get hubs --server ftp://unused"], tmp_path, before=["get --help"])
    assert "expected a URL" in said["get hubs --server ftp://unused"]


def test_the_start_imports_no_extra():
    script = "import sys, fleetwire.cli.app as it; it.build_app(); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert libraries(["hub"]).isdisjoint(loaded)


@pytest.mark.parametrize("extra", ["hub", "rules"])
def test_the_extra_that_is_advised_is_enough(extra, tmp_path):
    said = failures([extra], ADVICE[extra], tmp_path)
    assert [each for each in said.values() if "not installed" in each] == []
