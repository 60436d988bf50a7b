"""Reads the files that people write, as they really save them."""

from pathlib import Path
from typing import Any

from yaml.reader import Reader, ReaderError

from fleetwire_runtime.documents.dialects import KUBERNETES, Dialect
from fleetwire_runtime.documents.json_text import json_values, nests_too_deep, too_deep
from fleetwire_runtime.documents.nodes import compose
from fleetwire_runtime.documents.source import Source
from fleetwire_runtime.documents.values import value_of
from fleetwire_runtime.errors import Failure

MAX_FILE_BYTES = 16 * 1024 * 1024


class _YamlDecoder(Reader):
    def check_printable(self, data: str) -> None:
        """JSON may hold any character, and `compose` names the place of one that YAML may not."""


def read_text(path: Path, limit: int = MAX_FILE_BYTES) -> str:
    """UTF-8, with or without a byte order mark, and with any kind of line end."""
    raw = _read_bytes(path, limit)
    try:
        return _with_newlines(raw.decode("utf-8-sig"))
    except UnicodeDecodeError as error:
        raise _not_utf8(path, error.object[: error.start]) from None


def read_yaml_text(path: Path, limit: int = MAX_FILE_BYTES) -> str:
    """As `read_text`, but YAML's own rules allow UTF-16 too."""
    raw = _read_bytes(path, limit)
    try:
        text = _YamlDecoder(raw).prefix(len(raw) + 1)
    except ReaderError as error:
        raise _not_utf8(path, raw[: error.position]) from None
    # The library leaves the mark in, and ends the text with a NUL.
    return _with_newlines(text.removeprefix("\ufeff").removesuffix("\0"))


def _read_bytes(path: Path, limit: int) -> bytes:
    try:
        with path.open("rb") as file:
            raw = file.read(limit + 1)
    except OSError as error:
        raise Failure(f"cannot read {path}: {error.strerror}") from None
    if len(raw) > limit:
        raise Failure(f"{path} is larger than the limit of {limit:,} bytes")
    return raw


def _with_newlines(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n")


def _not_utf8(path: Path, before: bytes) -> Failure:
    line = before.count(b"\n") + 1
    return Failure(f"{path}:{line}: this is not UTF-8 text; save the file as UTF-8")


def read_yaml(path: Path, dialect: Dialect = KUBERNETES) -> Any:
    """The one document in a YAML or JSON file; None if the file is empty."""
    return parse_one(read_yaml_text(path), str(path), dialect)


def parse_one(text: str, name: str, dialect: Dialect = KUBERNETES) -> Any:
    documents = parse_yaml(text, name, dialect)
    if len(documents) > 1:
        raise Failure(f"{name} holds {len(documents)} YAML documents; one was expected")
    return documents[0] if documents else None


def parse_yaml(text: str, name: str, dialect: Dialect = KUBERNETES) -> list[Any]:
    """Every document that is not empty, as what JSON can hold. `name` begins each error."""
    source = Source(text, name, dialect)
    documents = json_values(source)
    if documents is None:
        return [value_of(node, source) for node in compose(source)]
    if any(map(nests_too_deep, documents)):
        raise too_deep(source)
    return documents
