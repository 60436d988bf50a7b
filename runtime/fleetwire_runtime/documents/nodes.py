"""Parses YAML into nodes, which know their places and are not yet numbers or text."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import yaml

from fleetwire_runtime.documents import invisible
from fleetwire_runtime.documents.dialects import NULLS
from fleetwire_runtime.documents.source import Source
from fleetwire_runtime.errors import Failure

MAX_DEPTH = 100
MAX_ALIASED_NODES = 1_000_000

STANDARD = "tag:yaml.org,2002:"
NULL, MERGE, TEXT = (STANDARD + name for name in ("null", "merge", "str"))
UNTAGGED = "?"

_PARSER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_IMPLIED = dict.fromkeys(NULLS, NULL) | {"<<": MERGE}
_JOINED_BOM = re.compile(r"(?m)(?<=^---\n)\ufeff|^\ufeff(?=---)")  # as `cat` leaves them


def compose(source: Source) -> list[yaml.Node]:
    """Every document that is not empty."""
    if found := invisible.FORBIDDEN.search(source.text):
        before = source.text[: found.start()].split("\n")
        place = source.place(len(before) - 1, len(before[-1]))
        raise Failure(f"{place}: not valid YAML: here is {invisible.named(found[0])}; remove it")
    try:
        text = _JOINED_BOM.sub("", source.text) if "\ufeff" in source.text else source.text
        documents = _Composer(source, yaml.parse(text, _PARSER)).documents()
    except yaml.MarkedYAMLError as error:
        raise _explained(source, error) from None
    return [each for each in documents if each.tag != NULL]


@dataclass(frozen=True)
class _Anchored:
    node: yaml.Node | None = None
    size: int = MAX_ALIASED_NODES + 1  # until it ends: an alias from inside it is endless
    height: int = 0


class _Composer:
    """PyYAML's own has no limits, and refuses an anchor's name that is used again."""

    def __init__(self, source: Source, events: Iterator[Any]) -> None:
        self._source, self._events = source, events
        self._anchors: dict[str, _Anchored] = {}
        self._nodes = self._aliased = 0

    def documents(self) -> list[yaml.Node]:
        found = []
        for event in self._events:
            if isinstance(event, yaml.NodeEvent):
                self._anchors.clear()
                found.append(self._node(event, 0, is_key=False)[0])
        return found

    def _node(self, event: Any, depth: int, *, is_key: bool) -> tuple[yaml.Node, int]:
        """With the levels that it nests."""
        if isinstance(event, yaml.AliasEvent):
            return self._alias(event, depth)
        before = self._nodes
        self._nodes += 1
        if event.anchor:
            self._anchors[event.anchor] = _Anchored()
        if isinstance(event, yaml.ScalarEvent):
            node, height = self._scalar(event, is_key), 0
        else:
            node, height = self._collection(event, depth + 1)
        if event.anchor:
            self._anchors[event.anchor] = _Anchored(node, self._nodes - before, height)
        return node, height

    def _alias(self, event: Any, depth: int) -> tuple[yaml.Node, int]:
        if (anchored := self._anchors.get(event.anchor)) is None:
            raise self._source.invalid(event, "no anchor has this name; quote text that has a *")
        self._nodes += anchored.size
        self._aliased += anchored.size
        if anchored.node is None or self._aliased > MAX_ALIASED_NODES:
            place = self._source.place_of(event)
            raise Failure(f"{place}: aliases expand past {MAX_ALIASED_NODES:,} values")
        self._check_depth(event, depth + anchored.height)
        return anchored.node, anchored.height

    def _scalar(self, event: Any, is_key: bool) -> yaml.Node:
        tag = event.tag or (TEXT if event.style else _IMPLIED.get(event.value, UNTAGGED))
        node = yaml.ScalarNode(tag, event.value, event.start_mark, event.end_mark, event.style)
        if not (event.style or event.value.isascii()):
            _check_spaces(self._source, node, is_key)
        return node

    def _collection(self, start: Any, depth: int) -> tuple[yaml.Node, int]:
        self._check_depth(start, depth)
        is_mapping = isinstance(start, yaml.MappingStartEvent)
        inner: list[yaml.Node] = []
        tallest = 0
        while not isinstance(event := next(self._events), yaml.CollectionEndEvent):
            node, height = self._node(event, depth, is_key=is_mapping and len(inner) % 2 == 0)
            inner.append(node)
            tallest = max(tallest, height)
        tag = start.tag or UNTAGGED
        if is_mapping:
            pairs = list(zip(inner[::2], inner[1::2], strict=True))
            return yaml.MappingNode(tag, pairs, start.start_mark), tallest + 1
        return yaml.SequenceNode(tag, inner, start.start_mark), tallest + 1

    def _check_depth(self, event: Any, depth: int) -> None:
        if depth > MAX_DEPTH:
            raise Failure(f"{self._source.place_of(event)}: nested deeper than {MAX_DEPTH} levels")


def _check_spaces(source: Source, node: yaml.ScalarNode, is_key: bool) -> None:
    """YAML takes a no-break space for a letter, so one that indents would join the key."""
    if not (found := invisible.AS_A_SPACE.search(node.value)):
        return
    character, start = found[1] or found[2], node.start_mark
    line, column = start.line, start.column
    for number in range(start.line, node.end_mark.line + 1):
        if (at := source.line(number).find(character, column if number == line else 0)) >= 0:
            line, column = number, at
            break
    message = f"{source.place(line, column)}: {_advice(character)}, or put the text in quotes"
    if is_key or not source.line(start.line)[: start.column].strip():
        raise Failure(message)
    source.doubt(message)


def _explained(source: Source, error: yaml.MarkedYAMLError) -> Failure:
    """The parser stumbles on the line with an invisible character, or soon after it."""
    if (mark := error.problem_mark) is None:
        return Failure(f"{source.name}: not valid YAML: {error.problem}")
    place = source.place(mark.line, mark.column)
    said = f"{place}: not valid YAML: {error.problem}"
    begun = error.context_mark.line if error.context_mark else mark.line
    if (character := source.line(mark.line)[mark.column : mark.column + 1]) == "\t":
        return Failure(f"{place}: not valid YAML: {_advice(character)}")
    if source.line(mark.line).startswith("```"):
        return Failure(f"{place}: not valid YAML: here is a Markdown fence; remove its lines")
    for line in (mark.line, begun, mark.line - 1):
        if found := invisible.UNSEEN.search(source.line(line)):
            return Failure(f"{said}. {source.place(line, found.start())}: {_advice(found[0])}")
    return Failure(said)


def _advice(character: str) -> str:
    is_space = character.isspace()
    return f"here is {invisible.named(character)}; {'type spaces' if is_space else 'remove it'}"
