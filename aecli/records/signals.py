"""Continuous signals and hits, as sources yield them and the store keeps them."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace

import numpy as np

from aecli.columns import TRIGGER_OFFSET
from aecli.records.meta import Meta, Stage
from aecli.records.tables import Array, Table, concatenate, numbers, row_count, take


@dataclass(frozen=True)
class Signal:
    """How to read a recording's samples: volts = (sample − zero_count) × volts_per_count."""

    sample_rate_hz: float
    channels: tuple[int, ...]
    volts_per_count: tuple[float, ...]  # per channel, at the sensor
    zero_count: tuple[float, ...]  # per channel
    clip_counts: tuple[float, float] | None = None  # the converter's lowest and highest value
    specimen: str = ""
    labels: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Block:
    """Consecutive samples, shaped (channels, n), in the source's own type."""

    samples: Array
    start_s: float | None = None  # set at the start and after a gap; None continues the last block


def cut_at_gaps(parts: Iterable[Array], starts_s: Mapping[int, float]) -> Iterator[Block]:
    """Consecutive samples as blocks. `starts_s` has the time of each stretch, by its first sample.

    Reading long parts and cutting them is far quicker than reading each short stretch alone.
    """
    firsts, done = np.array(sorted(starts_s), int), 0
    for samples in parts:
        end = done + samples.shape[1]
        cuts = firsts[(firsts > done) & (firsts < end)]
        pieces = np.split(samples, cuts - done, axis=1)
        yield from map(Block, pieces, map(starts_s.get, [done, *cuts.tolist()]))
        done = end


