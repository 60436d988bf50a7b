"""The token and the TLS files for a receiver, read again when they change."""

import os
import re
import ssl
import stat
import threading
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import urllib3

from fleetwire_exporter.kube.auth.kubeconfig import ClusterConfig, Unusable
from fleetwire_exporter.kube.auth.route import open_pool
from fleetwire_exporter.settings import ReceiverSettings
from fleetwire_runtime.errors import Failure
from fleetwire_runtime.files import read_text
from fleetwire_runtime.logs import get_logger
from fleetwire_runtime.tls import client_context

log = get_logger(__name__)

TOKEN_VARIABLE = "FLEETWIRE_TO_TOKEN"
_MAX_TOKEN_BYTES = 16 * 1024


class Login(NamedTuple):
    pool: urllib3.PoolManager
    token: str | None


class Credentials:
    def __init__(self, to: ReceiverSettings) -> None:
        self._to = to
        self._lock = threading.Lock()
        self._token_version, self._tls_version = self._versions()
        self._login = Login(self._pool(), self._token())

    def current(self) -> Login:
        """Files that do not work, as half-way through a rotation, leave what did in use."""
        with self._lock:
            token_version, tls_version = self._versions()
            try:
                if token_version != self._token_version:
                    self._token_version = token_version
                    self._login = self._login._replace(token=self._token())
                if tls_version != self._tls_version:
                    self._tls_version = tls_version
                    self._login = self._login._replace(pool=self._pool())
            except Failure as failure:
                log.warning("the receiver's credentials stay as they were", cause=str(failure))
            return self._login

    def _versions(self) -> tuple[object, object]:
        to = self._to
        return _version(to.token_file), [_version(each) for each in (to.ca, to.cert, to.key)]

    def _token(self) -> str | None:
        file = self._to.token_file
        text = read_text(file, _MAX_TOKEN_BYTES) if file else os.environ.get(TOKEN_VARIABLE)
        if text is not None and not re.fullmatch(r"[!-~]+", text := text.strip()):
            raise Failure(
                f"{file or TOKEN_VARIABLE} must hold the token alone: one word of ASCII "
                "characters, with no 'Bearer' before it"
            )
        return text

    def _pool(self) -> urllib3.PoolManager:
        to = self._to
        try:
            tls = client_context(to.ca)
        except OSError as error:
            raise _unusable(f"--to-ca {to.ca}", error, "it holds no PEM certificate") from None
        try:
            if to.cert:
                tls.load_cert_chain(to.cert, to.key, password="")  # or else OpenSSL would ask
            return open_pool(ClusterConfig(to.origin), tls)
        except OSError as error:
            files = f"--to-cert {to.cert}" + (f" and --to-key {to.key}" if to.key else "")
            why = "that is not a certificate with its own key, in PEM and with no password"
            raise _unusable(files, error, why) from None
        except Unusable as fault:
            raise Failure(str(fault)) from None


def _unusable(files: str, error: OSError, content: str) -> Failure:
    cause = content if isinstance(error, ssl.SSLError) else error.strerror
    return Failure(f"cannot use {files}: {cause}")


def _version(path: Path | None) -> object:
    """A pipe has none, as it can be read only once."""
    with suppress(OSError):
        if path and stat.S_ISREG((status := path.stat()).st_mode):
            return status.st_ino, status.st_size, status.st_ctime_ns
    return None
