"""An application on many clusters, as its MulticlusterApplicationSetReport tells of it."""

from typing import NamedTuple

from fleetwire.simulator.stage import Resource, Stage, without_empty
from fleetwire.simulator.writes import APPLICATION_REPORT, Object, Verb


class Standing(NamedTuple):
    sync: str = "Synced"
    health: str = "Healthy"
    fault: str = ""


TROUBLES = (
    Standing(sync="OutOfSync"),
    Standing(health="Degraded", fault="The Deployment has exceeded its progress deadline"),
)


class Application(Resource):
    kind = APPLICATION_REPORT

    def __init__(self, stage: Stage, name: str, revision: str) -> None:
        super().__init__(stage, name, "openshift-gitops", "")
        self.troubles: dict[str, Standing] = {}
        """By cluster."""
        self._revision = revision
        self._shown: dict[str, Standing] = {}

    def refresh(self, clusters: list[str]) -> None:
        standings = {name: self.troubles.get(name, Standing()) for name in sorted(clusters)}
        if standings != self._shown:
            self._shown = standings
            self.write(Verb.UPDATE)

    def managed_fields(self, content: Object) -> list[Object]:
        """A report has neither a spec nor a status to own."""
        return []

    def content(self) -> Object:
        clusters = [self._entry(*each) for each in self._shown.items()]
        return {"metadata": {}, "statuses": {"clusterConditions": clusters}}

    def _entry(self, cluster: str, standing: Standing) -> Object:
        return without_empty(
            {
                "cluster": cluster,
                "syncStatus": standing.sync,
                "healthStatus": standing.health,
                "syncRevision": self._revision,
                "conditions": standing.fault and [{"type": "Error", "message": standing.fault}],
            }
        )
