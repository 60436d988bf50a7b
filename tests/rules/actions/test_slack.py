import html
import json
import re
from copy import deepcopy

import pytest
from slack_sdk.errors import SlackObjectFormationError
from slack_sdk.models.blocks import Block, ConfirmObject

from fleetwire_consumers.rules.actions import Rejected, RetryLater, slack
from tests.rules.actions.stand_in import StandIn
from tests.rules.actions.support import AWKWARD, TOKEN, firing, opened, run

PATH = f"/services/T0/B0/{TOKEN}"


class IncomingWebhook(StandIn):
    def answer(self, request):
        if request.path != PATH:
            return 404, "no_service"
        if request.headers["Content-Type"] != "application/json" or not request.json.get("text"):
            return 400, "invalid_payload"
        return (200, "ok") if are_valid(request.json.get("blocks", [])) else (400, "invalid_blocks")


def parts_of(part):
    if isinstance(part, dict):
        yield part
    for each in part.values() if isinstance(part, dict) else part if isinstance(part, list) else ():
        yield from parts_of(each)


def are_valid(blocks):
    """By Slack's own SDK, and by the limits that it only describes."""
    try:
        for block in blocks:
            Block.parse(deepcopy(block)).to_dict()
        for part in parts_of(blocks):
            if "confirm" in part and "type" in part:
                ConfirmObject.parse(deepcopy(part["confirm"])).to_dict()
    except SlackObjectFormationError:
        return False
    parts = list(parts_of(blocks))

    def lengths(*types, of="text"):
        return [len(each[of]) for each in parts if each.get("type") in types]

    return (
        len(blocks) <= 50
        and all(0 < each <= 3000 for each in lengths("mrkdwn", "plain_text"))
        and all(len(field["text"]) <= 2000 for each in parts for field in each.get("fields", ()))
        and all(each <= 10 for each in lengths("checkboxes", "radio_buttons", of="options"))
        and sum(lengths("markdown")) <= 12_000
    )


@pytest.fixture
def hook():
    with IncomingWebhook() as server:
        yield server


def post(hook, **arguments):
    run("slack", {"url": hook.url + PATH, "text": "hello", **arguments})
    return hook.requests[-1].json


def test_only_the_rule_can_mention(hook):
    text = post(hook, text=AWKWARD, mention=["here", "U12", "S34"])["text"]
    *mentions, rest = text.split(" ", 3)
    assert mentions == ["<!here>", "<@U12>", "<!subteam^S34>"]
    assert "&lt;!channel&gt; &amp; \"q\" 'q'" in rest
    assert html.unescape(rest) == AWKWARD


def test_blocks_are_escaped_and_cut_between_characters(hook):
    section = {"type": "section", "text": {"type": "mrkdwn", "text": "<" * 3000}}
    mention, block = post(hook, blocks=[section], mention=["here"])["blocks"]
    assert mention["text"]["text"] == "<!here>"
    assert block["text"] == {"type": "mrkdwn", "text": "&lt;" * 749 + "…", "verbatim": True}


def plain(text="a"):
    return {"type": "plain_text", "text": text}


def button(**fields):
    return {"type": "button", "text": plain(), **fields}


def actions(*elements):
    return {"type": "actions", "elements": list(elements)}


def menu(kind, count=1, text="a", **fields):
    options = [{"text": plain(text), "value": str(number)} for number in range(count)]
    return actions({"type": kind, "action_id": "a", "options": options, **fields})


LONG = "a & <b> " * 2000
URL = "https://example.com/"
CONFIRM = {name: plain(LONG) for name in ("title", "text", "confirm", "deny")}
VIDEO = {"type": "video", "alt_text": "a", "video_url": URL, "thumbnail_url": URL}
CELL = {"type": "raw_text", "text": "a"}
PIE = {"type": "pie", "segments": [{"label": LONG, "value": 1}] * 13}
OVERSIZED = {
    "header": {"type": "header", "text": plain(LONG)},
    "header once escaped": {"type": "header", "text": plain("&" * 150)},
    "field": {"type": "section", "fields": [plain(LONG)]},
    "empty": {"type": "section", "text": plain("a"), "fields": [plain("")]},
    "button": actions(button(text=plain(LONG), accessibility_label=LONG)),
    "accessory": {"type": "section", "text": plain(), "accessory": button(text=plain(LONG))},
    "confirm": actions(button(confirm=CONFIRM)),
    "placeholder": menu("static_select", placeholder=plain(LONG)),
    "option": menu("static_select", text=LONG),
    "options": menu("static_select", 101),
    "overflow": menu("overflow", 6),
    "checkboxes": menu("checkboxes", 11),
    "image": {"type": "image", "image_url": URL, "alt_text": LONG, "title": plain(LONG)},
    "input": {"type": "input", "label": plain(LONG), "element": {"type": "plain_text_input"}},
    "video": VIDEO | {"title": plain(LONG), "author_name": LONG},
    "card": {"type": "card", "title": plain(LONG), "body": plain(LONG)},
    "container": {
        "type": "container",
        "title": plain(LONG),
        "child_blocks": [actions(button())] * 11,
    },
    "table": {"type": "table", "rows": [[CELL] * 21] * 101},
    "chart": {"type": "data_visualization", "title": LONG, "chart": PIE},
    "markdown": {"type": "markdown", "text": LONG},
    "context": {"type": "context", "elements": [plain()] * 11},
    "actions": actions(*[button()] * 26),
}


