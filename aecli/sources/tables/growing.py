"""A table of hits that another program is still writing."""

import codecs
import contextlib
import io
import math
import re
from dataclasses import replace
from pathlib import Path

import numpy as np

from aecli import limits
from aecli.errors import AecliError, concerning
from aecli.records.signals import Findings, Hits, HitSource
from aecli.records.tables import Table, row_count
from aecli.settings.acquire import AcquireSettings
from aecli.sources.live.feed import Unreadable
from aecli.sources.tables import lines as text
from aecli.sources.tables.bad_rows import LINE, BadRows, StrayTimes
from aecli.sources.tables.cells import looks_numeric
from aecli.sources.tables.hits import HitTable
from aecli.sources.tables.layout import TITLE_LINES, choose_layout, is_workbook
from aecli.sources.tables.lines import NO_LINES, Lines, Page
from aecli.sources.tables.reader import check_file_settings, check_quantities
from aecli.sources.tables.vocabulary import HITS

# A finished table's layout is judged by its first rows. Until a growing one has as many, it is
# judged anew from its start whenever it grows.
_SETTLING_LINES = 1_000
_ROWS_TO_REFUSE = 12  # with fewer rows, an error may disappear once more rows have come
_HEAD_BYTES, _READ_BYTES = 2**16, 2**21  # per read, before and after the layout is settled


