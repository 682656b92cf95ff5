"""What a model remembers of its training hits: how they were made, and which they were."""

from dataclasses import dataclass
from typing import Any

from aecli.records.tables import Table


@dataclass(frozen=True)
class Setup:
    """How hits were recorded, cut, filtered and measured. Features depend on all of it."""

    sample_rates_hz: tuple[float, ...]  # empty if unknown
    threshold_db: tuple[float, float] | None  # lowest and highest; None if unknown or adaptive
    settings: dict[str, Any]  # all else by name; what is unknown is absent


@dataclass(frozen=True)
class Sketch:
    """A sample of hashes of some specimens' values, by which a copy of one is recognised.

    Times, names and channels are left out, so it holds for a copy that has others.
    """

    columns: tuple[str, ...]  # whose values were hashed
    specimens: tuple[str, ...]
    marks: Table  # specimen (an index), run (how many consecutive hits were hashed), mark
