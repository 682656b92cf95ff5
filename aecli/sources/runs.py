"""Puts each specimen's hits on one clock.

A specimen with several runs is refused until the user chooses one or joins them.
"""

import logging
import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise

import numpy as np

from aecli.errors import AecliError
from aecli.records.runs import FILE, MARKS, STEP_BACK_S, ClockRun, RunFinder
from aecli.records.signals import Findings, Hits, HitSource, Source, as_read
from aecli.records.spellings import SpecimenNames
from aecli.records.tables import Coded, Table, concatenate, numbers, take
from aecli.settings.acquire import AcquireSettings
from aecli.settings.needs import JOINABLE, TIMES

log = logging.getLogger(__name__)

JOIN_OR_SEPARATE = (
    "If they are one test, give them in order with --join time. If not, give one at a time"
)
_SHOWN_RUNS = 5


class Runs:
    """Passes on the hits as they are, or those of one run, or all runs joined."""

    def __init__(self, settings: AcquireSettings) -> None:
        self._settings = settings
        self._finders = defaultdict[str, RunFinder](lambda: RunFinder(bool(settings.offset_s)))
        self._names = SpecimenNames()  # s4 and S4 have one clock
        self._announced: set[tuple[str, int]] = set()
        self._several_files = self._timed = False

    def push(self, hits: Hits) -> Hits:
        """Return the hits of this batch that are kept. With --join time, their times are moved."""
        settings, specimens = self._settings, self._names.unify(Coded.of(hits.table["specimen"]))
        table = {name: column for name, column in hits.table.items() if name not in MARKS}
        table["specimen"], times_s = specimens.text(), numbers(table, "time_s")
        timed = np.flatnonzero(~np.isnan(times_s))
        self._several_files |= FILE in hits.table
        self._timed |= len(timed) > 0
        if settings.one_clock or not len(timed):
            return Hits(table, hits.waveforms)
        marks = {name: hits.table[name] for name in ("channel", *MARKS) if name in hits.table}
        indices = np.zeros(len(hits), int)
        for specimen, own in specimens.take(timed).rows_by_name().items():
            finder, rows = self._finders[specimen], timed[own]
            indices[rows] = finder.add(take(marks | {"time_s": times_s}, rows))
            times_s[rows] += np.array(self._shifts_s(finder.runs))[indices[rows]]
        kept = Hits(
            table | {"time_s": times_s} if settings.join == "time" else table, hits.waveforms
        )
        return kept.take(np.flatnonzero(indices == settings.run - 1)) if settings.run else kept

    def _shifts_s(self, runs: list[ClockRun]) -> list[float]:
        """The seconds to add to each run to put it on the first run's clock; NaN if unknown."""
        if self._settings.join != "time":
            return [0.0] * len(runs)
        if offsets_s := self._settings.offset_s:
            return [0.0, *offsets_s, *[math.nan] * len(runs)][: len(runs)]
        return [0.0, *(run.zero_s - runs[0].zero_s for run in runs[1:])]

    @property
    def _most_runs(self) -> list[ClockRun]:
        return max((finder.runs for finder in self._finders.values()), key=len, default=[])

    def check_settings(self) -> None:
        joinable = self._timed or not self._several_files or self._settings.join != "time"
        self._settings.check({TIMES: self._timed, JOINABLE: joinable})

    def check(self, more_may_come: bool = False) -> None:
        """Refuse the hits so far, unless the settings say what to do with each of their runs."""
        chosen, joined = self._settings.run, self._settings.join == "time"
        for specimen, finder in self._finders.items():
            runs = finder.runs
            if finder.unordered:
                if chosen or joined or any(run.stated for run in runs[1:]):
                    raise AecliError(
                        f"the hits of {specimen} are not in time order, so its runs are unclear",
                        "Sort each file by time. If all hits are on one clock, give --one-clock",
                    )
            elif chosen:
                if chosen > len(runs) and not more_may_come:
                    finding = f"{specimen} has no run {chosen}: {_listed(runs)}"
                    raise AecliError(finding, "Give --run one of these numbers")
            elif joined:
                self._check_joined(specimen, runs, more_may_come)
            elif len(runs) > 1:
                what = f"acquisition of {specimen} was stopped and begun again"
                what = f"clock of {specimen} restarts" if runs[1].first_s < runs[0].last_s else what
                raise AecliError(
                    f"the {what} after {runs[0].end_s:,.0f} s: {_listed(runs)}",
                    "Choose one with --run N, or give --join time if they are one test. If the "
                    "clock ran on and only the rows are out of order, give --one-clock",
                )

    def _check_joined(self, specimen: str, runs: list[ClockRun], more_may_come: bool) -> None:
        offsets_s, shifts_s = self._settings.offset_s, self._shifts_s(runs)
        too_many = len(offsets_s) >= len(runs) and not more_may_come
        if too_many or np.isnan(shifts_s).any():
            raise AecliError(
                f"{specimen} needs {len(runs) - 1} offset(s) to be joined: {_listed(runs)}",
                "Give --offset-s: for each later run, the time of the test at which its clock "
                "read 0",
            )
        for index, (earlier, later) in enumerate(pairwise(runs)):
            name, shift_s = f"{index + 2} of {specimen}", shifts_s[index + 1]
            overlap_s = earlier.last_s + shifts_s[index] - (later.first_s + shift_s)
            if overlap_s > 0 and earlier.last_by_channel.keys() & later.last_by_channel.keys():
                finding = f"run {name} would begin {overlap_s:,.6g} s before the previous run ends"
                raise AecliError(finding, "Give the files in their order, and check --offset-s")
            if (specimen, index) not in self._announced:
                dated = "" if offsets_s else ", by the dates in the file, which are accurate to 1 s"
                log.info(f"Run {name} is moved by {shift_s:+,.6g} s{dated}.")
                self._announced.add((specimen, index))

    def spans(self) -> list[tuple[float, float, float]]:
        """The start, the end and the shift of each kept run, in seconds, for a single specimen."""
        runs = self._most_runs
        edges_s = [-math.inf, *(run.first_s for run in runs[1:]), math.inf]
        shifts_s = self._shifts_s(runs) or [0.0]
        spans = [(*ends, shift) for ends, shift in zip(pairwise(edges_s), shifts_s, strict=True)]
        return spans[self._settings.run - 1 : self._settings.run] if self._settings.run else spans

    def placed(self, loads: Table) -> Table:
        """The load inputs of the runs that are kept, on the clock of the hits pushed so far."""
        times_s, runs, settings = loads["time_s"], self._most_runs, self._settings
        if settings.one_clock:
            return take(loads, np.argsort(times_s, stable=True))
        if len(runs) > 1 and (settings.run or settings.join == "time"):
            back, starts = np.diff(times_s, prepend=-np.inf) < 0, [0]
            for earlier, later in pairwise(runs):
                begins = back | (times_s >= later.start_s) & (later.start_s >= earlier.last_s)
                starts += (starts[-1] + 1 + np.flatnonzero(begins[starts[-1] + 1 :])[:1]).tolist()
            if len(starts) < len(runs):
                log.warning("The load inputs are left out: they cannot be divided among the runs.")
                return {}
            parts = [
                take(loads | {"time_s": times_s + shift_s}, slice(*rows))
                for shift_s, rows in zip(
                    self._shifts_s(runs), pairwise([*starts, None]), strict=True
                )
            ]
            loads = parts[settings.run - 1] if settings.run else concatenate(parts)
        if (np.diff(loads["time_s"]) < 0).any():
            raise AecliError("has load records that are on clocks of their own", JOIN_OR_SEPARATE)
        return loads

    def with_loads(self, source: Source) -> Source:
        """`source` with its load inputs on the clock of the hits."""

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


def load_in_order(loads: Table) -> Table:
    """Readings that were taken at hits, in order of time within each run."""
    runs = np.cumsum(np.diff(loads["time_s"], prepend=-np.inf) < -STEP_BACK_S)
    return take(loads, np.lexsort((loads["time_s"], runs)))


def _listed(runs: list[ClockRun]) -> str:
    shown = [f"run {number} has {run}" for number, run in enumerate(runs[:_SHOWN_RUNS], start=1)]
    return "; ".join(shown) + (f"; {len(runs):,} in all" if len(runs) > _SHOWN_RUNS else "")
