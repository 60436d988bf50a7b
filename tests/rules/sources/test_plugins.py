"""Source and filter plugins, from a folder and from a collection."""

import json
import logging
import textwrap

import psutil
import pytest
import yaml

from fleetwire_consumers.rules.rulebook.sources.lookup import PluginFolders
from fleetwire_consumers.rules.sources import plugin_process
from fleetwire_runtime.errors import Failure
from tests.rules.support import rule
from tests.servers.waiting import eventually
from tests.support import Service, fleetwire

SECRET = "S3CR3T-0123456789"
COUNTS = """
    async def main(queue, args):
        for n in range(args["limit"]):
            await queue.put({"n": n})
"""
DOUBLES = """
    def main(event, times=2):
        event["n"] *= times
        return event
"""


def write(file, code):
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(textwrap.dedent(code))


@pytest.fixture
def folders(door):
    return PluginFolders(door.folder / "sources", door.folder / "filters")


@pytest.fixture
def collection(door, monkeypatch):
    monkeypatch.setenv("ANSIBLE_COLLECTIONS_PATH", str(door.folder))
    return door.folder / "ansible_collections/acme/tools"


def test_the_queue_takes_what_the_peers_does(door, folders, caplog):
    code = """
        import datetime, sys

        async def main(queue, args):
            print("a line of its own", sys.stdin.read())
            await queue.put({"n": args["first"], "day": datetime.date(2026, 3, 1)})
            await queue.put([{"n": 2}, "no map", {"n": "x" * 5_000_000}, {"n": 3}])
            await queue.put([])
            await queue.put({"n": 4, "file": "caf\\udce9", "ratio": float("nan")})
            for n in range(5, 100):
                queue.put_nowait({"n": n})
    """
    write(folders.sources / "mine.py", code)
    door.write({"mine": {"first": "{{ 0 + 1 }}"}, "name": "ours"})
    door.run_to_its_end(plugins=folders)
    assert [each["n"] for each in door.events] == list(range(1, 100))
    assert door.events[0]["day"] == "2026-03-01"
    assert door.events[0]["meta"]["source"] == {"name": "ours", "type": "mine"}
    assert (door.events[3]["file"], door.events[3]["ratio"]) == ("caf?", None)
    assert "it is not a map" in caplog.text
    assert "larger than the limit" in caplog.text


def test_a_source_that_ends_at_once_leaves_a_slower_one_time_to_start(door, folders):
    write(folders.sources / "slow.py", "\n    import time; time.sleep(1.5)" + COUNTS)
    door.write({"generic": {"payload": {"n": "first"}}}, {"slow": {"limit": 1}})
    door.run_to_its_end(plugins=folders)
    assert [each["n"] for each in door.events] == ["first", 0]


def test_filters_run_in_order_and_may_drop_split_or_fail(door, folders, caplog):
    code = """
        def main(event, password):
            print("checking with", password)
            if event["n"] == 6:
                raise ValueError(f"{password} was refused")
            return {0: [], 3: [event, {"n": -3}], 9: None}.get(event["n"], event)
    """
    caplog.set_level(logging.INFO)
    write(folders.filters / "picks.py", code)
    write(folders.filters / "noop.py", DOUBLES)  # the folder comes before what is built in
    filters = [{"noop": {"times": 3}}, {"picks": {"password": SECRET}}]
    door.write({"generic": {"payload": [{"n": n} for n in range(5)]}, "filters": filters})
    door.run_to_its_end(plugins=folders)
    assert [each["n"] for each in door.events] == [3, -3, 12]
    assert "the filter picks failed: ValueError: ********** was refused" in caplog.text
    assert "must return a map" in caplog.text
    assert "checking with **********" in caplog.text


def test_a_collections_plugins_are_found_through_its_redirects(door, collection):
    write(collection / "plugins/module_utils/limits.py", "LIMIT = 3")
    code = """
        from ansible_collections.acme.tools.plugins.module_utils.limits import LIMIT

        async def main(queue, args):
            for n in range(LIMIT):
                await queue.put({"n": n})
                assert await args["eda_feedback_queue"].get() == {"n": n}
    """
    write(collection / "extensions/eda/plugins/event_source/counts.py", code)
    write(collection / "plugins/event_filter/doubles.py", DOUBLES)
    routing = {
        "event_source": {
            "old": {"redirect": "acme.tools.counts"},
            "loop": {"redirect": "acme.tools.loop"},
            "gone": {"tombstone": {"warning_text": "Use counts."}},
        },
        "event_filter": {"same": {"redirect": "eda.builtin.noop"}},
    }
    write(
        collection / "extensions/eda/eda_runtime.yml", yaml.safe_dump({"plugin_routing": routing})
    )
    filters = [{"acme.tools.doubles": None}, {"acme.tools.same": None}]
    door.write({"acme.tools.old": {"feedback": True}, "filters": filters})
    door.run_to_its_end(once=True)
    assert [each["n"] for each in door.events] == [0, 2, 4]
    write(collection / "galaxy.yml", "")
    complaints = {"loop": "redirected more", "gone": "removed.*Use counts", "typo": "has no typo"}
    for name, complaint in complaints.items():
        door.write({f"acme.tools.{name}": None})
        with pytest.raises(Failure, match=complaint):
            door.runner()


