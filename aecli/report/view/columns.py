"""Every hit's values in a byte or two each, and how a condition spells them.

A number is rounded down to a few significant digits. For any bound with no more digits than that,
`value >= bound` is the same before and after the rounding. The page uses only such bounds, so it
counts exactly the hits that `filter` selects.
"""

import base64
import json
import math
import re
import zlib
from collections.abc import Sequence
from itertools import groupby
from typing import Any

import numpy as np

from aecli.collection.hits import Collection
from aecli.errors import AecliError
from aecli.learning.classes import order_in_time, ordered_classes
from aecli.records.conditions import Comparison, Condition
from aecli.records.tables import Array, Coded, Table, distinct, is_text, row_count
from aecli.report.axes import wants_logarithm
from aecli.report.quantities import axis_label, in_axis_units
from aecli.report.style import GREY, class_colours, shown
from aecli.report.subset import stage_colours
from aecli.settings.cells import cell_parts

Column = dict[str, Any]  # as the page's script reads it

_ROOM_BYTES = 15_000_000
_FEWEST_BYTES = 0.4  # the least mean size of a value, since many columns are constant or empty
_MOST_FINE_VALUES = 3_000_000  # a page with up to this many values keeps two more digits
_DIGITS, _TIME_DIGITS = 3, 7  # beyond those that all the values of a column share
_MOST_CLASSES = 1000  # a column with more values is not a label, but such as each hit's date
_MISSING, _INFINITE = -400, 400  # exponents that no number has
_POWERS = np.array([float(f"1e{exponent}") for exponent in range(-290, 309)])


def most_columns(rows: int) -> int:
    """How many columns are worth reading for a page of so many hits."""
    return int(_ROOM_BYTES / _FEWEST_BYTES / rows)


def packed_columns(
    hits: Collection, tables: Sequence[Table], names: Sequence[str], needed: Sequence[str]
) -> tuple[list[Column], list[str]]:
    """The columns with values, from a table for each file, and the names of those with no room."""
    finer = 2 * (len(hits) * len(hits.columns) <= _MOST_FINE_VALUES)
    columns, no_room, room = [], [], _ROOM_BYTES
    for name in names:
        parts = [table.get(name, np.full(row_count(table), np.nan)) for table in tables]
        if not any((part != "" if is_text(part) else np.isfinite(part)).any() for part in parts):
            continue
        varied = any(is_text(part) and len(distinct(part)[0]) > _MOST_CLASSES for part in parts)
        if (room <= 0 or varied) and name not in needed:
            no_room.append(name)
            continue
        if name == "channel" or any(map(is_text, parts)) or all(p.dtype == bool for p in parts):
            column = _classes(name, parts, hits)
        else:
            column = _numbers(name, parts, (_TIME_DIGITS if name == "time_s" else _DIGITS) + finer)
        room -= len(json.dumps(column))
        if room > 0 or name in needed:
            title = {"name": name, "label": axis_label(name), "spelt": _spelt(name, is_value=False)}
            columns.append(column | title)
        else:
            no_room.append(name)
    return columns, no_room


