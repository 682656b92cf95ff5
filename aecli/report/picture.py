"""What every drawing function returns, or raises."""

from dataclasses import dataclass

import numpy as np
from matplotlib.figure import Figure

from aecli.errors import AecliError
from aecli.records.tables import Array, Table, concatenate, row_count

MOST_POINTS = 20_000


@dataclass(frozen=True)
class Picture:
    """A figure and the numbers that it shows, in SI units."""

    figure: Figure
    numbers: Table


class NothingToDraw(AecliError):
    """This kind of figure does not apply to these data."""


def stacked(key: str, tables: dict[str, Table]) -> Table:
    """Several tables as one, whose column `key` says which each row came from."""
    return concatenate(
        [{key: np.full(row_count(table), name)} | table for name, table in tables.items()]
    )


def drawn_rows(count: int) -> Array:
    """Rows for a scatter plot: few enough to draw, and shuffled so that no class hides another."""
    return np.random.default_rng(0).choice(count, min(count, MOST_POINTS), replace=False)
