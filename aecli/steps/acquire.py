"""Read a source into a recording or a file of hits."""

import logging
import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from aecli.errors import FileName, UsageError, concerning
from aecli.records.signals import HitSource, SignalSource, Source, as_read
from aecli.settings.acquire import AcquireSettings
from aecli.settings.needs import FILES
from aecli.sources.checking import Acquired, watched
from aecli.sources.devices.ports import is_port
from aecli.sources.opening import named, open_inputs
from aecli.sources.registry import READERS, files_read, find_inputs, stored_histories
from aecli.sources.runs import on_one_clock
from aecli.store.atomic import check_output
from aecli.store.history import History, extend_history
from aecli.store.hits import write_hits
from aecli.store.recording import write_recording

if TYPE_CHECKING:
    from pandas import DataFrame

log = logging.getLogger(__name__)


def acquire(
    sources: "FileName | Sequence[FileName] | DataFrame",
    output: FileName,
    settings: AcquireSettings = AcquireSettings(),
) -> Acquired:
    """Read files into one aecli file, in bounded memory.

    A continuous signal becomes a recording; triggered waveforms and hit tables become hits.
    docs/formats.md lists the formats. `aecli.steps.record.record` reads a serial port.

    Parameters
    ----------
    sources
        One or more files, or folders of them. A Vallen file finds its partner. Or a pandas
        DataFrame with a row per hit, which is read like a CSV file.
    output
        The HDF5 file to write.
    settings
        The specimen and its labels, and the rate, scale or layout that a source does not state.

    Returns
    -------
    Acquired
        What was understood: the kind of file, its channels, rates, counts and losses.
    """
    if hasattr(sources, "iloc"):
        return _acquire_frame(sources, output, settings)
    given = [sources] if isinstance(sources, str | os.PathLike) else list(sources)
    if not all(isinstance(source, str | os.PathLike) for source in given):
        remedy = "Give file names, or one DataFrame (pandas.concat joins several)"
        raise UsageError("the sources are not all names of files", remedy)
    if not given:
        raise UsageError("there is no source", "Name a file or a serial port")
    if port := next((source for source in given if is_port(source, settings)), None):
        remedy = "Give it as the only source, or in Python to aecli.steps.record.record"
        raise UsageError("is a serial port", remedy, port)
    inputs = find_inputs(list(map(Path, given)), settings)
    check_output(output, files_read(inputs))
    with concerning(*given):
        source = open_inputs(inputs, settings)
        files = [file for each in inputs for file in each.files]
        history = extend_history("acquire", settings, files, *stored_histories(inputs))
        return replace(
            _written(source, output, history, settings), files=[file.name for file in files]
        )


def _acquire_frame(frame: "DataFrame", output: FileName, settings: AcquireSettings) -> Acquired:
    from aecli.sources.tables.frames import NAME, read_frame

    check_output(output)
    with concerning(NAME):
        settings.check()
        settings.check_source(FILES, *READERS["text"].offers)
        source = named(read_frame(frame, settings), NAME.name, settings)
        assert isinstance(source, HitSource)
        history = extend_history("acquire", settings, [NAME])
        return _written(on_one_clock(source, settings), output, history, settings)


def _written(
    source: Source, output: FileName, history: History, settings: AcquireSettings
) -> Acquired:
    source, summary = watched(source, settings)
    if isinstance(source, SignalSource):
        write_recording(output, source, history)
    else:
        write_hits(output, "hits", source, history)
    meta, side_tables = as_read(source)
    summary = replace(summary, meta=meta, side_tables=side_tables)
    _report_losses(summary)
    return summary


def _report_losses(summary: Acquired) -> None:
    if summary.meta.ended:
        log.warning(f"The data ends early: {summary.meta.ended}.")
    for name, count in summary.meta.losses.items():
        if count:
            log.warning(f"Not read: {count:,} {name.replace('_', ' ')}.")
    if len(summary.sample_rates_hz) > 1:
        log.warning("The waveforms have different sample rates. Each keeps its own.")
