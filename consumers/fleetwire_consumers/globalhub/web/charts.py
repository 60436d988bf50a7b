"""The geometry of charts, in a box of 100 by 100. The templates draw them."""

import math
from collections.abc import Sequence
from datetime import timedelta
from typing import NamedTuple

from fleetwire_consumers.globalhub.queries.answer import Row

_MINUTES = timedelta(minutes=10)


class Plot(NamedTuple):
    line: str
    """The points of a polyline."""
    scale: list[int]
    """From the top down."""
    times: list[str]
    marks: list[tuple[float, Row]]
    """How far across each is."""


def share(part: float, whole: float) -> float:
    return round(min(100 * part / whole, 100), 2) if whole else 0


def plot(points: Sequence[Row], field: str, marked: Sequence[Row] = ()) -> Plot:
    """Steps, since a count holds until the next point. `marked` are events."""
    start, span = points[0]["time"], points[-1]["time"] - points[0]["time"]
    top = _round_above(max(point[field] for point in points))
    corners = []
    for point, later in zip(points, [*points[1:], points[-1]], strict=True):
        height = round(100 - share(point[field], top), 2)
        for moment in (point["time"], later["time"]):
            across = share((moment - start).total_seconds(), span.total_seconds())
            corners.append(f"{across:g},{height:g}")
    form = "%b %d" if span > timedelta(days=4) else "%H:%M" if span > _MINUTES else "%H:%M:%S"
    ticks = 2 if span <= _MINUTES else 4
    times = [(start + span * n / ticks).strftime(form) for n in range(ticks + 1)]
    seconds = span.total_seconds()
    marks = [(share((it["createdAt"] - start).total_seconds(), seconds), it) for it in marked]
    return Plot(" ".join(corners), [top, top // 2, 0], times, [it for it in marks if it[0] >= 0])


def _round_above(most: int) -> int:
    """An even number with one digit that counts, so that the middle line is round too."""
    step = 2 * 10 ** max(len(str(most // 2)) - 1, 0)
    return int(max(math.ceil(most / step), 1) * step)
