"""Keycloak, and oauth2-proxy."""

import json
import secrets

from tests.servers import fetch
from tests.servers.certificates import CertificateAuthority
from tests.servers.kafka import QUICK_JVM
from tests.servers.local import Command, LocalServer
from tests.servers.ports import LOOPBACK
from tests.support import probe

_OPENED = ("util", "util.concurrent", "security", "lang")


class Keycloak(LocalServer):
    """With one realm, given as Keycloak exports it, over both HTTP and HTTPS."""

    start_timeout = 240

    def __init__(self, realm: dict) -> None:
        super().__init__()
        self._realm = realm
        self._port, self._tls_port = self._reserve_port(), self._reserve_port()
        self._path = f"/realms/{realm['realm']}"
        self.authority = CertificateAuthority(self.directory / "certificates")
        self.issuer = f"http://{LOOPBACK}:{self._port}{self._path}"
        self.tls_issuer = f"https://{LOOPBACK}:{self._tls_port}{self._path}"

    def is_ready(self) -> bool:
        return probe(self._port, f"{self._path}/.well-known/openid-configuration")[0] == 200

    def _prepare(self) -> None:
        for name in ("lib", "conf", "providers", "themes"):
            (self.directory / name).symlink_to(fetch.keycloak() / name)
        (imports := self.directory / "data/import").mkdir(parents=True)
        (imports / "realm.json").write_text(json.dumps(self._realm | {"enabled": True}))

    def _command(self) -> Command:
        """That of `kc.sh`, which would leave Java running when it is killed."""
        identity = self.authority.issue_server()
        return [
            *(fetch.java(), *QUICK_JVM, f"-Dkc.home.dir={self.directory}"),
            *(f"--add-opens=java.base/java.{each}=ALL-UNNAMED" for each in _OPENED),
            "-Djava.util.logging.manager=org.jboss.logmanager.LogManager",
            *("-cp", "lib/quarkus-run.jar", "io.quarkus.bootstrap.runner.QuarkusEntryPoint"),
            *("start", "--optimized", "--import-realm", "--cache=local", "--hostname-strict=false"),
            *("--http-enabled=true", f"--http-host={LOOPBACK}", f"--http-port={self._port}"),
            f"--https-port={self._tls_port}",
            f"--https-certificate-file={identity.certificate}",
            f"--https-certificate-key-file={identity.key}",
        ]


class OAuth2Proxy(LocalServer):
    """Set `config` before the start. It speaks plain HTTP, at `url`, which is no secure context."""

    def __init__(self, client_secret: str) -> None:
        super().__init__()
        self.port = self._reserve_port()
        self.url = f"http://console.fleet.test:{self.port}"
        self.config = ""
        self.flags: list[str] = []
        self._secrets = {"client_secret": client_secret, "cookie_secret": secrets.token_hex(16)}

    def is_ready(self) -> bool:
        return probe(self.port, "/ping")[0] == 200

    def _prepare(self) -> None:
        lines = [f'{name} = "{value}"' for name, value in self._secrets.items()]
        (self.directory / "proxy.cfg").write_text("\n".join([self.config, *lines]))

    def _command(self) -> Command:
        program = fetch.oauth2_proxy() / "bin/oauth2-proxy"
        listening = f"--http-address={LOOPBACK}:{self.port}"
        return [program, "--config=proxy.cfg", listening, "--cookie-secure=false", *self.flags]
