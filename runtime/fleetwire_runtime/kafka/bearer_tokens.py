"""The logins for which we, and not librdkafka, get the token."""

import re
import time
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

from fleetwire_runtime.errors import Failure
from fleetwire_runtime.files import read_text
from fleetwire_runtime.kafka import msk_settings
from fleetwire_runtime.kafka.security import TOKEN_FILE
from fleetwire_runtime.logs import get_logger

log = get_logger(__name__)

_RENEWAL_SECONDS = 10.0


def for_librdkafka(properties: Mapping[str, str]) -> dict[str, Any]:
    """With a callback in place of the properties that librdkafka does not know."""
    config: dict[str, Any] = dict(properties)
    if token_file := config.pop(TOKEN_FILE, None):
        config["oauth_cb"] = _renewing(partial(_read_token, Path(token_file)))
    elif config.get("sasl.mechanism") == msk_settings.MECHANISM:
        config.pop(msk_settings.JAAS, None)
        config |= {"sasl.mechanism": "OAUTHBEARER", "oauth_cb": _renewing(_signing(properties))}
    return config


def _renewing(get: Callable[[], str]) -> Callable[[str], tuple[str, float]]:
    """librdkafka calls it from a thread of its own, whether or not the client is polled."""
    token = get()  # fail now, and by name, rather than inside librdkafka
    failing = False

    def latest(_config: str) -> tuple[str, float]:
        nonlocal token, failing
        try:
            token, failing = get(), False
        except Failure as failure:  # the last one may outlive the fault
            if not failing:
                log.warning("the token for Kafka cannot be renewed", cause=str(failure))
            failing = True
        return token, time.time() + _RENEWAL_SECONDS

    return latest


def _read_token(path: Path) -> str:
    token = read_text(path).strip()
    if not re.fullmatch(r"[!-~]+", token):
        raise Failure(f"{path} ({TOKEN_FILE}) must hold one token, and nothing else")
    return token


def _signing(properties: Mapping[str, str]) -> Callable[[], str]:
    try:
        from fleetwire_runtime.kafka.msk_tokens import signer_for
    except ModuleNotFoundError:
        raise Failure(
            "MSK's IAM login needs AWS's signer: pip install 'fleetwire[msk]', "
            "or use the full image in place of the exporter's"
        ) from None
    return signer_for(msk_settings.iam_login(properties)).token
