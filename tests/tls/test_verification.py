"""Each TLS client accepts what kubectl does, on the oldest Python and on the image's."""

import json
import os
import re
import ssl
import subprocess
import threading
from contextlib import ExitStack
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

from tests.servers import fetch
from tests.servers.ports import LOOPBACK
from tests.support import ROOT

OLDEST = re.search(r'requires-python = ">=(.+)"', (ROOT / "pyproject.toml").read_text())[1]
SOURCES = [ROOT / each for each in (".", "exporter", "consumers", "runtime", "schemas")]
ACCEPTED = {"a bare authority", "an intermediate as the authority", "the server's own certificate"}


class Bare:
    """A certificate with no key usage and no key identifiers, as a short script makes them."""

    def __init__(self, name, issuer=None, *, is_ca=False, days=1):
        self.key = ec.generate_private_key(ec.SECP256R1())
        self.name = x509.Name.from_rfc4514_string(f"CN={name}")
        issuer, now = issuer or self, datetime.now(UTC)
        extension = x509.SubjectAlternativeName([x509.DNSName(name)])
        builder = x509.CertificateBuilder(
            issuer_name=issuer.name,
            subject_name=self.name,
            public_key=self.key.public_key(),
            serial_number=x509.random_serial_number(),
            not_valid_before=now - timedelta(days=2),
            not_valid_after=now + timedelta(days=days),
        ).add_extension(x509.BasicConstraints(True, None) if is_ca else extension, False)
        self.pem = builder.sign(issuer.key, hashes.SHA256()).public_bytes(Encoding.PEM)


class Answer(BaseHTTPRequestHandler):
    def do_GET(self):
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        body = b'{"schema": "", "items": [], "nextCursor": null, "columns": []}'
        self.wfile.write(b"HTTP/1.0 200 OK\r\nContent-Length: %d\r\n\r\n%b" % (len(body), body))

    do_POST = do_GET  # noqa: N815


def serve(chain, path, until):
    key = chain[0].key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
    path.write_bytes(key + b"".join(each.pem for each in chain))
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(path)
    server = until.enter_context(HTTPServer((LOOPBACK, 0), Answer))
    server.socket = context.wrap_socket(server.socket, server_side=True)
    threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
    until.callback(server.shutdown)
    return f"https://localhost:{server.server_port}"


@pytest.fixture
def cases(tmp_path):
    """By name, a server's URL and the file that its clients trust."""
    root = Bare("root", is_ca=True)
    middle = Bare("middle", root, is_ca=True)
    leaf, no_ca = Bare("localhost", root), Bare("elsewhere.invalid", root)
    chains = {
        "a bare authority": ([leaf], root),
        "an intermediate as the authority": ([Bare("localhost", middle), middle], middle),
        "the server's own certificate": ([leaf], leaf),
        "another authority of the same name": ([leaf, root], Bare("root", is_ca=True)),
        "the intermediate's parent": ([leaf, root], middle),
        "an issuer that is no authority": ([Bare("localhost", no_ca), no_ca], root),
        "a trusted issuer that is no authority": ([Bare("localhost", no_ca)], no_ca),
        "another host": ([no_ca], root),
        "expired": ([Bare("localhost", root, days=-1)], root),
    }
    with ExitStack() as ending:
        cases = {}
        for number, (name, (chain, trusted)) in enumerate(chains.items()):
            authority = tmp_path / f"{number}.crt"
            authority.write_bytes(trusted.pem)
            cases[name] = serve(chain, tmp_path / f"{number}.pem", ending), str(authority)
        yield cases


@pytest.fixture(params=[OLDEST, fetch.IMAGE_PYTHON])
def python(request):
    return fetch.python(request.param)


def test_every_client_accepts_what_kubectl_does_and_verifies_chain_and_host(python, cases):
    result = subprocess.run(
        [python, "-m", "tests.tls.clients"],
        input=json.dumps(cases),
        env=os.environ | {"PYTHONPATH": os.pathsep.join(map(str, SOURCES)), "no_proxy": "*"},
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stderr
    failures = json.loads(result.stdout)
    accepted = {
        client: {name for name, failure in outcomes.items() if failure is None}
        for client, outcomes in failures.items()
    }
    assert accepted == dict.fromkeys(failures, ACCEPTED), failures
    for outcomes in failures.values():
        assert all("CERTIFICATE_VERIFY_FAILED" in it for it in outcomes.values() if it), outcomes
