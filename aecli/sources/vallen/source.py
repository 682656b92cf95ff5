"""A Vallen test as hits or, if it was recorded continuously, as a recording."""

import contextlib
import logging
from collections import Counter
from collections.abc import Generator, Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from aecli import limits, progress
from aecli.errors import AecliError
from aecli.records.meta import Meta
from aecli.records.signals import Block, Findings, Hits, HitSource, Signal, SignalSource, Source
from aecli.records.tables import Array, Table, take
from aecli.settings.acquire import AcquireSettings
from aecli.sources.opening import TEST_PULSE
from aecli.sources.pieces import (
    FULL_SCALE,
    SATURATION,
    Piece,
    in_batches,
    saturated,
    side_by_side,
)
from aecli.sources.runs import Runs
from aecli.sources.scale import check_calibrated, sample_rate, usual_value
from aecli.sources.vallen import pridb, tradb
from aecli.sources.vallen.database import (
    Database,
    VallenSetup,
    open_database,
    read_setups,
    status_columns,
)

log = logging.getLogger(__name__)

_Span = tuple[float, float, float]  # a run's start, end and shift, in seconds


def read_vallen(files: Sequence[Path], settings: AcquireSettings) -> Source:
    """Read a .pridb, a .tradb or a pair of them."""
    by_suffix = {file.suffix.lower(): file for file in files}
    pridb_path, tradb_path = by_suffix.get(".pridb"), by_suffix.get(".tradb")
    setups: dict[int, VallenSetup] = {}
    parametric: Table = {}
    if pridb_path:
        with open_database(pridb_path) as hits:
            setups, parametric = read_setups(hits), pridb.parametric_table(hits)
            if hits.is_recording:
                log.warning(f"{pridb_path.name} is marked as recording, and may be unfinished.")
    meta, losses = described(setups, settings), Counter[str]()
    side_tables = {"parametric": parametric} if parametric else {}

    if tradb_path:
        with open_database(tradb_path) as waves:
            continuous = is_continuous(setups, waves)
            kinds = kinds_of_record(waves, settings, meta)
        if continuous and kinds:
            signal, runs = continuous_signal(kinds), Runs(settings)
            spans = _kept_spans(pridb_path, setups, runs)
            blocks = _blocks(tradb_path, signal, spans, losses)
            meta = replace(meta, hdt_s=None)
            source = SignalSource(meta, signal, blocks, side_tables, lambda: Findings(losses))
            return runs.with_loads(source)
    if pridb_path is None:
        return HitSource(meta, _records_as_hits(files[0]))
    batches = _hits(pridb_path, tradb_path, setups, losses)
    return HitSource(meta, batches, side_tables, lambda: Findings(losses))


def described(setups: dict[int, VallenSetup], settings: AcquireSettings) -> Meta:
    channels = [channel for setup in setups.values() for channel in setup.channels.values()]
    gain_db = usual_value((channel.gain_db for channel in channels), "gain in dB")
    check_calibrated(settings, None, gain_db)
    hdt_s = usual_value((channel.ddt_s for channel in channels), "hit definition time in s")
    return Meta("Vallen", convention="vallen", gain_db=gain_db, hdt_s=hdt_s)


def is_continuous(setups: dict[int, VallenSetup], waves: Database) -> bool:
    """Whether the setup says so, or most records adjoin and none has a pre-trigger."""
    if any(setup.continuous for setup in setups.values()):
        return True
    ends: dict[int, int] = {}
    adjoining = []
    for record in tradb.records(waves, "d.rowid IN (SELECT rowid FROM tr_data LIMIT 1000)"):
        if record.pretrigger:
            return False
        if record.channel in ends:
            adjoining.append(record.first_sample == ends[record.channel])
        ends[record.channel] = record.first_sample + record.length
    return 2 * sum(adjoining) > len(adjoining)


def kinds_of_record(waves: Database, settings: AcquireSettings, meta: Meta) -> list[tradb.Record]:
    """One record for each combination of channel, rate and scale, checked against the flags."""
    first = "d.rowid IN (SELECT min(rowid) FROM tr_data GROUP BY Chan, SampleRate, ParamID)"
    kinds = list(tradb.records(waves, first))
    for record in kinds:
        sample_rate(settings, record.sample_rate_hz)
        check_calibrated(settings, record.volts_per_count, meta.gain_db)
    return kinds


