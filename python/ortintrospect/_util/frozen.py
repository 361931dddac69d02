"""Containers for results that are immutable, hashable and picklable."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Protocol, SupportsIndex, TypeVar, overload

V = TypeVar("V")


class FrozenMap(Mapping[str, V]):
    """A mapping that keeps its order and cannot be changed."""

    def __init__(self, items: Mapping[str, V] | Iterable[tuple[str, V]] = ()) -> None:
        self._items = dict(items)

    def __getitem__(self, key: str) -> V:
        return self._items[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self._items)

    def __len__(self) -> int:
        return len(self._items)

    def __hash__(self) -> int:
        return hash(frozenset(self._items.items()))

    def __repr__(self) -> str:
        return repr(self._items)


class _HasName(Protocol):
    @property
    def name(self) -> str: ...


N = TypeVar("N", bound=_HasName)


class Named(tuple[N, ...]):
    """A tuple whose items can also be found by name: `op.attributes["alpha"]`."""

    __slots__ = ()

    def get(self, name: str) -> N | None:
        return next((item for item in self if item.name == name), None)

    @overload
    def __getitem__(self, key: SupportsIndex | str) -> N: ...
    @overload
    def __getitem__(self, key: slice) -> tuple[N, ...]: ...
    def __getitem__(self, key: SupportsIndex | str | slice) -> N | tuple[N, ...]:
        if not isinstance(key, str):
            return super().__getitem__(key)
        if (item := self.get(key)) is None:
            raise KeyError(key)
        return item

    def __contains__(self, key: object) -> bool:
        return self.get(key) is not None if isinstance(key, str) else super().__contains__(key)
