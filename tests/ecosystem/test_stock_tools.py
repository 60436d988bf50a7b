"""The real ansible-rulebook and kcat, on what the real exporter writes, as the docs show them."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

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


def test_stock_ansible_rulebook_fires_on_imported(ansible_rulebook, export, kafka, hub, tmp_path):
    export("plain")
    export("wrapped", "--mode", "structured")
    host, port = kafka.bootstrap.split(":")
    [text] = code_blocks("formats.md", "yaml")
    text = text.replace("ansible.eda.kafka", "kafka_source").replace(
        "localhost\n   ", f"{host}\n   "
    )
    (tmp_path / "rules.yml").write_text(text.replace("9092", port).replace(r"\..*", rf"\.{hub}"))
    java_home = fetch.java().resolve().parents[1]
    environment = os.environ | {
        "JAVA_HOME": str(java_home),
        "PATH": f"{ansible_rulebook.parent}{os.pathsep}{os.environ['PATH']}",  # for ansible-galaxy
        "ANSIBLE_HOME": str(tmp_path / "ansible"),
        "PYTHONUNBUFFERED": "1",
    }
    output = tmp_path / "output"
    with (
        output.open("w") as file,
        subprocess.Popen(
            [ansible_rulebook, "--rulebook", "rules.yml", "--source-dir", HERE],
            cwd=tmp_path,
            env=environment,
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
