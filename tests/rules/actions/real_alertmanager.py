"""The real Alertmanager, on loopback and with clustering off."""

import json
import shutil

from tests.servers.local import LocalServer
from tests.servers.ports import LOOPBACK
from tests.servers.programs import give_up
from tests.support import probe

PROGRAM = "prometheus-alertmanager"


def _program():
    if found := shutil.which(PROGRAM):
        return found
    return give_up(f"{PROGRAM} is not installed; .ci/run installs it from Debian's package")


class AlertmanagerServer(LocalServer):
    def __init__(self, webhook=None):
        """`webhook` is the configuration of a receiver that gets every alert at once."""
        self._webhooks = [webhook] if webhook else []
        self._program = _program()
        super().__init__()
        self.port = self._reserve_port()
        self.url = f"http://{LOOPBACK}:{self.port}"

    def alerts(self):
        """Those that are firing."""
        return json.loads(probe(self.port, "/api/v2/alerts")[1])

    def is_ready(self):
        return probe(self.port, "/-/ready")[0] == 200

    def _prepare(self):
        config = {
            "route": {"receiver": "all", "group_by": ["..."], "group_wait": "0s"},
            "receivers": [{"name": "all", "webhook_configs": self._webhooks}],
        }
        (self.directory / "config.yml").write_text(json.dumps(config))

    def _command(self):
        return [
            self._program,
            "--config.file=config.yml",
            "--storage.path=data",
            f"--web.listen-address={LOOPBACK}:{self.port}",
            "--cluster.listen-address=",
        ]
