"""The hits and load inputs of a .pridb, in SI units."""

import contextlib
import itertools
import math
import re
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from typing import Any

import numpy as np

from aecli.records.runs import CLOCK_ZERO, RUN_END, RUN_START
from aecli.records.tables import Array, Table
from aecli.sources.pieces import BATCH_ROWS
from aecli.sources.vallen.database import Database, VallenSetup, status_columns
from aecli.units import db_to_volts, volts_to_db

_PARAMETRIC, _HIT, _DATE, _SECTION = 1, 2, 5, 6  # values of SetType
_RMS_STEP = 0.0065536  # of a converter count
_IDENTITY = ("SetID", "Time", "Chan", "Status", "TRAI")
_MEASURES = ("Thr", "Amp", "RiseT", "Dur", "Counts", "Eny", "SS", "RMS")
_PARAMETERS = ("SetupID", "ADC_µV", "ADC_TE", "ADC_SS")


def last_set(pridb: Database) -> tuple[int, float]:
    """The id and the time of the latest record of any kind."""
    last = pridb.execute("SELECT SetID, Time FROM ae_data ORDER BY SetID DESC LIMIT 1").fetchone()
    return (last[0], (last[1] or 0) / pridb.ticks_per_s) if last else (0, math.nan)


def hit_count(pridb: Database, after_set: int = 0) -> int:
    query = f"SELECT count(*) FROM ae_data WHERE SetType = {_HIT} AND SetID > ?"
    return int(pridb.execute(query, (after_set,)).fetchone()[0])


def _sections(pridb: Database) -> list[tuple[int, float, float]]:
    """Each acquisition's first set, its start, and the date at which its clock would have read 0.

    One begins with a section mark, a date, or both. The clock stands still between two of them.
    """
    found = [(0, 0.0, math.nan)]
    if not pridb.columns("ae_markers"):
        return found
    marks = pridb.execute(
        "SELECT d.SetID, d.SetType, d.Time, m.Data FROM ae_markers m CROSS JOIN ae_data d "
        f"ON d.SetID = m.SetID WHERE d.SetType IN ({_DATE}, {_SECTION}) ORDER BY m.SetID"
    )
    for number, kind, ticks, text in marks:
        start_s, zero_s = ticks / pridb.ticks_per_s, math.nan
        if kind == _DATE:
            with contextlib.suppress(ValueError):
                zero_s = datetime.fromisoformat(str(text)).replace(tzinfo=UTC).timestamp() - start_s
        found.append((number, start_s, zero_s))
    return found


def hit_tables(
    pridb: Database, setups: dict[int, VallenSetup], after_set: int = 0
) -> Iterator[tuple[Table, Array, int]]:
    """Batches of hits, with their waveform numbers (TRAI; 0 for none) and their last set's id."""
    first_sets, starts_s, zeros_s = np.array(_sections(pridb)).T
    last_time = "SELECT Time FROM ae_data WHERE SetID < ? ORDER BY SetID DESC LIMIT 1"
    ends = [pridb.execute(last_time, (end,)).fetchone() for end in [*first_sets[1:], math.inf]]
    ends_s = np.array([end[0] if end else None for end in ends], float) / pridb.ticks_per_s
    present = {name: "d" for name in _IDENTITY + _MEASURES if name in pridb.columns("ae_data")}
    present |= {name: "p" for name in _PARAMETERS if name in pridb.columns("ae_params")}
    cursor = pridb.execute(
        f"SELECT {', '.join(f'{table}.{name}' for name, table in present.items())} FROM ae_data d "
        f"LEFT JOIN ae_params p ON p.ID = d.ParamID WHERE d.SetType = {_HIT} AND d.SetID > ? "
        "ORDER BY d.SetID",
        (after_set,),
    )
    while rows := list(itertools.islice(cursor, BATCH_ROWS)):
        raw = dict(zip(present, np.array(rows, float).T, strict=True))
        table = _in_si_units(raw, pridb.ticks_per_s, setups)
        section = np.searchsorted(first_sets, raw["SetID"]) - 1
        table[RUN_START], table[RUN_END] = starts_s[section], ends_s[section]
        table[CLOCK_ZERO] = zeros_s[section]
        yield table, _integers(raw.get("TRAI", np.zeros(len(rows)))), int(raw["SetID"][-1])


