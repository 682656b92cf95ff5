"""The bad rows, cells and times of a growing table, which are left out, counted and shown."""

import copy
import logging
import math
import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from aecli.records.runs import STEP_BACK_S
from aecli.records.tables import Array, Coded, Table, concatenate, is_text, numbers, row_count, take
from aecli.sources.checking import HIGHEST_DB
from aecli.sources.tables.body import Chunk
from aecli.sources.tables.cells import Mark, number
from aecli.sources.tables.hits import HitTable
from aecli.sources.tables.lines import BadRow, Lines

log = logging.getLogger(__name__)

LINE = "line number"  # a temporary column of the hits
_BAD_CELLS = "bad cells"  # a temporary column of the hits
_MOST_SHOWN, _FOOTER_LINES = 10, 5
_PARTS = 4  # each step of the search for bad lines divides them into this many parts
_FEW_STEPS_BACK, _SHUFFLED_SHARE = 3, 1 / 3  # above both, the rows are taken to be unsorted


class BadRows:
    """A bad row is left out. Text in an extra column of numbers only empties that cell."""

    def __init__(self, path: Path) -> None:
        self.findings: dict[int, str] = {}  # by line
        self._name, self._cells = path.name, 0
        self._shown: set[int] = set()
        self._number_columns: set[int] = set()

    @property
    def losses(self) -> Counter[str]:
        return +Counter(bad_rows=len(self.findings), bad_cells=self._cells)

    def forget_after(self, last_line: int) -> None:
        self.findings = {line: why for line, why in self.findings.items() if line <= last_line}

    def show(self, last_hit_line: float) -> None:
        """Warn of new bad rows. A few after the last hit may be a footer, so those wait."""
        if len(self._shown) >= _MOST_SHOWN:
            return
        lines = sorted(self.findings.keys() - self._shown)
        if len(lines) < _FOOTER_LINES:
            lines = [line for line in lines if line <= last_hit_line]
        for line in lines[: _MOST_SHOWN - len(self._shown)]:
            log.warning(f"{self._name}: {self.findings[line]}. That row is left out.")
        self._shown.update(lines)
        if len(self._shown) >= _MOST_SHOWN:
            log.warning(f"{self._name}: further bad rows are only counted.")

    def parse(self, table: HitTable, rows: Lines, last_hit_line: int) -> tuple[HitTable, Table]:
        """Parse `rows` with a copy of `table`. Return it, and the hits after `last_hit_line`."""
        self._number_columns |= table.table.other_numbers()
        try:
            table, hits = self._parsed(table, self._without_bad(rows))
        except BadRow as fault:
            self.findings |= dict(self._search(table, self._without_bad(rows)))
            table, hits = self._parsed(table, self._without_bad(rows))
            if not (hits or last_hit_line):  # if no row is good, the whole table is at fault
                raise fault
        if not hits or hits[LINE][-1] <= last_hit_line:
            return table, {}
        hits = take(hits, hits[LINE] > last_hit_line)
        if (counts := hits.pop(_BAD_CELLS)).any() and not self._cells:
            finding = f"line {hits[LINE][counts > 0][0]} has text in an extra column of numbers"
            log.warning(f"{self._name}: {finding}. Such cells are left empty, and counted.")
        self._cells += int(counts.sum())
        return table, hits

    def _without_bad(self, rows: Lines) -> Lines:
        return rows.where([line not in self.findings for line in rows.numbers.tolist()])

    def _parsed(self, table: HitTable, rows: Lines) -> tuple[HitTable, Table]:
        table, texts = copy.copy(table), table.table.body.row_filter.skipped["text"]
        table.table, parts = table.table.forked(), []
        for chunk in table.table.parse(rows):
            bad_cells = _empty_texts(chunk, self._number_columns, table.table.marks)
            hits = table.hits(chunk).table
            if (absurd := numbers(hits, "amplitude_db") > HIGHEST_DB).any():
                finding = f"line {chunk.lines[absurd][0]} has an amplitude above {HIGHEST_DB:g} dB"
                raise BadRow(finding, "Give its true unit with --unit amplitude=UNIT")
            parts.append(hits | {LINE: chunk.lines, _BAD_CELLS: bad_cells})
        # `_search` narrows `rows` down to the line itself.
        if table.table.body.row_filter.skipped["text"] > texts:
            raise BadRow(f"line {rows.numbers[0]} has text and no hit", "Remove it")
        return table, concatenate(parts)

    def _search(self, table: HitTable, rows: Lines) -> Iterator[tuple[int, str]]:
        """The line and the finding of each bad row."""
        step = math.ceil(len(rows) / _PARTS)
        for part in (rows[start : start + step] for start in range(0, len(rows), step)):
            try:
                table = self._parsed(table, part)[0]
            except BadRow as fault:
                if step > 1:
                    yield from self._search(table, part)
                else:
                    yield int(part.numbers[0]), fault.finding


