"""The runs of a specimen's hits: stretches that were timed by one clock.

A clock that restarts, or an acquisition that is stopped and begun again, puts later hits at the
wrong time in the test. The store sorts hits by time, which would hide that. So the runs are found
here, in the order of the file, and a specimen with several is refused until the user chooses one
or joins them.
"""

import logging
import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from itertools import pairwise

import numpy as np

from aecli.errors import AecliError
from aecli.records.signals import Findings, Hits, HitSource, Source, as_read
from aecli.records.spellings import SpecimenNames
from aecli.records.tables import Array, Coded, Table, concatenate, numbers, take
from aecli.settings.acquire import AcquireSettings
from aecli.settings.needs import JOINABLE, TIMES

log = logging.getLogger(__name__)

# Columns that a reader may give. They are not stored.
FILE = "file number"
RUN_START, RUN_END = "run start", "run end"  # of this acquisition, in seconds on the file's clock
CLOCK_ZERO = "clock zero"  # the date at which that clock read 0, in seconds since 1970
HIT_NUMBER = "hit number"  # AEwin's count of a channel's hits, from 1
MARKS = (FILE, RUN_START, RUN_END, CLOCK_ZERO, HIT_NUMBER)

STEP_BACK_S = 1.0  # hits are written when they end, so smaller steps are usual
_SAME_DATE_S = 2.0  # instruments note the date in whole seconds
_SHORTEST_RUNS = 3  # hits on average; rows that step back more often are simply not in time order
_MOST_RUNS = 1000
_SHOWN_RUNS = 5


@dataclass
class _Run:
    start_s: float  # on its own clock; NaN where the file does not say
    zero_s: float
    stated: bool  # by a mark in the file, or by a new file, and not only by a step back
    hits: int = 0
    first_s: float = math.inf
    last_s: float = -math.inf
    last_by_channel: dict[float, float] = field(default_factory=dict)
    end_s: float = math.nan
    shift_s: float = 0.0
    announced: bool = False

    def is_repeated_by(self, channels: Array, times_s: Array, margin_s: float) -> bool:
        """Whether these hits go back over a time that their channel has already recorded."""
        return any(
            (times_s[channels == channel] < last_s - margin_s).any()
            for channel, last_s in self.last_by_channel.items()
        )

    def add(self, channels: Array, times_s: Array) -> None:
        self.hits += len(times_s)
        self.first_s = min(self.first_s, times_s.min())
        self.last_s = max(self.last_s, times_s.max())
        for channel in np.unique(channels).tolist():
            self.last_by_channel[channel] = times_s[channels == channel][-1]

    def __str__(self) -> str:
        start_s = self.first_s if math.isnan(self.start_s) else self.start_s
        end_s = np.fmax(self.end_s, self.last_s)
        text = f"{self.hits:,} hits from {round(start_s, 1):,g} to {round(end_s, 1):,g} s"
        if math.isnan(self.zero_s):
            return text
        begun = datetime.fromtimestamp(self.zero_s + np.nan_to_num(self.start_s), UTC)
        return f"{text}, begun {begun:%Y-%m-%d %H:%M:%S}"


class _Clock:
    """Follows one specimen's hits, in the order of their files."""

    def __init__(self, settings: AcquireSettings) -> None:
        self.runs: list[_Run] = []
        self.rows = self.steps_back = self.steps_on = 0
        self._settings = settings
        self._file, self._last_s = math.nan, math.nan

    @property
    def unordered(self) -> bool:
        shuffled = self.rows < _SHORTEST_RUNS * (self.steps_back + 1)
        return self.steps_back > 0 and (shuffled or not self.steps_on)  # or latest first

    def run_numbers(self, table: Table) -> Array:
        """The index in `runs` of each of these hits, which all have a time."""
        times_s, channels = table["time_s"], np.nan_to_num(numbers(table, "channel"))
        file, start_s, zero_s = (numbers(table, name) for name in (FILE, RUN_START, CLOCK_ZERO))
        ends_s = numbers(table, RUN_END)
        steps_s = np.diff(times_s, prepend=self._last_s)
        back = steps_s < -STEP_BACK_S
        self.steps_on += int(np.count_nonzero(steps_s > 0))
        self.rows, self.steps_back = self.rows + len(back), self.steps_back + int(back.sum())
        marks = np.nan_to_num([file, start_s, zero_s])
        cuts = np.r_[True, np.diff(marks).any(axis=0)]
        if self.steps_back < _MOST_RUNS:
            cuts |= back
        found = np.empty(len(times_s), int)
        for first, end in pairwise([*np.flatnonzero(cuts).tolist(), len(cuts)]):
            rows = slice(first, end)
            self._follow(
                channels[rows], times_s[rows], marks[0, first], start_s[first], zero_s[first]
            )
            found[rows], self.runs[-1].end_s = len(self.runs) - 1, ends_s[first]
        self._last_s = times_s[-1]
        return found

    def _follow(
        self, channels: Array, times_s: Array, file: float, start_s: float, zero_s: float
    ) -> None:
        """Add hits whose times rise to the last run, or to a new one."""
        new_file, self._file = file != self._file, file
        run = self.runs[-1] if self.runs else None
        if run is None or (new_file and self._settings.offset_s):
            stated = True
        elif math.isnan(zero_s - run.zero_s):
            stated = abs(start_s - run.start_s) > 0
        else:
            stated = abs(zero_s - run.zero_s) > _SAME_DATE_S
        margin_s = 0 if new_file else STEP_BACK_S
        if run is None or stated or run.is_repeated_by(channels, times_s, margin_s):
            run = _Run(start_s, zero_s, stated or new_file)
            self.runs.append(run)
            run.shift_s = self._shift_s(run)
        run.add(channels, times_s)

    def _shift_s(self, run: _Run) -> float:
        """What puts the newest run on the clock of the first; NaN if that is unknown."""
        earlier, offsets_s = len(self.runs) - 1, self._settings.offset_s
        if self._settings.join != "time" or not earlier:
            return 0.0
        if offsets_s:
            return offsets_s[earlier - 1] if earlier <= len(offsets_s) else math.nan
        return run.zero_s - self.runs[0].zero_s


