"""What a single cell says: a number, a time on a clock, a text or nothing."""

import csv
import math
import re
import unicodedata
from collections.abc import Iterable
from datetime import UTC, datetime
from functools import lru_cache
from typing import Literal

import numpy as np

from aecli.records.spellings import MISSING
from aecli.records.tables import Array

Mark = Literal["point", "comma"]

_PADDING = " \t\0\x1a\xa0\u200b\u202f\u3000"
_LOOKS_NUMERIC = re.compile(r"[-+−]?[.,]?\d[\d.,:' \xa0\u202f]*(?:[eE][-+]?\d+)?")
_STARTS_NUMERIC = re.compile(r"[-+−(]?[.,]?\d")
_NUMBER_AND_UNIT = re.compile(r"(.*?\d\)?) ?(?![eE][-+]?\d)([^\d\s.,)-]\D*2?)")
_LONGEST_NUMBER = 64
_EXPONENT = r"(?:[eE][-+]?\d+)?"
_PLAIN = {
    "point": re.compile(rf"[-+]?(?:\d+(?:\.\d*)?|\.\d+){_EXPONENT}"),
    "comma": re.compile(rf"[-+]?(?:\d+(?:,\d*)?|,\d+){_EXPONENT}"),
}
_GROUPED = {
    "point": re.compile(r"[-+]?[1-9]\d{0,2}([, '])\d{3}(?:\1\d{3})*(?:\.\d*)?"),
    "comma": re.compile(r"[-+]?[1-9]\d{0,2}([. '])\d{3}(?:\1\d{3})*(?:,\d*)?"),
}
_SIGNED = re.compile(r"\(([\d., ']+)\)|([\d., ']+)-")
_GUARDED = re.compile(r"^'(?=[-=+@])")
DAY_S = 86_400
DAY_OR_MONTH_FIRST = re.compile(r"\d\d?/\d\d?/(\d\d){1,2} +")
_CLOCK = re.compile(r"(?:(?:(\d+)[ :])?(\d+):)?([0-5]?\d):([0-5]\d(?:\.\d+)?)")
_HALF_DAY = re.compile(r"(.*?)\b(0?\d|1[0-2])(:\d\d:[\d.,]+)\s?([AP])\.?M\.?", re.I)
_DOTTED_DATE = re.compile(r"(\d\d?)\.(\d\d?)\.(\d{4}) +(\d\d?)(:.*)")  # the day is first
_MIDNIGHT_DROP_S = 20 * 3600


def split(line: str, separator: str) -> list[str]:
    """The cells of a line, without quotes and padding. The separator " " is any run of spaces."""
    if '"' not in line:
        cells = line.split(None if separator == " " else separator)
    else:
        line = line.replace("\t", " ").strip() if separator == " " else line
        try:
            cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
        except csv.Error:  # a cell far past the limit, which is refused where it is read
            cells = [line]
    return [cell.strip(_PADDING) for cell in cells]


def quoted(text: str) -> str:
    """A text as one cell of a line, whatever it holds."""
    return '"' + " ".join(text.splitlines()).replace('"', '""') + '"'


def filled_width(cells: list[str]) -> int:
    """The number of cells up to the last one that holds something."""
    return next((count for count in range(len(cells), 0, -1) if cells[count - 1]), 0)


def plain_text(cell: str) -> str:
    """A text without its padding and the apostrophe that kept it from becoming a formula."""
    return _GUARDED.sub("", cell.strip(_PADDING))


def looks_numeric(cell: str) -> bool:
    """Whether a cell could be a number or a clock time, whatever the decimal mark."""
    return _LOOKS_NUMERIC.fullmatch(cell) is not None


def starts_numeric(cell: str) -> bool:
    return _STARTS_NUMERIC.match(cell) is not None


def without_unit(cell: str) -> tuple[str, str]:
    """The two parts of a cell such as "12.5 kN"."""
    typed = _NUMBER_AND_UNIT.fullmatch(cell) if len(cell) <= _LONGEST_NUMBER else None
    return (typed[1], typed[2]) if typed else (cell, "")


@lru_cache(64)  # most paths have the same folders
def natural_order(name: str) -> tuple[str | int, ...]:
    """A key that sorts "hit 10" after "hit 2"."""
    return tuple(int(text) if i % 2 else text for i, text in enumerate(re.split(r"(\d+)", name)))


def is_rule(cells: list[str]) -> bool:
    """Whether a row is empty, or only dashes."""
    return not "".join(cells).strip("-=_")


def number(cell: str, mark: Mark | None) -> float | None:
    """The number in a cell, NaN if it is missing, or None if it holds something else.

    Thousands separators are read only where the decimal mark is known.
    """
    if len(cell) > _LONGEST_NUMBER:
        return None
    plain = _PLAIN[mark or "point"]
    if plain.fullmatch(cell):
        value = float(cell.replace(",", "."))
        return value if math.isfinite(value) else None
    cell = unicodedata.normalize("NFKC", cell).replace("−", "-").replace("’", "'")
    if cell.casefold() in MISSING:
        return math.nan
    if signed := _SIGNED.fullmatch(cell):
        cell = "-" + (signed[1] or signed[2])
    if (grouped := _GROUPED[mark or "point"].fullmatch(cell)) and (mark or grouped[1] != ","):
        cell = cell.replace(grouped[1], "")
    return number(cell, mark) if plain.fullmatch(cell) else None


def mark_votes(cells: Iterable[str]) -> tuple[Mark | None, str]:
    """The decimal mark that most cells use, and an ambiguous cell such as 1,234 if there is one."""
    lead, either = 0, ""
    for cell in cells:
        if "," in cell or "." in cell:
            cell = without_unit(cell)[0]
            point, comma = (number(cell, mark) is not None for mark in ("point", "comma"))
            lead += point - comma
            if point and comma and not cell.isdigit() and "," not in either:
                either = cell
            if abs(lead) > 20:
                break
    return (None if lead == 0 else "point" if lead > 0 else "comma"), either


def clock_seconds(cell: str) -> float | None:
    """The seconds in "[days] hh:mm:ss [PM]" or "mm:ss.f". A date and time counts from 1970."""
    if half := _HALF_DAY.fullmatch(cell):
        cell = f"{half[1]}{int(half[2]) % 12 + 12 * (half[4] in 'Pp'):02}{half[3]}"
    if cell.casefold() in MISSING:
        return math.nan
    if clock := _CLOCK.fullmatch(cell.replace(",", ".")):
        days, hours, minutes, seconds = (float(part or 0) for part in clock.groups())
        if clock[2] is None and "." not in clock[4]:
            return None  # 12:30 may be hours or minutes
        return ((days * 24 + hours) * 60 + minutes) * 60 + seconds
    if dotted := _DOTTED_DATE.fullmatch(cell):
        day, month, year, hour, rest = dotted.groups()
        cell = f"{year}-{month:0>2}-{day:0>2} {hour:0>2}{rest}"
    try:
        moment = datetime.fromisoformat(cell.replace("/", "-"))
    except ValueError:
        return None
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()


class DayCounter:
    """Makes consecutive times of day go on counting past midnight."""

    def __init__(self) -> None:
        self._last, self._days = np.nan, 0

    def unwrapped(self, seconds: Array) -> Array:
        seconds = seconds.copy()
        if (known := ~np.isnan(seconds)).any():
            shown = seconds[known]
            before = np.concatenate([[self._last], shown[:-1]])
            days = self._days + np.cumsum((before < DAY_S) & (before - shown > _MIDNIGHT_DROP_S))
            self._last, self._days = shown[-1], days[-1]
            seconds[known] += DAY_S * days
        return seconds
