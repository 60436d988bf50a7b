"""The generator's own record of what it did to the hub."""

import copy
import threading
from collections import Counter
from datetime import datetime
from typing import NamedTuple

from tests.chaos.story import GONE, Step, Write
from tests.objects import HubObject, moment


class Key(NamedTuple):
    kind: str
    namespace: str | None
    name: str

    def __str__(self) -> str:
        return "/".join(filter(None, self))


class Transition(NamedTuple):
    key: Key
    uid: str
    words: str
    at: datetime | None = None


class Stored(NamedTuple):
    uid: str
    status: dict


def key_of(obj: HubObject) -> Key:
    return Key(obj.kind, obj.namespace, obj.name)


class Record:
    """Holds only writes that the API server is known to have taken."""

    def __init__(self) -> None:
        self.transitions: list[Transition] = []
        self.count_by_uid: Counter[str] = Counter()
        self.objects: dict[Key, Stored] = {}
        self.uids: dict[Key, str] = {}
        """Of the latest object under each key, even if it is gone."""
        self.phases: dict[str, str] = {}
        self._lock = threading.Lock()

    def add(self, step: Step, uid: str) -> None:
        key = key_of(step.object)
        with self._lock:
            self.uids[key] = uid
            if step.event:
                at = None if step.at is None else moment(step.at)
                self.transitions.append(Transition(key, uid, step.event, at))
                self.count_by_uid[uid] += 1
            if step.write is Write.REMOVE:
                del self.objects[key]
            else:
                self.objects[key] = Stored(uid, copy.deepcopy(step.object.status))
            if step.phase == GONE:
                del self.phases[key.name]
            elif step.phase:
                self.phases[key.name] = step.phase
