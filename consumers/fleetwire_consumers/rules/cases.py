"""Runs a rulebook's test cases on a virtual clock. Nothing is sent anywhere."""

import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import accumulate
from pathlib import Path
from typing import Any, Self

from pydantic import Field, model_validator

from fleetwire_consumers.rules.engine.engine import Engine
from fleetwire_consumers.rules.engine.match import Match
from fleetwire_consumers.rules.engine.memory import Item, WorkingMemory
from fleetwire_consumers.rules.gate.candidate import HeldFor
from fleetwire_consumers.rules.gate.news import HoldNews
from fleetwire_consumers.rules.gate.rehearsal import Rehearsal
from fleetwire_consumers.rules.player import received, run_clock
from fleetwire_consumers.rules.rulebook.document import Document
from fleetwire_consumers.rules.rulebook.loader import load_rulebook
from fleetwire_consumers.rules.rulebook.model import Rulebook
from fleetwire_consumers.rules.rulebook.schema import Keys, Wait
from fleetwire_consumers.rules.rulebook.sources.filters import Event, FilterFailed
from fleetwire_consumers.rules.rulebook.sources.lookup import NO_FOLDERS, PluginFolders
from fleetwire_consumers.rules.rulebook.sources.meta import event_time
from fleetwire_consumers.rules.rulebook.vault import NO_PASSWORDS, Vault
from fleetwire_runtime.errors import Failure

MAX_FIRINGS = 1_000_000

_SUFFIXES = (".json", ".yml", ".yaml")
_ADDED_META = ("uuid", "source", "received_at", "rule_engine")


class _Fired(Keys):
    rule: str
    events: dict[str, Any] | None = None
    """Left out, any events will do."""
    held_for: HeldFor | None = Field(default=None, alias="heldFor")
    """Of its first action that is held. Left out, it is not checked; null says that none is."""

    def describes(self, got: dict[str, Any]) -> bool:
        held = "held_for" not in self.model_fields_set or self.held_for == got.get("heldFor")
        return held and self.rule == got["rule"] and self.events in (None, got["events"])

    def __str__(self) -> str:
        return str(self.model_dump(mode="json", exclude_unset=True, by_alias=True))


class Case(Keys):
    name: str | None = None
    about: str | None = None
    quirk: Any = None
    rulebook: Any
    vars: dict[str, Any] | None = None
    events: list[Event] = Field(default_factory=list)
    delays: list[Wait] | None = None
    settle: Wait = 0
    fired: list[_Fired] | None = None
    error: bool = False

    @model_validator(mode="after")
    def _a_delay_for_each_event(self) -> Self:
        if self.delays is not None and len(self.delays) != len(self.events):
            raise ValueError(f"{len(self.events)} events need {len(self.events)} delays")
        return self

    def times(self) -> list[float]:
        """When each event comes, and then when the case ends."""
        known = filter(None, (event_time(event, 0) for event in self.events))
        delays = [*(self.delays or [0] * len(self.events)), self.settle]
        return list(accumulate(delays, initial=next(known, float(int(time.time())))))[1:]


def rulebook_file(written: Document) -> Path | None:
    """None for a case that has its rulebook inline."""
    if not isinstance(name := written["rulebook"].data, str):
        return None
    if not (path := written.path.parent / name).is_file():
        raise written["rulebook"].error(f"there is no rulebook at {path}")
    return path


def load_for_case(
    rulebook: Document,
    case: Document,
    variables: dict[str, Any],
    vault: Vault,
    folders: PluginFolders,
) -> Rulebook:
    its_own = vault.opened(case["vars"]).data or {}
    return load_rulebook(vault.opened(rulebook), variables | its_own, folders, for_case=True)


def run_cases(
    paths: Sequence[Path],
    variables: dict[str, Any],
    vault: Vault = NO_PASSWORDS,
    folders: PluginFolders = NO_FOLDERS,
) -> Iterator[dict[str, Any]]:
    """A path is a folder of cases, or a file that holds one or a list."""
    for path in paths:
        files = [path]
        if path.is_dir():
            files = sorted(each for each in path.iterdir() if each.suffix.lower() in _SUFFIXES)
            if not files:
                raise Failure(f"{path} holds no .json, .yml or .yaml file")
        for file in files:
            document = Document.read(file)
            several = isinstance(document.data, list)
            for number, written in enumerate(document.items("cases") if several else [document]):
                name = f"{file.stem}[{number}]" if several else file.stem
                yield _run(written, name, variables, vault, folders)


