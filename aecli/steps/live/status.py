"""The state of a monitored test, for a display or a script."""

import math
from collections import deque
from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

from aecli.records.signals import Block, SignalSource, Source, as_read
from aecli.records.tables import Array, Table, numbers
from aecli.units import volts_to_db

_RATE_WINDOW_S = 5.0
_LEVEL_SAMPLES = 2**17


@dataclass(frozen=True)
class ChannelStatus:
    channel: int
    level_db: float  # the peak of the latest samples or, without a signal, of the latest hit
    hit_rate_hz: float  # over the last 5 s of the test
    hits: int


@dataclass(frozen=True)
class Status:
    """What is unknown is NaN or None. The prediction is that of the latest hit."""

    specimen: str
    time_s: float
    hits: int
    last_hit_s: float
    channels: tuple[ChannelStatus, ...]
    energy_aj: float  # of all hits so far
    b_value: float  # the feature recent_b_value
    load: dict[str, float]  # the latest reading of each load input, by its column
    predicted: str | float | None
    interval: tuple[float, float] | None  # of a predicted number
    familiar: bool | None
    doubt: str  # why the model cannot judge the latest hits, if it cannot
    raised: tuple[str, ...]  # the conditions whose alarm is on
    losses: dict[str, int]


@dataclass(frozen=True)
class RaisedAlarm:
    specimen: str
    alarm: str  # its condition
    time_s: float
    since_s: float  # the condition has held from then on


Show = Callable[[Status | RaisedAlarm], None]


class Tracker:
    """Keeps what a `Status` needs of the hits and the samples that have passed."""

    def __init__(self, source: Source) -> None:
        signal = source.signal if isinstance(source, SignalSource) else None
        self.hits = 0
        self.latest_block: Block | None = None
        self._source, self._signal = source, signal
        self._energy_aj, self._start_s = math.nan, math.nan
        self._last: dict[str, Array] = {}
        self._counts = dict.fromkeys(signal.channels if signal else (), 0)
        self._levels_db: dict[int, float] = {}
        self._recent: deque[tuple[Array, Array]] = deque()  # the times and channels of batches

    def add(self, table: Table) -> None:
        channels, amplitudes_db = table["channel"], numbers(table, "amplitude_db")
        self.hits += len(channels)
        self._last = {name: column[-1] for name, column in table.items()}
        self._recent.append((table["time_s"], channels))
        self._start_s = np.fmin(self._start_s, table["time_s"][0])
        if np.isfinite(energies_aj := numbers(table, "absolute_energy_aj")).any():
            self._energy_aj = float(np.nansum([self._energy_aj, np.nansum(energies_aj)]))
        distinct, lasts, counts = np.unique(channels[::-1], return_index=True, return_counts=True)
        for channel, last, count in zip(distinct.tolist(), lasts, counts.tolist(), strict=True):
            self._counts[channel] = self._counts.get(channel, 0) + count
            self._levels_db[channel] = float(amplitudes_db[-1 - last])
        self._forget_before(table["time_s"][-1] - _RATE_WINDOW_S)

    def _forget_before(self, time_s: float) -> None:
        while self._recent and not self._recent[0][0][-1] >= time_s:
            self._recent.popleft()

    def status(self, time_s: float, raised: list[str], doubt_of: Callable[[str], str]) -> Status:
        meta, side_tables = as_read(self._source)
        last = {name: value.item() for name, value in self._last.items()}
        last_hit_s = last.get("time_s", math.nan)
        time_s = float(np.fmax(time_s, last_hit_s))
        self._start_s = np.fmin(self._start_s, time_s)
        familiar, low = last.get("familiar"), last.get("predicted_low")
        return Status(
            specimen=last.get("specimen") or (self._signal.specimen if self._signal else ""),
            time_s=time_s,
            hits=self.hits,
            last_hit_s=last_hit_s,
            channels=self._channels(time_s),
            energy_aj=self._energy_aj,
            b_value=last.get("recent_b_value", math.nan),
            load=_loads(side_tables, time_s) or {n: last[n] for n in ("load_n",) if n in last},
            predicted=last.get("predicted"),
            interval=None if low is None else (low, last["predicted_high"]),
            familiar=bool(familiar) if familiar in (0, 1) else None,
            doubt=doubt_of(last.get("specimen", "")),
            raised=tuple(raised),
            losses=meta.losses,
        )

    def _channels(self, time_s: float) -> tuple[ChannelStatus, ...]:
        window_s = min(time_s - self._start_s, _RATE_WINDOW_S)
        self._forget_before(time_s - _RATE_WINDOW_S)
        parts = [channels[times_s >= time_s - window_s] for times_s, channels in self._recent]
        recent = np.concatenate([np.empty(0, int), *parts])
        levels_db = self._levels_db | self._signal_levels_db()
        return tuple(
            ChannelStatus(
                channel,
                levels_db.get(channel, math.nan),
                float(np.count_nonzero(recent == channel) / window_s) if window_s > 0 else math.nan,
                hits,
            )
            for channel, hits in sorted(self._counts.items())
        )

    def _signal_levels_db(self) -> dict[int, float]:
        if self._signal is None or (block := self.latest_block) is None or not block.samples.size:
            return {}
        samples = block.samples[:, -_LEVEL_SAMPLES:]
        ends = np.array([samples.min(axis=1), samples.max(axis=1)]) - self._signal.zero_count
        levels_db = volts_to_db(abs(ends * self._signal.volts_per_count).max(axis=0))
        return dict(zip(self._signal.channels, levels_db.tolist(), strict=True))


def _loads(side_tables: Mapping[str, Table], time_s: float) -> dict[str, float]:
    """The last readings up to `time_s`: of a labelled file's curve, or of the system's inputs."""
    table = side_tables.get("load") or side_tables.get("parametric")
    if not table or not (row := int(np.searchsorted(table["time_s"], time_s, "right"))):
        return {}
    names = [name for name in table if name.startswith(("load_", "stress_", "parametric_"))]
    return {name: float(table[name][row - 1]) for name in names}
