"""Figures of waveforms: one hit, one hit in noise, a sheet of hits, and the hits of one event."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from aecli.analysis.waveforms import thinned
from aecli.collection.hits import Collection
from aecli.columns import TRIGGER_OFFSET
from aecli.errors import AecliError
from aecli.learning.models.neural.augmentation import at_snr
from aecli.records.location import LOCATED, PLACE, STATUSES
from aecli.records.signals import trigger_time_s
from aecli.records.tables import Array, Table, row_count, stacked, take
from aecli.report.axes import add_legend, name_rows, scientific, swatches
from aecli.report.evaluation import noise_level
from aecli.report.layout import (
    PAGE_WIDTH_IN,
    is_narrow,
    new_figure,
    panels,
    panels_per_row,
    set_title,
)
from aecli.report.picture import NothingToDraw, Picture
from aecli.report.quantities import axis_label, in_axis_units
from aecli.report.style import BLUE, GREY, INK, RED, styled
from aecli.report.subset import classify, first_specimen, narrowed, numbers_at, subject_at
from aecli.settings.plot import PlotSettings
from aecli.store.events import EventsFile
from aecli.store.hits import HitsFile

if TYPE_CHECKING:  # aecli.features and SciPy are slow to import, so only their users import them
    from aecli.features.measure import HitPicture

_QUOTED = ("amplitude_db", "rise_time_s", "duration_s", "counts", "absolute_energy_aj")
_RANGE_DB = 60
_SHOWN_POWER = 0.995
_MOST_FRAMES = 16_000
_MOST_COLUMNS = 400
_MOST_SAMPLES = 100_000
_SHEET_RUNS = 1500  # several to a dot of a printed panel
_EVENT_RUNS = 2000
_FEWEST_SAMPLES = 100  # shown before the first onset


def _chosen_hit(hits: Collection, settings: PlotSettings) -> int:
    from aecli.features.extractor import FROM_WAVEFORM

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
    from scipy.signal import welch

    hits = Collection(path, "hits")
    row = _chosen_hit(hits, settings)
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
    from aecli.features.extractor import FROM_WAVEFORM, Extractor

    row = _chosen_hit(Collection(path, "hits"), settings)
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
    axes: Axes, waveform: Table, marks: "HitPicture", threshold_v: float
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


def _shared_out(count: int, members: list[Array]) -> list[Array]:
    """`count` rows, as evenly among the classes as their sizes allow, and evenly within each."""
    turns = sorted(
        (n, place) for place, rows in enumerate(members) for n in range(len(rows[:count]))
    )
    shares = np.bincount([place for _, place in turns[:count]], minlength=len(members))
    return [
        rows[((np.arange(share) + 0.5) * len(rows) / max(share, 1)).astype(int)]
        for rows, share in zip(members, shares, strict=True)
    ]


@styled()
def draw_waveforms(hits: Collection, settings: PlotSettings) -> Picture:
    """Each waveform has its own vertical scale. Its time counts from the hit's trigger."""
    wanted = np.arange(len(hits))[narrowed(hits, settings)]
    if not len(wanted := wanted[hits.has_waveform[wanted]]):
        raise NothingToDraw("holds no waveforms of these hits", "Choose another --kind")
    classes = classify(hits, wanted, settings)
    picked = _shared_out(settings.count, [wanted[rows] for rows in classes.members().values()])
    chosen = {row: name for name, rows in zip(classes.colours, picked, strict=True) for row in rows}
    table, specimens = hits.table(["time_s", "channel", "clipped"]), hits.coded("specimen")

    per_row = panels_per_row(len(chosen))
    figure, all_axes = panels(len(chosen), per_row, 1.15 if len(chosen) > per_row else 1.5)
    numbers = {}
    for axes, (row, name) in zip(all_axes, chosen.items(), strict=True):
        (stored,) = hits.waveforms(np.array([row]))
        line = thinned(stored.volts(0), stored.sample_rate_hz[0], _SHEET_RUNS)
        line["record_time_s"] -= stored.pretrigger[0] / stored.sample_rate_hz[0]
        microseconds, millivolts = 1e6 * line["record_time_s"], 1e3 * line["signal_v"]
        axes.plot(microseconds, millivolts, color=classes.colours[name], linewidth=0.4)
        axes.margins(x=0)
        axes.locator_params(nbins=4, steps=[1, 2, 5, 10])
        specimen, time_s = specimens.names[specimens.codes[row]], table["time_s"][row]
        words = [f"Hit {row + 1}" if len(hits.paths) == 1 else specimen]
        words += [f"ch. {table['channel'][row]}"] + [f"{time_s:.5g} s"] * int(np.isfinite(time_s))
        words += ["clipped"] * bool("clipped" in table and table["clipped"][row] == 1)
        set_title(axes, ", ".join(words), PAGE_WIDTH_IN / per_row - 0.25, 7)
        facts = {"class": name, "specimen": specimen, "channel": table["channel"][row]}
        facts["time_s"] = time_s
        numbers[str(row + 1)] = {k: np.full(row_count(line), v) for k, v in facts.items()} | line
    for place, axes in enumerate(all_axes):
        axes.set_xlabel("Time (µs)" * (place + per_row >= len(all_axes)))
        axes.set_ylabel("Signal (mV)" * (place % per_row == 0))
    figure.align_ylabels()
    if classes.title:
        drawn = {name: classes.colours[name] for name in chosen.values()}
        add_legend(figure, swatches(drawn), classes.title)
    return Picture(figure, stacked("hit", numbers), subject_at(hits, wanted, settings, classes))


