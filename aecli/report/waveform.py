"""One hit: its waveform with the features marked, its spectrum and its spectrogram."""

from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from scipy.signal import welch

from aecli.analysis.waveforms import thinned
from aecli.collection.hits import Collection
from aecli.errors import AecliError
from aecli.features.extractor import FROM_WAVEFORM, Extractor
from aecli.features.measure import HitPicture
from aecli.learning.models.neural.augmentation import at_snr
from aecli.records.tables import Array, Table, stacked
from aecli.report.axes import add_legend, axis_label, in_axis_units, scientific
from aecli.report.narrowing import narrowed, numbers_at, subject_at
from aecli.report.picture import NothingToDraw, Picture
from aecli.report.scores import noise_level
from aecli.report.style import BLUE, GREY, INK, RED, is_narrow, new_figure, styled
from aecli.settings.plot import PlotSettings
from aecli.store.hits import HitsFile

_QUOTED = ("amplitude_db", "rise_time_s", "duration_s", "counts", "absolute_energy_aj")
_RANGE_DB = 60
_SHOWN_POWER = 0.995
_MOST_FRAMES = 16_000
_MOST_COLUMNS = 400
_MOST_SAMPLES = 100_000


def _chosen_row(hits: Collection, settings: PlotSettings) -> int:
    if not hits.has_waveform.any():
        raise NothingToDraw("holds no waveforms", "Choose another --kind")
    if settings.hit is not None:
        settings.check()
        if settings.hit <= len(hits):  # a hit_id is a 64-bit hash, and never so small
            return settings.hit - 1
        if not len(found := np.flatnonzero(hits.table(["hit_id"])["hit_id"] == settings.hit)):
            remedy = f"Give a hit_id with all its digits, or a number from 1 to {len(hits)}"
            raise AecliError(f"has no hit {settings.hit}", remedy)
        return int(found[0])
    rows = np.arange(len(hits))[narrowed(hits, settings)]
    table = numbers_at(hits, ["amplitude_db", "clipped", FROM_WAVEFORM], rows)
    intact = (table[FROM_WAVEFORM] == 1) & (table.get("clipped", 0) != 1)
    amplitude_db = np.nan_to_num(table.get("amplitude_db", np.zeros(len(rows))))
    return int(rows[np.lexsort((amplitude_db, intact, hits.has_waveform[rows]))[-1]])


@styled()
def draw_noise(path: Path, settings: PlotSettings) -> Picture:
    """The hit of `draw_hit` and its spectrum, with the white noise that `evaluate` adds."""
    hits = Collection(path, "hits")
    row = _chosen_row(hits, settings)
    (waveforms,) = hits.waveforms(np.array([row]))
    if not waveforms.usable()[0] or not np.ptp(volts := waveforms.volts(0)):
        raise _without_waveform(row)
    rate_hz, random = float(waveforms.sample_rate_hz[0]), np.random.default_rng(0)
    levels = [np.inf, *settings.snr_db]
    figure = new_figure(0.6 + 0.95 * len(levels))
    grid = figure.subplots(len(levels), 2, sharex="col", sharey="col", squeeze=False)
    tables = {}
    for level, (left, right) in zip(levels, grid, strict=True):
        (noisy,) = at_snr(volts[None], level, random)
        line = thinned(noisy, rate_hz, _MOST_COLUMNS * 4)
        frequency_hz, power = welch(noisy, rate_hz, nperseg=min(len(noisy), 1024))
        left.plot(1e6 * line["record_time_s"], 1e3 * line["signal_v"], color=INK, linewidth=0.5)
        right.plot(frequency_hz / 1e3, 1e6 * np.sqrt(power), color=INK, linewidth=0.5)
        left.set(
            ylabel="Signal (mV)",
            title=f"{noise_level(level).capitalize()}{' dB' * (level < np.inf)}",
        )
        right.set_ylabel("µV/√Hz")
        spectrum = {"frequency_hz": frequency_hz, "density_v2_per_hz": power}
        tables[f"{level:g}"] = stacked("series", {"waveform": line, "spectrum": spectrum})
    left.set_xlabel("Time in the record (µs)")
    right.set_xlabel("Frequency (kHz)")
    clipped = ", clipped," * bool(
        numbers_at(hits, ["clipped"], np.array([row])).get("clipped") == 1
    )
    whose = f"{subject_at(hits, np.array([row]), settings)}, hit {row + 1}{clipped}"
    return Picture(figure, stacked("snr_db", tables), f"{whose} with white noise")


