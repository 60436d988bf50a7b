"""Simulated hubs in a process of their own, which can play the same flip again and again."""

import gc
import multiprocessing
import os
import tempfile
import threading
from contextlib import ExitStack, contextmanager
from datetime import UTC, datetime, timedelta
from multiprocessing.managers import BaseManager
from pathlib import Path
from typing import NamedTuple

from fleetwire.simulator.api_server import ApiServer
from fleetwire.simulator.policies import NAMESPACE
from fleetwire.simulator.store import Expired, Store
from fleetwire.simulator.story import Story
from fleetwire.simulator.writes import MANAGED_CLUSTER, POLICY
from fleetwire_schemas.vocabulary import Compliance

FLIPPED = Compliance.NON_COMPLIANT.value
_ALL_HISTORY = 10**9


class Truth(NamedTuple):
    """What one hub's story says, to judge the programs by."""

    verdicts: dict[tuple[str, str], str]
    """Before the flip, by cluster and policy."""
    clusters: int
    entries: int
    """The history entries that the flip writes: one for each template of each replica."""

    @property
    def flips(self):
        return [key for key, verdict in self.verdicts.items() if verdict != FLIPPED]


def story_of(name, clusters, policies):
    start = datetime.now(UTC).replace(microsecond=0) - timedelta(hours=1)
    return Story(name, seed=1, start=start, clusters=clusters, policies=policies, opening=()), start


def verdict_in(write):
    """A replica's cluster and policy, and its verdict. None for any other object."""
    metadata = write.object["metadata"]
    if write.kind is not POLICY or metadata["namespace"] == NAMESPACE:
        return None
    verdict = write.object.get("status", {}).get("compliant", Compliance.UNKNOWN)
    return (metadata["namespace"], metadata["name"].partition(".")[2]), str(verdict)


class _Recording:
    """Takes a store's place. Both sides of the flip are rendered before any clock starts."""

    def __init__(self, name, clusters, policies):
        story, start = story_of(name, clusters, policies)
        self._before, self._after = Store(1), Store(_ALL_HISTORY)
        verdicts, clusters = {}, 0
        for write in story.baseline():
            self._before.apply(write)
            self._after.apply(write)
            verdicts.update(filter(None, [verdict_in(write)]))
            clusters += write.kind is MANAGED_CLUSTER
        story.flip_policies(Compliance(FLIPPED))
        for write in story.advance(start):
            self._after.apply(write)
        self.truth = Truth(verdicts, clusters, len(story.record))
        self.asked, self.answering, self.flipped = (threading.Event() for _ in range(3))
        self.expired, self.undone = set(), {}
        self.closed = False

    def snapshot(self, scope):
        self.asked.set()
        self.answering.wait()
        self.expired.discard(scope.kind)
        version, items = (self._after if self.flipped.is_set() else self._before).snapshot(scope)
        return version, [self.undone.get(id(each), each) for each in items]

    def expire(self):
        cluster, policy = key = max(self.truth.flips)
        place = (POLICY, cluster, f"{NAMESPACE}.{policy}")
        self.undone = {id(self._after.get(*place)): self._before.get(*place)}
        self.expired.add(POLICY)
        return (*key, self.truth.verdicts[key])

    def changes_after(self, kind, version, wait):
        if kind in self.expired:
            raise Expired("too old resource version")
        if not self.flipped.wait(max(wait, 0)):
            return version, []
        return self._after.changes_after(kind, version, wait)


class Hubs:
    """Lists are held back until `answer`, so that no program's start-up is timed."""

    def __init__(self, folder, numbers, clusters, policies):
        self._servers, self._kubeconfigs = [], []
        gc.disable()  # its pauses over millions of objects would be blamed on the programs
        for number in numbers:
            server = ApiServer()
            server.store = _Recording(f"hub-{number}", clusters, policies)
            self._servers.append(server.__enter__())
            self._kubeconfigs.append(server.write_kubeconfig(Path(folder, str(number))))
            gc.collect()
            gc.freeze()
        self._stores = [server.store for server in self._servers]

    def pid(self):
        return os.getpid()

    def kubeconfigs(self):
        return self._kubeconfigs

    def truths(self):
        return [store.truth for store in self._stores]

    def rewind(self):
        for store in self._stores:
            for event in (store.asked, store.answering, store.flipped):
                event.clear()
            store.undone = {}

    def all_asked(self):
        return all(store.asked.is_set() for store in self._stores)

    def answer(self):
        for store in self._stores:
            store.answering.set()

    def flip(self):
        for store in self._stores:
            store.flipped.set()

    def expire(self):
        """Watches get 410 Gone. Returns the one transition that lists then show, near their end."""
        return [store.expire() for store in self._stores]


class _Manager(BaseManager):
    pass


_Manager.register("Hubs", Hubs)


@contextmanager
def simulated_hubs(count, clusters, policies, first=0):
    """Hubs of other numbers have other clusters."""
    with ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory())
        manager = stack.enter_context(_Manager(ctx=multiprocessing.get_context("spawn")))
        yield manager.Hubs(folder, range(first, first + count), clusters, policies)
