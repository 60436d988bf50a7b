"""A hub's clock, held against the broker's, which all of us share.

Times in events and state stay as the hub stamped them. Its exporter says how far its clock is
off, in each heartbeat and, while that is noticeable, in an attribute of each event.
"""

import math
from collections.abc import Mapping

SKEW_ATTRIBUTE = "clockskew"
"""Whole seconds by which the hub's clock is ahead. Subtract them from the event's times."""

NOTICEABLE_SKEW_SECONDS = 5
"""Less counts as none: a hub's stamps have whole seconds, and a measurement takes a round trip."""

_MOST_SKEW_SECONDS = 100 * 365 * 86400


def skew_attributes(seconds: float | None) -> dict[str, str]:
    """What an event carries beside its usual attributes."""
    if seconds is None or abs(seconds) < NOTICEABLE_SKEW_SECONDS:
        return {}
    return {SKEW_ATTRIBUTE: str(round(seconds))}


def skew_of(attributes: Mapping[str, str]) -> float:
    """Of a CloudEvent. What is no plausible number counts as none."""
    try:
        seconds = float(attributes.get(SKEW_ATTRIBUTE, 0))
    except ValueError:
        return 0.0
    return seconds if math.isfinite(seconds) and abs(seconds) <= _MOST_SKEW_SECONDS else 0.0
