"""Results in the global hub's lists, API and pages."""

from contextlib import closing
from datetime import UTC, datetime

from fleetwire_schemas.tasks import Action, Result, Status, Target, one_off_key
from tests.globalhub.offline import Offline, resource
from tests.globalhub.web.support import serving

MARKUP = "<script>alert(1)</script>"


def result(task_id, status, **fields):
    usual = {"action": Action.PATCH, "reason": "Why", "message": MARKUP, "since": datetime.now(UTC)}
    return one_off_key(task_id), Result(id=task_id, status=status, **usual | fields).to_state()


def test_tasks_have_a_list_and_a_page_of_their_own(database):
    hub, target = Offline(database), Target(kind="ConfigMap", namespace="team", name="settings")
    with closing(hub.database):
        hub.publish(
            "east",
            result("a", Status.CHECKED, target=target, dry_run=True, output=MARKUP),
            result("b", Status.REFUSED, cluster="edge-1", replays=2),
            resource("Task.tekton.dev", "ci", "build"),
        )
        assert hub.fields("tasks", "id", "status", "name", "dryRun", "replays", "output") == [
            ("a", "checked", "settings", True, 0, MARKUP),
            ("b", "refused", None, False, 2, None),
        ]
        assert hub.fields("tasks", "id", kinds=["configmap"], names=["settings"]) == ["a"]
        assert hub.fields("tasks", "id", unhealthy=True, clusters=["edge-1"], names=["b"]) == ["b"]
        assert hub.fields("resources", "name") == ["build"]
    with serving(database) as web:
        first = web.get("/api/v1/tasks?sort=name&limit=1").json()
        second = web.get("/api/v1/tasks", params={"sort": "name", "cursor": first["nextCursor"]})
        assert [row["id"] for row in first["items"] + second.json()["items"]] == ["a", "b"]
        assert 'href="/tasks"' in web.get("/applications").text  # a tab of the workloads
        page = web.get("/tasks?status=refused").text
        assert "replayed, and not run again" in page
        assert "settings" not in page
        assert MARKUP not in page
