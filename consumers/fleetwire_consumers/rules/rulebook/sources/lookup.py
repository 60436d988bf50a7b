"""Finds what the name of a source or a filter stands for, in ansible-rulebook's order."""

from collections.abc import Collection
from pathlib import Path
from typing import Literal, NamedTuple

from fleetwire_consumers.rules.conditions.values import getter
from fleetwire_consumers.rules.rulebook.collections import find_in_collection, split_name
from fleetwire_runtime.documents.dialects import ANSIBLE
from fleetwire_runtime.errors import Failure
from fleetwire_runtime.files import read_yaml
from fleetwire_runtime.text import did_you_mean

Kind = Literal["source", "filter"]

_MOST_REDIRECTS = 10


class PluginFolders(NamedTuple):
    """Those of `-S` and `-F`."""

    sources: Path | None = None
    filters: Path | None = None


NO_FOLDERS = PluginFolders()


def look_up(kind: Kind, name: str, folder: Path | None, built_in: Collection[str]) -> Path | str:
    """A plugin's file, or one of `built_in`. Raises `Failure`."""
    if folder and (folder / f"{name}.py").is_file():
        return folder / f"{name}.py"
    current = name
    for _ in range(_MOST_REDIRECTS):
        # What ansible-rulebook has built in came from the collection, which still has it.
        current = current.replace("eda.builtin.", "ansible.eda.", 1)
        if (short := current.removeprefix("ansible.eda.")) in built_in:
            return short
        if not (parts := split_name(current)):
            raise _not_found(kind, name, built_in, "name its folder with")
        if redirect := _redirect(kind, *parts):
            current = redirect
            continue
        folders = (f"extensions/eda/plugins/event_{kind}{end}" for end in ("", "s"))
        files = (f"{each}/{parts[1]}.py" for each in (*folders, f"plugins/event_{kind}"))
        if file := find_in_collection(parts[0], files):
            return file
        advice = f"run `ansible-galaxy collection install {parts[0]}`"
        if find_in_collection(parts[0], ["MANIFEST.json", "galaxy.yml"]):
            advice = f"the installed {parts[0]} has no {parts[1]}: check its spelling"
        raise _not_found(kind, name, built_in, f"{advice}, or name its folder with")
    raise Failure(f"the {kind} {name} is redirected more than {_MOST_REDIRECTS} times")


def _redirect(kind: Kind, collection: str, plugin: str) -> str | None:
    file = find_in_collection(collection, ["extensions/eda/eda_runtime.yml"])
    runtime = read_yaml(file, ANSIBLE) if file else None
    match getter(("plugin_routing", f"event_{kind}", plugin))(runtime):
        case {"tombstone": {**tombstone}}:
            advice = tombstone.get("warning_text") or ""
            raise Failure(f"{collection} has removed the {kind} {plugin}. {advice}".strip())
        case {"redirect": str(name)}:
            return name
    return None


def _not_found(kind: Kind, name: str, built_in: Collection[str], advice: str) -> Failure:
    hint = did_you_mean(name.rpartition(".")[2], built_in)
    return Failure(f"the {kind} {name} was not found; {advice} -{kind[0].upper()}.{hint}")
