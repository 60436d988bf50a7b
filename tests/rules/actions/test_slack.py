import html

import pytest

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
        sections = [block["text"]["text"] for block in request.json.get("blocks", ())]
        if any(len(text) > 3000 for text in sections):
            return 400, "invalid_blocks"
        return 200, "ok"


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
