"""Who may come in. No I/O."""

import hmac
import time
from collections.abc import Collection, Iterable, Set
from dataclasses import dataclass, field
from ipaddress import IPv4Network, IPv6Network, ip_address, ip_network
from typing import Self
from urllib.parse import urlsplit

from fleetwire_consumers.globalhub.scopes.grants import WHOLE_FLEET, Scope
from fleetwire_consumers.globalhub.web.access_file import AccessFile, Entry
from fleetwire_runtime.errors import UsageError
from fleetwire_runtime.probes import Address, is_loopback
from fleetwire_runtime.tokens import VARIABLE

SESSION_SECONDS = 30 * 24 * 3600

Network = IPv4Network | IPv6Network


@dataclass(frozen=True, slots=True, kw_only=True)
class Caller:
    name: str
    """Of their entry in the access file, or the proxy's user. Empty if they have neither."""
    scope: Scope
    acting_scope: Scope = frozenset()
    """The grants of their operator entries."""
    is_bearer: bool = False
    """They sent a token themselves, which no other site can make a browser do."""

    @classmethod
    def of(cls, name: str, entries: Collection[Entry], *, is_bearer: bool = False) -> Self:
        return cls(
            name=name,
            scope=frozenset(each.grant for each in entries),
            acting_scope=frozenset(each.grant for each in entries if each.is_operator),
            is_bearer=is_bearer,
        )

    @property
    def is_scoped(self) -> bool:
        return WHOLE_FLEET not in self.scope

    @property
    def may_act(self) -> bool:
        return bool(self.acting_scope)


@dataclass(frozen=True, slots=True, kw_only=True)
class Access:
    token: str | None = field(default=None, repr=False)
    file: AccessFile | None = None
    proxies: Collection[Network] = ()
    user_header: str = "X-Forwarded-User"
    groups_header: str = "X-Forwarded-Groups"
    hosts: Collection[str] = ()
    """The names that a Host header may have, beside loopback's own."""

    @property
    def needs_login(self) -> bool:
        return bool(self.token or self.file or self.proxies)

    @property
    def reader(self) -> Entry:
        """What `token` gives, with or without a file."""
        return Entry(name="", token=self.token, grant=WHOLE_FLEET)

    @property
    def logins(self) -> list[Entry]:
        """Those that have a token."""
        return [it for it in (self.reader, *(self.file.entries if self.file else ())) if it.token]

    def require_for(self, address: Address) -> None:
        if not (is_loopback(address.host) or self.needs_login):
            raise UsageError(
                f"--listen {address} would show the fleet to anyone who can reach it. Give a token "
                f"in {VARIABLE} or --token-file, or teams with --access, or name an authenticating "
                "proxy with --trust-proxy"
            )

    def knows_host(self, header: str) -> bool:
        """Another name means that some web site has pointed its own at this listener."""
        name = host_name(header)
        return is_loopback(name) or name in self.hosts

    def is_proxy(self, peer: str) -> bool:
        return any(ip_address(peer) in network for network in self.proxies)

    def of_user(self, user: str, groups: Set[str]) -> list[Entry]:
        """With no file, whoever the proxy lets in reads everything."""
        if not self.file:
            return [self.reader]
        return [each for each in self.file.entries if user in each.users or groups & each.groups]

    def with_token(self, offered: str) -> Entry | None:
        return next((it for it in self.logins if _same(offered.strip(), it.token or "")), None)

    def with_session(self, cookie: str) -> Entry | None:
        end = cookie.partition(".")[0]
        entry = next((each for each in self.logins if _same(cookie, _signed(each, end))), None)
        return entry if entry and int(end) > time.time() else None


def new_session(entry: Entry) -> str:
    """It does not reveal the token, holds for every process that has it, and ends with it."""
    return _signed(entry, str(int(time.time()) + SESSION_SECONDS))


def _signed(entry: Entry, end: str) -> str:
    text = f"session {end} {entry.name}".strip()
    return f"{end}.{hmac.digest((entry.token or '').encode(), text.encode(), 'sha256').hex()}"


def host_name(header: str) -> str:
    """With no port, in lower case; empty if it is no name."""
    try:
        parts = urlsplit(f"//{header}")
    except ValueError:
        return ""
    plain = parts.netloc == header and "@" not in header
    return (parts.hostname or "").rstrip(".") if plain else ""


def parse_hosts(texts: Collection[str]) -> list[str]:
    if wrong := [text for text in texts if not host_name(text)]:
        raise UsageError(f"--allow-host: {wrong[0]!r} is not a name such as fleet.example.com")
    return [host_name(text) for text in texts]


def parse_proxies(texts: Iterable[str]) -> list[Network]:
    try:
        networks = [ip_network(text, strict=False) for text in texts]
    except ValueError as error:
        raise UsageError(f"--trust-proxy: {error}") from None
    if any(network.prefixlen == 0 for network in networks):
        raise UsageError("--trust-proxy: that is every address, so anyone could claim to be a user")
    return networks


def _same(offered: str, expected: str) -> bool:
    return hmac.compare_digest(offered.encode(), expected.encode())
