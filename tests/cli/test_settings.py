"""Flags, variables and the --config file, shown on `explain`, which needs no server."""

import json
import subprocess
import sys

import pytest

from tests.objects import ManagedCluster
from tests.support import fleetwire

OBJECT = json.dumps(ManagedCluster().imported(1).snapshot())


def hub_used(*arguments, env=None):
    result = fleetwire("explain", "-", *arguments, input=OBJECT, env=env)
    return json.loads(result.stdout)["events"][0]["source"]


def test_a_flag_wins_over_its_variable_and_that_over_the_file(tmp_path):
    config = tmp_path / "fleetwire.yaml"
    config.write_bytes(
        "Explain:\r\n  Hub: file\r\n\r\n  output: JSON\r\nkafka_config: others\r\n".encode(
            "utf-8-sig"
        )
    )
    variables = {"FLEETWIRE_EXPLAIN_HUB": "variable", "FLEETWIRE_CONFIG": str(config)}
    assert hub_used("--config", config) == "file"
    assert hub_used(env=variables) == "variable"
    assert hub_used("--hub", "flag", env=variables) == "flag"


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("kafak: x", "Did you mean 'kafka'?"),
        ("- a", "expected lines such as"),
        ("hub: {a: b}", "plain values"),
    ],
)
def test_a_wrong_config_file_is_a_wrong_call(text, complaint, tmp_path):
    (tmp_path / "c.yaml").write_text(text)
    assert complaint in fleetwire("explain", "-", "--config", tmp_path / "c.yaml", expect=2).stderr


def test_logs_are_json_off_a_terminal():
    result = fleetwire("explain", "-", input='{"kind": "Pod"}')
    assert json.loads(result.stderr)["level"] == "warning"


def run_without(modules, *arguments):
    script = (
        f"import sys; sys.modules.update(dict.fromkeys({modules!r})); import fleetwire.__main__"
    )
    command = [sys.executable, "-c", script, *arguments]
    return subprocess.run(command, capture_output=True, text=True, input=OBJECT)


def test_a_command_whose_extra_is_missing_says_how_to_install_it_and_the_others_work():
    extras = ["sqlalchemy", "alembic", "jinja2", "httpx", "lark", "regex", "cloudevents", "psycopg"]
    refused = run_without(extras, "serve", "--kafka", "127.0.0.1:1")
    assert (refused.returncode, "pip install 'fleetwire[hub]'" in refused.stderr) == (1, True)
    assert "edge-1 is imported" in run_without(extras, "explain", "-").stdout
    assert (
        "no kubeconfig"
        in run_without(
            extras, "export", "--hub=a", "--kafka=127.0.0.1:1", "--kubeconfig=none"
        ).stderr
    )
