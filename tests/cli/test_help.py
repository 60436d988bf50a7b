"""Help, examples, completion and colour."""

import os
import pty
import shlex
import subprocess
from contextlib import suppress

import pytest
import typer

from fleetwire.cli.app import build_app
from fleetwire.cli.examples import examples_of
from fleetwire.cli.settings import commands_of
from tests.support import COMMAND, fleetwire

COMMANDS = commands_of(typer.main.get_command(build_app()))


@pytest.mark.parametrize("name", COMMANDS)
def test_every_command_has_examples_that_parse(name):
    assert examples_of(name)
    for example in examples_of(name):
        command = COMMANDS[name]
        arguments = shlex.split(example.removeprefix(f"fleetwire {name}"))
        parser = command.make_parser(typer.Context(command))
        given, left_over, _ = parser.parse_args(arguments)
        assert left_over == []
        assert all(given.get(each.name) for each in command.params if each.required)


def test_help_shows_the_examples_and_the_version_is_known():
    assert "fleetwire rules replay day2.yml" in fleetwire("rules", "replay", "-h").stdout
    assert fleetwire("--version").stdout.startswith("fleetwire 0.")


def test_a_mistyped_command_or_flag_gets_a_suggestion():
    assert "'export'" in fleetwire("exprot", expect=2).stderr
    assert "--from-beginning" in fleetwire("tail", "--from-begining", expect=2).stderr


def test_the_shell_can_complete_a_flag():
    words = {"_FLEETWIRE_COMPLETE": "complete_bash", "COMP_WORDS": "fleetwire export --lea"}
    assert "--leader-elect" in fleetwire(env=words | {"COMP_CWORD": "2"}).stdout.split()


@pytest.mark.parametrize("no_color", ["", "1"])
def test_logs_on_a_terminal_are_readable_and_obey_no_color(no_color):
    ours, theirs = pty.openpty()
    env = os.environ | {"NO_COLOR": no_color}
    command = [*COMMAND, "explain", "-"]
    subprocess.run(command, input=b'{"kind": "Pod"}', stderr=theirs, env=env, check=True)
    os.close(theirs)
    shown = b""
    with suppress(OSError):  # how a terminal ends
        while chunk := os.read(ours, 4096):
            shown += chunk
    os.close(ours)
    assert b"Pod is not a kind" in shown
    assert b'"event"' not in shown
    assert (b"\x1b[" in shown) is not bool(no_color)
