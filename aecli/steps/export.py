"""`export`: an aecli file in a form that other programs read."""

import logging
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from aecli.columns import IDENTITY
from aecli.errors import AecliError, FileName, UsageError, concerning
from aecli.records.learning import Evaluations, Predictions, Selection
from aecli.records.signals import SignalSource
from aecli.records.tables import Table, concatenate, row_count
from aecli.store.atomic import check_output, replacing
from aecli.store.csv_export import write_csv
from aecli.store.files import StoredFile
from aecli.store.hits import HitsFile
from aecli.store.recording import RecordingFile

log = logging.getLogger(__name__)


def export(source: FileName, output: FileName) -> tuple[int, str]:
    """Write a table as .csv, or a recording as .wav, .flac or .npy. Returns how many of what."""
    check_output(output, [source])
    suffix = Path(output).suffix.lower()
    with StoredFile(source) as stored, concerning(source):
        if stored.kind == "model":
            raise AecliError(
                "is a model, which has no table", "Use aecli info --json or aecli plot"
            )
        allowed = (".wav", ".flac", ".npy") if stored.kind == "recording" else (".csv",)
        if suffix not in allowed:
            finding = f"a {stored.kind} file cannot be written as '{suffix}'"
            raise UsageError(finding, f"End the name in {' or '.join(allowed)}", output)
        if stored.kind == "recording":
            return _export_samples(source, output, suffix), "samples a channel"
        tables = _tables(stored)
        if stored.simulated:
            tables = (table | {"simulated": np.full(row_count(table), True)} for table in tables)
        return write_csv(output, tables), "rows"


def _tables(stored: StoredFile) -> Iterable[Table]:
    if stored.kind == "selection":
        yield stored.record(Selection).choice.figures
    elif stored.kind == "predictions":
        yield stored.record(Predictions).hits
    elif stored.kind == "evaluation":
        models = stored.record(Evaluations).models
        yield concatenate([{"model": np.full(row_count(m.hits), m.name)} | m.hits for m in models])
    else:
        with HitsFile(stored.path) as file:
            first = [*IDENTITY[1:], *(name for name in file.meta.labels if name in file.columns)]
            columns = dict.fromkeys([*first, *file.columns])
            yield from (hits.table for hits in file.batches(columns, waveforms=False))


def _export_samples(source: FileName, output: FileName, suffix: str) -> int:
    with RecordingFile(source) as file, replacing(output) as partial:
        if suffix == ".npy":
            _write_npy(partial, file)
        else:
            from aecli.sources.wav import write_wav

            samples = SignalSource(file.meta, file.signal, file.blocks())
            write_wav(partial, samples, suffix, file.samples)
        return file.samples


def _write_npy(path: Path, file: RecordingFile) -> None:
    """Volts at the sensor, shaped (samples,) or (samples, channels), written block by block."""
    signal = file.signal
    if gaps := len(file.spans()) - 1:
        log.warning("The %d gaps are closed up, so later samples lose their time.", gaps)
    shape = (file.samples, len(signal.channels)) if len(signal.channels) > 1 else (file.samples,)
    with path.open("wb") as target:
        header = {"descr": "<f8", "fortran_order": False, "shape": shape}
        np.lib.format.write_array_header_1_0(target, header)
        for block in file.blocks():
            volts = (block.samples.T - np.array(signal.zero_count)) * signal.volts_per_count
            target.write(volts.astype("<f8").tobytes())
