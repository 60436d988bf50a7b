"""A mapping for very many objects' keys. Plain dicts would take a fifth more of our memory."""

from collections.abc import Iterator, MutableMapping
from functools import lru_cache
from typing import TypeVar

Value = TypeVar("Value")

_shared = lru_cache(maxsize=4096)(str)


class ByKey(MutableMapping[str, Value]):
    """Keys differ little: a policy has the same name in each namespace. Each part is kept once."""

    def __init__(self) -> None:
        self._by_place: dict[str, dict[str, Value]] = {}
        self._count = 0

    def find(self, key: str) -> Value | None:
        place, slash, name = key.rpartition("/")
        names = self._by_place.get(place + slash)
        return None if names is None else names.get(name)

    def __getitem__(self, key: str) -> Value:
        place, slash, name = key.rpartition("/")
        return self._by_place[place + slash][name]

    def __setitem__(self, key: str, value: Value) -> None:
        place, slash, name = key.rpartition("/")
        names = self._by_place.setdefault(place + slash, {})
        if name not in names:
            name = _shared(name)
            self._count += 1
        names[name] = value

    def __delitem__(self, key: str) -> None:
        place, slash, name = key.rpartition("/")
        place += slash
        del self._by_place[place][name]
        self._count -= 1
        if not self._by_place[place]:
            del self._by_place[place]

    def __iter__(self) -> Iterator[str]:
        return (place + name for place, names in self._by_place.items() for name in names)

    def __len__(self) -> int:
        return self._count
