"""An install that a person holds or pauses does not start, and its time does not count."""

from datetime import datetime

from msgspec.structs import replace

from fleetwire_schemas.state import InstallerState


def allowing_for_holds(
    old: InstallerState, observed: InstallerState, now: datetime
) -> InstallerState:
    """In `observed`, `held_since` and `released_at` are the object's own times, if it has any."""
    ended = observed.installed or observed.gave_up is not None
    held = observed.held and not ended
    held_seconds, released_at = old.held_seconds, old.released_at
    if old.held and not held:
        release = _release(observed, now)
        if old.started_at and old.held_since:
            held_seconds += max(0, int((release - old.held_since).total_seconds()))
        else:
            released_at = release
    started_at = old.started_at if held else observed.started_at or old.started_at
    return replace(
        observed,
        started_at=max(started_at, released_at) if started_at and released_at else started_at,
        held=held,
        held_since=(old.held_since or observed.held_since or now) if held else None,
        held_seconds=held_seconds,
        released_at=released_at,
    )


def seconds_taken(state: InstallerState, ended: datetime) -> int | None:
    """None if a hold was lifted unseen, or the hub's clock was set back past the start."""
    if state.started_at is None or (state.released_at and state.released_at >= ended):
        return None
    seconds = int((ended - state.started_at).total_seconds()) - state.held_seconds
    return seconds if seconds >= 0 else None


def _release(observed: InstallerState, now: datetime) -> datetime:
    gave_up_at = observed.gave_up.at if observed.gave_up else None
    return min(filter(None, (observed.released_at or now, observed.installed_at, gave_up_at)))
