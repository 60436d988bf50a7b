"""Reads kubeconfig files: the fields of client-go's v1 types, merged by its rules."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, TypeVar

import msgspec
from msgspec import Struct, field

from fleetwire_runtime.errors import Failure
from fleetwire_runtime.files import read_yaml

Shape = TypeVar("Shape")

_PATHS = ("certificate-authority", "client-certificate", "client-key", "tokenFile")


class Unusable(Exception):
    """Says what is wrong with a kubeconfig, and quotes none of its values that may be secret."""


class Extension(Struct, frozen=True):
    name: str
    extension: Any = None


class ClusterConfig(Struct, frozen=True, rename="kebab"):
    """`disable-compression` is left out, since we ask for none."""

    server: str = ""
    tls_server_name: str = ""
    insecure_skip_tls_verify: bool = False
    certificate_authority: str = ""
    certificate_authority_data: str = ""
    proxy_url: str = ""
    extensions: tuple[Extension, ...] = ()


class Variable(Struct, frozen=True):
    name: str
    value: str = ""


class Plugin(Struct, frozen=True, rename="camel"):
    command: str
    api_version: str
    args: tuple[str, ...] = ()
    env: tuple[Variable, ...] = ()
    install_hint: str = ""
    provide_cluster_info: bool = False
    interactive_mode: Literal["", "Never", "IfAvailable", "Always"] = ""


class AuthProvider(Struct, frozen=True):
    name: str
    config: dict[str, str] = {}


class User(Struct, frozen=True, rename="kebab"):
    client_certificate: str = ""
    client_certificate_data: str = ""
    client_key: str = ""
    client_key_data: str = ""
    token: str = ""
    token_file: str = field(default="", name="tokenFile")
    username: str = ""
    password: str = ""
    auth_provider: AuthProvider | None = None
    exec: Plugin | None = None
    as_user: str = field(default="", name="as")
    as_uid: str = ""
    as_groups: tuple[str, ...] = ()
    as_user_extra: dict[str, tuple[str, ...]] = {}


class _Context(Struct, frozen=True):
    cluster: str
    user: str = ""
    namespace: str = ""


class _NamedEntry(Struct, frozen=True):
    name: str = ""
    cluster: dict[str, Any] = {}
    user: dict[str, Any] = {}
    context: dict[str, Any] = {}


class _File(Struct, frozen=True, rename="kebab"):
    clusters: tuple[_NamedEntry, ...] = ()
    users: tuple[_NamedEntry, ...] = ()
    contexts: tuple[_NamedEntry, ...] = ()
    current_context: str = ""


@dataclass(frozen=True, repr=False)
class Context:
    """The chosen one, with what it names. Paths are absolute."""

    name: str | None
    cluster: ClusterConfig
    user: User
    namespace: str


def read_context(paths: Sequence[Path], name: str | None) -> Context:
    """The first file to give a name, or a current context, wins."""
    files = {path: _read(path) for path in paths}
    name = name or next((it.current_context for it in files.values() if it.current_context), None)
    if name is None:
        raise Unusable("it has no current-context; name one with --context")
    context = _find(files, "context", name, _Context)
    cluster = _find(files, "cluster", context.cluster, ClusterConfig)
    user = _find(files, "user", context.user, User) if context.user else User()
    return Context(name, cluster, user, context.namespace or "default")


def _read(path: Path) -> _File:
    document = read_yaml(path)
    if not isinstance(document, dict):
        raise Failure(f"{path} is not a kubeconfig: it has no clusters, users and contexts")
    return _typed(_without_nulls(document), _File, path.name)


def _find(files: dict[Path, _File], section: str, name: str, shape: type[Shape]) -> Shape:
    for path, file in files.items():
        entries = [each for each in getattr(file, f"{section}s") if each.name == name]
        if len(entries) > 1:
            raise Unusable(f"it has the {section} {name!r} twice")
        if entries:
            fields = _anchored(getattr(entries[0], section), path.absolute().parent)
            return _typed(fields, shape, f"the {section} {name!r}")
    raise Unusable(f"it has no {section} {name!r}")


def _anchored(fields: dict[str, Any], folder: Path) -> dict[str, Any]:
    """A path starts at the file that has it. A command with no slash is looked for in $PATH."""
    match fields:
        case {"exec": {"command": str(command)}} if os.sep in command:
            fields = fields | {"exec": fields["exec"] | {"command": str(folder / command)}}
    paths = {key: fields[key] for key in _PATHS if isinstance(fields.get(key), str)}
    return fields | {key: str(folder / path) for key, path in paths.items() if path}


def _typed(fields: object, shape: type[Shape], what: str) -> Shape:
    try:
        return msgspec.convert(fields, shape)
    except msgspec.ValidationError as error:  # which names types and fields
        raise Unusable(f"{what} is malformed: {error}") from None


def _without_nulls(value: Any) -> Any:
    """kubectl writes null for an empty list."""
    if isinstance(value, dict):
        return {key: _without_nulls(each) for key, each in value.items() if each is not None}
    return [_without_nulls(each) for each in value] if isinstance(value, list) else value
