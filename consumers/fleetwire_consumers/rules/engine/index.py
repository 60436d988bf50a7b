"""Finds the few entries that an event may fit, among thousands, by equalities and patterns."""

from collections import Counter, defaultdict
from collections.abc import Hashable
from typing import Any, Generic

from fleetwire_consumers.rules.conditions.entries import IndexKeys
from fleetwire_consumers.rules.conditions.prefilter import Candidate, Prefilter
from fleetwire_consumers.rules.conditions.tree import Steps
from fleetwire_consumers.rules.conditions.values import CONTAINER, Getter, getter

_MAX_DEPTH = 3
_MAX_FIELDS = 16
_MAX_COPIES = 200  # of one target, as each value of an `in` list takes it down another branch


class Index(Generic[Candidate]):
    """A tree: each branch reads one field, and goes on with the targets that want its value."""

    def __init__(self, targets: list[tuple[IndexKeys, Candidate]], depth: int = 0) -> None:
        self._branches: list[tuple[Getter, dict[Hashable, Index[Candidate]]]] = []
        worthwhile = depth == 0 or (depth < _MAX_DEPTH and len(targets) > 1)
        while worthwhile and len(self._branches) < _MAX_FIELDS:
            wanted = Counter(steps for needs, _ in targets for steps in needs.values)
            if not wanted:
                break
            field = wanted.most_common(1)[0][0]
            by_value: dict[Hashable, list[tuple[IndexKeys, Candidate]]] = defaultdict(list)
            for needs, target in targets:
                values = needs.values.get(field, set())
                others = {
                    steps: more
                    for steps, more in needs.values.items()
                    if steps != field and len(values) * len(more) <= _MAX_COPIES
                }
                for value in values:
                    by_value[value].append((IndexKeys(others, needs.literals), target))
            children = {value: Index(some, depth + 1) for value, some in by_value.items()}
            self._branches.append((getter(field), children))
            targets = [each for each in targets if field not in each[0].values]
        self._rest = [target for needs, target in targets if not needs.literals]
        by_field: dict[Steps, dict[str, list[Candidate]]] = defaultdict(dict)
        for needs, target in targets:
            if needs.literals:
                field, literal = max(needs.literals.items(), key=lambda each: len(each[1]))
                by_field[field].setdefault(literal, []).append(target)
        self._prefilters = [Prefilter(*each) for each in by_field.items()]

    def candidates(self, event: Any) -> list[Candidate]:
        """In no order. The list must not be changed."""
        found = self._rest
        for get, children in self._branches:
            value = get(event)
            child = children.get(CONTAINER if type(value) in (list, dict) else value)
            if child is not None:
                found = found + child.candidates(event)
        for prefilter in self._prefilters:
            if more := prefilter.candidates(event):
                found = found + more
        return found
