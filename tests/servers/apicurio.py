"""Apicurio Registry, with its schemas in memory."""

from tests.servers import fetch
from tests.servers.kafka import QUICK_JVM
from tests.servers.local import Command, LocalServer
from tests.servers.ports import LOOPBACK
from tests.support import probe


class Apicurio(LocalServer):
    def __init__(self) -> None:
        super().__init__()
        self._port = self._reserve_port()
        self.root = f"http://{LOOPBACK}:{self._port}"
        self.url = f"{self.root}/apis/ccompat/v6"  # later releases call it v7

    def is_ready(self) -> bool:
        return probe(self._port, "/apis/ccompat/v6/subjects")[0] == 200

    def _prepare(self) -> None:
        self._jar = fetch.apicurio()

    def _command(self) -> Command:
        settings = {
            "quarkus.http.host": LOOPBACK,
            "quarkus.http.port": self._port,
            "quarkus.oidc.tenant-enabled": "false",  # or it would look for a Keycloak
            "registry.enable.sentry": "false",
        }
        flags = [f"-D{name}={value}" for name, value in settings.items()]
        return [fetch.java(), *QUICK_JVM, *flags, "-jar", self._jar]
