"""Withdraws the tasks that a cancel names, unless they have begun to change the hub."""

from fleetwire_exporter.kinds.messages import MAX_MESSAGE_CHARS
from fleetwire_exporter.tasks.outcomes import Done, TaskRefused
from fleetwire_exporter.tasks.result_store import ResultStore
from fleetwire_exporter.tasks.work_queue import WorkQueue
from fleetwire_schemas.tasks import Status, Task


def withdraw(cancel: Task, queue: WorkQueue, store: ResultStore) -> Done:
    named = [each for each in queue.may_yet_run() if cancel.withdraws(each.task.id)]
    stoppable = [each for each in named if store.progress(each.task)[1] is None]
    for each in () if cancel.dry_run else stoppable:
        known = store.result_of(each.task)
        done = ", and what it did stays" if known and known.has_worked else " before it ran"
        outcome = {"reason": "Cancelled", "message": f"the task was withdrawn{done}"}
        target = known.target if known else each.task.target
        store.record(each, target, None, status=Status.CANCELLED, **outcome)
        queue.finish(each)
    if len(stoppable) < len(named):
        raise TaskRefused("Begun", f"{cancel.cancels} has begun to change the hub, and must end")
    answered = [each for each in store.results.values() if cancel.withdraws(each.id)]
    if named or any(each.status is Status.CANCELLED for each in answered):
        tense = "would be" if cancel.dry_run else "was"
        ids = ", ".join(each.task.id for each in named) or cancel.cancels
        return Done("Cancelled", f"this {tense} withdrawn: {ids}"[:MAX_MESSAGE_CHARS])
    if answered:
        raise TaskRefused("Finished", f"{cancel.cancels} is over: {answered[0].status}")
    raise TaskRefused(
        "NotFound", f"the hub has no task {cancel.cancels}, or a later one replaced it"
    )
