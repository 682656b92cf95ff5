"""Read a source into a recording or a file of hits."""

import logging
import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from aecli.errors import AecliError, FileName, UsageError, concerning, listing
from aecli.records.signals import Hits, HitSource, SignalSource, Source
from aecli.records.tables import as_text
from aecli.settings.acquire import AcquireSettings
from aecli.sources.devices.ports import is_port
from aecli.sources.hdf5 import stored_history
from aecli.sources.joining import joined
from aecli.sources.pulses import without_test_pulses
from aecli.sources.registry import READERS, Input, find_inputs
from aecli.sources.summary import Acquired, watched
from aecli.store.atomic import check_output
from aecli.store.history import extend_history
from aecli.store.hits import write_hits
from aecli.store.recording import write_recording

log = logging.getLogger(__name__)


def acquire(
    sources: FileName | Sequence[FileName],
    output: FileName,
    settings: AcquireSettings = AcquireSettings(),
) -> Acquired:
    """Read files into one aecli file, in bounded memory.

    A continuous signal becomes a recording; triggered waveforms and hit tables become hits.
    docs/formats.md lists the formats. `aecli.steps.record.record` reads a serial port.

    Parameters
    ----------
    sources
        One or more files, or folders of them. A Vallen file finds its partner.
    output
        The HDF5 file to write.
    settings
        The specimen and its labels, and the rate, scale or layout that a source does not state.

    Returns
    -------
    Acquired
        What was understood: the kind of file, its channels, rates, counts and losses.
    """
    given = [sources] if isinstance(sources, str | os.PathLike) else list(sources)
    if not given:
        raise UsageError("there is no source", "Name a file or a serial port")
    if port := next((source for source in given if is_port(source, settings)), None):
        remedy = "Give it as the only source, or in Python to aecli.steps.record.record"
        raise UsageError("is a serial port", remedy, port)
    inputs = find_inputs(list(map(Path, given)), settings)
    files = [file for each in inputs for file in each.files]
    inside = [file for folder in files if folder.is_dir() for file in folder.iterdir()]
    check_output(output, files + [file for file in inside if file.suffix != ".h5"])

    with concerning(*given):
        named = (_named(_opened(each, settings), each.files[0], settings) for each in inputs)
        source, summary = watched(next(named) if len(inputs) == 1 else joined(named, settings))
        stored = [each.files[0] for each in inputs if each.reader is READERS["hdf5"]]
        history = extend_history("acquire", settings, files, *map(stored_history, stored))
        if isinstance(source, SignalSource):
            write_recording(output, source, history)
        else:
            write_hits(output, "hits", source, history)
    summary.files = [file.name for file in files]
    _report_losses(summary)
    return summary


def _opened(files: Input, settings: AcquireSettings) -> Source:
    source = files.open(settings)
    if isinstance(source, SignalSource) or settings.test_pulses:
        return source
    return replace(source, batches=without_test_pulses(source, lambda: files.open(settings)))


def _named(source: Source, path: Path, settings: AcquireSettings) -> Source:
    """Give `source` its specimen and labels."""
    default = path.resolve().name if path.is_dir() else path.stem
    if isinstance(source, SignalSource):
        specimen = settings.specimen or source.signal.specimen or default
        labels = source.signal.labels | settings.label
        return replace(source, signal=replace(source.signal, specimen=specimen, labels=labels))
    if settings.specimen:
        source.meta.stages = [
            replace(each, specimen=settings.specimen) for each in source.meta.stages
        ]
    return replace(source, batches=_named_hits(source, default, settings))


def _named_hits(source: HitSource, default: str, settings: AcquireSettings) -> Iterator[Hits]:
    specimens: set[str] = set()
    for hits in source.batches:
        table = dict(hits.table)
        own = as_text(table.get("specimen", np.full(len(hits), "")))
        table["specimen"] = np.where(own == "", default, own)
        if settings.specimen:
            specimens.update(np.unique(own[own != ""]).tolist())
            table["specimen"] = np.full(len(hits), settings.specimen)
        for name, value in settings.label.items():
            if name in table and (others := set(np.unique(as_text(table[name]))) - {value, ""}):
                finding = f"--label {name}={value} contradicts its column ({listing(others, 3)})"
                raise AecliError(finding, "Leave the label out, or give it another name")
            table[name] = np.full(len(hits), value)
        yield Hits(table, hits.waveforms)
    if len(specimens) > 1:
        log.warning(f"--specimen makes one specimen of {listing(sorted(specimens))}.")
    source.meta.labels += [name for name in settings.label if name not in source.meta.labels]


def _report_losses(summary: Acquired) -> None:
    if summary.meta.ended:
        log.warning(f"The data ends early: {summary.meta.ended}.")
    for name, count in summary.meta.losses.items():
        if count:
            log.warning(f"Not read: {count:,} {name.replace('_', ' ')}.")
    if len(summary.sample_rates_hz) > 1:
        log.warning("The waveforms have different sample rates. Each keeps its own.")
