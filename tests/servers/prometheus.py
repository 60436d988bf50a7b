"""Prometheus, and its `promtool`."""

import json
import shutil
import subprocess
from urllib.parse import urlencode

from tests.servers.local import Command, LocalServer
from tests.servers.ports import LOOPBACK
from tests.servers.programs import give_up
from tests.support import probe


def _program(name: str) -> str:
    if found := shutil.which(name):
        return found
    return give_up(f"{name} is not installed; .ci/run installs it from Debian's package")


def promtool(*arguments: object, text: str | None = None) -> None:
    command = [_program("promtool"), *map(str, arguments)]
    result = subprocess.run(command, input=text, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr


class Prometheus(LocalServer):
    """Scrapes `jobs`, and evaluates `rules`, twice a second."""

    def __init__(self, jobs: list[dict], rules: dict) -> None:
        self._program = _program("prometheus")
        super().__init__()
        self.port = self._reserve_port()
        often = {"scrape_interval": "500ms", "evaluation_interval": "500ms"}
        config = {"global": often, "scrape_configs": jobs, "rule_files": ["rules.yml"]}
        self._files = {"config.yml": config, "rules.yml": rules}

    def ask(self, what: str, **query: str):
        status, text = probe(self.port, f"/api/v1/{what}?{urlencode(query)}")
        assert status == 200, text
        return json.loads(text)["data"]

    def is_ready(self) -> bool:
        return probe(self.port, "/-/ready")[0] == 200

    def _prepare(self) -> None:
        for name, content in self._files.items():
            (self.directory / name).write_text(json.dumps(content))

    def _command(self) -> Command:
        return [
            self._program,
            "--config.file=config.yml",
            "--storage.tsdb.path=data",
            f"--web.listen-address={LOOPBACK}:{self.port}",
        ]