def _run(
    written: Document,
    default_name: str,
    variables: dict[str, Any],
    vault: Vault,
    folders: PluginFolders,
) -> dict[str, Any]:
    case = written.validate(Case)
    result: dict[str, Any] = {"name": case.name or default_name}
    path = rulebook_file(written)
    try:
        document = Document.read(path) if path else written["rulebook"]
        rulebook = load_for_case(document, written, variables, vault, folders)
    except Failure as failure:
        return result | {"error": True, "message": str(failure), "passed": case.error}
    matches = _play(rulebook, case, written)
    fired = list(map(_described, matches))
    difference = "the rulebook loaded, but an error was expected" if case.error else None
    if case.fired is not None:
        difference = _difference(case.fired, fired)
    expects = case.error or case.fired is not None
    result |= {"fired": fired, "passed": difference is None if expects else None}
    if held := Counter(
        each["heldFor"] for m in matches for each in m.rehearsed if "heldFor" in each
    ):
        result["held"] = dict(held)
    if difference:
        result["message"] = difference
    faults = [(m.rule, each) for m in matches for each in m.rehearsed if "error" in each]
    said = (f"rule {rule!r}: {each['action']}: {each['error']}" for rule, each in faults)
    if warnings := list(dict.fromkeys([*rulebook.warnings, *said])):
        result["warnings"] = warnings
    return result


def _play(rulebook: Rulebook, case: Case, written: Document) -> list[Match]:
    engine = Engine(rulebook, WorkingMemory())
    rehearsal, judged = Rehearsal(rulebook, news=HoldNews(engine)), 0
    *times, end = case.times()

    def judge() -> None:
        nonlocal judged
        while judged < len(engine.fired):
            rehearsal.judge(engine.fired[judged])
            judged += 1

    def wait(until: float) -> None:
        for _ in run_clock(engine, until):
            judge()
            if len(engine.fired) > MAX_FIRINGS:
                raise written.error(f"the rules fired more than {MAX_FIRINGS:,} times")

    engine.memory.now = min(times, default=end)
    engine.begin()
    judge()
    for index, (event, now) in enumerate(zip(case.events, times, strict=True)):
        wait(now)
        rehearsal.notice(event, now)
        for name, ruleset in rulebook.rulesets.items():
            with suppress(FilterFailed):
                source = ruleset.source_of(event)
                for data in [] if engine.shutdown else received(source, event, now):
                    engine.accept(name, Item(data, str(index), now, event_time(event, now)))
                    judge()
    wait(end)
    return engine.fired


def _described(match: Match) -> dict[str, Any]:
    held = [{"heldFor": each["heldFor"]} for each in match.rehearsed if "heldFor" in each]
    return {"rule": match.rule, "events": _bindings(match), **(held[0] if held else {})}


def _bindings(match: Match) -> dict[str, Any]:
    def shown(event: Event, identity: str) -> Any:
        if identity.isdecimal():
            return int(identity)
        meta = {
            key: value for key, value in event.get("meta", {}).items() if key not in _ADDED_META
        }
        content = {key: value for key, value in event.items() if key != "meta"}
        return {"fact": content | ({"meta": meta} if meta else {})}

    return {name: shown(event, match.event_ids[name]) for name, event in match.events.items()}


def _difference(expected: list[_Fired], fired: list[dict[str, Any]]) -> str | None:
    for number, (wanted, got) in enumerate(zip(expected, fired, strict=False), start=1):
        if not wanted.describes(got):
            return f"firing {number}: expected {wanted}, got {got}"
    if len(fired) > len(expected):
        return f"firing {len(expected) + 1}: expected nothing, got {fired[len(expected)]}"
    if len(fired) < len(expected):
        wanted = expected[len(fired)]
        return f"firing {len(fired) + 1}: expected {wanted}, got none"
    return None