def packed(integers: Array) -> dict[str, Any]:
    """Integers as their excess over the least, byte plane by byte plane, deflated, in base 64."""
    least = int(integers.min())
    excess = (integers.astype(np.int64) - least).astype("<u8")
    width = max(-(-int(excess.max()).bit_length() // 8), 1)
    planes = excess.view(np.uint8).reshape(-1, 8)[:, :width].T.tobytes()
    text = base64.b64encode(zlib.compress(planes, 4)).decode()
    return {"least": least, "width": width, "bytes": text}


def _numbers(name: str, parts: Sequence[Array], digits: int) -> Column:
    values = np.concatenate(parts, dtype=float)
    finite = values[np.isfinite(values)]
    low, high = np.quantile(finite, [0.01, 0.99], method="nearest")
    largest, whole = abs(finite).max(), bool((finite == np.floor(finite)).all())
    if whole:
        digits = len(f"{largest:.0f}")
    elif high > low:
        digits += math.ceil(math.log10(max(-low, high) / (high - low)) - 0.2)
    # Each bound must be a number of its own in the type in which `filter` compares.
    parts = [part if part.dtype.kind == "f" else part.astype(float) for part in parts]
    digits = min(digits, 14, *(np.finfo(part.dtype).precision for part in parts))
    parts = [np.concatenate(list(alike)) for _, alike in groupby(parts, lambda part: part.dtype)]
    mantissas, exponents = np.hstack([rounded_down(part, digits) for part in parts])
    # Unlike a figure's, the page's logarithmic axis has no place for 0.
    log = wants_logarithm(name, finite) and bool((finite > 0).mean() > 0.9)
    return {
        "packed": [packed(mantissas), packed(exponents)],
        "digits": digits,
        "whole": whole,
        "factor": float(in_axis_units(name, np.array(1.0))),
        "log": log,
    }


def rounded_down(values: Array, digits: int) -> Array:
    """Each value's mantissa and exponent: the greatest number of `digits` that is at most it.

    As in `filter`, that number is first cast to the values' own type.
    """
    finite = np.where(np.isfinite(values), values, 0)
    with np.errstate(over="ignore"):
        decade = np.searchsorted(_POWERS.astype(values.dtype), abs(finite), side="right") - 291
        exponents = np.where(finite == 0, 0, np.maximum(decade, -290) - digits + 1)
        mantissas = np.rint(finite.astype(float) / 10.0**exponents).astype(np.int64)
        # Only reading a number from its digits gives the very float that a condition gets.
        keys, of_row = np.unique(mantissas * 1024 + exponents + 512, return_inverse=True)
        nearest = [float(f"{key >> 10}e{(key & 1023) - 512}") for key in keys.tolist()]
        mantissas -= np.array(nearest).astype(values.dtype)[of_row] > finite
    mantissas = np.where(np.isinf(values), np.sign(values), mantissas)
    exponents = np.select([np.isnan(values), np.isinf(values)], [_MISSING, _INFINITE], exponents)
    return np.array([mantissas, exponents], np.int64)


def _classes(name: str, parts: Sequence[Array], hits: Collection) -> Column:
    """Names that `filter` cannot tell apart, such as Granite and granite, are one class."""
    words = (np.where(part, "true", "false") if part.dtype == bool else part for part in parts)
    coded = hits.coded(name) if name == "specimen" else Coded.joined(list(map(Coded.of, words)))
    first: dict[str, str] = {}
    spelt = Comparison(name, "==", ()).spelt
    alike = [first.setdefault(spelt(each), each) for each in coded.names.tolist()]
    present = ordered_classes(alike, order_in_time(hits.stages))
    colours = stage_colours(hits.stages) if name == "stage" else {}
    if not colours.keys() >= set(present):
        colours = class_colours(present, ordered=False if name == "channel" else None)
    colours[""] = GREY
    names = [*present, ""] if "" in alike else present
    code_of = {each: code for code, each in enumerate(names)}
    return {
        "packed": [packed(np.array([code_of[each] for each in alike])[coded.codes])],
        "classes": [
            {"name": n, "label": shown(n or "none"), "colour": colours[n], "spelt": _spelt(n)}
            for n in names
        ],
    }


def _spelt(text: str, is_value: bool = True) -> str | None:
    """How to write a value or a column's name in a condition and a manifest, or else None."""
    quoted = [f'"{text}"', f"'{text}'"]
    for spelt in [text, *quoted] if re.fullmatch(r"\w[\w.]*", text) else quoted:
        written, meant = (f"c == {spelt}", ("c", "==", (text,)))
        if not is_value:
            written, meant = f"{spelt} == 1", (text, "==", ("1",))
        twice = f"{written} or {written}"
        try:
            read = [Condition.parse(part) for part in cell_parts(f"{twice}; {twice}")]
        except AecliError:
            continue
        if text.isprintable() and read == [Condition((Comparison(*meant),) * 2)] * 2:
            return spelt
    return None
