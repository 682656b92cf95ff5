"""Threads that keep a slow model or a slow display from holding up what comes before it."""

import threading
from collections import deque
from collections.abc import Callable
from typing import Generic, TypeVar

Item = TypeVar("Item")


class Worker(Generic[Item]):
    """Calls `work` on a thread of its own with the items that wait, in their order.

    A call gets items until their sizes pass `batch`. `put` waits while more than `backlog` waits.
    An error in `work` is raised by the next `put`, or by `finish`.
    """

    def __init__(self, work: Callable[[list[Item]], None], batch: float, backlog: float) -> None:
        self._work, self._batch, self._backlog = work, batch, backlog
        self._waiting: deque[tuple[Item, int]] = deque()
        self._size, self._finished = 0, False
        self._error: BaseException | None = None
        self._changed = threading.Condition()
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    def put(self, item: Item, size: int = 0) -> None:
        with self._changed:
            self._changed.wait_for(lambda: self._size <= self._backlog or self._error)
            if self._error:
                raise self._error
            self._waiting.append((item, size))
            self._size += size
            self._changed.notify_all()

    def finish(self) -> None:
        """Wait until every item has been worked on."""
        with self._changed:
            self._finished = True
            self._changed.notify_all()
        self._thread.join()
        if self._error:
            raise self._error

    def _run(self) -> None:
        try:
            while items := self._next_items():
                self._work(items)
        except BaseException as error:
            with self._changed:
                self._error = error
                self._changed.notify_all()

    def _next_items(self) -> list[Item]:
        with self._changed:
            self._changed.wait_for(lambda: self._waiting or self._finished)
            items, before = [], self._size
            while self._waiting and before - self._size < self._batch:
                item, size = self._waiting.popleft()
                items.append(item)
                self._size -= size
            self._changed.notify_all()
            return items