def _integers(values: Array) -> Array:
    return np.nan_to_num(values).astype(np.int64)


def _in_si_units(raw: Table, ticks_per_s: float, setups: dict[int, VallenSetup]) -> Table:
    volts = raw["ADC_µV"] / 1e6
    table: Table = {
        "channel": _integers(raw["Chan"]).astype(np.int32),
        "time_s": raw["Time"] / ticks_per_s,
        "threshold_v": raw["Thr"] * volts if "Thr" in raw else _set_thresholds(raw, setups),
        **status_columns(_integers(raw["Status"])),
    }
    if "Amp" in raw:
        table["amplitude_db"] = volts_to_db(raw["Amp"] * volts)
    factors: dict[str, tuple[str, Any]] = {
        "rise_time_s": ("RiseT", 1 / ticks_per_s),
        "duration_s": ("Dur", 1 / ticks_per_s),
        "counts": ("Counts", 1),
        "signal_strength_vs": ("SS", raw.get("ADC_SS", np.nan) * 1e-9),
        "absolute_energy_aj": ("Eny", raw.get("ADC_TE", np.nan)),  # Vallen's eu is 1 aJ
        "noise_rms_v": ("RMS", volts * _RMS_STEP),  # measured before the hit, so not its feature
    }
    return table | {name: raw[field] * by for name, (field, by) in factors.items() if field in raw}


def _set_thresholds(raw: Table, setups: dict[int, VallenSetup]) -> Array:
    """The thresholds of the settings, for a file that keeps none with its hits."""
    decibels = np.full(len(raw["Chan"]), np.nan)
    for number, setup in setups.items():
        for channel, each in setup.channels.items():
            decibels[(raw["SetupID"] == number) & (raw["Chan"] == channel)] = each.threshold_db
    return np.asarray(db_to_volts(decibels))


def parametric_table(pridb: Database, after_set: int = 0) -> Table:
    """The load inputs in volts: PA0 is `parametric_0_v`. Empty if none was recorded."""
    inputs = dict(_inputs_in_millivolts(pridb))
    if not inputs:
        return {}
    cursor = pridb.execute(
        f"SELECT d.Time, {', '.join(inputs.values())} FROM ae_data d LEFT JOIN ae_params p "
        f"ON p.ID = d.ParamID WHERE d.SetType = {_PARAMETRIC} AND d.SetID > ? "
        "ORDER BY d.SetID",
        (after_set,),
    )
    ticks, *millivolts = np.fromiter(cursor, np.dtype((float, 1 + len(inputs)))).T
    recorded = zip(inputs, millivolts, strict=True)
    table = {name: values / 1e3 for name, values in recorded if not np.isnan(values).all()}
    return table and {"time_s": ticks / pridb.ticks_per_s} | table


def _inputs_in_millivolts(pridb: Database) -> Iterable[tuple[str, str]]:
    """Each load input's column name, and the SQL for its value."""
    factors = {}
    if "Factor" in pridb.columns("ae_fieldinfo"):
        factors = dict(pridb.execute("SELECT field, Factor FROM ae_fieldinfo"))
    for field in pridb.columns("ae_data"):
        if number := re.fullmatch(r"PA([0-9]+)", field):
            own = f"{field}_mV" in pridb.columns("ae_params")
            if own or factors.get(field) is not None:
                factor = f"p.{field}_mV" if own else repr(float(factors[field]))
                yield f"parametric_{number[1]}_v", f"d.{field} * {factor}"
