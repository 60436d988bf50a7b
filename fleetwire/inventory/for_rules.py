"""Lets `rules run -i fleetwire-inventory` work as it is typed."""

import os
import shutil
from pathlib import Path

from fleetwire.inventory import COMMAND
from fleetwire_consumers.rules.actions.ansible_run import search_path

_FILES = ("FLEETWIRE_DB", "FLEETWIRE_TOKEN_FILE", "FLEETWIRE_SERVER_CA")


def located(inventory: Path | None) -> Path | None:
    """The bare name is the installed command, unless there is such a file."""
    if inventory != Path(COMMAND) or inventory.exists():
        return inventory
    return Path(shutil.which(COMMAND, path=search_path()) or COMMAND)


def variables_for(inventory: Path | None, database: str) -> dict[str, str]:
    """By default it reads the runner's database. Paths are whole, as playbooks run elsewhere."""
    if inventory is None or inventory.resolve().name != COMMAND:
        return {}
    given = {name: value for name in _FILES if (value := os.environ.get(name))}
    if not os.environ.get("FLEETWIRE_SERVER"):
        given.setdefault("FLEETWIRE_DB", database)
    return {name: it if "://" in it else str(Path(it).absolute()) for name, it in given.items()}
