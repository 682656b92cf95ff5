"""How the result of a step shows itself in a notebook."""

from collections.abc import Collection, Mapping
from dataclasses import fields, is_dataclass
from typing import Any

import numpy as np

from aecli.errors import listing

_MOST_ITEMS = 6


class Result:
    """The base of a dataclass that a public function returns. It prints as a few short lines."""

    def __init_subclass__(cls) -> None:
        # `dataclass` would write over a repr that is only inherited.
        cls.__repr__ = Result.__repr__  # type: ignore[method-assign]

    def __repr__(self) -> str:
        shown = {name: text for name, value in self.shown().items() if (text := _brief(value))}
        width = max(map(len, shown), default=0)
        lines = (f"  {name:<{width}}  {text}" for name, text in shown.items())
        return "\n".join([type(self).__name__, *lines])

    def shown(self) -> dict[str, object]:
        """What to print, by name. A subclass with many fields chooses the few that matter."""
        return {each.name: getattr(self, each.name) for each in fields(self)}  # type: ignore[arg-type]


def _brief(value: Any) -> str:
    """A value in one line. An empty value or a nested record gives no text."""
    if value is None or is_dataclass(value):
        return ""
    if isinstance(value, float | np.floating):
        return f"{value:,.0f}" if 1e3 <= abs(float(value)) < 1e9 else f"{value:.4g}"
    if isinstance(value, str) or not isinstance(value, Collection):
        return str(value)
    if isinstance(value, np.ndarray) and value.size > _MOST_ITEMS:
        return f"{value.size:,} values"
    if not isinstance(value, Mapping):
        return listing(filter(None, map(_brief, value)), _MOST_ITEMS)
    if isinstance(first := next(iter(value.values()), None), np.ndarray):
        return f"table, {len(first):,} × {len(value)}: {listing(value, _MOST_ITEMS)}"
    pairs = (f"{key} {_brief(item)}".strip() for key, item in value.items())
    return listing(pairs, _MOST_ITEMS)
