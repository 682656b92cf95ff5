"""The waveform records of a .tradb.

vallenae can read them, but importing it takes longer than reading a usual test (0.4 s, for pandas).
It also inflates a record of any size, and queries the views that `database` avoids.
"""

import contextlib
import io
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import soundfile

from aecli import limits
from aecli.records.signals import Waveforms
from aecli.records.tables import Array
from aecli.sources.vallen.database import Database

_PLAIN, _FLAC = 0, 2  # values of DataFormat
_CLOCK_HZ = 40e6  # every rate is this over a whole number
_NO_SAMPLES = np.empty(0, np.int16)


class Record(NamedTuple):
    """A record without its samples."""

    row: int
    trai: int
    channel: int
    time_s: float  # of the sample at `pretrigger`
    pretrigger: int
    length: int
    sample_rate_hz: float
    volts_per_count: float
    status: int
    threshold_v: float | None

    def index_of(self, time_s: float) -> int:
        return self.pretrigger + round((time_s - self.time_s) * self.sample_rate_hz)

    @property
    def first_sample(self) -> int:
        """The number of its first sample, counted from time 0."""
        return -self.index_of(0.0)


def records(
    tradb: Database, where: str = "1", values: Iterable[float] = (), order: str = "d.Time, d.Chan"
) -> Iterator[Record]:
    """The records that meet an SQL condition, by default in order of time."""
    threshold = "d.Thr * p.ADC_µV / 1e6" if "Thr" in tradb.columns("tr_data") else "NULL"
    query = (
        "SELECT d.rowid, d.TRAI, d.Chan, d.Time / ?, d.Pretrigger, d.Samples, d.SampleRate, "
        f"p.TR_mV / 1e3, ifnull(d.Status, 0), {threshold} FROM tr_data d "
        f"LEFT JOIN tr_params p ON p.ID = d.ParamID WHERE {where} ORDER BY {order}"
    )
    for record in map(Record._make, tradb.execute(query, (tradb.ticks_per_s, *values))):
        are_numbers = {int, float}.issuperset(map(type, record[2:-1]))
        if not are_numbers or min(record.sample_rate_hz, record.volts_per_count) <= 0:
            tradb.report_damage(record.trai, "has no valid rate or scale", "Copy it again")
            continue
        remedy = "Record shorter waveforms"
        limits.check(record.length, limits.WAVEFORM_SAMPLES, "samples in one waveform", remedy)
        yield record._replace(sample_rate_hz=rate) if (rate := _true_rate(record)) else record


def _true_rate(record: Record) -> float | None:
    """A rate such as 10/3 MHz, if the record has it cut to a whole number."""
    stored = record.sample_rate_hz
    if stored % 50 == 0:
        return None
    divided = _CLOCK_HZ / max(round(_CLOCK_HZ / stored), 1)
    return divided if abs(divided - stored) < 1 else None


def record_count(tradb: Database) -> int:
    return int(tradb.execute("SELECT count(*) FROM tr_data").fetchone()[0])


def records_of_hits(
    tradb: Database, trais: Array, channels: Array, times_s: Array
) -> list[Record | None]:
    """Each hit's record, with the hit's time as its trigger.

    Labs reuse these files, so a number may recur: the record must also cover the hit's time.
    """
    numbers = ",".join(map(str, np.unique(trais[trais > 0]).tolist()))
    candidates: dict[tuple[int, int], list[Record]] = {}
    for record in records(tradb, f"d.TRAI IN ({numbers})") if numbers else ():
        candidates.setdefault((record.trai, record.channel), []).append(record)

    def matching(trai: int, channel: int, time_s: float) -> Record | None:
        for record in candidates.get((trai, channel), []):
            if 0 <= (index := record.index_of(time_s)) < record.length:
                return record._replace(time_s=time_s, pretrigger=index)
        return None

    return list(map(matching, trais.tolist(), channels.tolist(), times_s.tolist()))


def samples(tradb: Database, record: Record) -> Array:
    """A record's samples. A damaged one is refused or, while the file is followed, empty."""
    query = (
        "SELECT DataFormat, CAST(Data AS BLOB) FROM tr_data WHERE rowid = ? AND length(Data) <= ?"
    )
    found = tradb.execute(query, (record.row, 4 * record.length + 2**14)).fetchone()
    encoding, blob = found or (_PLAIN, b"")
    finding, remedy = "is damaged", "Copy the file again"
    counts = _NO_SAMPLES
    if encoding == _PLAIN:
        counts = np.frombuffer(blob, "<i2", len(blob) // 2)
    elif encoding == _FLAC:
        with contextlib.suppress(soundfile.SoundFileError):
            counts = soundfile.read(io.BytesIO(blob), record.length + 1, dtype="int16")[0]
    else:
        finding = f"has the unknown data format {encoding}"
        remedy = "Save the waveforms uncompressed or as FLAC"
    if counts.shape == (record.length,):
        return counts
    tradb.report_damage(record.trai, finding, remedy)
    return _NO_SAMPLES


def waveforms(tradb: Database, wanted: Sequence[Record | None]) -> Waveforms:
    rows = [samples(tradb, record) if record else _NO_SAMPLES for record in wanted]
    sound = [record if len(row) else None for record, row in zip(wanted, rows, strict=True)]
    return Waveforms.from_rows(
        rows,
        np.array([record.sample_rate_hz if record else np.nan for record in sound]),
        np.array([record.volts_per_count if record else np.nan for record in sound]),
        pretrigger=np.array([record.pretrigger if record else 0 for record in sound]),
    )
