"""Turns the rows of `get clusters` into hosts, groups and variables."""

import json
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from datetime import datetime
from hashlib import sha256
from typing import Any

from pydantic.alias_generators import to_snake

from fleetwire_consumers.globalhub.queries.answer import Row
from fleetwire_schemas.cloudevent import format_time

EVERY_CLUSTER, STALE = "fleetwire", "fleetwire_stale"

# A cluster is no machine to log in to. As a group's variables, these yield to the user's own.
_RUN_HERE = {
    "ansible_connection": "local",
    "ansible_python_interpreter": "{{ ansible_playbook_python }}",
}
# With no brace, bracket, quote or space, text is no template, nor a call if it is evaluated.
_INERT = re.compile(r"[A-Za-z0-9_.:/@+-]*")

Trait = tuple[str, ...]
"""What the clusters of a group share, such as ("label", "env", "prod")."""


class Inventory:
    def __init__(self, clusters: Iterable[Row]) -> None:
        self.hosts: dict[str, dict[str, Any]] = {}
        self.notes: list[str] = []
        """What a user would not expect."""
        self._stale: list[str] = []
        members: dict[Trait, list[str]] = defaultdict(list)
        for cluster in sorted(clusters, key=_host_name):
            host = _host_name(cluster)
            self.hosts[host] = {
                f"fleetwire_{to_snake(field)}": self._as_data(value, host)
                for field, value in cluster.items()
                if field != "copy"
            }
            if cluster["stale"]:
                self._stale.append(host)
            for trait in _traits(cluster):
                members[trait].append(host)
        self._groups = {name: members[trait] for name, trait in self._named(members)}

    def document(self) -> dict[str, Any]:
        groups = {EVERY_CLUSTER: {"hosts": list(self.hosts), "vars": _RUN_HERE}}
        groups[STALE] = {"hosts": self._stale}
        groups |= {name: {"hosts": hosts} for name, hosts in sorted(self._groups.items())}
        return {**groups, "_meta": {"hostvars": self.hosts}}

    def _named(self, traits: Iterable[Trait]) -> Iterator[tuple[str, Trait]]:
        """A name that two would share goes to neither, so a new label cannot take a group over."""
        claims: dict[str, list[Trait]] = defaultdict(list)
        for trait in traits:
            claims[re.sub(r"[^A-Za-z0-9]", "_", "_".join(trait))].append(trait)
        for name, rivals in claims.items():
            if len(rivals) == 1:
                yield name, rivals[0]
                continue
            apart = {_suffixed(name, each, claims): each for each in rivals}
            each_one = (f"{its} for {'='.join(each[1:])!r}" for its, each in apart.items())
            self.notes.append(f"there is no group {name}, but {' and '.join(each_one)}")
            yield from apart.items()

    def _as_data(self, value: Any, host: str) -> Any:
        """Ansible runs each text from an inventory script as a template, unless it is marked."""
        match value:
            case datetime():
                return format_time(value)
            case str() if not _INERT.fullmatch(value):
                return {"__ansible_unsafe": value.encode(errors="replace").decode()}
            case list():
                return [self._as_data(each, host) for each in value]
            case dict():
                for key in sorted(key for key in value if not _is_plain_key(key)):
                    self.notes.append(f"{host}: the key {key[:60]!r} is not valid, and is left out")
                keys = sorted(filter(_is_plain_key, value))
                return {key: self._as_data(value[key], host) for key in keys}
        return value


def _host_name(cluster: Row) -> str:
    """Always with the hub, so that no other cluster's coming or going renames it.

    A sign that Ansible reads as a range, a port or a pattern is spelt out, as `_5b_` for `[`.
    """
    parts = (cluster["name"], cluster["hub"])
    return ".".join(re.sub("[^A-Za-z0-9-]", lambda it: f"_{ord(it[0]):x}_", each) for each in parts)


def _traits(cluster: Row) -> Iterator[Trait]:
    yield "hub", cluster["hub"]
    yield "phase", cluster["phase"].lower()
    if cluster["cloud"]:
        yield "cloud", cluster["cloud"].lower()  # as in `get`, its case makes no difference
    for key, value in cluster["labels"].items():
        if _is_plain_key(key):
            yield "label", key, value


def _suffixed(name: str, trait: Trait, taken: dict[str, Any]) -> str:
    name = f"{name}_{sha256(json.dumps(trait).encode()).hexdigest()[:12]}"
    return _suffixed(name, trait, taken) if name in taken else name


def _is_plain_key(key: str) -> bool:
    """As any that Kubernetes allows. A key cannot be marked, and `__ansible_vault` is a mark."""
    return key[:1].isalnum() and bool(_INERT.fullmatch(key))
