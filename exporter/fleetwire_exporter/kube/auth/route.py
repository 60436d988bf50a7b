"""The way to the hub: straight, or through the proxy that kubectl would take."""

import os
import re
import ssl
from contextlib import suppress
from ipaddress import ip_address, ip_network
from typing import Any
from urllib.parse import unquote

import urllib3
from urllib3.contrib.socks import SOCKSProxyManager
from urllib3.util import Url, parse_url

from fleetwire_exporter.kube.auth.kubeconfig import ClusterConfig, Unusable

_CONNECTIONS = 32  # that are kept open; each watched kind has one
_HOST_AND_PORT = re.compile(r"(\[.*\]|[^:]*):(\d+)")


def server_of(cluster: ClusterConfig) -> Url:
    if (url := _parsed(cluster.server, "https", "http")) is None:
        raise Unusable("its server is not an https:// URL")
    return url


def open_pool(cluster: ClusterConfig, tls: ssl.SSLContext) -> urllib3.PoolManager:
    options: dict[str, Any] = {"ssl_context": tls, "maxsize": _CONNECTIONS}
    if cluster.tls_server_name:
        options["server_hostname"] = cluster.tls_server_name
    if (proxy := proxy_for(cluster)) is None:
        return urllib3.PoolManager(**options)
    user, _, password = (unquote(part) for part in (proxy.auth or "").partition(":"))
    if proxy.scheme in ("socks5", "socks5h"):  # under either, Go lets the proxy resolve the name
        address = f"socks5h://{proxy.netloc}"
        return SOCKSProxyManager(address, user or None, password or None, **options)
    login = f"{user}:{password}" if proxy.auth else None
    return urllib3.ProxyManager(
        f"{proxy.scheme}://{proxy.netloc}",
        proxy_headers=urllib3.make_headers(
            proxy_basic_auth=login, proxy_basic_auth_encoding="utf-8"
        ),
        proxy_ssl_context=tls,
        **options,
    )


def proxy_for(cluster: ClusterConfig) -> Url | None:
    """`proxy-url` has no exceptions. The environment's proxy has loopback and NO_PROXY."""
    source, text = "its proxy-url", cluster.proxy_url
    if not text:
        server = server_of(cluster)
        source = f"{server.scheme}_proxy".upper()
        if not (text := _variable(source)) or _is_exempt(server):
            return None
        text = text if "://" in text else f"http://{text}"
    if (proxy := _parsed(text, "http", "https", "socks5", "socks5h")) is None:
        raise Unusable(f"{source} is not an http://, https:// or socks5:// URL")
    return proxy


def _parsed(text: str, *schemes: str) -> Url | None:
    with suppress(ValueError):  # whose message would quote a password
        url = parse_url(text)
        if url.scheme in schemes and url.host:
            return url
    return None


def _variable(name: str) -> str:
    return os.environ.get(name) or os.environ.get(name.lower(), "")


def _is_exempt(server: Url) -> bool:
    host = (server.host or "").strip("[]")
    port = server.port or (443 if server.scheme == "https" else 80)
    entries = [*_variable("NO_PROXY").lower().split(","), "127.0.0.0/8", "::1"]
    return host == "localhost" or any(_covers(each.strip(), host, port) for each in entries)


def _covers(entry: str, host: str, port: int) -> bool:
    if entry == "*":
        return True
    if with_port := _HOST_AND_PORT.fullmatch(entry):
        if int(with_port[2]) != port:
            return False
        entry = with_port[1].strip("[]")
    try:
        address = ip_address(host)
    except ValueError:
        if entry.startswith((".", "*.")):
            return host.endswith(entry.removeprefix("*"))
        return bool(entry) and f".{host}".endswith(f".{entry}")
    with suppress(ValueError):
        return address in ip_network(entry, strict=False)
    return False