def _without_waveform(row: int) -> NothingToDraw:
    finding = f"hit {row + 1} has no waveform, or one that is constant or not finite"
    return NothingToDraw(finding, "Choose another with --hit")


@styled()
def draw_hit(path: Path, settings: PlotSettings) -> Picture:
    """The hit `settings.hit` or the strongest intact one, as `extract` would measure it."""
    row = _chosen_row(Collection(path, "hits"), settings)
    with HitsFile(path) as file:
        hit, extractor = next(file.batches(rows=np.array([row]))), Extractor(file.meta)
    marks, waveforms = extractor.picture(hit), extractor.without_offsets(hit).waveforms
    if waveforms is None or marks is None or not np.isfinite(marks.power_share).all():
        raise _without_waveform(row)
    values = {name: column[0] for name, column in extractor.measure(hit).items()}
    volts, rate_hz = waveforms.volts(0), float(waveforms.sample_rate_hz[0])
    waveform = thinned(volts, rate_hz, _MOST_SAMPLES)
    spectrum = {"frequency_hz": marks.frequency_hz, "power_share": marks.power_share}
    busy_hz = marks.frequency_hz[np.argmax(np.cumsum(marks.power_share) >= _SHOWN_POWER)]
    top_hz = float(np.clip(1.5 * busy_hz, rate_hz / 50, rate_hz / 2))

    figure = new_figure(5.8 if is_narrow() else 4.4)
    beside = [["wave", "facts"], ["gram", "spectrum"]]
    below = [["wave", "."], ["gram", "spectrum"], ["facts", "."]]
    mosaic: Any = below if is_narrow() else beside
    axes = figure.subplot_mosaic(mosaic, width_ratios=(3, 1))
    axes["gram"].sharex(axes["wave"])
    axes["spectrum"].sharey(axes["gram"])
    entries = _draw_waveform(axes["wave"], waveform, marks, values.get("threshold_v", np.nan))
    scale = axes["spectrum"].inset_axes((0, -0.05, 1, 0.05))  # serves as the spectrum's axis too
    frames = _draw_spectrogram(axes["gram"], scale, volts, rate_hz, top_hz)
    _draw_spectrum(axes["spectrum"], spectrum)
    quoted = [*_QUOTED, "peak_frequency_hz", "spectral_centroid_hz"]
    _write_facts(axes["facts"], {name: values[name] for name in quoted})
    if clipped := values.get("clipped") == 1:
        note = "Clipped: its amplitude and energy are lower bounds, and its spectrum is distorted"
        axes["wave"].set_title(note, fontsize=7.5)
    elif not values[FROM_WAVEFORM]:
        note = "The record lacks part of the hit: amplitude to energy are the instrument's values"
        axes["wave"].set_title(note, color=GREY, fontsize=7)
    figure.align_ylabels([axes["wave"], axes["gram"]])
    add_legend(figure, entries)
    when = f", at {values['time_s']:.6f} s" if np.isfinite(values["time_s"]) else ""
    subject = f"Specimen {values['specimen']}, hit {row + 1} (hit_id {hit.table['hit_id'][0]})"
    subject += f", channel {values['channel']}"
    facts = {name: values[name] for name in quoted} | {"clipped": int(clipped)}
    numbers = {"features": {name: np.array([value]) for name, value in facts.items()}}
    numbers |= {"waveform": waveform, "spectrum": spectrum, "spectrogram": frames}
    return Picture(figure, stacked("series", numbers), subject + when)