class GrowingTable:
    """Gives the hits of each whole line once. The file is open only during a `poll`, to be read.

    Bad rows are counted and left out. The writer may save the whole file again, provided that the
    earlier hits stay on their lines.
    """

    has_waveforms, time_s, is_closed = False, math.nan, False

    def __init__(self, path: Path, settings: AcquireSettings) -> None:
        with concerning(path):
            if is_workbook(path):
                raise AecliError("is a workbook, which cannot be followed", "Give a text file")
            check_file_settings(settings, [path])
            check_quantities(settings, HITS, "a table of hits")
        self._path, self._settings = path, settings
        self._table: HitTable | None = None
        self._fault = AecliError("holds no hits", "Check that this is the right file", path)
        self._last_hit_line, self._last_hit_text = 0, ""
        self._bad, self._size = BadRows(path), 0
        may_step_back = settings.one_clock or settings.run or settings.join == "time"
        self._times = None if may_step_back else StrayTimes()
        self._rewind()

    def _rewind(self) -> None:
        self._head = b""  # all that was read, until the layout has settled
        self._last_bytes = b""  # those before `_offset`, which show that the file is the same
        self._totals = NO_LINES  # last lines such as "Total", which are hits only if more follow
        self._offset, self._next_line, self._unfinished, self._after_return = 0, 1, "", False
        self._bad.forget_after(self._last_hit_line)  # a new save may have hits in their place

    @property
    def source(self) -> HitSource | None:
        """None until the first hit has come."""
        return HitSource(self._table.meta, (), findings=self._findings) if self._table else None

    @property
    def extent(self) -> tuple[int, int]:
        return self._offset, self._size

    @property
    def _is_settled(self) -> bool:
        return self._table is not None and self._next_line > _SETTLING_LINES

    def _findings(self) -> Findings:
        assert self._table
        return replace(self._table.findings(), losses=self._bad.losses)

    def take_loads(self) -> Table:
        return {}

    def poll(self, last: bool = False) -> list[Hits]:
        """The hits of the lines completed since the last call, or of the next 2 MB of them."""
        with concerning(self._path):
            while True:
                data, new = self._new_bytes(), {}
                if data:
                    self._widen_encoding(data)
                    new = self._read_on(data) if self._is_settled else self._read_anew(data)
                new, faults = self._times.push(new) if self._times else (new, {})
                if (hits := self._given(new, faults, self._last_hit_line)) or not data:
                    break
            if not data and self._next_line <= self._last_hit_line:
                raise _shortened()
            if last and self._table is None:
                raise self._fault
        return hits

    def finish(self) -> list[Hits]:
        if self._unfinished.strip():  # its last number may lack digits
            self._bad.findings[self._next_line] = "its last line is unfinished"
        return self._given(*(self._times.finish() if self._times else ({}, {})), math.inf)

    def _given(self, hits: Table, faults: dict[int, str], last_hit_line: float) -> list[Hits]:
        """Warn of the rows that were left out, and return `hits` as the result of a poll."""
        self._bad.findings |= faults
        if self._table:
            self._bad.show(last_hit_line)
        hits.pop(LINE, None)
        return [Hits(hits)] if row_count(hits) else []

    def _new_bytes(self) -> bytes:
        known = len(self._last_bytes)
        try:
            with self._path.open("rb") as file:
                self._size = file.seek(0, io.SEEK_END)
                file.seek(self._offset - known)
                data = file.read(known + (_READ_BYTES if self._is_settled else _HEAD_BYTES))
        except OSError as error:
            raise Unreadable(
                f"cannot be read ({error.strerror})", "Check its permissions"
            ) from error
        if len(data) < known and self._table:
            raise _shortened()
        if not data.startswith(self._last_bytes):  # saved anew, perhaps only with other totals
            self._rewind()
            return self._new_bytes()
        self._offset, self._last_bytes = self._offset + len(data) - known, data[-256:]
        return data[known:]

    def _widen_encoding(self, data: bytes) -> None:
        """After the first hit, the encoding changes only from ASCII, so that labels stay alike."""
        if self._table and self._encoding == "ascii" and not data.isascii():
            with contextlib.suppress(AecliError):  # a damaged row, which must not pass for UTF-16
                self._decode_as(text.detect_encoding(b"\n" + data.replace(b"\0", b""), self._path))

    def _decode_as(self, encoding: str) -> None:
        self._encoding, self._decoder = encoding, codecs.getincrementaldecoder(encoding)("replace")

    def _whole_lines(self, data: bytes) -> Lines:
        """The lines that `data` completes. What is left of it waits for the next call."""
        with text.decoding(self._path, self._encoding):
            if not (decoded := self._decoder.decode(data)):
                return NO_LINES
        new = decoded.removeprefix("\n") if self._after_return else decoded
        self._after_return = decoded.endswith("\r")  # which ends a line, with or without "\n"
        texts = (self._unfinished + new).replace("\r\n", "\n").replace("\r", "\n").split("\n")
        end = self._whole_rows(texts)
        self._unfinished, remedy = "\n".join(texts[end:]), "Check that this is a table"
        limits.check(len(self._unfinished), 2 * _READ_BYTES, "characters in a line", remedy)
        if end == 0:
            return NO_LINES
        lines, self._next_line = text.numbered_lines(
            "\n".join(texts[:end]) + "\n", self._next_line, io.StringIO(), self._path
        )
        return lines

    def _whole_rows(self, texts: list[str]) -> int:
        """How many of `texts` are whole rows. One with a stray quote is bad, and is emptied.

        A quoted cell may span lines, but not lines of numbers: a stray quote would swallow those.
        """
        opened = None  # the line on which a quoted cell began
        for index, line in enumerate(texts[:-1]):
            if opened is not None:
                row = "\n".join(texts[opened : index + 1])
                is_long = len(row) > len(texts[opened]) + limits.CELL_CHARACTERS
                if not is_long and (line.count('"') % 2 or not _has_numbers(line)):
                    opened = opened if text.ends_in_quotes(row) else None
                    continue
                bad, texts[opened] = self._next_line + opened, ""
                self._bad.findings[bad] = f"a quote on line {bad} is never closed"
            opened = index if '"' in line and text.ends_in_quotes(line) else None
        return len(texts) - 1 if opened is None else opened

    def _read_on(self, data: bytes) -> Table:
        assert self._table
        self._table, hits = self._new_hits(self._table, self._totals + self._whole_lines(data))
        return hits

    def _read_anew(self, data: bytes) -> Table:
        self._head = data = self._head + data
        settings = self._settings
        if not (start := data[: max(map(data.rfind, b"\r\n")) + 1]):
            limits.check(len(data), _READ_BYTES, "bytes in a line", "Check that this is a table")
            return {}
        if self._table is None:
            self._encoding = settings.encoding or text.detect_encoding(start, self._path)
            self._bad = BadRows(self._path)
        self._decode_as(self._encoding)
        self._next_line, self._unfinished, self._after_return = 1, "", False
        lines = self._whole_lines(data)
        self._require_same_hits(lines)
        page = Page(self._path, lambda: iter([lines]), self._encoding).after(settings.skip_lines)
        is_final = self._table is not None or len(lines) > TITLE_LINES + _ROWS_TO_REFUSE
        try:
            layout = choose_layout([page], HITS, settings)
            is_final |= layout.known > 1 and len(layout.body) >= _ROWS_TO_REFUSE
            table = HitTable(layout, settings, quiet=self._table is not None)
            table.refuse_sample_settings()
            if self._table and len(self._table.table.layout.body) >= _ROWS_TO_REFUSE:
                table.units_checked = True  # so an absurd value is now only a bad row
            table, hits = self._new_hits(table, layout.body)
        except AecliError as fault:
            if is_final:
                raise
            self._fault, fault.file = fault, self._path
            return {}
        if hits and self._table is None:
            table.describe()
        if hits or self._table:
            self._table = table
        return hits

    def _require_same_hits(self, lines: Lines) -> None:
        """Refuse lines that have something else in the place of the last hit that was given."""
        at = int(np.searchsorted(lines.numbers, self._last_hit_line))
        is_among = at < len(lines) and lines.numbers[0] <= self._last_hit_line
        if is_among and lines.texts[at] != self._last_hit_text:
            finding = "was rewritten with other hits while it was followed"
            raise AecliError(finding, "Follow the new table into a new output")

    def _new_hits(self, table: HitTable, lines: Lines) -> tuple[HitTable, Table]:
        """`table` as it is after `lines`, and those of their hits that were not given before."""
        self._require_same_hits(lines)
        rows = table.table.body.row_filter.without_totals(lines)
        self._totals = lines[len(rows) :]
        table, hits = self._bad.parse(table, rows, self._last_hit_line)
        if hits:
            self._last_hit_line = int(hits[LINE][-1])
            self._last_hit_text = rows.texts[np.searchsorted(rows.numbers, self._last_hit_line)]
        return table, hits


def _has_numbers(line: str) -> bool:
    """Whether a line has several numbers, and no more words than numbers."""
    cells = re.findall(r'[^\s,;|"]+', line)
    return 2 * sum(map(looks_numeric, cells)) >= max(len(cells), 3)


def _shortened() -> Unreadable:
    return Unreadable("was shortened while it was followed", "Follow it into a new output")
