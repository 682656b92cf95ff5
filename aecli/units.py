"""Decibels, and the units that column names end in."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

DB_REFERENCE_V = 1e-6
AJ_PER_V2S = 1e18 / 10e3  # absolute energy is dissipated in 10 kΩ

# The first ending that fits wins.
UNIT_BY_ENDING = {
    "_s_per_v": "s/V",
    "_v2s": "V²·s",
    "_vs": "V·s",
    "_hz2": "Hz²",
    "_hz": "Hz",
    "_db": "dB",
    "_aj": "aJ",
    "_deg": "°",
    "_pa": "Pa",
    "_m_s": "m/s",
    "_m2": "m²",
    "_s": "s",
    "_v": "V",
    "_n": "N",
    "_m": "m",
}


def db_to_volts(db: ArrayLike) -> Any:
    """Volts at the sensor of a level in dB re 1 µV."""
    return DB_REFERENCE_V * 10 ** (np.asarray(db, dtype=float) / 20)


def volts_to_db(volts: ArrayLike) -> Any:
    """The level in dB re 1 µV; NaN where there is no signal."""
    volts = np.asarray(volts, dtype=float)
    return 20 * np.log10(np.where(volts > 0, volts, np.nan) / DB_REFERENCE_V)


def split_unit(column: str) -> tuple[str, str]:
    """A column's quantity and unit: `rise_time_s` gives ("rise_time", "s")."""
    for ending, unit in UNIT_BY_ENDING.items():
        if column.endswith(ending):
            return column.removesuffix(ending), unit
    return column, ""