@pytest.mark.parametrize("block", OVERSIZED.values(), ids=OVERSIZED)
def test_what_is_past_a_limit_still_arrives(hook, block):
    as_escaped = json.loads(json.dumps(block).replace("&", "&amp;"))
    assert not are_valid([as_escaped])
    sent = post(hook, blocks=[block])["blocks"]
    assert sent[0]["type"] == block["type"]
    for part in parts_of(sent):
        if part.get("type") in ("plain_text", "markdown"):
            assert not re.search("[<>]|&(?!amp;|lt;|gt;)", part["text"])


def test_what_just_fits_is_left_alone(hook):
    blocks = [
        {"type": "header", "text": plain("é" * 150)},
        {"type": "section", "text": plain("a" * 3000), "fields": [plain("a" * 2000)] * 10},
        actions(button(text=plain("a" * 75), url=URL.ljust(3000, "a"), value="a&b" * 666)),
        {"type": "markdown", "text": "a" * 11_999},
        {"type": "markdown", "text": "b"},
        *[{"type": "divider"}] * 45,
    ]
    assert post(hook, blocks=blocks)["blocks"] == blocks


def test_fields_go_on_in_more_sections_and_blocks_past_the_last_are_counted(hook):
    fields = [plain(str(number)) for number in range(25)]
    section = {"type": "section", "block_id": "b", "text": plain(), "fields": fields}
    sent = post(hook, blocks=[section, *[{"type": "divider"}] * 60], mention=["here"])["blocks"]
    assert [field for block in sent[1:4] for field in block["fields"]] == fields
    assert [block.get("block_id") for block in sent[1:4]] == ["b", None, None]
    assert (len(sent), sent[-1]["elements"][0]["text"]) == (50, "… and 15 more blocks")


def test_markdown_blocks_share_their_limit(hook):
    blocks = [{"type": "markdown", "text": "a" * length} for length in (9000, 1000, 9000)]
    assert [len(each["text"]) for each in post(hook, blocks=blocks)["blocks"]] == [5500, 1000, 5500]


@pytest.mark.parametrize("field", ["url", "value", "action_id"])
def test_what_cannot_be_cut_leaves_the_text(hook, field, caplog):
    sent = post(hook, blocks=[actions(button(**{field: URL * 200}))], mention=["here"])
    assert sent == {"text": "<!here> hello"}
    assert f"blocks[0].elements[0].{field} has more than" in caplog.text


def test_a_refusal_does_not_show_the_url(hook):
    with pytest.raises(Rejected, match="404: no_service") as error:
        post(hook, url=f"{hook.url}{PATH}x")
    assert TOKEN not in str(error.value)


def test_a_rate_limit_holds_back_the_other_messages_too(hook):
    hook.scripted = [(429, "rate_limited", {"Retry-After": "600"})]
    with opened("slack") as action:
        for text in ("first", "second"):
            with pytest.raises(RetryLater) as error:
                action.run(action.Arguments(url=hook.url + PATH, text=text), firing())
            assert 500 < error.value.after <= 600
    assert len(hook.requests) == 1


def test_messages_are_paced_after_a_burst(hook, monkeypatch):
    monkeypatch.setattr(slack, "_GAP_SECONDS", 1000)
    with opened("slack") as action:
        results = action.run_batch(
            [(action.Arguments(url=hook.url + PATH, text="a"), firing())] * 5
        )
    assert len(hook.requests) == 4
    assert isinstance(results[4], RetryLater)
