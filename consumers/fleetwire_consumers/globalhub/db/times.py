"""The history's tables count time in whole seconds since 1970."""

import math
from datetime import datetime

HOUR = 3600


def second_of(moment: datetime) -> int:
    return math.floor(moment.timestamp())


def hour_of(second: int) -> int:
    """The first whole hour that is not before it."""
    return -(-second // HOUR) * HOUR