def continuous_signal(kinds: list[tradb.Record]) -> Signal:
    scales = sorted({(record.channel, record.volts_per_count) for record in kinds})
    channels, volts = zip(*scales, strict=True)
    limits.check(len(channels), limits.CHANNELS, "channels", "Record fewer")
    if len(set(channels)) < len(channels) or len({each.sample_rate_hz for each in kinds}) > 1:
        finding = "is a continuous recording with more than one sample rate or input range"
        raise AecliError(finding, "Save the part with each setting in a file of its own")
    rails = (-SATURATION * FULL_SCALE, SATURATION * FULL_SCALE)
    return Signal(float(kinds[0].sample_rate_hz), channels, volts, (0.0,) * len(channels), rails)


def _kept_spans(path: Path | None, setups: dict[int, VallenSetup], runs: Runs) -> list[_Span]:
    """The runs of a continuous test, whose .pridb has a hit for each record."""
    if path:
        with open_database(path) as hits:
            for table, *_ in pridb.hit_tables(hits, setups):
                runs.push(Hits(table | {"specimen": np.full(len(table["time_s"]), path.stem)}))
    runs.check_settings()
    runs.check()
    return runs.spans()


def _blocks(
    path: Path, signal: Signal, spans: list[_Span], losses: Counter[str]
) -> Iterator[Block]:
    with open_database(path) as waves, progress.task("Reading", tradb.record_count(waves)) as done:

        def pieces(channel: int) -> Iterator[Piece]:
            for first_s, end_s, shift_s in spans:
                ticks = [time_s * waves.ticks_per_s - 0.5 for time_s in (first_s, end_s)]
                shift = round(shift_s * signal.sample_rate_hz)
                where = "d.Chan = ? AND d.Time BETWEEN ? AND ?"
                for record in tradb.records(waves, where, [channel, *ticks]):
                    yield record.first_sample + shift, tradb.samples(waves, record)[np.newaxis]
                    done()

        yield from side_by_side(list(map(pieces, signal.channels)), signal.sample_rate_hz, losses)


def _records_as_hits(path: Path) -> Iterator[Hits]:
    with open_database(path) as waves, progress.task("Reading", tradb.record_count(waves)) as done:
        for hits in waveform_hits(waves, tradb.records(waves, order="d.rowid")):
            yield hits
            done(len(hits))


def waveform_hits(waves: Database, all_records: Iterable[tradb.Record]) -> Iterator[Hits]:
    """A hit for each record of a .tradb that has no .pridb."""
    for records in in_batches(all_records, lambda record: record.length):
        waveforms = tradb.waveforms(waves, records)
        table = {
            "channel": np.array([record.channel for record in records], np.int32),
            "time_s": np.array([record.time_s for record in records]),
            "threshold_v": np.array([record.threshold_v for record in records], float),
        } | status_columns(np.array([record.status for record in records]))
        yield Hits(table | {"clipped": table["clipped"] | saturated(waveforms)}, waveforms)


def with_waveforms(
    table: Table, records: list[tradb.Record | None], waves: Database
) -> Iterator[Hits]:
    """The hits of `table` with their `records`, in batches."""
    status = np.array([record.status if record else 0 for record in records], int)
    table[TEST_PULSE] |= status_columns(status)[TEST_PULSE]
    for row, record in enumerate(records):
        if record and record.threshold_v:  # as the hardware rounded it
            table["threshold_v"][row] = record.threshold_v
    start = 0
    for batch in in_batches(records, lambda record: record.length if record else 0):
        yield Hits(take(table, slice(start, start + len(batch))), tradb.waveforms(waves, batch))
        start += len(batch)


def _hits(
    pridb_path: Path, tradb_path: Path | None, setups: dict[int, VallenSetup], losses: Counter[str]
) -> Iterator[Hits]:
    def tables() -> Generator[tuple[Table, Array]]:
        with (
            open_database(pridb_path) as hits,
            progress.task("Reading", pridb.hit_count(hits)) as done,
        ):
            for table, trais, _ in pridb.hit_tables(hits, setups):
                yield table, trais
                done(len(trais))

    if tradb_path is None:
        yield from (Hits(table) for table, _ in tables())
        return
    matched = 0
    with open_database(tradb_path) as waves, contextlib.closing(tables()) as batches:
        for table, trais in batches:
            records = tradb.records_of_hits(waves, trais, table["channel"], table["time_s"])
            matched += len({record.row for record in records if record})
            yield from with_waveforms(table, records, waves)
        unmatched = tradb.record_count(waves) - matched
        if unmatched and not matched:
            finding = f"none of its waveforms belongs to a hit in {pridb_path.name}"
            raise AecliError(finding, "To read either alone, put it in a folder of its own")
    losses["waveforms_without_a_hit"] = unmatched
