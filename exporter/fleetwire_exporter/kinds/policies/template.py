"""One template of a replica: what is new in its history, and how far that tells the whole story."""

from datetime import datetime

from msgspec import Struct
from msgspec.structs import replace

from fleetwire_exporter.kinds.policies.history import (
    HUB_KEEPS,
    HistoryEntry,
    RawHistoryEntry,
    hashes_in,
    read_history,
    remember,
    verdict_of,
)
from fleetwire_schemas.state import TemplateState
from fleetwire_schemas.vocabulary import Compliance

_ONE_EVALUATION = 2
"""Seconds. An enforcement reports the violation and then its mending, which can share a write."""
_SLOWEST_CLOCK = 15 * 60
"""The seconds by which a cluster's clock may well be behind its hub's."""


class Template(Struct, frozen=True, gc=False):
    declared: Compliance | None
    history: list[RawHistoryEntry]
    severity: str | None


class News(Struct, frozen=True, gc=False):
    """An entry that is not published yet."""

    template: str
    entry: HistoryEntry
    late: bool
    """What is published has overtaken it, so it changes no verdict."""


class TemplateDiff(Struct, frozen=True, gc=False):
    state: TemplateState
    newest: HistoryEntry | None
    news: list[News]
    """Oldest first."""
    unbroken: bool
    """Up to its news, the template said what the ledger has. Otherwise nobody knows what."""


def read_template(
    name: str,
    template: Template,
    before: TemplateState,
    created_at: datetime | None,
    since: datetime | None,
) -> TemplateDiff:
    """`created_at` is the replica's, and `since` the time of its last published transition."""
    history, seen = read_history(template.history), hashes_in(before.seen)
    news: list[News] = []
    oldest_seen = before.seen and len(seen) >= HUB_KEEPS and next(iter(seen))
    overlaps = False
    for entry in reversed(history):
        if entry.hash not in seen:
            news.append(News(name, entry, overlaps))
            continue
        overlaps = True
        if entry.hash == oldest_seen:
            break  # a status that went back in time shows entries that we have forgotten
    news.reverse()
    state = _state(template, history, before, news, remember(seen, history) if news else None)
    unbroken = overlaps or not history or (not seen and len(history) < HUB_KEEPS)
    if before.verdict is None and history:
        unbroken = unbroken and not seen
        horizon = max(filter(None, (created_at, since)), default=None)
        if news and horizon and _is_before(news[0].entry, horizon):
            first = not seen and horizon == created_at
            news, unbroken = _without_old_flips(news, horizon, created_at, first=first), False
    return TemplateDiff(state, history[-1] if history else None, news, unbroken)


def on_joining(reading: TemplateDiff) -> TemplateDiff:
    """A template that we see join a replica has had time for one evaluation. More is a past from
    before our baseline, of which only the last word counts."""
    news = reading.news
    if news and news[-1].entry.seconds - news[0].entry.seconds > _ONE_EVALUATION:
        return replace(reading, news=news[-1:], unbroken=False)
    return reading


def _state(
    template: Template,
    history: list[HistoryEntry],
    before: TemplateState,
    news: list[News],
    seen: bytes | None,
) -> TemplateState:
    declared = template.declared or (verdict_of(history[-1].message) if history else None)
    # The history and the template's own verdict can be written apart. The later write wins.
    verdict: Compliance | None
    if template.history and declared is verdict_of(template.history[0].message):
        verdict = declared
    elif news and not news[-1].late:
        verdict = verdict_of(news[-1].entry.message)
    else:
        verdict = before.verdict if declared is before.declared else declared
    return TemplateState(verdict, declared, seen or before.seen)


def _without_old_flips(
    news: list[News], horizon: datetime, created_at: datetime | None, *, first: bool
) -> list[News]:
    """A template that begins to speak can bring a past: an earlier replica's, or its own.

    A cluster whose clock is behind looks the same, so the last word of that past still counts.
    """
    old = [each for each in news if not each.late and _is_before(each.entry, horizon)]
    fresh = [each for each in news if not each.late and each not in old]
    at_once = first and old and old[-1].entry.seconds - old[0].entry.seconds <= _ONE_EVALUATION
    standing = old if at_once else old[-1:]
    if standing and fresh:
        near = horizon.timestamp() - standing[-1].entry.seconds <= _SLOWEST_CLOCK
        verdicts = {verdict_of(each.entry.message) for each in (*standing, fresh[0])}
        standing = standing if near and len(verdicts) > 1 else []
    overtaken = [
        replace(each, late=True)
        for each in news
        if each not in standing and each not in fresh and not _is_before(each.entry, created_at)
    ]
    if len(standing) == 1 < len(news) - len(fresh) and _is_before(old[-1].entry, created_at):
        # It is inherited, and holds for this replica only from the replica's beginning.
        standing = [replace(old[-1], entry=replace(old[-1].entry, at=created_at))]
    return overtaken + standing + fresh


def _is_before(entry: HistoryEntry, moment: datetime | None) -> bool:
    return entry.at is not None and moment is not None and entry.at < moment
