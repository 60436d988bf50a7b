"""Says which entries of an `all` or a `not_all` an event still lacks a partner for."""

from collections.abc import Sequence
from typing import Any

from fleetwire_consumers.rules.engine.join_buffer import JoinBuffer
from fleetwire_consumers.rules.engine.memory import Item
from fleetwire_consumers.rules.explain.evidence import EntryTests
from fleetwire_consumers.rules.explain.verdict import lines_of
from fleetwire_consumers.rules.explain.wording import brief

_FEW = 3


def lacking(
    entries: Sequence[EntryTests], buffer: JoinBuffer, item: Item, slot: int
) -> tuple[list[str], list[dict[str, Any]]]:
    """In lines and in fields, for the item at this slot."""
    mine, others = entries[slot], [each for each in entries if each.slot != slot]

    def is_met(other: EntryTests) -> bool:
        if other.entry.missing_fact:
            return not buffer.slots[other.slot]
        linked = (each for each in buffer.linked_to(item, slot, other.slot) if each is not item)
        pairs = ({slot: item.data, other.slot: each.data} for each in linked)
        return any(mine.hold(pair) and other.hold(pair) for pair in pairs)

    unmet = [other for other in others if not is_met(other)]
    lines, fields = [], []
    for other in unmet or others:
        place, joined = other.written.place(0), dict[str, str]()
        for each in (mine, other):
            joined |= each.joined_values(slot, item.data, [other.slot])
        lines.append(f"{other.entry.name}, at {brief(place)}: {other.text}")
        if joined:
            lines.append("  to join " + ", ".join(f"{k} = {v}" for k, v in joined.items()))
        if other.entry.missing_fact:
            lines += ["  but a fact has that field"] if other in unmet else []
        elif unmet and (near := _near_miss(buffer, item, slot, other.slot)):
            pair = {slot: item.data, other.slot: near.data}
            lines.append("  an event that fits it is held, but fails")
            lines += (f"  {line}" for line in lines_of(mine.failures(pair) + other.failures(pair)))
        fields.append(
            {"entry": other.entry.name, "condition": other.text, "place": place, "join": joined}
        )
    if not unmet:
        lines.append("partners are held, but no set passes every join in order and in time")
    return lines, fields


def _near_miss(buffer: JoinBuffer, item: Item, slot: int, other: int) -> Item | None:
    """One that might have been meant as its partner. Among many, only a linked one is."""
    held = buffer.slots[other]
    near = buffer.linked_to(item, slot, other) or (held.values() if len(held) <= _FEW else ())
    return next((each for each in reversed(list(near)) if each is not item), None)
