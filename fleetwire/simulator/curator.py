"""A ClusterCurator, whose job upgrades one cluster between two Ansible hooks."""

from fleetwire.simulator.conditions import Conditions
from fleetwire.simulator.stage import Resource, Script, Stage, without_empty
from fleetwire.simulator.writes import CURATOR, Object, Verb
from fleetwire_schemas.vocabulary import ResourceReason as Reason

_JOB = "clustercurator-job"
_HOOKS = {
    "towerAuthSecret": "automation-platform",
    "prehook": [{"name": "Back up etcd"}],
    "posthook": [{"name": "Run the smoke tests"}],
}


class Curator(Resource):
    kind = CURATOR

    def __init__(self, stage: Stage, cluster: str) -> None:
        super().__init__(stage, cluster, cluster, cluster)
        self._version = ""
        self._runs = 0
        self._conditions = Conditions(stage)

    def upgrade(self, version: str, upgrading: Script) -> Script:
        """`upgrading` is the cluster's own part, which the job watches."""
        self._version = version
        self._runs += 1
        self.write(Verb.UPDATE if self.exists else Verb.CREATE)
        yield 5
        job = f"curator-job-{self._runs} DesiredCuration: upgrade"
        self._set(_JOB, job, Reason.CURATOR_UPGRADE_STARTED)
        yield from self._hook(
            "prehook", Reason.CURATOR_PREHOOK_STARTED, Reason.CURATOR_PREHOOK_COMPLETED
        )
        self._set("upgrade-cluster", "The desired version is set", done=True)
        for number, pause in enumerate(upgrading):
            percent = min(12 + 35 * number, 99)
            self._set("monitor-upgrade", f"Working towards {version} ({percent}% complete)")
            yield pause
        self._set("monitor-upgrade", f"The cluster is at {version}", done=True)
        yield from self._hook(
            "posthook", Reason.CURATOR_POSTHOOK_STARTED, Reason.CURATOR_POSTHOOK_COMPLETED
        )
        self._conditions.clear()  # success wipes the steps, in a write of its own
        self.write(Verb.STATUS)
        self._set(
            _JOB, f"{job} Version ({version};;;)", Reason.CURATOR_UPGRADE_COMPLETED, done=True
        )

    def _hook(self, hook: str, started: str, completed: str) -> Script:
        yield 10
        self._set(f"{hook}-ansiblejob", "The Ansible job is running", started)
        yield self.stage.minutes(2, 5)
        self._set(f"{hook}-ansiblejob", "The Ansible job has ended", completed, done=True)
        yield 10

    def _set(self, step: str, message: str, *words: str, done: bool = False) -> None:
        """The reason is the same while a step runs."""
        self._conditions.set(step, str(done), "Job_has_finished", message)
        self.write(Verb.STATUS, *words)

    def content(self) -> Object:
        upgrade = {"desiredUpdate": self._version, **_HOOKS}
        return {
            "metadata": {},
            "spec": {"desiredCuration": "upgrade", "upgrade": upgrade},
            "status": without_empty({"conditions": list(self._conditions.values())}),
        }
