"""Finds files in the Ansible collections that are installed."""

import re
import sys
from collections.abc import Iterable
from pathlib import Path

from fleetwire_runtime.errors import Failure

_FULL_NAME = re.compile(r"(\w+\.\w+)\.([\w-]+)")


def split_name(name: str) -> tuple[str, str] | None:
    """The collection and the rest, if the name is one such as `ansible.eda.url_check`."""
    found = _FULL_NAME.fullmatch(name)
    return (found[1], found[2]) if found else None


def find_rulebook(name: str) -> Path | None:
    """None if the name is rather that of a file."""
    parts = split_name(name)
    if not parts or parts[1].lower() in ("yml", "yaml", "json"):
        return None
    collection, rulebook = parts
    folders, endings = ("extensions/eda/rulebooks", "rulebooks"), ("yml", "yaml")
    files = (f"{folder}/{rulebook}.{ending}" for folder in folders for ending in endings)
    if found := find_in_collection(collection, files):
        return found
    raise Failure(f"{name} is no file, and no rulebook of an installed collection {collection}")


def collection_roots() -> list[Path]:
    """The folders that hold an `ansible_collections`, in the order that Ansible searches them."""
    try:
        from ansible.config.manager import ConfigManager
        from ansible.errors import AnsibleError
    except ModuleNotFoundError:
        raise Failure("a collection needs Ansible: pip install 'fleetwire[ansible]'") from None
    try:
        config = ConfigManager()
        paths = [*config.get_config_value("COLLECTIONS_PATHS")]
        paths += sys.path if config.get_config_value("COLLECTIONS_SCAN_SYS_PATH") else []
    except AnsibleError as error:
        raise Failure(f"Ansible's configuration cannot be read: {error}") from None
    roots = (
        path.parent if path.name == "ansible_collections" else path for path in map(Path, paths)
    )
    return [root for root in roots if (root / "ansible_collections").is_dir()]


def find_in_collection(collection: str, files: Iterable[str]) -> Path | None:
    """The first of the files that it has. Only its first installation counts."""
    folders = (
        root.joinpath("ansible_collections", *collection.split(".")) for root in collection_roots()
    )
    folder = next(filter(Path.is_dir, folders), None)
    return next(filter(Path.is_file, map(folder.joinpath, files)), None) if folder else None
