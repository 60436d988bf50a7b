"""The life of one cluster, across all its objects on one hub."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, auto

from fleetwire.simulator import installs
from fleetwire.simulator.agent_install import AgentInstall
from fleetwire.simulator.cluster_deployment import SimulatedDeployment
from fleetwire.simulator.curator import Curator
from fleetwire.simulator.installs import Fate
from fleetwire.simulator.managed_cluster import LEASE_GRACE, SimulatedManagedCluster
from fleetwire.simulator.policies import BROKEN, RootPolicy, SimulatedReplica
from fleetwire.simulator.policy_catalog import PolicyCheck
from fleetwire.simulator.sites import BARE_METAL, CLOUDS, RELEASES, Identity, new_site
from fleetwire.simulator.stage import MINUTE, Script, Stage, Steps
from fleetwire.simulator.writes import CURATOR, Verb
from fleetwire_schemas.vocabulary import ClusterReason, Compliance


class InstallRoute(Enum):
    """How a cluster comes to its hub."""

    INSTALLER = auto()
    AGENTS = auto()
    """From a ClusterInstance, on a hub that has that kind."""
    ADOPTED = auto()
    IMPORTED = auto()
    RESTORED = auto()
    """From the backup of the hub that it was on before."""
    PLAIN_OCM = auto()


_CREATED_VIA = {
    InstallRoute.INSTALLER: "hive",
    InstallRoute.AGENTS: "assisted-installer",
    InstallRoute.ADOPTED: "hive",
    InstallRoute.IMPORTED: "other",
    InstallRoute.RESTORED: "other",
}


@dataclass(frozen=True)
class Arrival:
    route: InstallRoute
    fate: Fate = Fate()  # noqa: RUF009
    import_stumbles: bool = False


def new_identity(stage: Stage, number: int, route: InstallRoute) -> Identity:
    platform = BARE_METAL if route is InstallRoute.AGENTS else stage.random.choice(CLOUDS)
    site = new_site(stage.random, platform, number, stage.hub)
    return Identity(site, stage.random.randrange(len(RELEASES) - 1), stage.new_uid())


class SimulatedCluster:
    def __init__(self, stage: Stage, identity: Identity, arrival: Arrival) -> None:
        route = arrival.route
        self._stage = stage
        self._arrival = arrival
        self._managed = SimulatedManagedCluster(
            stage, identity, _CREATED_VIA.get(route), restored=route is InstallRoute.RESTORED
        )
        self._deployment: SimulatedDeployment | None = None
        self._agents: AgentInstall | None = None
        self._curator = Curator(stage, identity.site.name)
        if route not in (InstallRoute.IMPORTED, InstallRoute.RESTORED, InstallRoute.PLAIN_OCM):
            self._deployment = SimulatedDeployment(stage, identity.site, identity.release)
            if route is InstallRoute.AGENTS:
                self._agents = AgentInstall(self._deployment)
        self.replicas: list[SimulatedReplica] = []
        self._busy: set[SimulatedReplica] = set()

    @property
    def reachable(self) -> bool:
        return self._managed.available

    def arrive(self, policies: Sequence[RootPolicy]) -> Steps[bool]:
        """Says whether the cluster came up."""
        arrival, cluster_id = self._arrival, self._managed.cluster_id
        if self._agents:
            yield from self._agents.instance.render_templates(invalid=arrival.fate.blocked)
        yield from self._managed.register()
        if self._agents:
            if not (yield from self._agents.run(cluster_id, arrival.fate)):
                return False
        elif self._deployment and arrival.route is InstallRoute.ADOPTED:
            yield from installs.adopt(self._deployment, cluster_id)
        elif self._deployment and not (
            yield from installs.run_installer(self._deployment, cluster_id, arrival.fate)
        ):
            return False
        yield 10
        yield from self._managed.join(stumble=arrival.import_stumbles)
        zero_touch = self._agents and self._agents.instance.exists
        if zero_touch:
            self._managed.label({"ztp-running": ""})
        yield from self._take_policies(policies)
        if zero_touch:
            self._managed.label({"ztp-running": None, "ztp-done": ""}, ClusterReason.LABELS_CHANGED)
        return True

    def leave(self) -> Script:
        if self._agents:
            self._agents.instance.write(Verb.DELETE)
        yield from self._managed.start_detaching()
        yield 10
        while self.replicas:
            self.replicas.pop().remove()
        yield self._stage.minutes(1, 3)
        self._managed.finish_detaching()
        if self._deployment:
            yield 30
            yield from self._deployment.delete(stumble=self._stage.chance(0.15))
        if self._agents:
            self._agents.remove()
        if self._curator.exists:
            self._curator.write(Verb.REMOVE)

    def relabel(self) -> Script:
        self._managed.hand_to_another_team()
        yield from ()

    def outage(self) -> Script:
        if self._stage.chance(0.2):
            self._managed.lose_api_server()
        else:
            self._managed.fall_silent()
        yield self._stage.minutes(6, 45)
        self._managed.come_back()

    def denial(self) -> Script:
        yield from self._managed.deny()
        yield self._stage.minutes(6, 45)
        self._managed.accept()
        yield 5
        self._managed.come_back()

    def outage_that_moves_a_policy(self) -> Script:
        """One placement does not tolerate the taint. The cluster never hears of it."""
        self._managed.fall_silent()
        yield 10
        lost = self._steady_replica() if self._stage.time >= 0 else None  # a baseline is whole
        if lost:
            self.replicas.remove(lost)
            lost.remove()
        yield self._stage.minutes(6, 45)
        self._managed.come_back()
        if lost:
            replica = lost.successor()
            replica.place()
            yield 5
            replica.catch_up()
            self.replicas.append(replica)

    def upgrade(self, *, curated: bool | None = None, failing: bool | None = None) -> Script:
        """What is not said is left to chance. With the three main kinds, only its end shows."""
        stage, managed = self._stage, self._managed
        if managed.up_to_date:
            return
        if not managed.info.exists and CURATOR not in stage.kinds:
            yield stage.minutes(1, 5)
            managed.upgrade()
            return
        upgrading = self._upgrading(stage.chance(0.2) if failing is None else failing)
        curated = stage.chance(0.5) if curated is None else curated
        if curated and self._arrival.route is not InstallRoute.PLAIN_OCM:
            version = RELEASES[managed.release + 1].openshift
            upgrading = self._curator.upgrade(version, upgrading)
        yield from upgrading

    def _upgrading(self, failing: bool) -> Script:
        self._managed.info.begin_upgrade()
        for _ in range(3):
            yield self._stage.minutes(10, 20)
        if failing:
            self._managed.info.fail_upgrade()
            yield self._stage.minutes(180, 360)
        self._managed.upgrade()

    def hibernate(self) -> Script:
        if not self._deployment or self._arrival.route is InstallRoute.AGENTS:
            return
        yield from self._deployment.hibernate()
        yield LEASE_GRACE
        self._managed.fall_silent(expected=True)
        yield self._stage.minutes(30, 180)
        yield from self._deployment.start_machines()
        yield self._stage.minutes(3, 5)
        self._managed.come_back(expected=True)
        yield self._stage.minutes(2, 4)
        self._deployment.finish_resuming()

    def drift(self, minutes: tuple[float, float] | None = None) -> Script:
        """A violation that lasts until it is enforced away, or someone mends it."""
        stage = self._stage
        if (replica := self._steady_replica()) is None:
            return
        entry = replica.root.entry
        check = stage.random.choice(entry.checks)
        self._busy.add(replica)
        replica.report(
            (check, Compliance.NON_COMPLIANT), text=BROKEN if stage.chance(0.05) else None
        )
        usual = (2, 6) if entry.enforced else stage.random.choice(((10, 60), (60, 900)))
        yield stage.minutes(*minutes or usual)
        yield from self._mend(replica, check)

    def fall_short_of(self, root: RootPolicy) -> Script:
        """A violation that lasts for as long as the policy overreaches."""
        replica = root.replicas.get(self._managed.name)
        if replica is None or replica in self._busy or not self.reachable:
            return
        self._busy.add(replica)
        replica.report((root.checks[0], Compliance.NON_COMPLIANT))
        while root.overreaching:
            yield self._stage.minutes(1, 3)
        yield from self._mend(replica, root.checks[0])

    def _mend(self, replica: SimulatedReplica, check: PolicyCheck) -> Script:
        while replica in self.replicas and not self.reachable:  # its policies are frozen
            yield 5 * MINUTE
        if replica in self.replicas:
            replica.report((check, Compliance.COMPLIANT))
        self._busy.remove(replica)

    def recheck(self) -> Script:
        """News that leaves a policy as it was: a repeated result, or a violation already gone."""
        if replica := self._steady_replica():
            check = replica.root.entry.checks[0]
            if replica.root.entry.enforced:
                yield from self._busy_with(replica, replica.enforce(check))
            else:
                replica.report((check, Compliance.COMPLIANT))

    def lose_a_policy(self) -> Script:
        if replica := self._steady_replica():
            yield from self._busy_with(replica, replica.blank())

    def _steady_replica(self) -> SimulatedReplica | None:
        steady = [replica for replica in self.replicas if replica not in self._busy]
        return self._stage.random.choice(steady) if steady else None

    def _busy_with(self, replica: SimulatedReplica, script: Script) -> Script:
        self._busy.add(replica)
        yield from script
        self._busy.remove(replica)

    def _take_policies(self, policies: Sequence[RootPolicy]) -> Script:
        name, reachable = self._managed.name, lambda: self.reachable
        self.replicas = [SimulatedReplica(root, name, reachable) for root in policies]
        for replica in self.replicas:
            replica.place()
        yield 5
        for replica in self.replicas:
            replica.sync()
        yield 15
        waiting = [replica for replica in self.replicas if replica.root.entry.depends_on]
        for replica in self.replicas:
            if replica in waiting:
                replica.wait_for_dependency()
                continue
            for check in replica.root.entry.checks:
                replica.report((check, Compliance.COMPLIANT))
        yield 60
        for replica in waiting:
            replica.report_all(Compliance.COMPLIANT)
