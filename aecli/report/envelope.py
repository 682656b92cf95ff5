"""A recording as its min–max envelope, with the threshold and the hits."""

import logging
import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter

from aecli import progress
from aecli.analysis.waveforms import Envelope
from aecli.collection.hits import Collection
from aecli.errors import AecliError, concerning, listing
from aecli.records.tables import Array, Table, concatenate, take
from aecli.report.axes import add_legend
from aecli.report.layout import new_figure, shared_grid
from aecli.report.picture import Picture
from aecli.report.style import BLUE, INK, PALE, RED, shown
from aecli.report.subset import Subset
from aecli.settings.plot import PlotSettings
from aecli.store.recording import RecordingFile
from aecli.units import db_to_volts, volts_to_db

_BINS = 2000
_BLOCK_SAMPLES = 2**21
_MOST_CHANNELS = 16
_LINEAR_RANGE = 30  # beyond this many thresholds, a linear axis would hide the threshold


def _channels(channels: Sequence[int], wanted: int | None) -> range:
    """The indices of the channels to draw."""
    if wanted is not None:
        if wanted not in channels:
            remedy = f"Choose from {listing(map(str, channels))}"
            raise AecliError(f"has no channel {wanted}", remedy)
        return range(channels.index(wanted), channels.index(wanted) + 1)
    if len(channels) > _MOST_CHANNELS:
        message = "Drawing the first %d of %d channels. Choose another with --channel."
        logging.getLogger(__name__).info(message, _MOST_CHANNELS, len(channels))
    return range(min(len(channels), _MOST_CHANNELS))


def _measure(file: RecordingFile, channels: range, settings: PlotSettings) -> Envelope:
    """The envelope in counts. Only the samples between the start and the end are read."""
    rate, spans = file.signal.sample_rate_hz, file.spans()
    begins_s = min((at_s for _, _, at_s in spans), default=0.0)
    ends_s = max((at_s + (end - first) / rate for first, end, at_s in spans), default=0.0)
    start_s = begins_s if settings.start_s is None else max(settings.start_s, begins_s)
    end_s = ends_s if settings.end_s is None else min(settings.end_s, ends_s)
    # Rounded down, since a bin shorter than a sample could be empty and look like a gap.
    if (samples := math.floor((end_s - start_s) * rate + 1e-4)) < 1:
        remedy = f"Give a time between {begins_s:g} and {ends_s:g} s"
        raise AecliError("has no samples between --start-s and --end-s", remedy)
    envelope = Envelope(len(channels), start_s, end_s, min(samples, _BINS))
    step, own = _BLOCK_SAMPLES // len(channels), slice(channels.start, channels.stop)
    with progress.task("Reading the recording", samples) as advance:
        for first, end, at_s in spans:
            end = min(end, first + math.ceil((end_s - at_s) * rate))
            for start in range(first + max(math.floor((start_s - at_s) * rate), 0), end, step):
                block = file.read(start, min(start + step, end), own)
                envelope.add(block, at_s + (start - first) / rate, rate)
                advance(block.shape[1])
    return envelope


def _marked_hits(file: RecordingFile, settings: PlotSettings) -> Table:
    """The channel, time and threshold of each hit of `--hits`."""
    if settings.hits is None:
        if settings.keep:
            settings.refuse("keep", "without --hits")
        return {name: np.empty(0) for name in ("channel", "time_s", "threshold_v")}
    kept = Subset(Collection(settings.hits), PlotSettings(keep=settings.keep))
    with concerning(settings.hits):
        table = kept.table("specimen", "channel", "time_s", "threshold_v")
    specimens, specimen = table.pop("specimen"), file.signal.specimen
    if specimen not in specimens:
        finding = f"has no hits of specimen '{specimen}', which was recorded"
        raise AecliError(finding, "Give the hits detected in this recording", settings.hits)
    table.setdefault("threshold_v", np.full(len(specimens), np.nan))
    return take(table, specimens == specimen)


