"""Who a kubeconfig's user is to the hub: the headers of each request, and the TLS settings."""

import base64
import re
import ssl
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import NamedTuple
from urllib.parse import quote

from fleetwire_exporter.kube.auth.exec_plugin import Grant, run_plugin
from fleetwire_exporter.kube.auth.kubeconfig import ClusterConfig, Unusable, User
from fleetwire_exporter.kube.auth.route import server_of
from fleetwire_runtime.files import read_text
from fleetwire_runtime.tls import client_context

Header = tuple[str, str]

_CERTIFICATE = re.compile(rb"-----BEGIN CERTIFICATE-----[ -~\s]*?-----END CERTIFICATE-----")


class Pems(NamedTuple):
    authority: bytes
    certificate: bytes
    key: bytes


class Login:
    def __init__(self, cluster: ClusterConfig, user: User) -> None:
        self._cluster, self._user = cluster, user
        self._grant: Grant | None = None

    @property
    def expired(self) -> bool:
        return self._grant is not None and self._grant.expired

    def read(self) -> tuple[list[Header], Pems]:
        """As the files are now. A plugin is run only if nothing else names the user."""
        cluster, user = self._cluster, self._user
        authority = _pem(
            "certificate-authority",
            cluster.certificate_authority_data,
            cluster.certificate_authority,
        )
        certificate = _pem(
            "client-certificate", user.client_certificate_data, user.client_certificate
        )
        key = _pem("client-key", user.client_key_data, user.client_key)
        authorization = _authorization(user)
        if user.exec and not (authorization or certificate):
            if self._grant is None or self._grant.expired:
                self._grant = run_plugin(user.exec, cluster, authority)
            authorization = _bearer(self._grant.token) if self._grant.token else ""
            certificate = (self._grant.client_certificate_data or "").encode()
            key = (self._grant.client_key_data or "").encode()
        if (authorization or certificate) and server_of(cluster).scheme == "http":
            raise Unusable("its server is http://, where its user would log in in the clear")
        headers = [("Authorization", authorization)] if authorization else []
        return headers + _impersonation(user), Pems(authority, certificate, key)


def tls_context(cluster: ClusterConfig, pems: Pems) -> ssl.SSLContext:
    if pems.authority and cluster.insecure_skip_tls_verify:
        raise Unusable("insecure-skip-tls-verify and a certificate-authority rule each other out")
    # Text between the certificates may be in any encoding.
    trusted = b"\n".join(_CERTIFICATE.findall(pems.authority)).decode()
    if pems.authority and not trusted:
        raise Unusable("its certificate-authority holds no PEM certificate")
    try:
        context = client_context(ca_pem=trusted or None)
    except ssl.SSLError:
        raise Unusable("its certificate-authority holds a damaged certificate") from None
    if cluster.insecure_skip_tls_verify:
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    if bool(pems.certificate) != bool(pems.key):
        raise Unusable("a client certificate and its key go together")
    if pems.certificate:
        with NamedTemporaryFile(buffering=0) as file:  # only ours to read; ssl takes no bytes
            file.write(pems.certificate + b"\n" + pems.key)
            try:
                context.load_cert_chain(file.name, password="")
            except ssl.SSLError:
                raise Unusable("its client certificate and key are no pair in plain PEM") from None
    return context


def _pem(field: str, data: str, path: str) -> bytes:
    if data or not path:
        try:
            return base64.b64decode("".join(data.split()), validate=True)
        except ValueError:
            raise Unusable(f"its {field}-data is not base64") from None
    try:
        pem = Path(path).read_bytes()
    except OSError as error:
        raise Unusable(f"cannot read its {field} {path}: {error.strerror}") from None
    if not pem:
        raise Unusable(f"its {field} {path} is empty")
    return pem


def _authorization(user: User) -> str:
    has_token, has_password = user.token or user.token_file, user.username or user.password
    if (has_token and has_password) or (user.auth_provider and user.exec):
        raise Unusable("its user has more than one way to log in")
    if has_token:
        return _bearer(read_text(Path(user.token_file)) if user.token_file else user.token)
    if has_password:
        return "Basic " + base64.b64encode(f"{user.username}:{user.password}".encode()).decode()
    if provider := user.auth_provider:
        if provider.name != "oidc" or "id-token" not in provider.config:
            raise Unusable("of an auth-provider, only oidc's id-token is read; use an exec plugin")
        return _bearer(provider.config["id-token"])
    return ""


def _bearer(token: str) -> str:
    if not (token := token.strip()):
        raise Unusable("its token is empty")
    if not (token.isascii() and token.isprintable()):
        raise Unusable("its token has a line break or a foreign character in it")
    return f"Bearer {token}"


def _impersonation(user: User) -> list[Header]:
    headers = [("Impersonate-Uid", user.as_uid)] if user.as_uid else []
    headers += [("Impersonate-Group", group) for group in user.as_groups]
    for key, values in user.as_user_extra.items():
        headers += [(f"Impersonate-Extra-{quote(key, safe='')}", value) for value in values]
    if not user.as_user:
        if headers:
            raise Unusable("as-uid, as-groups and as-user-extra need `as`")
        return []
    if user.as_user.isspace():  # which the hub would take for no impersonation
        raise Unusable("its `as` is blank")
    headers.append(("Impersonate-User", user.as_user))
    if not all(value.isprintable() for _, value in headers):
        raise Unusable("a name to impersonate has a line break or a control character in it")
    # http.client writes Latin-1, and the hub reads UTF-8.
    return [(name, value.encode().decode("latin-1")) for name, value in headers]