def _empty_texts(chunk: Chunk, columns: set[int], marks: list[Mark | None]) -> Array:
    """Make these columns numbers, and return how many cells of each row were not."""
    counts = np.zeros(len(chunk), int)
    for index in columns:
        if is_text(chunk.values[index]):
            values = [number(cell, marks[index]) for cell in chunk.values[index].tolist()]
            counts += [value is None for value in values]
            chunk.values[index] = np.array(values, float)
    return counts


class StrayTimes:
    """Tells a wrong time, such as one that lost a digit, from a restart of the clock.

    After a restart, the next hits go on from the new time. After a wrong time they go on from the
    old one, so that hit's two neighbours on its channel agree with each other but not with it.

    A hit that steps back, or is ahead of the computer's clock, waits for the next of its channel.
    """

    def __init__(self) -> None:
        self._waiting: Table = {}
        self._last_s: dict[tuple[str, float], float] = {}  # by specimen and channel
        self._passed = 0.0  # when a hit was last passed on, by the computer's clock

    def push(self, new: Table) -> tuple[Table, dict[int, str]]:
        """Return the hits whose time is sound, and a message for each line that is left out."""
        hits = concatenate([table for table in (self._waiting, new) if table])
        if not hits:
            return {}, {}
        times_s = numbers(hits, "time_s")
        stray, waits = np.zeros((2, len(times_s)), bool)
        latest_s = self._latest_possible_s(times_s)
        for clock, rows in _by_channel(hits):
            last_s = self._last_s.get(clock, -math.inf)
            stray[rows], waits[rows] = _judged(times_s[rows], last_s, latest_s)
            if len(sound := rows[~(stray | waits)[rows]]):
                self._last_s[clock], self._passed = times_s[sound[-1]], time.monotonic()
        self._waiting = take(hits, waits) if waits.any() else {}
        return take(hits, ~(stray | waits)), _findings(take(hits, stray))

    def _latest_possible_s(self, times_s: Array) -> float:
        """The latest time that the test can have reached. The largest time read may be wrong."""
        if not self._last_s:
            return math.inf
        known_s = np.sort(np.r_[list(self._last_s.values()), np.nan_to_num(times_s)])
        return float(known_s[-2]) + time.monotonic() - self._passed + STEP_BACK_S

    def finish(self) -> tuple[Table, dict[int, str]]:
        """Like `push`, for the hits that still wait. Only those that step back are left out."""
        if not (hits := self._waiting):
            return {}, {}
        back = np.zeros(row_count(hits), bool)
        for clock, rows in _by_channel(hits):
            back[rows] = hits["time_s"][rows] < self._last_s.get(clock, -math.inf)
        return take(hits, ~back), _findings(take(hits, back))


def _by_channel(hits: Table) -> Iterator[tuple[tuple[str, float], Array]]:
    """The rows of each specimen's channels that have a time."""
    channels, timed = np.nan_to_num(numbers(hits, "channel")), ~np.isnan(numbers(hits, "time_s"))
    for specimen, rows in Coded.of(hits["specimen"]).rows_by_name().items():
        for channel in np.unique(channels[rows[timed[rows]]]).tolist():
            yield (specimen, channel), rows[timed[rows] & (channels[rows] == channel)]


def _judged(times_s: Array, last_s: float, latest_s: float) -> tuple[Array, Array]:
    """Which of a channel's times after `last_s` are wrong, and which cannot be judged yet."""
    stray, waits = np.zeros((2, len(times_s)), bool)
    before_s, after_s = np.r_[last_s, times_s[:-1]], np.r_[times_s[1:], np.nan]
    back = times_s < before_s - STEP_BACK_S
    if back.sum() > max(_FEW_STEPS_BACK, _SHUFFLED_SHARE * len(back)):
        return stray, waits
    suspects = back | (after_s < times_s - STEP_BACK_S)
    suspects[-1] = True
    for row in np.flatnonzero(suspects).tolist():
        if row and stray[row - 1]:
            before_s[row] = before_s[row - 1]
        is_back = times_s[row] < before_s[row] - STEP_BACK_S
        if row == len(times_s) - 1:
            waits[row] = is_back or times_s[row] > latest_s
        elif after_s[row] >= before_s[row] - STEP_BACK_S:
            stray[row] = is_back or after_s[row] < times_s[row] - STEP_BACK_S
    return stray, waits


def _findings(hits: Table) -> dict[int, str]:
    return {
        line: f"line {line} has the time {time_s:,.10g} s, which does not fit the rows around it"
        for line, time_s in zip(hits[LINE].tolist(), numbers(hits, "time_s").tolist(), strict=True)
    }
