"""One cluster across its stays: its id, and the one hub on which it counts at any time. No I/O."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise

from fleetwire_consumers.globalhub.db.spans import ALWAYS, FOREVER
from fleetwire_consumers.globalhub.identity.stays import Origin, Presence, Stay, Told


@dataclass(frozen=True, slots=True)
class HubStanding:
    """Whose word on a cluster counts for less."""

    doubted: frozenset[str] = frozenset()
    """The hubs that are stale, or whose clusters we have not read in full."""
    successors: Mapping[str, str] = field(default_factory=dict)

    def vouches_for(self, stay: Stay) -> bool:
        """The cluster is available there now."""
        is_heeded = stay.hub not in self.doubted and stay.hub not in self.successors
        return stay.presence == Presence.AVAILABLE and is_heeded


@dataclass(frozen=True, slots=True)
class FleetCluster:
    stays: Sequence[Stay]
    """Oldest first."""
    hubs: HubStanding

    @property
    def key(self) -> str:
        return self.stays[0].key

    @property
    def id(self) -> str:
        first = min(self.stays, key=lambda each: (not each.claim, not each.openshift_id))
        return first.claim or first.openshift_id or first.stand_in

    @property
    def told(self) -> Stay | None:
        """Where the readers of the fleet's events take it to be."""
        announced = [each for each in self.stays if each.told == Told.ANNOUNCED]
        found = [each for each in self.stays if each.told == Told.FOUND]
        return announced[-1] if announced else found[0] if found else None

    @property
    def home(self) -> Stay | None:
        """The stay with the best claim to it. None if all are over, or are only left behind."""
        told = self.told
        by_hub = Counter(each.hub for each in self.stays if each.has_joined)

        def rank(stay: Stay) -> tuple[object, ...]:
            is_vouched_for = self.hubs.vouches_for(stay)
            joined = stay.joined_at or 0
            return (
                not stay.has_joined,
                stay.awaits_id and stay.origin != Origin.RESTORED,
                stay.hub in self.hubs.successors,
                stay.outranked or (by_hub[stay.hub] > 1 and stay is not told),  # one of clones
                not is_vouched_for,
                stay is not told,
                joined if is_vouched_for else -joined,  # a move is over once the old hub lets go
            )

        present = (each for each in self.stays if each.left_at is None)
        able = (each for each in present if not each.outranked or self.hubs.vouches_for(each))
        return min(able, key=rank, default=None)

    def counts_as(self, hub: str, name: str) -> bool:
        counted = (each for each in self.stays if each.left_at is None and not each.is_copy)
        return any((each.hub, each.name) == (hub, name) for each in counted)

    def available_with_id(self) -> list[Stay]:
        """More than one is a duplicate. What a hub that was replaced has is none."""
        heeded = (each for each in self.stays if each.hub not in self.hubs.successors)
        return [each for each in heeded if each.presence == Presence.AVAILABLE and each.ids]

    def turns(self) -> list[tuple[int, str]]:
        """From which second it has counted on which hub. The last is today's."""
        home = self.home
        noted = [(at, stay.hub) for stay in self.stays for at in stay.turns]
        first = min(noted)[0] if noted else (home and home.joined_at) or FOREVER
        earlier = [
            (stay.joined_at, stay.hub)
            for stay in self.stays
            if stay.joined_at is not None and stay.joined_at < first and not stay.turns
        ]
        turns = sorted(noted + earlier)
        if home and not (turns and turns[-1][1] == home.hub):
            turns.append((max(self.came_at(home), turns[-1][0] if turns else 0), home.hub))
        return turns

    def clones(self) -> set[str]:
        """The keys of the stays that are plainly other machines than its own, for all their id."""
        home = self.home
        joined = [it for it in self.stays if it.has_joined and it.hub not in self.hubs.successors]
        is_twice_on_a_hub = len({each.hub for each in joined}) < len(joined)
        return {
            each.key
            for each in joined
            if home and each is not home and not each.turns
            if is_twice_on_a_hub or each.has_another_server(home)
        }

    def crossings(self) -> Iterator[tuple[Stay, bool, bool]]:
        """Each stay that joined, and whether it came from another hub, and lived on at one."""
        joined = [each for each in self.stays if each.joined_at is not None]
        joined.sort(key=lambda each: each.joined_at or 0)
        for earlier, stay in zip([None, *joined], joined, strict=False):
            came = bool(earlier and earlier.hub != stay.hub and earlier.told != Told.RETIRED)
            abroad = (each.left_at or FOREVER for each in joined if each.hub != stay.hub)
            outlived = max(abroad, default=0) > (stay.left_at or FOREVER)
            yield stay, came, outlived and stay.told != Told.RETIRED

    def came_at(self, stay: Stay) -> int:
        if stay.outranked or not stay.has_joined:  # it was there all along, and the others went
            others = (each for each in self.stays if each is not stay)
            return max((each.left_at or each.changed_at for each in others), default=0)
        return (stay.available_at if stay.turns else None) or stay.joined_at or 0

    def mark_copies(self) -> None:
        copies = {stay.key for stay, _, ended in self.copy_spans() if ended == FOREVER}
        for stay in self.stays:
            stay.cluster_key, stay.is_copy = self.key, stay.key in copies

    def copy_spans(self) -> Iterator[tuple[Stay, int, int]]:
        """When each stay was a copy."""
        if not self.stays[1:]:
            return
        turns, clones = self.turns(), self.clones()
        changes = [later for earlier, later in pairwise(turns) if later[1] != earlier[1]]
        hubs = [hub for _, hub in turns[:1] + changes]
        bounds = pairwise([ALWAYS, *(at for at, _ in changes), FOREVER])
        for hub, (began, ended) in zip(hubs, bounds, strict=False):
            for stay in self.stays:
                its_began, its_ended = max(began, stay.began), min(ended, stay.ended)
                if stay.hub != hub and its_began < its_ended and stay.key not in clones:
                    yield stay, its_began, its_ended
