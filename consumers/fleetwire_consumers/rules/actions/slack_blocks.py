"""Makes Block Kit inert, and fits it into Slack's limits, as its SDK and reference give them."""

import html
import re
from collections.abc import Iterator, Sequence
from typing import Any

from fleetwire_consumers.rules.actions.redaction import shorten
from fleetwire_runtime.logs import get_logger

log = get_logger(__name__)

Block = dict[str, Any]

MOST_BLOCKS = 50
_TEXT_CHARS = 3000
_MARKDOWN_CHARS = 12_000
"""Of all such blocks together."""
_ESCAPED = ("mrkdwn", "plain_text", "markdown")
_CUT_ENTITY = re.compile(r"&[a-z]*(?=…\Z)")

# An object with no type of its own goes by the name under which it stands.
_KINDS = {
    **dict.fromkeys(("options", "initial_option", "initial_options"), "option"),
    **dict.fromkeys(("positive_button", "negative_button"), "button"),
}
_ANY = ""
# Words for people, which are cut.
_WORDS = {
    _ANY: {"placeholder": 150, "accessibility_label": 75, "alt_text": 2000},
    "section": {"fields": 2000},
    "header": {"text": 150},
    "image": {"title": 2000},
    "input": {"label": 2000, "hint": 2000},
    "video": {"title": 199, "description": 199, "author_name": 49},
    "card": {"title": 150, "subtitle": 150, "body": 200, "subtext": 200},
    "container": {"title": 150, "subtitle": 150},
    "layout": {"label": 150},
    "auth_provider": {
        "name": 75,
        "description": 150,
        "connected_identity": 75,
        "connected_context": 75,
    },
    "button": {"text": 75, "agent_prompt": 4000},
    "icon_button": {"text": 75},
    "workflow_button": {"text": 75},
    "option": {"text": 75, "description": 75},
    "option_groups": {"label": 75},
    "confirm": {"title": 100, "text": 300, "confirm": 30, "deny": 30},
    "data_visualization": {"title": 50},
    "axis_config": {"categories": 20, "x_label": 50, "y_label": 50},
    "segments": {"label": 20},
    "series": {"name": 20},
    "data": {"label": 20},
}
# Addresses and values for programs, which would be wrong if they were cut.
_EXACT = {
    _ANY: {"block_id": 255, "action_id": 255, "image_url": 3000},
    "button": {"url": 3000, "value": 2000},
    "icon_button": {"value": 2000},
    "option": {"url": 3000, "value": 150},
    "auth_provider": {"value": 150, "icon_url": 3000, "auth_url": 3000, "disconnect_url": 3000},
}
# Lists that go on in another block of the same type.
_CONTINUED = {
    "section": ("fields", 10),
    "actions": ("elements", 25),
    "context": ("elements", 10),
    "context_actions": ("elements", 5),
    "carousel": ("elements", 10),
}
# Lists that lose their end.
_COUNTS = {
    _ANY: {"options": 100, "option_groups": 100, "segments": 12, "series": 12},
    **{kind: {name: most} for kind, (name, most) in _CONTINUED.items()},  # within another block
    "overflow": {"options": 5},
    "checkboxes": {"options": 10},
    "radio_buttons": {"options": 10},
    "icon_button": {"visible_to_user_ids": 10},
    "container": {"child_blocks": 10},
    "table": {"rows": 100, "column_settings": 20},
    "data_table": {"rows": 201},
    "layout": {"rows": 5},
    "rows": {"items": 3},
    "series": {"data": 20},
    "axis_config": {"categories": 20},
}
_MOST_CELLS = 20


class TooLong(Exception):
    """Of something that cannot be cut. It names the place."""


def escaped(text: str, limit: int) -> str:
    """The limit counts what is sent, and no entity is cut in two."""
    return _CUT_ENTITY.sub("", shorten(html.escape(text, quote=False), limit))


def fitted(blocks: Sequence[Block], room: int = MOST_BLOCKS) -> list[Block]:
    whole = [
        (f"blocks[{number}]", part)
        for number, block in enumerate(blocks)
        for part in _continued(block)
    ]
    if len(whole) > room:
        words = {"type": "plain_text", "text": f"… and {len(whole) - room + 1} more blocks"}
        whole[room - 1 :] = [("blocks", {"type": "context", "elements": [words]})]
    share = _markdown_share([block for _, block in whole])
    return [
        _fit(block, "", share if block.get("type") == "markdown" else None, place)
        for place, block in whole
    ]


def _continued(block: Block) -> Iterator[Block]:
    name, most = _CONTINUED.get(str(block.get("type")), ("", 0))
    if not name or not isinstance(items := block.get(name), list):
        yield block
        return
    yield {**block, name: items[:most]}
    for start in range(most, len(items), most):
        yield {"type": block["type"], name: items[start : start + most]}


def _markdown_share(blocks: Sequence[Block]) -> int:
    """The length to which the longest are cut, so that all fit."""
    texts = (_text_of(each) for each in blocks if each.get("type") == "markdown")
    lengths = sorted(len(escaped(text, _MARKDOWN_CHARS + 1)) for text in texts)
    left = _MARKDOWN_CHARS
    for number, length in enumerate(lengths):
        if length > (share := left // (len(lengths) - number)):
            return share
        left -= length
    return _MARKDOWN_CHARS


def _fit(part: Any, name: str, chars: int | None, place: str) -> Any:
    """`part` stands under `name`, where words may have `chars` characters."""
    if isinstance(part, str):
        return shorten(part, chars) if chars else part
    if isinstance(part, list):
        cells = name == "rows" and place.endswith("]")
        items = _first(part, _MOST_CELLS, place) if cells else part
        return [_fit(item, name, chars, f"{place}[{at}]") for at, item in enumerate(items)]
    if not isinstance(part, dict):
        return part
    kind = str(part.get("type") or _KINDS.get(name, name))
    _check_exact(part, kind, place)
    if kind in _ESCAPED:
        # Without `verbatim`, Slack turns a bare @channel into a mention.
        verbatim = {"verbatim": True} if kind == "mrkdwn" else {}
        return {**part, "text": escaped(_text_of(part), chars or _TEXT_CHARS), **verbatim}
    fields = {}
    for field, value in part.items():
        if isinstance(value, list) and (most := _limit(_COUNTS, kind, field)):
            value = _first(value, most, f"{place}.{field}")
        fields[field] = _fit(value, field, _limit(_WORDS, kind, field), f"{place}.{field}")
    return fields


def _check_exact(part: Block, kind: str, place: str) -> None:
    for field, value in part.items():
        if (most := _limit(_EXACT, kind, field)) and len(str(value)) > most:
            raise TooLong(f"{place}.{field} has more than {most} characters")


def _limit(limits: dict[str, dict[str, int]], kind: str, field: str) -> int | None:
    return limits.get(kind, {}).get(field) or limits[_ANY].get(field)


def _first(items: list[Any], most: int, place: str) -> list[Any]:
    if len(items) > most:
        log.warning("a list is too long for Slack, and loses its end", place=place, kept=most)
    return items[:most]


def _text_of(part: Block) -> str:
    """Slack refuses an empty one, which is what a template makes of a missing message."""
    text = part.get("text")
    return " " if text in (None, "") else str(text)
