"""Which stays are of one cluster. It follows from them alone, in any order. No I/O."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence

from fleetwire_consumers.globalhub.identity.stays import Origin, Stay, Told


def by_cluster(stays: Iterable[Stay], successors: Mapping[str, str]) -> list[list[Stay]]:
    """Each cluster's stays, oldest first."""
    oldest_first = sorted(stays, key=age)
    groups = {stay.key: [stay] for stay in oldest_first}

    def unite(one: Stay, other: Stay) -> None:
        if (ours := groups[one.key]) is not (theirs := groups[other.key]):
            theirs += ours
            groups.update((each.key, theirs) for each in ours)

    first_with: dict[str, Stay] = {}
    for stay in oldest_first:
        for its_id in stay.ids:
            unite(stay, first_with.setdefault(its_id, stay))
    namesakes: dict[str, list[Stay]] = defaultdict(list)
    for stay in oldest_first:
        originals = [] if stay.ids else _likely_originals(stay, namesakes[stay.name], successors)
        if len({id(groups[each.key]) for each in originals}) == 1:
            unite(stay, originals[0])
        namesakes[stay.name].append(stay)
    return [sorted(each, key=age) for each in {id(it): it for it in groups.values()}.values()]


def age(stay: Stay) -> tuple[object, ...]:
    is_restored = stay.origin == Origin.RESTORED
    return stay.created_at, not stay.ids, is_restored, stay.hub, stay.name, stay.began


def _likely_originals(
    stay: Stay, older: Sequence[Stay], successors: Mapping[str, str]
) -> list[Stay]:
    """Of the older stays of its name, for one that has no id to go by."""

    def has_its_installer(other: Stay) -> bool:
        return (other.hub, other.installer_uid or "") == (stay.hub, stay.installer_uid)

    def was_taken_over(other: Stay) -> bool:
        return successors.get(other.hub) == successors.get(stay.hub, stay.hub) != other.hub

    def may_be_it(other: Stay) -> bool:
        if has_its_installer(other):
            return True
        if stay.origin == Origin.HERE or stay.has_another_server(other):
            return False
        if stay.origin == Origin.RESTORED or (other.hub != stay.hub and was_taken_over(other)):
            return True
        is_to_learn_its_id = stay.awaits_id or (stay.joined_at is None and stay.left_at is None)
        return is_to_learn_its_id and bool(other.ids) and other.told != Told.RETIRED

    signs: list[Callable[[Stay], bool]] = [
        has_its_installer,
        lambda other: stay.api_server is not None and other.api_server == stay.api_server,
        lambda other: other.hub == stay.hub or was_taken_over(other),
    ]
    found = list(filter(may_be_it, older))
    for sign in signs:
        found = list(filter(sign, found)) or found
    return list({each.hub: each for each in found}.values())  # the name's latest on each hub
