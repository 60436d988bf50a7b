"""The real ansible-rulebook and kcat, on what the real exporter writes, as the docs show them."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from fleetwire_consumers.rules.rulebook.document import Document
from fleetwire_consumers.rules.rulebook.loader import load_rulebook
from fleetwire_consumers.rules.rulebook.portability import notes
from tests.ecosystem.portability_samples import SAMPLES, VARIABLES
from tests.servers import fetch
from tests.servers.waiting import eventually
from tests.toolkit.feed import code_blocks

HERE = Path(__file__).parent
PINS = HERE / "ansible-rulebook.txt"


@pytest.fixture(scope="session")
def ansible_rulebook():
    """In an environment of its own: it is a peer, and no dependency of ours."""

    def install(target):
        uv = [sys.executable, "-m", "uv", "--quiet"]
        subprocess.run([*uv, "venv", "--python", sys.executable, target], check=True)
        options = ["--python", target / "bin/python"]
        subprocess.run([*uv, "pip", "install", *options, "-r", PINS], check=True)

    recipe = sys.version + sys.base_prefix + PINS.read_text()
    return fetch.cached("ansible-rulebook", recipe, install) / "bin/ansible-rulebook"


@pytest.fixture
def peer_environment(ansible_rulebook, tmp_path):
    return os.environ | {
        "JAVA_HOME": str(fetch.java().resolve().parents[1]),
        "PATH": f"{ansible_rulebook.parent}{os.pathsep}{os.environ['PATH']}",  # for ansible-galaxy
        "ANSIBLE_HOME": str(tmp_path / "ansible"),
        "PYTHONUNBUFFERED": "1",
    }


def test_stock_ansible_rulebook_fires_on_imported(
    ansible_rulebook, peer_environment, export, kafka, hub, tmp_path
):
    export("plain")
    export("wrapped", "--mode", "structured")
    host, port = kafka.bootstrap.split(":")
    [text] = code_blocks("formats.md", "yaml")
    text = text.replace("ansible.eda.kafka", "kafka_source").replace(
        "localhost\n   ", f"{host}\n   "
    )
    (tmp_path / "rules.yml").write_text(text.replace("9092", port).replace(r"\..*", rf"\.{hub}"))
    output = tmp_path / "output"
    with (
        output.open("w") as file,
        subprocess.Popen(
            [ansible_rulebook, "--rulebook", "rules.yml", "--source-dir", HERE],
            cwd=tmp_path,
            env=peer_environment,
            stdin=subprocess.DEVNULL,
            stdout=file,
            stderr=file,
        ) as process,
    ):
        try:
            eventually(lambda: "wrapped" in output.read_text() or process.poll(), timeout=150)
        finally:
            process.kill()
    fired = [line for line in output.read_text().splitlines() if "joined" in line]
    assert fired == [f"plain joined {hub}", f"wrapped joined {hub}"], output.read_text()


def test_a_rulebook_has_a_note_just_if_ansible_rulebook_refuses_it(
    ansible_rulebook, peer_environment, tmp_path
):
    noted = set()
    for name, rulebook in SAMPLES.items():
        path = tmp_path / f"{name}.yml"
        path.write_text(json.dumps(rulebook, ensure_ascii=False), "utf-8")
        noted |= {name} if notes(load_rulebook(Document.read(path), VARIABLES)) else set()
    (tmp_path / "vars.json").write_text(json.dumps(VARIABLES))

    command = [ansible_rulebook.with_name("python"), HERE / "peer_loads.py", tmp_path]
    subprocess.run(command, env=peer_environment, input=b"", capture_output=True, check=True)

    refusals = json.loads((tmp_path / "refusals.json").read_text())
    assert noted == refusals.keys() == {name for name in SAMPLES if name.startswith("refused")}


@pytest.mark.skipif(
    not shutil.which("kcat") and os.environ.get("CI") != "true", reason="kcat is not installed"
)
def test_the_kcat_recipes(export, kafka, hub):
    export("edge-1")
    recipes = code_blocks("formats.md", "sh")[1]
    recipes = recipes.replace("localhost:9092", kafka.bootstrap).replace(".eu", f".{hub}")
    bodies, headers = (
        subprocess.check_output(["sh", "-c", each], text=True, timeout=60).splitlines()
        for each in recipes.splitlines()
    )
    assert "Imported" in [json.loads(line)["reason"] for line in bodies]
    assert len(headers) == len(bodies)
    assert all(line.startswith("edge-1 ") and f"ce_source={hub}" in line for line in headers)
