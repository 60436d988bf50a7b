"""Compares what came out with the generator's record. Each finding is one line of text."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime

from tests.chaos.observers import Sighting
from tests.chaos.record import Key, Record, Stored, Transition
from tests.chaos.story import policy_words
from tests.objects import POLICY_PREFIX

_PER_ATTEMPT = ("ProvisionProgress", "ProvisionAttemptFailed")
_OF_A_ROOT = ("PolicyCreated", "PolicyChanged", "PolicyDeleted")
_SKEW_TOLERANCE_SECONDS = 5

Rows = Sequence[dict]


@dataclass
class Comparison:
    lost: list[str] = field(default_factory=list)
    invented: list[str] = field(default_factory=list)
    repeated: list[str] = field(default_factory=list)
    out_of_order: list[str] = field(default_factory=list)
    wrong_ids: list[str] = field(default_factory=list)
    """One transition under two ids, or two under one."""


def compare(transitions: Sequence[Transition], sightings: Iterable[Sighting]) -> Comparison:
    """Order is by name, so the end of an object must precede the start of its replacement."""
    places: defaultdict[tuple[Key, str, str], list[int]] = defaultdict(list)
    for place, each in enumerate(transitions):
        places[each.key, each.uid, each.words].append(place)
    result = Comparison()
    id_of: dict[int, str] = {}
    place_of: dict[str, int] = {}
    latest: dict[Key, int] = {}
    for event_id, body in sightings:
        told = _transition(body)
        # A change that was seen only afterwards has the time of the change that followed it.
        candidates = [
            place
            for place in places[told.key, told.uid, told.words]
            if (transitions[place].at or told.at) <= told.at
        ]
        if not candidates:
            result.invented.append(_describe(told))
            continue
        place = candidates[-1]
        text = _describe(transitions[place])
        if place in id_of:
            result.repeated.append(text)
        elif place < latest.get(told.key, -1):
            result.out_of_order.append(text)
        latest[told.key] = max(place, latest.get(told.key, -1))
        known = id_of.setdefault(place, event_id), place_of.setdefault(event_id, place)
        if known != (event_id, place):
            result.wrong_ids.append(text)
    result.lost = [_describe(each) for place, each in enumerate(transitions) if place not in id_of]
    return result


def check_hub(record: Record, objects: Rows) -> list[str]:
    """The API server must hold just what the generator believes that it wrote."""
    found = {
        _key(each): Stored(each["metadata"]["uid"], each.get("status", {})) for each in objects
    }
    return list(_differences("object", record.objects, found))


def check_database(
    record: Record, objects: Rows, committed: Sequence[Sighting], tables: Mapping[str, Rows]
) -> list[str]:
    """`tables` holds the answers of `fleetwire get`; `objects`, those of the API server."""
    history = [Sighting(row["id"], row["body"]) for row in tables["events"]]
    events = compare(record.transitions, history)
    clusters = {row["name"]: (row["clusterId"], row["phase"]) for row in tables["clusters"]}
    compliance = {
        (row["cluster"], row["policyName"]): (row["policyId"], row["compliance"])
        for row in tables["compliance"]
    }
    hubs = [(row["status"], row["inSync"]) for row in tables["hubs"]]
    return [
        *([] if hubs == [("live", True)] else [f"the hub is not live and in sync: {hubs}"]),
        *_differences("cluster", _clusters(record, objects), clusters),
        *_differences("compliance", _compliance(objects), compliance),
        *(f"history lacks {each}" for each in events.lost),
        *(f"history has too many of {each}" for each in events.invented + events.repeated),
        *(f"history's id {each} is not on Kafka" for each in _ids(history) - _ids(committed)),
    ]


def check_clock(skew: float, hubs: Rows) -> list[str]:
    named = [row.get("clockSkewSeconds") or 0 for row in hubs]
    right = all(abs(each - skew) <= _SKEW_TOLERANCE_SECONDS for each in named)
    return [] if right else [f"the hub's clock is {skew} s ahead, and is said to be {named}"]


def _transition(body: dict) -> Transition:
    obj = body["object"]
    if body.get("reason") in _OF_A_ROOT:
        words = body["message"]
    elif obj["kind"] == "Policy":
        entry = body["message"] if body["template"] else ""
        verdicts = body["previousCompliance"], body["compliance"], body.get("transition")
        words = policy_words(*verdicts, entry)
    elif body["reason"] in _PER_ATTEMPT:
        words = f"{body['reason']} {body['provision']['attempt']}"
    elif body["reason"] == "LabelsChanged":
        words = f"LabelsChanged {body['clusterLabels'].get('wave')}"
    else:
        words = body["reason"]
    key = Key(obj["kind"], obj.get("namespace"), obj["name"])
    return Transition(key, obj["uid"], words, datetime.fromisoformat(body["createdAt"]))


def _describe(transition: Transition) -> str:
    when = f" at {transition.at:%H:%M:%S}" if transition.at else ""
    return f"{transition.key} ({transition.uid}): {transition.words}{when}"


def _key(obj: dict) -> Key:
    return Key(obj["kind"], obj["metadata"].get("namespace"), obj["metadata"]["name"])


def _ids(sightings: Iterable[Sighting]) -> set[str]:
    return {each.id for each in sightings}


def _clusters(record: Record, objects: Rows) -> dict[str, tuple]:
    return {
        name: (each["metadata"]["uid"], record.phases.get(name))
        for kind in ("ClusterDeployment", "ManagedCluster")  # the later one's uid is the id
        for each in objects
        if each["kind"] == kind and (name := each["metadata"]["name"])
    }


def _compliance(objects: Rows) -> dict[tuple, tuple]:
    uids = {_key(each): each["metadata"]["uid"] for each in objects}
    rows = {}
    for each in objects:
        if root := each["metadata"].get("labels", {}).get(POLICY_PREFIX + "root-policy"):
            key = Key("Policy", *root.split("."))
            verdict = each.get("status", {}).get("compliant", "Unknown")
            rows[each["metadata"]["namespace"], key.name] = (uids[key], verdict)
    return rows


def _differences(what: str, wanted: Mapping, found: Mapping) -> Iterator[str]:
    for key in {**wanted, **found}:
        if wanted.get(key) != found.get(key):
            yield f"{what} {key} should be {wanted.get(key)}, and is {found.get(key)}"