def _draw_waveform(
    axes: Axes, waveform: Table, marks: HitPicture, threshold_v: float
) -> dict[str, Artist]:
    time_us, mv = 1e6 * waveform["record_time_s"], 1e3 * waveform["signal_v"]
    first, peak, last, onset = 1e6 * np.array(
        [marks.first_s, marks.peak_s, marks.last_s, marks.onset_s]
    )
    axes.plot(time_us, mv, color=BLUE, linewidth=0.5)
    entries: dict[str, Artist] = {}
    if np.isfinite(threshold_v):
        for sign in (1, -1):
            entries["threshold"] = axes.axhline(sign * 1e3 * threshold_v, c=RED, ls="--", lw=0.7)
    if np.isfinite(first):
        entries["duration"] = axes.axvspan(first, last, color="#ededed", linewidth=0, zorder=0)
        entries["rise time"] = axes.axvspan(first, peak, color="#c8c8c8", linewidth=0, zorder=0)
    (entries["peak"],) = axes.plot(peak, np.interp(peak, time_us, mv), "o", color=INK, mfc="none")
    if np.isfinite(onset):
        entries["AIC onset"] = axes.axvline(onset, color=INK, linestyle=":", linewidth=0.9)
    axes.set(xlim=time_us[[0, -1]], ylabel="Signal at the sensor (mV)")
    axes.tick_params(labelbottom=False)
    return entries


def _draw_spectrogram(
    axes: Axes, scale: Axes, volts: Array, rate_hz: float, top_hz: float
) -> Table:
    from scipy.signal import ShortTimeFFT

    # Some 24 independent frequencies up to `top_hz`, unless the record is too short for that.
    size = max(2, min(round(24 * rate_hz / top_hz), len(volts) // 4))
    hop = max(1, size // 32, len(volts) // _MOST_FRAMES)
    size = max(size, 2 * hop)  # the frames of a long record must still cover all of it
    padded = max(size, min(4 * size, 1024))
    transform = ShortTimeFFT.from_window("hann", rate_hz, size, size - hop, mfft=padded)
    frequency_hz = transform.f[transform.f <= top_hz + transform.delta_f]
    power = transform.spectrogram(volts - volts.mean())[: len(frequency_hz)]
    joined = -(-power.shape[1] // _MOST_COLUMNS)
    starts = np.arange(0, power.shape[1], joined)
    power = np.add.reduceat(power, starts, axis=1)
    time_s = transform.t(len(volts))[starts] + (joined - 1) / 2 * transform.delta_t
    level_db = 10 * np.log10(np.maximum(power / power.max(), 1e-12))
    mesh = axes.pcolormesh(
        1e6 * time_s, frequency_hz / 1e3, level_db, vmin=-_RANGE_DB, cmap="magma", rasterized=True
    )
    axes.set(ylim=(0, top_hz / 1e3), xlabel="Time in the record (µs)", ylabel="Frequency (kHz)")
    axes.figure.colorbar(
        mesh,
        scale,
        location="bottom",
        label="Power (dB)" if is_narrow() else "Power (dB re its peak)",
    )
    times, frequencies = np.meshgrid(time_s, frequency_hz)
    cells = {"record_time_s": times, "frequency_hz": frequencies, "level_db": level_db}
    return {name: values.ravel() for name, values in cells.items()}


def _draw_spectrum(axes: Axes, spectrum: Table) -> None:
    share = spectrum["power_share"]
    axes.plot(10 * np.log10(share / share.max()), spectrum["frequency_hz"] / 1e3, c=BLUE, lw=0.8)
    axes.set(xlim=(-_RANGE_DB, 0), xticks=[])
    axes.tick_params(labelleft=False)


def _write_facts(axes: Axes, values: dict[str, float]) -> None:
    axes.set_axis_off()
    for line, (name, value) in enumerate(values.items()):
        number = float(in_axis_units(name, np.array(value)))
        text = "–" if np.isnan(number) else f"{number:,.0f}" if number >= 1e3 else f"{number:.4g}"
        text = scientific(number) if number >= 1e6 else text
        height = 0.92 - 0.135 * line
        axes.text(0, height, axis_label(name), color=GREY, fontsize=7, transform=axes.transAxes)
        axes.text(1.15, height, text, ha="right", fontsize=7, transform=axes.transAxes)
