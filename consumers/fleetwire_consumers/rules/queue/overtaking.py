"""Tells whether a retry by hand would undo what a later job has done."""

from collections.abc import Iterable

from fleetwire_consumers.rules.queue.job import ActionJob, Success


class Overtakers:
    """For each lane with a retry by hand, its last success at each endpoint."""

    def __init__(self) -> None:
        self._by_lane: dict[str, dict[str, Success]] = {}

    def watch(self, retry: ActionJob) -> None:
        self._by_lane.setdefault(retry.lane, {})
        self.remember(retry.successes)

    def remember(self, successes: Iterable[Success]) -> None:
        for each in successes:
            last = self._by_lane.get(each.lane)
            if last is not None and last.setdefault(each.endpoint, each).action_id < each.action_id:
                last[each.endpoint] = each

    def of(self, job: ActionJob) -> Success | None:
        return job.overtaken_by(self._by_lane.get(job.lane, {}).values())

    def merge(self, lane: str, into: str) -> None:
        if (later := self._by_lane.pop(lane, None)) is not None:
            self._by_lane[into] = later | self._by_lane.get(into, {})

    def forget(self, lane: str) -> None:
        self._by_lane.pop(lane, None)
