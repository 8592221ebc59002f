"""Lazy, time-indexed sequences, after Expositor (Khoo, Foster and Hicks, ICSE 2013)."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from typing import Generic, TypeVar

from ._explored import Explored
from ._tree_scan import TreeScan
from .lazy import Lazy, Link

T = TypeVar("T")
U = TypeVar("U")
V = TypeVar("V")
T_co = TypeVar("T_co", covariant=True)

Explore = Callable[[range], tuple[range, Mapping[int, Lazy[T]]]]
"""Searches a start of the given times, at least the first. Returns that start, and the values there by time."""


class Item(Generic[T_co]):
    """One element of a trace."""

    __slots__ = ("_value", "time")

    def __init__(self, time: int, value: Lazy[T_co]) -> None:
        self.time = time
        self._value = value

    @property
    def value(self) -> T_co:
        """The value, which is computed when first read."""
        return self._value.force()

    def __repr__(self) -> str:
        return f"Item(time={self.time}, value={self._value!r})"


class Trace(Generic[T]):
    """Items in order of time, at most one at each. Nothing is searched until it is asked for, and nothing twice."""

    def __init__(self, times: range, explore: Explore[T]) -> None:
        """A trace over `times`, whose items `explore` finds."""
        self._times = times
        self._explore = explore
        self._explored: Explored[Lazy[T]] = Explored()

    def __iter__(self) -> Iterator[Item[T]]:
        return self._items(self._times)

    def __reversed__(self) -> Iterator[Item[T]]:
        return self._items(self._times[::-1])

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def __bool__(self) -> bool:
        return self._first(self._times) is not None

    def get_at(self, time: int) -> Item[T] | None:
        """The item at exactly `time`."""
        return self._first(range(time, time + 1))

    def get_before(self, time: int) -> Item[T] | None:
        """The last item before `time`."""
        return self._first(self._beyond(time, -1))

    def get_after(self, time: int) -> Item[T] | None:
        """The first item after `time`."""
        return self._first(self._beyond(time, 1))

    def filter(self, predicate: Callable[[T], object]) -> Trace[T]:
        """The items whose value satisfies `predicate`."""

        def explore(search: range) -> tuple[range, Mapping[int, Lazy[T]]]:
            searched, item = self._step(search)
            return searched, {item.time: item._value} if item and predicate(item.value) else {}

        return Trace(self._times, explore)

    def map(self, function: Callable[[T], U]) -> Trace[U]:
        """The same times, with `function` of each value."""
        return self._derive(self._times, lambda item: Lazy(lambda: function(item.value)))

    def slice(self, start: int, stop: int) -> Trace[T]:
        """The items from `start` up to, and not including, `stop`."""
        times = range(max(start, self._times.start), min(stop, self._times.stop))
        return self._derive(times, lambda item: item._value)

    def merge(self, combine: Callable[[T, U], V] | None, other: Trace[U]) -> Trace[T | U | V]:
        """The items of both traces. Where both have one, `combine` gives the value; it may be `None` if none do."""

        def both(mine: Item[T], theirs: Item[U]) -> Lazy[V]:
            if combine is None:
                raise ValueError(f"both traces have an item at {mine.time}: give merge a function to combine them")
            return Lazy(lambda: combine(mine.value, theirs.value))

        def explore(search: range) -> tuple[range, Mapping[int, Lazy[T | U | V]]]:
            searched, mine = self._step(search)
            searched, theirs = other._step(searched)
            if mine and mine.time in searched:
                return searched, {mine.time: both(mine, theirs) if theirs else mine._value}
            return searched, {theirs.time: theirs._value} if theirs else {}

        start, stop = min(self._times.start, other._times.start), max(self._times.stop, other._times.stop)
        return Trace(range(start, stop), explore)

    def trailing_merge(self, function: Callable[[T, Lazy[U | None]], V], other: Trace[U]) -> Trace[V]:
        """`function` of each value and, lazily, of the value before it in `other` (`None` if there is none)."""
        return self._pair(function, other, -1)

    def rev_trailing_merge(self, function: Callable[[T, Lazy[U | None]], V], other: Trace[U]) -> Trace[V]:
        """Like `trailing_merge`, with the value after it in `other`."""
        return self._pair(function, other, 1)

    def scan(self, function: Callable[[Lazy[U], T], U], initial: U) -> Trace[U]:
        """Running totals: `function` of the lazy total before each item, and of its value.

        `function` should have no side effects: deep in a long chain it is abandoned and called again.
        """
        return self._scan(function, initial, 1)

    def rev_scan(self, function: Callable[[Lazy[U], T], U], initial: U) -> Trace[U]:
        """Like `scan`, from the last item to the first."""
        return self._scan(function, initial, -1)

    def tscan(self, operator: Callable[[Lazy[T], Lazy[T]], T]) -> Trace[T]:
        """Running totals of an associative `operator`, which gets an earlier and a later total, both lazy."""
        return self._tree_scan(operator, 1)

    def rev_tscan(self, operator: Callable[[Lazy[T], Lazy[T]], T]) -> Trace[T]:
        """Like `tscan`, from the last item to the first: `operator` gets the later total first."""
        return self._tree_scan(operator, -1)

    def _pair(self, function: Callable[[T, Lazy[U | None]], V], other: Trace[U], direction: int) -> Trace[V]:
        def neighbour(time: int) -> U | None:
            item = other._first(other._beyond(time, direction))
            return item.value if item else None

        def pair(item: Item[T]) -> Lazy[V]:
            return Lazy(lambda: function(item.value, Lazy(lambda: neighbour(item.time))))

        return self._derive(self._times, pair)

    def _scan(self, function: Callable[[Lazy[U], T], U], initial: U, direction: int) -> Trace[U]:
        def total_before(time: int) -> U:
            item = totals._first(totals._beyond(time, -direction))
            return item.value if item else initial

        def total(item: Item[T]) -> Lazy[U]:
            before = Link(lambda: total_before(item.time))
            return Lazy(lambda: function(before, item.value))

        totals = self._derive(self._times, total)
        return totals

    def _tree_scan(self, operator: Callable[[Lazy[T], Lazy[T]], T], direction: int) -> Trace[T]:
        def find(search: range) -> Lazy[T] | None:
            item = self._first(search)
            return item._value if item else None

        tree = TreeScan(self._times[::direction], find, operator)
        return self._derive(self._times, lambda item: Lazy(lambda: tree.through(item.time)))

    def _derive(self, times: range, value: Callable[[Item[T]], Lazy[U]]) -> Trace[U]:
        """A trace with an item wherever this one has one within `times`."""

        def explore(search: range) -> tuple[range, Mapping[int, Lazy[U]]]:
            searched, item = self._step(search)
            return searched, {item.time: value(item)} if item else {}

        return Trace(times, explore)

    def _beyond(self, time: int, direction: int) -> range:
        """The times after `time` or before it, nearest first."""
        if direction > 0:
            return range(max(time + 1, self._times.start), self._times.stop)
        return range(min(time, self._times.stop) - 1, self._times.start - 1, -1)

    def _items(self, search: range) -> Iterator[Item[T]]:
        while search:
            searched, item = self._step(search)
            if item:
                yield item
            search = search[len(searched) :]

    def _first(self, search: range) -> Item[T] | None:
        return next(self._items(search), None)

    def _step(self, search: range) -> tuple[range, Item[T] | None]:
        """Explores at most once. Returns a start of `search` whose only item, if it has one, is at its end."""
        times = self._times[:: search.step]
        if search.start not in times:
            return (search[: search.index(times[0])] if times and times[0] in search else search), None
        search, is_explored = self._explored.leading(search[: len(times) - times.index(search.start)])
        if not is_explored:
            search, found = self._explore(search)
            # A user's function may have asked this trace about the same times meanwhile.
            search, is_explored = self._explored.leading(search)
            if not is_explored:
                self._explored.add(search, {time: value for time, value in found.items() if time in search})
        time = self._explored.first_time(search)
        if time is None:
            return search, None
        return search[: search.index(time) + 1], Item(time, self._explored.entries[time])
