"""A collection that is only ever mapped over and reduced, here or on a cluster."""

from collections.abc import Callable, Iterable
from functools import reduce
from typing import Any, Protocol


class Shards(Protocol):
    """Items that can be gone through again and again. Functions may run in another process."""

    def map(self, function: Callable[[Any], Any]) -> "Shards":
        """The results, computed anew each time that they are needed."""

    def kept(self) -> "Shards":
        """The same items, computed only once."""

    def reduce(self, combine: Callable[[Any, Any], Any]) -> Any:
        """Combine the items in order. There is at least one."""


class LocalShards:
    """The items that a function yields, one at a time."""

    def __init__(self, items: Callable[[], Iterable[Any]]) -> None:
        self._items = items

    def map(self, function: Callable[[Any], Any]) -> Shards:
        return LocalShards(lambda: map(function, self._items()))

    def kept(self) -> Shards:
        items = list(self._items())
        return LocalShards(lambda: items)

    def reduce(self, combine: Callable[[Any, Any], Any]) -> Any:
        return reduce(combine, self._items())
