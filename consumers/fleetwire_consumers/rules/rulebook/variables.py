"""Reads the values of `--vars` and `--env-vars`."""

import os
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

from fleetwire_consumers.rules.rulebook.document import Document
from fleetwire_consumers.rules.rulebook.vault import NO_PASSWORDS, Vault
from fleetwire_runtime.documents.dialects import is_vault_text
from fleetwire_runtime.errors import Failure


def read_variables(
    file: Path | None, from_environment: Sequence[str] = (), vault: Vault = NO_PASSWORDS
) -> dict[str, Any]:
    variables = _of_file(Document.read(file), vault) if file else {}
    for name in from_environment:
        if (text := os.environ.get(name)) is None:
            raise Failure(f"--env-vars names {name}, which is not set")
        place = partial("--env-vars {}".format, name)
        variables[name] = vault.value(text, place) if is_vault_text(text) else text
    return variables


def _of_file(document: Document, vault: Vault) -> dict[str, Any]:
    if is_vault_text(document.data):
        how = "encrypt each secret by itself, with ansible-vault encrypt_string"
        raise Failure(f"{document.path} is encrypted as a whole; {how}")
    if not isinstance(document.data or {}, dict):
        raise Failure(f"{document.path}: expected lines such as 'name: value'")
    return dict(vault.opened(document).data or {})
