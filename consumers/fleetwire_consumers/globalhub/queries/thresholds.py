"""How long an install may take: one time for all, or by platform or label."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import timedelta
from typing import Self

from fleetwire_runtime.durations import parse_duration
from fleetwire_runtime.selectors import Selector

OVERDUE_AFTER = timedelta(minutes=90)


@dataclass(frozen=True, slots=True)
class Thresholds:
    texts: tuple[str, ...] = ()
    usual: timedelta = OVERDUE_AFTER
    special: tuple[tuple[str | Selector, timedelta], ...] = ()

    @classmethod
    def parse(cls, texts: Iterable[str]) -> Self:
        """Each is `2h`, `BareMetal:3h` or `env=lab:4h`. Raises ValueError for a wrong one."""
        texts = tuple(texts)
        usual, special = OVERDUE_AFTER, []
        for text in texts:
            where, _, time = (part.strip() for part in text.rpartition(":"))
            try:
                duration = parse_duration(time)
            except ValueError:
                raise ValueError(f"{text!r} is not like 90m, BareMetal:3h or env=lab:4h") from None
            if where:
                is_platform = where.replace("-", "").isalnum()
                special.append((where.lower() if is_platform else Selector.parse(where), duration))
            else:
                usual = duration
        return cls(texts, usual, tuple(special))

    def of(self, platforms: Iterable[str | None], labels: Mapping[str, str]) -> timedelta:
        """The first that applies wins."""
        words = {each.lower() for each in platforms if each}
        for where, duration in self.special:
            if where in words if isinstance(where, str) else where.matches(labels):
                return duration
        return self.usual
