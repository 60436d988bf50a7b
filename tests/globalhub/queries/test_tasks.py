from datetime import UTC, datetime
from itertools import product

from fleetwire_schemas.tasks import PASSING_FAILURES, Action, Result, Status, one_off_key


def test_a_task_waits_in_the_list_exactly_when_its_hub_will_try_again(offline):
    """The rule is both in Python and in SQL, where the list can be filtered by it."""
    cases = product([*Action, None], Status, [*PASSING_FAILURES, "Invalid"], [False, True])
    facts = {"message": "", "since": datetime.now(UTC)}
    results = [
        Result(id=f"t{n}", action=action, status=status, reason=reason, dry_run=dry_run, **facts)
        for n, (action, status, reason, dry_run) in enumerate(cases)
    ]
    offline.publish("east", *((one_off_key(each.id), each.to_state()) for each in results))
    listed = {identity: bool(it) for identity, it in offline.fields("tasks", "id", "waiting")}
    assert listed == {each.id: each.waits for each in results}
