"""LabVIEW's measurement files (.lvm): a header of keys and values, X_Value, and the channels."""

import logging
import math
from collections.abc import Iterator
from dataclasses import replace
from decimal import Decimal
from itertools import chain, islice, pairwise, repeat

import numpy as np

from aecli.errors import AecliError
from aecli.settings.acquire import AcquireSettings
from aecli.sources.captures import Capture, records
from aecli.sources.scale import rate_of
from aecli.sources.tables.cells import filled_width, number, split
from aecli.sources.tables.headers import Header, by_quantity, name_and_unit
from aecli.sources.tables.layout import TITLE_LINES, Layout
from aecli.sources.tables.lines import Lines, Page
from aecli.sources.tables.measures import is_unit
from aecli.sources.tables.samples import SampleTable, Stated

log = logging.getLogger(__name__)

_SHORTEST_RECORD = 32  # a file written in fewer samples at a time is one continuous log
_ROUNDING_S = 1e-6  # LabVIEW writes six decimals
_TIME = "X_Value"
_COMMENT = "Comment"


def labview_layout(page: Page) -> Layout | None:
    """The layout of a table whose first header is X_Value, with or without LabVIEW's keys."""
    for index, text in enumerate(page.head.texts[:TITLE_LINES]):
        if text.startswith(_TIME) and (separator := text[len(_TIME) :][:1]) in ("\t", ",", ";"):
            cells = split(text, separator)
            headers = tuple(map(Header, cells[: filled_width(cells)]))
            return Layout(page, separator, headers, page.head[:index], page.head[index + 1 :], 1)
    return None


def read_labview(layout: Layout, settings: AcquireSettings, quiet: bool) -> Capture:
    """Every column but X_Value and Comment is a channel. X_Value is in seconds, or is empty.

    Each call of the writing program adds a record, and `Samples` is the length of the first. Only
    X_Value can show that a record follows on from the one before it.
    """
    rows = [split(text, layout.separator) for text in layout.title.texts]
    keys = {row[0]: row for row in rows if row}
    channels = [i for i, each in enumerate(layout.headers) if each.text not in (_TIME, _COMMENT)]
    units = keys.get("Y_Unit_Label", []) + [""] * len(layout.headers)
    if (domain := keys.get("X_Dimension", ["", "Time"])[1:2]) not in (["Time"], [""], []):
        raise AecliError(f"its X_Dimension is {domain[0]}, not Time", "Save the waveform instead")
    step_s, start_s, samples = (
        _shared_number(keys.get(name, [])) for name in ("Delta_X", "X0", "Samples")
    )
    path, length = layout.page.path, int(samples or 0)
    timed = any(_times(next(_rows(layout), []), layout))
    several = _has_further_records(layout, length)
    spans = _between_jumps(layout, step_s) if several and timed and step_s else []
    apart = len(spans) > 1 or (several and not timed)
    clocked = len(spans) > 1 and not math.isnan(spans[0][1])
    timed &= not apart
    headers = [Header("time", usual_unit="s") if timed else Header("")]
    headers += [Header("")] * (len(layout.headers) - 1)
    chosen_by_name = "signal" in by_quantity(settings.column, "--column")
    for count, index in enumerate(channels, 1):
        name = layout.headers[index].text
        in_name = name_and_unit(name)[1]
        # With a column of times for each channel, the keys' values stand above those columns.
        unit = units[index] or (units[index - 1] if index > 1 else "")
        unit = unit or (in_name if is_unit(in_name) else "V")
        headers[index] = Header(name if chosen_by_name else f"channel {count}", unit)
    stated = Stated() if timed or not step_s else Stated(rate_of(step_s), start_s or 0.0)
    layout = replace(layout, headers=tuple(headers))
    source = SampleTable(layout, settings, stated, quiet, _one_segment).source()
    source = replace(source, meta=replace(source.meta, source_format="LabVIEW measurement"))
    if not apart:
        return Capture(path, source)
    if clocked and settings.join in ("time", "channels"):
        raise AecliError("has gaps between its records, so they are hits", "Leave out --join")
    if not (quiet or settings.join):
        why = "gaps" if clocked else "no clock (--join time joins them if they have no gaps)"
        log.info(f"{path.name}: its records are hits, as they have {why}.")
    return Capture(path, source, records=records(path, source, spans or repeat((length, math.nan))))


def _rows(layout: Layout) -> Iterator[list[str]]:
    """The lines below the header, a block at a time."""
    body = layout.page.after(int(layout.page.head.numbers[len(layout.title)]))
    return filter(None, (list(filter(str.strip, lines.texts)) for lines in body.blocks()))


def _times(rows: list[str], layout: Layout) -> list[str]:
    """Each row's X_Value, which may be empty."""
    return [row.partition(layout.separator)[0].replace(",", ".") for row in rows]


def _has_further_records(layout: Layout, length: int) -> bool:
    count = sum(1 for _ in islice(chain.from_iterable(_rows(layout)), length + 1))
    if count < length:
        finding = f"holds {count:,} samples, but its header says {length:,}"
        raise AecliError(finding, "It is cut short: copy or save it again")
    return count > length >= _SHORTEST_RECORD


def _between_jumps(layout: Layout, step_s: float) -> list[tuple[int, float]]:
    """The length and the time of each stretch of X_Value. If it goes back, there is no clock."""
    starts: dict[int, float] = {}  # by row
    count, last_s, goes_back, most_s = 0, -np.inf, False, 1.5 * max(step_s, _ROUNDING_S)
    for rows in _rows(layout):
        try:
            end_s = float(*_times(rows[-1:], layout))
            even = abs(end_s - last_s - len(rows) * step_s) < most_s - step_s
            cells = [] if even else _times(rows, layout)  # most blocks need no closer look
            steps_s = np.diff(np.array(cells, float), prepend=last_s)
        except ValueError:  # the reader of the rows says what is wrong
            return []
        goes_back |= bool((steps_s < 0).any())
        for row in np.flatnonzero((steps_s < 0) | (steps_s > most_s)).tolist():
            last_digit_s = 10.0 ** int(Decimal(cells[row]).as_tuple().exponent)
            if not math.isclose(steps_s[row], last_digit_s, rel_tol=1e-3):  # else it is rounding
                starts[count + row] = float(cells[row])
        count, last_s = count + len(rows), end_s
    bounds = pairwise([*starts, count])
    return [(end - first, math.nan if goes_back else starts[first]) for first, end in bounds]


def _number(cell: str) -> float | None:
    return number(cell.replace(",", "."), "point")


def _shared_number(row: list[str]) -> float | None:
    """The value that a key has for every channel."""
    values = {_number(cell) for cell in row[1:] if cell}
    if len(values) > 1:
        raise AecliError(f"its channels differ in {row[0]}", "Save each in a file of its own")
    return next(iter(values), None)


def _one_segment(lines: Lines) -> Lines:
    """A further segment has its own start, and its keys' values would pass for samples."""
    for line, text in zip(lines.numbers.tolist(), lines.texts, strict=True):
        if text.startswith("Channels"):
            remedy = "Save it with one header only, or each segment in a file of its own"
            raise AecliError(f"a further segment begins on line {line}", remedy)
    return lines
