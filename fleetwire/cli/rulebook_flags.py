"""The flags of every command that reads a rulebook."""

import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from fleetwire_runtime.errors import UsageError
from fleetwire_runtime.logs import conceal_in_logs

if TYPE_CHECKING:
    from fleetwire_consumers.rules.rulebook.sources.lookup import PluginFolders
    from fleetwire_consumers.rules.rulebook.vault import Vault

Rulebook = Annotated[Path | None, typer.Argument(metavar="RULEBOOK", show_default=False)]
RulebookFlag = Annotated[
    Path | None, typer.Option("--rulebook", "-r", metavar="FILE", help="In place of RULEBOOK.")
]
Vars = Annotated[Path | None, typer.Option("--vars", "-e", metavar="FILE", help="Variables.")]
EnvVars = Annotated[
    list[str] | None,
    typer.Option("--env-vars", "-E", metavar="A,B", help="Variables from the environment."),
]
VaultPasswordFile = Annotated[
    Path | None,
    typer.Option(metavar="FILE", help="Holds the password for !vault values, or prints it."),
]
VaultIds = Annotated[
    list[str] | None,
    typer.Option("--vault-id", metavar="LABEL@FILE", help="One more vault password. Repeatable."),
]
AskVaultPass = Annotated[bool, typer.Option("--ask-vault-pass", help="Ask for the vault password.")]


def vault_of(
    file: Path | None, ids: list[str] | None, ask: bool, *, required: bool = True
) -> "Vault":
    from fleetwire_consumers.rules.rulebook.vault import Vault

    if not file and (named := os.getenv("EDA_VAULT_PASSWORD_FILE")):
        file = Path(named)
    vault = Vault(file, [*(ids or ()), *(["prompt"] if ask else [])], required=required)
    if file or ids or ask:
        conceal_in_logs(vault.conceal)
    return vault


def tell_of_unread(vault: "Vault") -> None:
    if places := list(dict.fromkeys(vault.unread)):
        more = f" and {len(places) - 1} more" if len(places) > 1 else ""
        print(f"Left encrypted, with no vault password: {places[0]}{more}.", file=sys.stderr)


SourceDir = Annotated[
    Path | None,
    typer.Option("--source-dir", "-S", metavar="DIR", help="A folder of source plugins."),
]
FilterDir = Annotated[
    Path | None,
    typer.Option("--filter-dir", "-F", metavar="DIR", help="A folder of filter plugins."),
]


def plugin_folders(sources: Path | None, filters: Path | None) -> "PluginFolders":
    from fleetwire_consumers.rules.rulebook.sources.lookup import PluginFolders

    for flag, folder in (("-S", sources), ("-F", filters)):
        if folder and not folder.is_dir():
            raise UsageError(f"{flag}: there is no folder {folder}")
    return PluginFolders(sources, filters)


def chosen(argument: Path | None, flag: Path | None) -> Path:
    """A file, or else a name such as `my.collection.rulebook`."""
    from fleetwire_consumers.rules.rulebook.collections import find_rulebook

    if file := argument or flag:
        is_a_file = os.path.exists(file)  # noqa: PTH110 never raises
        return file if is_a_file else find_rulebook(str(file)) or file
    raise UsageError("name a rulebook file")


def runner_name(name: str | None, file: Path) -> str:
    if not (name or file.stem).isprintable() or len(name or "") > 200:
        raise UsageError("--name takes up to 200 printable characters")
    return name or file.stem
