"""Chooses the files whose patches go into a mail."""

import heapq
from typing import Generic, TypeVar

T = TypeVar("T")


class Budget(Generic[T]):
    """Holds as many whole items as fit: when it is full, the largest make way."""

    def __init__(self, size: int) -> None:
        self._room = size
        self._held: list[tuple[int, int, str, T]] = []  # a heap, by negated size and position
        self._omitted: list[tuple[int, str]] = []

    def could_take(self, size: int) -> bool:
        return size <= self._room or (bool(self._held) and size < -self._held[0][0])

    def offer(self, path: str, item: T, size: int) -> None:
        heapq.heappush(self._held, (-size, -self._next_position(), path, item))
        self._room -= size
        while self._room < 0:
            negated_size, negated_position, path, _ = heapq.heappop(self._held)
            self._room -= negated_size
            self._omitted.append((-negated_position, path))

    def omit(self, path: str) -> None:
        self._omitted.append((self._next_position(), path))

    def _next_position(self) -> int:
        return len(self._held) + len(self._omitted)

    def kept(self) -> tuple[T, ...]:
        """In the order of their offering."""
        return tuple(held[3] for held in sorted(self._held, key=lambda held: -held[1]))

    def omitted(self) -> tuple[str, ...]:
        return tuple(path for _, path in sorted(self._omitted))