@pytest.mark.parametrize(
    ("source", "code", "complaint"),
    [
        ({"acme.tools.x": None}, "", "`ansible-galaxy collection install acme.tools`"),
        ({"ansible.eda.webhok": None}, "", "Did you mean 'webhook'"),
        ({"absent": None}, "", "the source absent was not found; name its folder with -S"),
        ({"mine": None}, "def main(queue, args): ...", "needs an `async def main"),
        ({"mine": None}, "def (", "invalid syntax"),
        ({"range": {"limit": 1}, "filters": [{"absent": None}]}, "", "its folder with -F"),
        ({"range": {"limit": 1}, "filters": [{"mine": None}]}, "import absent", "No module"),
        ({"range": {"limit": 1}, "filters": [{"mine": None}]}, "", "needs a plain `def main"),
        ({"range": {"limit": 1}, "filters": [{"mine": {"x": 1}}]}, DOUBLES, "argument 'x'"),
    ],
)
def test_a_plugin_that_cannot_run_is_refused_at_its_place(
    door, collection, source, code, complaint
):
    write(door.folder / "mine.py", code)
    door.write(source)
    with pytest.raises(Failure, match=rf"rules.yml:\d+:\d+: .*{complaint}"):
        door.runner(plugins=PluginFolders(door.folder, door.folder))


def test_one_that_fails_is_named_and_started_again(door, folders, monkeypatch, caplog):
    code = """
        import asyncio, os

        async def main(queue, args):
            if not os.path.exists(args["needs"]):
                raise OSError(f"the login {args['password']} failed")
            await queue.put({"n": 1})
            await asyncio.sleep(600)
    """
    caplog.set_level(logging.INFO)
    monkeypatch.setattr(plugin_process, "SOUND_SECONDS", 1)
    write(folders.sources / "flaky.py", code)
    needs = door.folder / "mended"
    door.write({"flaky": {"needs": str(needs), "password": SECRET}}, door.webhook())
    with door.running(plugins=folders) as runner:
        said = ["the source flaky failed: OSError: the login ********** failed (line 6)"]
        eventually(lambda: runner.problems() == said)
        assert door.post(json={}).status_code == 200
        needs.touch()
        eventually(lambda: len(door.events) == 2 and not runner.problems())
    assert SECRET not in caplog.text
    needs.unlink()
    with pytest.raises(Failure, match="the source flaky failed"):
        door.run_to_its_end(plugins=folders, once=True)


@pytest.mark.parametrize("ending", ["stop", "kill"])
def test_a_plugin_that_blocks_and_its_child_end_with_the_runner(door, folders, ending):
    code = """
        import subprocess, time

        async def main(queue, args):
            subprocess.Popen(["sleep", "600"])
            await queue.put({"n": 1})
            time.sleep(600)
    """
    write(folders.sources / "blocks.py", code)
    door.write({"blocks": {"token": SECRET}})
    with Service("rules", "run", door.path, "-S", folders.sources, "--db", door.database) as runner:
        eventually(lambda: runner.stdout, timeout=60)
        family = psutil.Process(runner.process.pid).children(recursive=True)
        assert len(family) == 2
        assert SECRET not in str([(each.cmdline(), each.environ()) for each in family])
        getattr(runner, ending)()

    def is_alive(process):
        try:
            return process.status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    eventually(lambda: not any(map(is_alive, family)))


def test_a_check_does_not_run_a_source_and_a_case_needs_none(door, folders, forked_commands):
    write(folders.sources / "counts.py", COUNTS + "    raise SystemExit(3)")
    write(folders.filters / "doubles.py", DOUBLES)
    door.write({"counts": None, "filters": [{"doubles": None}]}, rules=[rule("event.n == 4")])
    fleetwire("rules", "check", door.path, "-S", folders.sources, "-F", folders.filters, "--strict")
    assert "-S" in fleetwire("rules", "check", door.path, "-F", folders.filters, expect=1).stderr
    assert "no folder" in fleetwire("rules", "check", door.path, "-S", "absent", expect=2).stderr
    case = {"rulebook": "rules.yml", "events": [{"n": 2}], "fired": [{"rule": "hit"}]}
    write(door.folder / "case.json", json.dumps(case))
    fleetwire("rules", "test", door.folder / "case.json", "-F", folders.filters)