def draw_envelope(path: Path, settings: PlotSettings) -> Picture:
    """A panel per channel. The threshold is drawn about the channel's own offset."""
    with RecordingFile(path) as file:
        signal = file.signal
        channels, hits = _channels(signal.channels, settings.channel), _marked_hits(file, settings)
        envelope = _measure(file, channels, settings)
    given_v, edges, tables = settings.threshold_v, envelope.edges_s, []
    if settings.threshold_db is not None:
        given_v = db_to_volts(settings.threshold_db)
    figure = new_figure(1.0 + len(channels) * (1.5 if len(channels) <= 2 else 0.9))
    all_axes = shared_grid(figure, [1] * len(channels), [1])[:, 0]
    for axes, index, *counts in zip(all_axes, channels, envelope.low, envelope.high, strict=True):
        volts = (np.array(counts) - signal.zero_count[index]) * signal.volts_per_count[index]
        own = take(hits, hits["channel"] == signal.channels[index])
        table = {
            "channel": np.full(len(edges) - 1, signal.channels[index]),
            "start_s": edges[:-1],
            "end_s": edges[1:],
            "minimum_v": volts.min(axis=0),
            "maximum_v": volts.max(axis=0),
            "threshold_v": _threshold(own, edges, given_v),
        }
        if settings.hits:
            table["hits"] = np.histogram(own["time_s"], edges)[0]
        _draw_channel(axes, table)
        tables.append(table)
    all_axes[-1].set(xlabel="Time (s)", xlim=edges[[0, -1]])
    figure.align_ylabels()
    add_legend(figure, {"signal, minimum to maximum": BLUE})
    return Picture(figure, concatenate(tables), f"Specimen {shown(signal.specimen)}")


def _threshold(hits: Table, edges: Array, given_v: float | None) -> Array:
    """The threshold in each bin: the one given, or else that of the latest hit."""
    known = take(hits, np.isfinite(hits["threshold_v"] + hits["time_s"]))
    if given_v is not None or len(known["time_s"]) == 0:
        return np.full(len(edges) - 1, np.nan if given_v is None else given_v)
    known = take(known, np.argsort(known["time_s"]))
    latest = np.maximum(np.searchsorted(known["time_s"], edges[1:]) - 1, 0)
    return np.asarray(known["threshold_v"][latest])


def _draw_channel(axes: Axes, table: Table) -> None:
    time_s = (table["start_s"] + table["end_s"]) / 2
    low, high, threshold = (1e3 * table[name] for name in ("minimum_v", "maximum_v", "threshold_v"))
    # A stroke through each bin's extremes stays visible however thin the band is.
    axes.plot(time_s.repeat(2), np.column_stack([low, high]).ravel(), color=BLUE, linewidth=0.5)
    axes.set_ylabel(f"Channel {table['channel'][0]}\n(mV)")
    present, across = np.isfinite(low + high), axes.get_xaxis_transform()
    if not present.all():
        axes.fill_between(time_s, 0, 1, ~present, color=PALE, lw=0.5, transform=across, label="gap")
    if present.any() and np.isfinite(threshold).all():
        offset = np.median((low + high)[present]) / 2
        label = "threshold" + f", {volts_to_db(threshold[0] / 1e3):.1f} dB" * (
            not np.ptp(threshold)
        )
        axes.plot(time_s, offset + np.outer(threshold, [1, -1]), "--", c=RED, lw=0.7, label=label)
        if np.abs(high[present]).max() > _LINEAR_RANGE * (threshold.max() + abs(offset)):
            linear = 10 ** math.ceil(math.log10(threshold.max()))
            axes.set_yscale("symlog", linthresh=linear, linscale=1.5)
            axes.yaxis.set_major_formatter(FuncFormatter(lambda mv, _: f"{mv:g}".replace("-", "−")))
            axes.set_ylabel(f"Channel {table['channel'][0]}\n(mV, log\nbeyond {linear:g})")
    axes.margins(y=0.1)
    if "hits" in table:
        marked = time_s[table["hits"] > 0]
        heights = np.full(len(marked), 0.98)
        axes.plot(marked, heights, "|", c=INK, ms=4, mew=0.5, transform=across, label="hits")
