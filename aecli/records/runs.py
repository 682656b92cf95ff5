"""The runs of a specimen's hits: stretches that were timed by one clock.

A clock that restarts, or an acquisition that is stopped and begun again, puts later hits at the
wrong time in the test. Sorting by time would hide that, so runs are found in the order of the file.
"""

import math
from dataclasses import dataclass, field
from datetime import UTC, datetime
from itertools import pairwise

import numpy as np

from aecli.records.tables import Array, Table, numbers

# Columns that a reader may give. They are not stored.
FILE = "file number"
RUN_START, RUN_END = "run start", "run end"  # of this acquisition, in seconds on the file's clock
CLOCK_ZERO = "clock zero"  # the date at which that clock read 0, in seconds since 1970
MARKS = (FILE, RUN_START, RUN_END, CLOCK_ZERO)

STEP_BACK_S = 1.0  # hits are written when they end, so smaller steps back in time are normal
_SAME_DATE_S = 2.0  # instruments note the date in whole seconds
_SHORTEST_RUNS = 3  # if runs would have fewer hits on average, the rows are simply unsorted
_MOST_RUNS = 1000


@dataclass
class ClockRun:
    start_s: float  # on its own clock; NaN where the file does not say
    zero_s: float
    stated: bool  # whether a mark or a new file begins it, and not just a step back in time
    hits: int = 0
    first_s: float = math.inf
    last_s: float = -math.inf
    last_by_channel: dict[float, float] = field(default_factory=dict)
    end_s: float = math.nan  # as the file states it, or else the time of its last hit

    def is_repeated_by(self, channels: Array, times_s: Array, margin_s: float) -> bool:
        """Whether these hits go back over a time that their channel has already recorded."""
        return any(
            (times_s[channels == channel] < last_s - margin_s).any()
            for channel, last_s in self.last_by_channel.items()
        )

    def add(self, channels: Array, times_s: Array, end_s: float) -> None:
        self.hits += len(times_s)
        self.first_s = min(self.first_s, times_s.min())
        self.last_s = max(self.last_s, times_s.max())
        self.end_s = float(np.fmax(end_s, self.last_s))
        for channel in np.unique(channels).tolist():
            self.last_by_channel[channel] = times_s[channels == channel][-1]

    def __str__(self) -> str:
        start_s = self.first_s if math.isnan(self.start_s) else self.start_s
        text = f"{self.hits:,} hits from {round(start_s, 1):,g} to {round(self.end_s, 1):,g} s"
        if math.isnan(self.zero_s):
            return text
        begun = datetime.fromtimestamp(self.zero_s + np.nan_to_num(self.start_s), UTC)
        return f"{text}, begun {begun:%Y-%m-%d %H:%M:%S}"


class RunFinder:
    """Follows one specimen's hits. With `files_are_runs`, every new file begins a run."""

    def __init__(self, files_are_runs: bool = False) -> None:
        self.runs: list[ClockRun] = []
        self._files_are_runs = files_are_runs
        self._rows = self._steps_back = self._steps_on = self._restarts = 0
        self._file, self._last_s = math.nan, math.nan

    @property
    def unordered(self) -> bool:
        """Whether the rows are shuffled or reversed, so that their steps back show no runs."""
        shuffled = self._rows < _SHORTEST_RUNS * (self._steps_back + 1)
        guessed = not all(run.stated for run in self.runs)
        return guessed and self._steps_back > 0 and (shuffled or not self._steps_on)

    def add(self, table: Table) -> Array:
        """The index in `runs` of each of the next hits, which all have a time."""
        times_s, channels = table["time_s"], np.nan_to_num(numbers(table, "channel"))
        files, starts_s, ends_s, zeros_s = (numbers(table, name) for name in MARKS)
        steps_s = np.diff(times_s, prepend=self._last_s)
        back = steps_s < -STEP_BACK_S
        self._rows, self._last_s = self._rows + len(times_s), times_s[-1]
        self._steps_on += int(np.count_nonzero(steps_s > 0))
        self._steps_back += int(back.sum())
        restarts = self._possible_restarts(channels, times_s, back)
        self._restarts += int(restarts.sum())
        marks = np.nan_to_num([files, starts_s, zeros_s])
        cuts = np.r_[True, np.diff(marks).any(axis=0)] | restarts & (self._restarts < _MOST_RUNS)
        found = np.empty(len(times_s), int)
        for first, end in pairwise([*np.flatnonzero(cuts).tolist(), len(cuts)]):
            hits = channels[first:end], times_s[first:end]
            self._begin_run_if_new(*hits, marks[0, first], starts_s[first], zeros_s[first])
            self.runs[-1].add(*hits, ends_s[first])
            found[first:end] = len(self.runs) - 1
        return found

    def _possible_restarts(self, channels: Array, times_s: Array, back: Array) -> Array:
        """Those of the steps `back` after which some channel's own time goes back too.

        The others are harmless: an instrument may write the hits of one channel after another.
        """
        last_s = self.runs[-1].last_by_channel if self.runs else {}
        repeats = np.zeros(len(times_s), bool)
        for channel in np.unique(channels).tolist() if back.any() else ():
            own = channels == channel
            repeats[own] = np.diff(times_s[own], prepend=last_s.get(channel, np.nan)) < -STEP_BACK_S
        stretches = np.cumsum(back)
        return np.asarray(back & np.isin(stretches, stretches[repeats]))

    def _begin_run_if_new(
        self, channels: Array, times_s: Array, file: float, start_s: float, zero_s: float
    ) -> None:
        new_file, self._file = file != self._file, file
        run = self.runs[-1] if self.runs else None
        if run is None or (new_file and self._files_are_runs):
            stated = True
        elif math.isnan(zero_s - run.zero_s):
            stated = abs(start_s - run.start_s) > 0
        else:
            stated = abs(zero_s - run.zero_s) > _SAME_DATE_S
        margin_s = 0 if new_file else STEP_BACK_S
        if run is None or stated or run.is_repeated_by(channels, times_s, margin_s):
            self.runs.append(ClockRun(start_s, zero_s, stated or new_file))