class Runs:
    """Puts each specimen's hits on one clock: as they are, one run, or runs joined."""

    def __init__(self, settings: AcquireSettings) -> None:
        self._settings = settings
        self._clocks: dict[str, _Clock] = {}
        self._names = SpecimenNames()  # s4 and S4 have one clock
        self._joined = False  # whether the hits come from several files

    def push(self, hits: Hits) -> Hits:
        """Those of the next hits that are kept, at their times."""
        specimens = self._names.unify(Coded.of(hits.table["specimen"])).text()
        hits = Hits(hits.table | {"specimen": specimens}, hits.waveforms)
        self._joined |= FILE in hits.table
        return _chosen(hits, self._clocks, self._settings)

    def check(self) -> None:
        """Refuse the hits so far if they have runs that the settings do not settle."""
        for specimen, clock in self._clocks.items():
            _check_runs(specimen, clock, self._settings)

    def check_settings(self) -> None:
        timed, join = any(clock.rows for clock in self._clocks.values()), self._settings.join
        self._settings.check({TIMES: timed, JOINABLE: timed or not self._joined or join != "time"})

    def spans(self) -> list[tuple[float, float, float]]:
        """For one specimen, between which times each kept run lies, and what is added to them."""
        runs = max((clock.runs for clock in self._clocks.values()), key=len, default=[])
        edges_s = [-math.inf, *(run.first_s for run in runs[1:]), math.inf]
        shifts_s = [run.shift_s for run in runs] or [0.0]
        spans = [(*ends, shift) for ends, shift in zip(pairwise(edges_s), shifts_s, strict=True)]
        return spans[self._settings.run - 1 : self._settings.run] if self._settings.run else spans

    def placed(self, loads: Table) -> Table:
        """Load inputs on the clock of the hits that have been pushed."""
        return _loads(loads, self._clocks, self._settings)

    def with_loads(self, source: Source) -> Source:
        """`source` with its load inputs placed."""

        def findings() -> Findings:
            tables = as_read(source)[1]
            loads = tables.pop("parametric", None)
            if loads and (loads := self.placed(loads)):
                tables["parametric"] = loads
            return replace(source.findings(), side_tables=tables)

        return replace(source, side_tables={}, findings=findings)


def on_one_clock(source: HitSource, settings: AcquireSettings) -> Source:
    runs = Runs(settings)

    def batches() -> Iterator[Hits]:
        yield from filter(len, map(runs.push, source.batches))
        runs.check_settings()
        runs.check()

    return runs.with_loads(replace(source, batches=batches()))


def _chosen(hits: Hits, clocks: dict[str, _Clock], settings: AcquireSettings) -> Hits:
    table = {name: column for name, column in hits.table.items() if name not in MARKS}
    times_s = numbers(hits.table, "time_s")
    timed = np.flatnonzero(~np.isnan(times_s))
    if settings.one_clock or not len(timed):
        clocks.setdefault("", _Clock(settings)).rows += len(timed)
        return Hits(table, hits.waveforms)
    needed = {name: hits.table[name] for name in ("channel", *MARKS) if name in hits.table}
    names, codes = np.unique(table["specimen"][timed], return_inverse=True)
    by_specimen = np.split(timed[np.argsort(codes, stable=True)], np.cumsum(np.bincount(codes)))
    runs = np.zeros(len(hits), int)
    for name, rows in zip(names.tolist(), by_specimen, strict=False):
        clock = clocks.setdefault(name, _Clock(settings))
        runs[rows] = clock.run_numbers(take(needed | {"time_s": times_s}, rows))
        times_s[rows] += np.array([run.shift_s for run in clock.runs])[runs[rows]]
    if settings.join == "time":
        table["time_s"] = times_s
    if settings.run is None:
        return Hits(table, hits.waveforms)
    return Hits(table, hits.waveforms).take(np.flatnonzero(runs == settings.run - 1))


