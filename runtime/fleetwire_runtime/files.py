"""Reads the files that people write, as they really save them."""

import codecs
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import yaml

from fleetwire_runtime.errors import Failure

MAX_FILE_BYTES = 16 * 1024 * 1024
MAX_DEPTH = 100
MAX_ALIASED_NODES = 1_000_000

_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)


def read_text(path: Path, limit: int = MAX_FILE_BYTES) -> str:
    """UTF-8, or UTF-16 with a byte order mark, with any kind of line end."""
    try:
        with path.open("rb") as file:
            raw = file.read(limit + 1)
    except OSError as error:
        raise Failure(f"cannot read {path}: {error.strerror}") from None
    if len(raw) > limit:
        raise Failure(f"{path} is larger than the limit of {limit:,} bytes")
    wide = raw.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        text = raw.decode("utf-16" if wide else "utf-8-sig")
    except UnicodeDecodeError as error:
        line = raw.count(b"\n", 0, error.start) + 1
        raise Failure(f"{path}:{line}: this is not UTF-8 text; save the file as UTF-8") from None
    return text.replace("\r\n", "\n").replace("\r", "\n")


def read_yaml(path: Path) -> Any:
    """The one document in a YAML or JSON file; None if the file is empty."""
    documents = parse_yaml(read_text(path), str(path))
    if len(documents) > 1:
        raise Failure(f"{path} holds {len(documents)} YAML documents; one was expected")
    return documents[0] if documents else None


def parse_yaml(text: str, source: str) -> list[Any]:
    """Every document that is not empty."""
    with yaml_errors(source):
        check_yaml_limits(text, source)
        return [each for each in yaml.load_all(text, _LOADER) if each is not None]


@contextmanager
def yaml_errors(source: str) -> Iterator[None]:
    """Reports a YAML error by its place, never quoting the line: it may hold a secret."""
    try:
        yield
    except yaml.MarkedYAMLError as error:
        mark = error.problem_mark
        place = f"{source}:{mark.line + 1}:{mark.column + 1}" if mark else source
        raise Failure(f"{place}: not valid YAML: {error.problem}") from None
    except (yaml.YAMLError, ValueError) as error:
        raise Failure(f"{source}: not valid YAML: {str(error).splitlines()[0]}") from None


def check_yaml_limits(text: str, source: str) -> None:
    """Refuses deep nesting, and aliases that loop or multiply, before anything is built."""
    sizes: dict[str | None, int] = {}
    open_nodes: list[tuple[str | None, int]] = []
    nodes = aliased = 0
    for event in yaml.parse(text, _LOADER):
        line = event.start_mark.line + 1 if event.start_mark else 1
        if isinstance(event, yaml.CollectionStartEvent):
            open_nodes.append((event.anchor, nodes))
            sizes[event.anchor] = MAX_ALIASED_NODES + 1  # an alias from inside it never ends
            if len(open_nodes) > MAX_DEPTH:
                raise Failure(f"{source}:{line}: nested deeper than {MAX_DEPTH} levels")
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, before = open_nodes.pop()
            sizes[anchor] = nodes - before
        elif isinstance(event, yaml.AliasEvent):
            size = sizes.get(event.anchor, 1)
            nodes += size
            aliased += size
            if aliased > MAX_ALIASED_NODES:
                raise Failure(f"{source}:{line}: aliases expand past {MAX_ALIASED_NODES:,} values")
        nodes += 1
