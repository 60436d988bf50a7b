"""The outcome of a run."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

from tests.chaos.faults import Strike

_EXAMPLES = 5


@dataclass(frozen=True)
class Report:
    strikes: list[Strike]
    figures: dict[str, int]
    exits: list[str]
    findings: dict[str, list[str]]
    """All must be empty."""

    @property
    def passed(self) -> bool:
        return not any(self.findings.values())

    def __str__(self) -> str:
        return "\n".join(self._lines())

    def _lines(self) -> Iterator[str]:
        yield f"{'faults':<12} SIGKILL SIGTERM SIGSTOP other in traffic overlapping"
        for target in [*sorted({each.fault.target for each in self.strikes}), "all"]:
            strikes = [each for each in self.strikes if target in (each.fault.target, "all")]
            ways = Counter(each.fault.how for each in strikes)
            yield (
                f"{target:<12} {ways['kill']:>7} {ways['stop']:>7} {ways['freeze']:>7} "
                f"{ways['restore'] + ways['shift']:>5} "
                f"{sum(each.in_traffic for each in strikes):>10} "
                f"{sum(each.beside_another for each in strikes):>11}"
            )
        yield ""
        yield from (f"{number:>7} {name}" for name, number in self.figures.items())
        for name, lines in {"exits that no fault asked for": self.exits, **self.findings}.items():
            yield f"{len(lines):>7} {name}"
            yield from (f"{'':>10}{line}" for line in lines[:_EXAMPLES])
        yield "PASSED" if self.passed else "FAILED"