def _check_runs(specimen: str, clock: _Clock, settings: AcquireSettings) -> None:
    runs = clock.runs
    if clock.unordered and not all(run.stated for run in runs):
        if settings.run or settings.join == "time" or any(run.stated for run in runs[1:]):
            finding = f"the hits of {specimen} are not in time order, so its runs cannot be told"
            raise AecliError(finding, "Sort each file by time or, on one clock, give --one-clock")
    elif settings.run:
        if runs and settings.run > len(runs):
            finding = f"{specimen} has no run {settings.run}: {_listed(runs)}"
            raise AecliError(finding, "Give --run one of these numbers")
    elif settings.join == "time":
        _check_joined(specimen, runs, settings)
    elif len(runs) > 1:
        restart = runs[1].first_s < runs[0].last_s
        what = (
            "clock of {} restarts" if restart else "acquisition of {} was stopped and begun again"
        )
        end_s = np.fmax(runs[0].end_s, runs[0].last_s)
        raise AecliError(
            f"the {what.format(specimen)} after {end_s:,.0f} s: {_listed(runs)}",
            "Choose one with --run N, or give --join time if they are one test. If the clock ran "
            "on and only the rows are out of order, give --one-clock",
        )


def _check_joined(specimen: str, runs: list[_Run], settings: AcquireSettings) -> None:
    miscounted = settings.offset_s and len(settings.offset_s) != len(runs) - 1
    if runs and (miscounted or any(math.isnan(run.shift_s) for run in runs)):
        raise AecliError(
            f"{specimen} needs {len(runs) - 1} offset(s) to be joined: {_listed(runs)}",
            "Give --offset-s: for each later run, the time of the test at which its clock read 0",
        )
    for number, (earlier, later) in enumerate(pairwise(runs), start=2):
        overlap_s = earlier.last_s + earlier.shift_s - (later.first_s + later.shift_s)
        if overlap_s > 0 and earlier.last_by_channel.keys() & later.last_by_channel.keys():
            finding = (
                f"run {number} of {specimen} would begin {overlap_s:,.6g} s before the last ends"
            )
            raise AecliError(finding, "Give the files in their order, and check --offset-s")
        dated = "" if settings.offset_s else ", by the dates in the file, which are good to 1 s"
        if not later.announced:
            log.info(f"Run {number} of {specimen} is moved by {later.shift_s:+,.6g} s{dated}.")
        later.announced = True


def _listed(runs: list[_Run]) -> str:
    shown = [f"run {number} has {run}" for number, run in enumerate(runs[:_SHOWN_RUNS], start=1)]
    return "; ".join(shown) + (f"; {len(runs):,} in all" if len(runs) > _SHOWN_RUNS else "")


def load_in_order(loads: Table) -> Table:
    """Readings that were taken at hits, in order of time within each run."""
    runs = np.cumsum(np.diff(loads["time_s"], prepend=-np.inf) < -STEP_BACK_S)
    return take(loads, np.lexsort((loads["time_s"], runs)))


def _loads(loads: Table, clocks: dict[str, _Clock], settings: AcquireSettings) -> Table:
    """The load inputs of the runs that are kept, on the same clock as their hits."""
    times_s = loads["time_s"]
    back = np.diff(times_s, prepend=-np.inf) < 0
    if settings.one_clock:
        return take(loads, np.argsort(times_s, stable=True))
    runs = max((clock.runs for clock in clocks.values()), key=len, default=[])
    if len(runs) > 1 and (settings.run or settings.join == "time"):
        starts = [0]
        for earlier, later in pairwise(runs):
            begins = back | (times_s >= later.start_s) & (later.start_s >= earlier.last_s)
            starts += (starts[-1] + 1 + np.flatnonzero(begins[starts[-1] + 1 :])[:1]).tolist()
        if len(starts) < len(runs):
            log.warning("The load inputs are left out, as they cannot be divided among the runs.")
            return {}
        parts = [
            take(loads | {"time_s": times_s + run.shift_s}, slice(*rows))
            for run, rows in zip(runs, pairwise([*starts, None]), strict=True)
        ]
        loads = parts[settings.run - 1] if settings.run else concatenate(parts)
    if (np.diff(loads["time_s"]) < 0).any():
        remedy = "If they are one test, give them in order with --join time; else one at a time"
        raise AecliError("has load records that are on clocks of their own", remedy)
    return loads