def _chosen_event(events: Collection, settings: PlotSettings) -> int:
    specimen, rows = first_specimen(events, settings)
    table = numbers_at(events, ["event", "amplitude_db", "x_m", "sensors"], rows)
    if settings.event is None:
        keys = ("sensors", "amplitude_db")
        ranks = [np.nan_to_num(table[key], nan=-np.inf) for key in keys if key in table]
        located = np.isfinite(table.get("x_m", np.full(len(rows), np.nan)))
        return int(rows[np.lexsort([*ranks, located])[-1]])
    if not (matching := table["event"] == settings.event).any():
        remedy = f"Give --event from {table['event'].min():.0f} to {table['event'].max():.0f}"
        raise AecliError(f"has no event {settings.event} in specimen {specimen}", remedy)
    return int(rows[matching][0])


def _traces(hits_path: Path, picks: Table) -> dict[int, Table]:
    """By the row of its pick, each waveform against the test's clock."""
    hits = Collection(hits_path, "hits")
    table, traces = hits.table(["hit_id", "time_s", TRIGGER_OFFSET]), {}
    triggers_s = trigger_time_s(table)
    for pick, hit_id in enumerate(picks["hit_id"]):
        if not len(row := np.flatnonzero(table["hit_id"] == hit_id)):
            raise AecliError(
                "lacks the hits of this event", "Give the file that was located", hits_path
            )
        if hits.has_waveform[row[0]]:
            (stored,) = hits.waveforms(row)
            samples = np.arange(stored.lengths[0]) - stored.pretrigger[0]
            time_s = triggers_s[row[0]] + samples / stored.sample_rate_hz[0]
            traces[pick] = {"time_s": time_s, "signal_v": stored.volts(0)}
    if not traces:
        raise NothingToDraw("holds no waveforms of this event", "Choose another --kind", hits_path)
    return traces


@styled()
def draw_event(path: Path, settings: PlotSettings) -> Picture:
    """The nearest sensor is on top. Each trace is scaled to its own peak in the time shown."""
    if settings.hits is None:
        raise NothingToDraw(
            "holds no waveforms itself", "Give the hits that were located with --hits"
        )
    row = _chosen_event(Collection(path, "events"), settings)
    with EventsFile(path) as file:
        picks = file.picks(row)
        event = {name: column[0] for name, column in file.table(rows=slice(row, row + 1)).items()}
    expected_s = np.where(
        np.isnan(picks["predicted_time_s"]), picks["onset_time_s"], picks["predicted_time_s"]
    )
    picks = take(picks, np.argsort(expected_s))
    traces = _traces(settings.hits, picks)
    any_trace_s = next(iter(traces.values()))["time_s"]
    onsets_s = np.append(picks["onset_time_s"], picks["predicted_time_s"])
    onsets_s = onsets_s[np.isfinite(onsets_s)] if np.isfinite(onsets_s).any() else any_trace_s
    first_s = onsets_s.min()
    lead_s = max(0.3 * np.ptp(onsets_s), _FEWEST_SAMPLES * (any_trace_s[1] - any_trace_s[0]))
    start_s, end_s = first_s - lead_s, onsets_s.max() + 1.5 * lead_s

    figure = new_figure(1.2 + min(0.36 * row_count(picks), 7.5))
    axes, lines = figure.subplots(), {}
    for pick, trace in traces.items():
        trace = take(trace, (trace["time_s"] >= start_s) & (trace["time_s"] <= end_s))
        if row_count(trace) > 1:
            line = thinned(trace["signal_v"], 1 / np.diff(trace["time_s"]).mean(), _EVENT_RUNS)
            time_s, volts = trace["time_s"][0] + line["record_time_s"], line["signal_v"]
            centred = volts - np.median(volts)
            heights = pick - 0.55 * centred / (np.abs(centred).max() or 1)  # the axis points down
            axes.plot(1e6 * (time_s - first_s), heights, color=INK, linewidth=0.5)
            lines[str(picks["channel"][pick])] = {"time_s": time_s, "signal_v": volts}
    entries: dict[str, Artist] = {}
    places, picked = np.arange(row_count(picks)), picks["onset_time_s"]
    for name, time_s, colour, dashes, reach in (
        ("picked", np.where(picks["used"], picked, np.nan), RED, "-", (-0.45, 0)),
        ("picked, but not used", np.where(picks["used"], np.nan, picked), RED, ":", (-0.45, 0)),
        ("predicted", picks["predicted_time_s"], BLUE, "-", (0, 0.45)),
    ):
        if np.isfinite(time_s).any():
            ends = places + np.array(reach)[:, None]
            axes.vlines(1e6 * (time_s - first_s), *ends, color=colour, ls=dashes, zorder=3)
            entries[name] = Line2D([], [], color=colour, ls=dashes)
    name_rows(axes, [str(channel) for channel in picks["channel"]], margin=0.15)
    axes.set(xlim=1e6 * (np.array([start_s, end_s]) - first_s), ylabel="Channel")
    axes.set_xlabel("Time from the first onset (µs)")
    add_legend(figure, entries)
    onsets = {name: picks[name] for name in ("channel", "onset_time_s", "predicted_time_s", "used")}
    numbers = stacked("series", {"onset": onsets, "waveform": stacked("channel", lines)})
    return Picture(figure, numbers, _described(event))


def _described(event: dict[str, Any]) -> str:
    whose = f"Specimen {event['specimen']}, event {float(event['event']):.0f}"
    if (status := str(event["status"])) != LOCATED:
        return f"{whose}, not located: {STATUSES.get(status, status)}"
    x, y, z, error = (1e3 * float(event[name]) for name in (*PLACE, "error_m"))
    return whose + f", at ({x:.1f}, {y:.1f}, {z:.1f}) ± {error:.1f} mm".replace("-", "−")