@dataclass(frozen=True)
class Waveforms:
    """Waveforms of unequal length: number i is samples[offsets[i]:offsets[i + 1]].

    A hit with no waveform has length 0. The other arrays hold one value per waveform.
    """

    samples: Array  # in the source's own type
    offsets: Array  # int64, starting at 0
    sample_rate_hz: Array
    volts_per_count: Array  # volts = (sample − zero_count) × volts_per_count, at the sensor
    zero_count: Array
    pretrigger: Array  # int64: the index of the sample at the hit's time_s

    @classmethod
    def from_rows(
        cls,
        rows: Sequence[Array],
        sample_rate_hz: float | Array,
        volts_per_count: float | Array = 1.0,
        zero_count: float | Array = 0.0,
        pretrigger: int | Array = 0,
    ) -> "Waveforms":
        """Join one array per waveform. Each other argument is one value, or one per waveform."""
        filled = [row for row in rows if len(row)]
        return cls(
            np.concatenate(filled) if filled else np.empty(0, np.int16),
            np.cumsum([0, *map(len, rows)], dtype=np.int64),
            np.full(len(rows), sample_rate_hz, float),
            np.full(len(rows), volts_per_count, float),
            np.full(len(rows), zero_count, float),
            np.full(len(rows), pretrigger, np.int64),
        )

    def __len__(self) -> int:
        return len(self.offsets) - 1

    @property
    def lengths(self) -> Array:
        return np.diff(self.offsets)

    def usable(self) -> Array:
        """Which waveforms have samples, a rate and a scale, all finite in single precision."""
        usable = (self.lengths > 0) & (self.sample_rate_hz > 0) & (self.volts_per_count != 0)
        usable &= np.isfinite(self.sample_rate_hz + self.volts_per_count + self.zero_count)
        if self.samples.dtype.kind == "f":
            broken = np.flatnonzero(~(abs(self.samples) < np.finfo(np.float32).max))
            usable[np.searchsorted(self.offsets, broken, side="right") - 1] = False
        return np.asarray(usable)

    def end_before(self, duration_s: Array) -> Array:
        """Which waveforms stop before the end of a hit that lasts `duration_s`."""
        return np.asarray(self.pretrigger + duration_s * self.sample_rate_hz > self.lengths)

    def counts(self, index: int) -> Array:
        return self.samples[self.offsets[index] : self.offsets[index + 1]]

    def volts(self, index: int) -> Array:
        centred = self.counts(index).astype(float) - self.zero_count[index]
        return np.asarray(centred * self.volts_per_count[index])

    def take(self, rows: Array) -> "Waveforms":
        """The waveforms at the integer indices `rows`. A run of neighbours is not copied."""
        if len(rows) and rows[0] >= 0 and (np.diff(rows) == 1).all():
            offsets = self.offsets[rows[0] : rows[-1] + 2]
            each = self.sample_rate_hz, self.volts_per_count, self.zero_count, self.pretrigger
            samples = self.samples[offsets[0] : offsets[-1]]
            return Waveforms(samples, offsets - offsets[0], *(values[rows] for values in each))
        return self.parts(rows, 0, self.lengths[rows])

    def parts(self, rows: Array, starts: Array | int, stops: Array) -> "Waveforms":
        """The stretch from `starts` up to `stops` of each waveform at `rows`."""
        bounds = ((self.offsets[:-1][rows] + each).tolist() for each in (starts, stops))
        return Waveforms.from_rows(
            [self.samples[start:stop] for start, stop in zip(*bounds, strict=True)],
            self.sample_rate_hz[rows],
            self.volts_per_count[rows],
            self.zero_count[rows],
            self.pretrigger[rows] - starts,
        )

    def in_runs(self, rows: Array, samples: int, shortest: int = 0) -> list[Array]:
        """Split `rows` into runs of about `samples`. A short waveform counts as `shortest`."""
        ends = np.cumsum(np.maximum(self.lengths[rows], shortest)) - 1
        return np.split(rows, np.flatnonzero(np.diff(ends // samples)) + 1) if len(rows) else []

    def by_length(self, rows: Array) -> Iterator[tuple[Array, Array]]:
        """The `rows` in groups of one length, each with its samples as a matrix."""
        lengths = self.lengths[rows]
        for length in np.unique(lengths).tolist():
            own = rows[lengths == length]
            yield own, self.take(own).samples.reshape(len(own), length)


@dataclass(frozen=True)
class Hits:
    """A batch of hits: a table with a row each and, if they have any, their waveforms.

    Columns named like features hold the instrument's own values until `extract` has run.
    """

    table: Table
    waveforms: Waveforms | None = None

    @classmethod
    def joined(cls, batches: Sequence["Hits"]) -> "Hits":
        """One batch of several, which all have waveforms or all have none."""
        if len(batches) == 1:
            return batches[0]
        table = concatenate([hits.table for hits in batches])
        if not (parts := [hits.waveforms for hits in batches if hits.waveforms is not None]):
            return cls(table)
        offsets = np.cumsum(np.concatenate([[0], *(part.lengths for part in parts)]))
        names = [each.name for each in fields(Waveforms) if each.name != "offsets"]
        arrays = {name: np.concatenate([getattr(part, name) for part in parts]) for name in names}
        return cls(table, Waveforms(offsets=offsets, **arrays))

    def __len__(self) -> int:
        return row_count(self.table) if self.waveforms is None else len(self.waveforms)

    def take(self, rows: Array) -> "Hits":
        """The hits at the integer indices `rows`."""
        return Hits(take(self.table, rows), self.waveforms and self.waveforms.take(rows))


@dataclass(frozen=True)
class LoadCurve:
    """A press's record in SI units, with the signs that it was saved with.

    The load, stress, displacement and strain are axial. `differential` names those of `load_n`
    and `stress_pa` whose header says that the confining pressure is not part of them; the others
    may or may not include it. `unitless` names those of `strain` and `radial_strain` for which
    neither the file nor --unit gave a unit: their values are as saved, and may be in per cent.
    """

    time_s: Array
    load_n: Array | None = None
    stress_pa: Array | None = None
    displacement_m: Array | None = None
    strain: Array | None = None
    confining_pa: Array | None = None
    pore_pressure_pa: Array | None = None
    radial_strain: Array | None = None
    differential: frozenset[str] = frozenset()
    unitless: frozenset[str] = frozenset()
    simulated: bool = False


@dataclass(frozen=True)
class Findings:
    """What a source learns only by being read, and so cannot state in its `meta`."""

    losses: Mapping[str, int] = field(default_factory=dict)
    ended: str = ""
    measured_rate_hz: float | None = None
    side_tables: Mapping[str, Table] = field(default_factory=dict)
    labels: Sequence[str] = ()
    stages: Sequence[Stage] = ()
    simulated: bool = False
    gain_db: float | None = None
    hdt_s: float | None = None
    source_format: str = ""


@dataclass(frozen=True)
class Seekable:
    """A finished signal that can be read anywhere: `read(start, stop)` is shaped (channels, n)."""

    read: Callable[[int, int], Array]
    samples: int


@dataclass(frozen=True)
class SignalSource:
    """A continuous signal, read block by block.

    `meta` and `side_tables` are known on opening, and never change. `findings` tells what the
    blocks read so far have added to them.
    """

    meta: Meta
    signal: Signal
    blocks: Iterable[Block]
    side_tables: dict[str, Table] = field(default_factory=dict)
    findings: Callable[[], Findings] = Findings
    seekable: Seekable | None = None


@dataclass(frozen=True)
class HitSource:
    """Hits, read batch by batch. The other fields are those of a `SignalSource`."""

    meta: Meta
    batches: Iterable[Hits]
    side_tables: dict[str, Table] = field(default_factory=dict)
    findings: Callable[[], Findings] = Findings


Source = SignalSource | HitSource


def as_read(source: Source) -> tuple[Meta, dict[str, Table]]:
    """The meta and side tables to store: those of `source`, with its findings so far."""
    meta, found = source.meta, source.findings()
    complete = replace(
        meta,
        source_format=found.source_format or meta.source_format,
        simulated=meta.simulated or found.simulated,
        gain_db=meta.gain_db if found.gain_db is None else found.gain_db,
        hdt_s=found.hdt_s or meta.hdt_s,
        labels=list(dict.fromkeys([*meta.labels, *found.labels])),
        stages=[*meta.stages, *found.stages],
        losses=dict(Counter(meta.losses) + Counter(found.losses)),
        ended=found.ended or meta.ended,
        measured_rate_hz=found.measured_rate_hz or meta.measured_rate_hz,
    )
    return complete, {**source.side_tables, **found.side_tables}


def trigger_time_s(hits: Table) -> Array:
    """The time of each waveform's sample number `pretrigger`.

    This is `time_s`. For hits without a clock, it counts from the trigger of the original record,
    which the channels of one event share.
    """
    time_s = numbers(hits, "time_s")
    return np.where(np.isnan(time_s), np.nan_to_num(numbers(hits, TRIGGER_OFFSET)), time_s)
