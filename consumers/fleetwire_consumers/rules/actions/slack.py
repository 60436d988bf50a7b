"""Slack's incoming webhooks."""

import threading
import time
from typing import Annotated, Any

from pydantic import Field, SecretStr, StringConstraints

from fleetwire_consumers.rules.actions.base import Environment, Firing, Outcome, RetryLater
from fleetwire_consumers.rules.actions.fields import Text, Url
from fleetwire_consumers.rules.actions.http import HttpAction, HttpArguments
from fleetwire_consumers.rules.actions.slack_blocks import MOST_BLOCKS, TooLong, escaped, fitted
from fleetwire_runtime.logs import get_logger

log = get_logger(__name__)

_TEXT_CHARS = 4000
_GAP_SECONDS = 1.0
_BURST = 4

Mention = Annotated[str, StringConstraints(pattern=r"^(here|channel|everyone|[UWS][A-Z0-9]+)$")]


class SlackArguments(HttpArguments):
    url: Url
    text: Annotated[Text, Field(min_length=1)]
    blocks: list[dict[str, Any]] = Field(default_factory=list)
    mention: list[Mention] = Field(default_factory=list, max_length=20)


class Slack(HttpAction[SlackArguments]):
    Arguments = SlackArguments
    only_appends = True

    def __init__(self, environment: Environment) -> None:
        super().__init__(environment)
        self._next_turn: dict[SecretStr, float] = {}
        self._turn_lock = threading.Lock()

    def run(self, arguments: SlackArguments, firing: Firing) -> Outcome:
        target = self.target(arguments.url, arguments, firing.time_limit)
        time.sleep(self._take_turn(arguments.url, longest_wait=firing.time_limit / 2))
        try:
            target.send_json("POST", target.url, _message(arguments)).ok()
        except RetryLater as error:
            if error.after:  # Slack may disable an app whose other messages keep coming
                with self._turn_lock:
                    self._next_turn[arguments.url] = time.monotonic() + error.after
            raise
        return Outcome()

    def _take_turn(self, url: SecretStr, longest_wait: float) -> float:
        """Seconds to wait, so that a webhook gets one message a second after a short burst."""
        with self._turn_lock:
            now = time.monotonic()
            rested = now - (_BURST - 1) * _GAP_SECONDS
            turn = max(self._next_turn.get(url, rested), rested)
            if turn - now > longest_wait:
                raise RetryLater("waiting for Slack's rate limit", turn - now)
            self._next_turn[url] = turn + _GAP_SECONDS
            return max(turn - now, 0.0)


def _message(arguments: SlackArguments) -> dict[str, Any]:
    mentions = [_mention(name) for name in arguments.mention]
    message: dict[str, Any] = {"text": " ".join([*mentions, escaped(arguments.text, _TEXT_CHARS)])}
    if arguments.blocks:
        # With blocks, Slack shows `text` only in notifications.
        call = {"type": "section", "text": {"type": "mrkdwn", "text": " ".join(mentions)}}
        first = [call] if mentions else []
        try:
            message["blocks"] = first + fitted(arguments.blocks, MOST_BLOCKS - len(first))
        except TooLong as fault:
            log.warning("Slack would refuse the blocks, so only the text goes", cause=str(fault))
    return message


def _mention(name: str) -> str:
    if name.islower():
        return f"<!{name}>"
    return f"<!subteam^{name}>" if name.startswith("S") else f"<@{name}>"
