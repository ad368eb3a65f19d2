"""Lets the core take the end of a gradient in the middle of a backward pass."""

from __future__ import annotations

import queue
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Generic, TypeVar

Value = TypeVar("Value")


class PausingThread(Generic[Value]):
    """Autograd cannot return and go on later, so a slice runs on this thread and waits there.

    It and its caller take turns. The master restarts a worker in which either of them hangs.
    """

    def __init__(self, set_up: Callable[[], object]) -> None:
        self.wanted = 0
        self._thread = ThreadPoolExecutor(1, initializer=set_up)
        self._work: Future[Value] | None = None
        self._is_paused = False
        # Each holds at most one item. An offset of 0 means that the work has ended.
        self._offsets: queue.SimpleQueue[int] = queue.SimpleQueue()
        self._turns: queue.SimpleQueue[None] = queue.SimpleQueue()

    def start(self, work: Callable[[], Value], wanted: int) -> int:
        """Returns the offset at which `work` has paused, or 0 once it has a `result`."""
        self.wanted = wanted
        self._work = self._thread.submit(work)
        self._work.add_done_callback(lambda _: self._offsets.put(0))
        return self._await_turn()

    def resume(self, wanted: int) -> int:
        """As `start`. If `wanted` is 0, the work does not pause again."""
        if not self._is_paused:
            return 0
        self.wanted = wanted
        self._turns.put(None)
        return self._await_turn()

    def result(self) -> Value:
        """Raises what the work has."""
        assert self._work is not None
        return self._work.result()

    def pause(self, final_from: int) -> None:
        """For the work."""
        self._offsets.put(final_from)
        self._turns.get()

    def _await_turn(self) -> int:
        offset = self._offsets.get()
        self._is_paused = offset > 0
        return offset
