"""Explains the events or the test cases in a file."""

import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from fleetwire_consumers.rules.cases import Case, load_for_case, rulebook_file
from fleetwire_consumers.rules.conditions.tree import paths_in
from fleetwire_consumers.rules.explain.arrivals import (
    Arrival,
    Scene,
    of_cloud_event,
    of_event,
    of_row,
)
from fleetwire_consumers.rules.explain.rows import Explanation, explain
from fleetwire_consumers.rules.rulebook.document import Document
from fleetwire_consumers.rules.rulebook.loader import load_rulebook
from fleetwire_consumers.rules.rulebook.model import Rulebook
from fleetwire_consumers.rules.rulebook.sources.lookup import NO_FOLDERS, PluginFolders
from fleetwire_consumers.rules.rulebook.sources.meta import event_time
from fleetwire_consumers.rules.rulebook.vault import NO_PASSWORDS, Vault
from fleetwire_runtime.documents.dialects import ANSIBLE
from fleetwire_runtime.errors import Failure, UsageError
from fleetwire_runtime.files import parse_yaml, read_yaml_text
from fleetwire_schemas.cloudevent import Malformed
from fleetwire_schemas.topics import Topics

_OF_A_CASE = {"delays", "settle", "fired"}
_OF_A_ROW = {"id", "hub", "type", "body"}


def explain_file(
    path: Path,
    rulebook: Path | None,
    variables: dict[str, Any],
    topics: Topics,
    stage: Callable[[Scene], Scene] = lambda scene: scene,
    vault: Vault = NO_PASSWORDS,
    folders: PluginFolders = NO_FOLDERS,
) -> list[Explanation]:
    """With no `rulebook`, each test case has its own. `stage` may add to plain events."""
    entries = _read(path)
    document = Document.read(rulebook) if rulebook else None
    if any(map(_is_a_case, entries)):
        return [
            each
            for entry in entries
            for each in _of_case(entry, document, variables, vault, folders)
        ]
    if document is None:
        raise UsageError("name a rulebook file")
    loaded = load_rulebook(vault.opened(document), variables, folders, for_case=True)
    return explain(loaded, stage(_scene_of_events(entries, loaded, topics)))


def _read(path: Path) -> list[Document]:
    """Each event or test case: one, a list, a page of the API, or several of those in a row."""
    text = read_yaml_text(path)
    documents = parse_yaml(text, str(path), ANSIBLE)
    # A place can be found only in a text that holds one document.
    its_text = text if len(documents) == 1 else ""
    entries = [each for data in documents for each in _entries(Document(path, its_text, data))]
    if not entries:
        raise Failure(f"{path} holds no event")
    for position, entry in enumerate(entries):
        if not isinstance(entry.data, dict):
            raise entry.error(f"event {position}: expected a map, such as {{body: {{reason: …}}}}")
        if {"hosts", "rules"} <= entry.data.keys():
            raise entry.error("this is a rulebook, and --event takes events")
    return entries


def _is_a_case(entry: Document) -> bool:
    keys = entry.data.keys()
    looks_like_one = keys & _OF_A_CASE or keys <= {"name", "about", "vars", "events"}
    has_events = isinstance(entry.data.get("events"), list)
    return "rulebook" in keys or (bool(looks_like_one) and has_events)


def _scene_of_events(entries: list[Document], rulebook: Rulebook, topics: Topics) -> Scene:
    """The clock goes by the events' own times, never backwards, and stops at the last."""
    wraps = _expects_a_body(rulebook)
    read = [_arrival(entry, number, topics, wraps) for number, entry in enumerate(entries)]
    now = next((each.arrived for each in read if each.arrived), float(int(time.time())))
    arrivals = []
    for position, each in enumerate(read):
        now = max(now, each.arrived)
        arrivals.append(replace(each, arrived=now, happened=each.happened or now, label=position))
    return Scene(arrivals=arrivals, asked=arrivals, end=now)


def _of_case(
    entry: Document,
    rulebook: Document | None,
    variables: dict[str, Any],
    vault: Vault,
    folders: PluginFolders,
) -> list[Explanation]:
    case = entry.validate(Case, {"rulebook": None} | entry.data if rulebook else None)
    if rulebook is None:
        rulebook = Document.read(its) if (its := rulebook_file(entry)) else entry["rulebook"]
    try:
        loaded = load_for_case(rulebook, entry, variables, vault, folders)
    except Failure:
        if case.error and entry.location:  # one of a list, which expects just this
            return []
        raise
    name = case.name or f"{entry.path.stem}{list(entry.location) or ''}"
    return [each._replace(case=name) for each in explain(loaded, _scene_of_case(case))]


def _scene_of_case(case: Case) -> Scene:
    """As `rules test` plays it."""
    *times, end = case.times()
    arrivals = [
        Arrival(event, now, event_time(event, now), label=position)
        for position, (event, now) in enumerate(zip(case.events, times, strict=True))
    ]
    return Scene(arrivals=arrivals, asked=arrivals, end=end, grace=0)


def _entries(document: Document) -> Iterator[Document]:
    if isinstance(document.data, dict) and {"items", "nextCursor"} <= document.data.keys():
        document = document["items"]
    if isinstance(document.data, list):
        yield from (document[index] for index in range(len(document.data)))
    else:
        yield document


def _arrival(entry: Document, position: int, topics: Topics, wraps: bool) -> Arrival:
    data: dict[str, Any] = entry.data
    if "specversion" in data:
        try:
            return of_cloud_event(data, topics)
        except Malformed as error:
            raise entry.error(f"event {position}: {error}") from None
    if data.keys() >= _OF_A_ROW:
        return of_row(data, topics)
    is_whole = "body" in data or "payload" in data or isinstance(data.get("alert"), dict)
    return of_event({"body": data} if wraps and not is_whole else data, topics)


def _expects_a_body(rulebook: Rulebook) -> bool:
    """Else it is written for a source whose events have their fields at the top."""
    rulesets = rulebook.rulesets.values()
    entries = (entry for each in rulesets for rule in each.rules.values() for entry in rule.entries)
    paths = (path for entry in entries for path in paths_in(entry.tree))
    with_one = ("body" in source.roots for each in rulesets for source in each.sources)
    return any(with_one) or any(path.is_own and path.steps[:1] == ("body",) for path in paths)
