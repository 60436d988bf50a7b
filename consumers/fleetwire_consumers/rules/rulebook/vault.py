"""Decrypts the vaulted values of a rulebook and its variables, with Ansible's own library."""

import codecs
import getpass
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from fleetwire_consumers.rules.actions.redaction import Concealer
from fleetwire_consumers.rules.rulebook.document import HOW_TO_DECRYPT, Document
from fleetwire_consumers.rules.templating.vaulted import Vaulted
from fleetwire_runtime.documents.dialects import is_vault_text
from fleetwire_runtime.errors import Failure
from fleetwire_runtime.text import one_line

_PROMPTS = ("prompt", "prompt_ask_vault_pass")


class Vault:
    """`ids` are as for Ansible's `--vault-id`: `[LABEL@]FILE`, where FILE may be `prompt`."""

    def __init__(
        self, file: Path | None = None, ids: Sequence[str] = (), *, required: bool = True
    ) -> None:
        """Unless `required`, a value for which there is no password stays encrypted."""
        self._sources = [("default", str(file.absolute()))] if file else []
        for each in ids:
            label, _, source = each.partition("@") if "@" in each else ("", "", each)
            self._sources.append((label or "default", source))
        if self._sources:
            _load_ansible()
        self._required = required
        self._passwords: dict[tuple[str, str], bytes] = {}
        self._secrets: frozenset[str] = frozenset()
        self._concealer = Concealer(())
        self.unread: list[str] = []
        """The place of each value that stayed encrypted."""
        self.read_passwords()

    def read_passwords(self) -> None:
        """Files and scripts are read again. A prompt or a pipe can be read only once."""
        for label, source in self._sources:
            if source in _PROMPTS:
                if (label, source) not in self._passwords:
                    self._passwords[label, source] = _asked(label)
            elif (label, source) not in self._passwords or Path(source).expanduser().is_file():
                self._passwords[label, source] = _read(label, source)

    def stamps(self) -> list[str]:
        """These change when a password's file does."""
        found = []
        for _, source in self._sources:
            with suppress(OSError):
                if (file := Path(source).expanduser()).is_file():
                    found.append(str(file.stat().st_mtime_ns))
        return found

    def conceal(self, value: Any) -> Any:
        """Masks every secret that has been decrypted, also for a rulebook that was refused."""
        return self._concealer(value)

    def read(self, path: Path) -> Document:
        return self.opened(Document.read(path))

    def opened(self, document: Document) -> Document:
        """The same, with a `Vaulted` for each text in the vault's format."""
        return replace(document, data=self._opened(document))

    def _opened(self, written: Document) -> Any:
        match written.data:
            case dict():
                return {key: self._opened(written[key]) for key in written.data}
            case list():
                return [self._opened(written[index]) for index in range(len(written.data))]
            case str(text) if is_vault_text(text):
                return self.value(text, written.place)
        return written.data

    def value(self, text: str, place: Callable[[], str]) -> Vaulted:
        # YAML may have indented the lines, or folded them into one.
        lines = text.strip().splitlines()
        value = Vaulted("\n".join(map(str.strip, lines if len(lines) > 1 else text.split())))
        if self._sources:
            value.secret = self._decrypted(value, place)
            self._secrets |= {value.secret}
            self._concealer = Concealer(self._secrets)
        elif self._required:
            raise Failure(f"{place()}: this value is encrypted; {HOW_TO_DECRYPT}")
        else:
            self.unread.append(place())
        return value

    def _decrypted(self, text: str, place: Callable[[], str]) -> str:
        from ansible.errors import AnsibleError
        from ansible.parsing import vault

        secrets = [
            (label, vault.VaultSecret(form))
            for (label, _), password in self._passwords.items()
            # To Ansible, a byte order mark is a part of the password.
            for form in {password, password.removeprefix(codecs.BOM_UTF8)}
        ]
        try:
            body, _, _, label = vault.parse_vaulttext_envelope(text.encode())
            vault.parse_vaulttext(body)
        except (AnsibleError, ValueError):
            raise Failure(f"{place()}: this encrypted value is damaged or cut short") from None
        try:
            return str(vault.VaultLib(secrets).decrypt(text.encode()).decode().rstrip("\n"))
        except UnicodeDecodeError:
            raise Failure(f"{place()}: this encrypted value is not UTF-8 text") from None
        except (AnsibleError, ValueError):
            its = "" if label == "default" else f", whose vault id is {one_line(label)[:60]!r}"
            raise Failure(
                f"{place()}: no vault password that was given decrypts this value{its}"
            ) from None


NO_PASSWORDS = Vault()


def _load_ansible() -> None:
    if not find_spec("ansible"):
        raise Failure("a vault password needs Ansible: pip install 'fleetwire[ansible]'")
    try:
        import_module("ansible.parsing.vault")
    except Exception as error:  # it reads ansible.cfg, and makes a folder under ~/.ansible
        raise Failure(f"Ansible's vault cannot start: {one_line(str(error))}") from None


def _asked(label: str) -> bytes:
    if not sys.stdin:
        raise Failure("there is no terminal to ask for the vault password")
    which = "" if label == "default" else f" ({label})"
    with suppress(EOFError):
        # As in Ansible, it may be piped in too.
        prompt = f"Vault password{which}: "
        typed = getpass.getpass(prompt) if sys.stdin.isatty() else sys.stdin.readline()
        if password := typed.strip():
            return password.encode(errors="surrogateescape")
    raise Failure(f"no vault password{which} was typed")


def _read(label: str, source: str) -> bytes:
    """An executable file is run, and prints the password."""
    from ansible.errors import AnsibleError
    from ansible.parsing.dataloader import DataLoader
    from ansible.parsing.vault import get_file_vault_secret

    try:
        secret = get_file_vault_secret(source, label, loader=DataLoader())
        secret.load()
    except (AnsibleError, OSError) as error:
        raise Failure(f"cannot read the vault password: {one_line(str(error))}") from None
    return bytes(secret.bytes)
