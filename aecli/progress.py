"""Progress of long loops. Silent until the command line installs a display."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, nullcontext
from typing import Protocol, TypeVar

Item = TypeVar("Item")


class Advance(Protocol):
    def __call__(self, amount: float = 1, note: str = "") -> None:
        """Count `amount` as done, and show `note` beside the bar."""


Display = Callable[[str, float | None], AbstractContextManager[Advance]]


def _silent(description: str, total: float | None) -> AbstractContextManager[Advance]:
    return nullcontext(lambda amount=1, note="": None)


_display: Display = _silent


def install(display: Display) -> None:
    """Show all later progress with `display`."""
    global _display
    _display = display


def task(description: str, total: float | None = None) -> AbstractContextManager[Advance]:
    """A bar that lasts for the `with` block."""
    return _display(description, total)


def track(items: Iterable[Item], description: str, total: int | None = None) -> Iterator[Item]:
    """Yield `items`, advancing a bar after each."""
    with task(description, total) as advance:
        for item in items:
            yield item
            advance()
