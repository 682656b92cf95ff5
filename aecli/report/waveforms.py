"""Figures of waveforms: one hit, one hit in noise, a sheet of hits, and the hits of one event."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.axes import Axes

from aecli.analysis.waveforms import thinned
from aecli.collection.hits import Collection
from aecli.columns import TRIGGER_OFFSET
from aecli.errors import AecliError
from aecli.learning.models.neural.augmentation import at_snr
from aecli.records.location import LOCATED, PLACE, STATUSES
from aecli.records.signals import trigger_time_s
from aecli.records.tables import Array, Table, numbers, row_count, stacked, table_of_rows, take
from aecli.report.axes import add_legend, name_rows, scientific
from aecli.report.layout import is_narrow, new_figure, one_panel, panels, panels_per_row, set_title
from aecli.report.picture import NothingToDraw, Picture, with_constants
from aecli.report.quantities import axis_label, in_axis_units, noise_level
from aecli.report.style import BLUE, GREY, INK, RED
from aecli.report.subset import Subset, subject
from aecli.store.events import EventsFile
from aecli.store.hits import HitsFile

if TYPE_CHECKING:  # aecli.features and SciPy are slow to import, so only their users import them
    from aecli.features.measure import HitPicture

_QUOTED = (
    *("amplitude_db", "rise_time_s", "duration_s", "counts", "absolute_energy_aj"),
    *("peak_frequency_hz", "spectral_centroid_hz"),
)
_RANGE_DB = 60
_SHOWN_POWER = 0.995
_MOST_FRAMES = 16_000
_MOST_COLUMNS = 400
_MOST_SAMPLES = 100_000
_SHEET_RUNS = 1500  # stretches drawn by their extremes; several for each printed dot
_EVENT_RUNS = 2000
_FEWEST_SAMPLES = 100  # shown before the first onset


def _chosen_hit(subset: Subset) -> int:
    """The row of `--hit` or, by default, of the strongest hit that is whole and not clipped."""
    from aecli.features.extractor import FROM_WAVEFORM

    hits, number = subset.hits, subset.settings.hit
    if not hits.has_waveform.any():
        raise NothingToDraw("holds no waveforms")
    if number is not None:
        subset.settings.check()
        if number <= len(hits):  # a hit_id is a 64-bit hash, and never so small
            return number - 1
        if not len(found := np.flatnonzero(hits.table(["hit_id"])["hit_id"] == number)):
            remedy = f"Give a hit_id with all its digits, or a number from 1 to {len(hits)}"
            raise AecliError(f"has no hit {number}", remedy)
        return int(found[0])
    rows, table = subset.rows, subset.numbers("amplitude_db", "clipped", FROM_WAVEFORM)
    intact = (table[FROM_WAVEFORM] == 1) & (table.get("clipped", 0) != 1)
    amplitude_db = np.nan_to_num(table.get("amplitude_db", np.zeros(len(rows))))
    return int(rows[np.lexsort((amplitude_db, intact, hits.has_waveform[rows]))[-1]])


def _unusable(row: int) -> NothingToDraw:
    finding = f"hit {row + 1} has no waveform, or one that is constant or not finite"
    return NothingToDraw(finding, "Choose another with --hit")


def _plot_waveform(axes: Axes, line: Table, colour: str, width_pt: float = 0.5) -> None:
    """Draw the signal in mV against the time in µs."""
    axes.plot(1e6 * line["record_time_s"], 1e3 * line["signal_v"], color=colour, linewidth=width_pt)


def draw_noise(subset: Subset) -> Picture:
    """The hit of `draw_hit` and its spectrum, with the white noise that `evaluate` adds."""
    from scipy.signal import welch

    hit = Subset(subset.hits).take(np.array([row := _chosen_hit(subset)]))
    (waveforms,) = subset.hits.waveforms(hit.rows)
    if not waveforms.usable()[0] or not np.ptp(volts := waveforms.volts(0)):
        raise _unusable(row)
    rate_hz, random = float(waveforms.sample_rate_hz[0]), np.random.default_rng(0)
    levels, tables = [np.inf, *subset.settings.noise_sweep_db], {}
    figure = new_figure(0.6 + 0.95 * len(levels))
    grid = figure.subplots(len(levels), 2, sharex="col", sharey="col", squeeze=False)
    for level, (left, right) in zip(levels, grid, strict=True):
        (noisy,) = at_snr(volts[None], level, random)
        _plot_waveform(left, line := thinned(noisy, rate_hz, _MOST_COLUMNS * 4), INK)
        left.set(
            ylabel="Signal (mV)", title=f"{noise_level(level)} dB" if level < np.inf else "Clean"
        )
        frequency_hz, power = welch(noisy, rate_hz, nperseg=min(len(noisy), 1024))
        right.plot(frequency_hz / 1e3, 1e6 * np.sqrt(power), color=INK, linewidth=0.5)
        right.set_ylabel("µV/√Hz")
        spectrum = {"frequency_hz": frequency_hz, "density_v2_per_hz": power}
        tables[f"{level:g}"] = stacked("series", {"waveform": line, "spectrum": spectrum})
    left.set_xlabel("Time in the record (µs)")
    right.set_xlabel("Frequency (kHz)")
    clipped = ", clipped," * bool(hit.numbers("clipped").get("clipped") == 1)
    whose = f"{subject(hit.table('specimen')['specimen'], subset.settings)}, hit {row + 1}{clipped}"
    return Picture(figure, stacked("snr_db", tables), f"{whose} with white noise")


def draw_hit(subset: Subset) -> Picture:
    """One hit as `extract` would measure it: its waveform, its spectrum and its spectrogram."""
    from aecli.features.extractor import FROM_WAVEFORM, Extractor

    row = _chosen_hit(subset)
    with HitsFile(subset.hits.paths[0]) as file:
        hit, extractor = next(file.batches(rows=np.array([row]))), Extractor(file.meta)
    marks, waveforms = extractor.picture(hit), extractor.without_offsets(hit).waveforms
    if waveforms is None or marks is None or not np.isfinite(power := marks.power_share).all():
        raise _unusable(row)
    values = {name: column[0] for name, column in extractor.measure(hit).items()}
    quoted = {name: values[name] for name in _QUOTED}
    volts, rate_hz = waveforms.volts(0), float(waveforms.sample_rate_hz[0])
    waveform = thinned(volts, rate_hz, _MOST_SAMPLES)
    busy_hz = marks.frequency_hz[np.argmax(np.cumsum(power) >= _SHOWN_POWER)]
    top_hz = float(np.clip(1.5 * busy_hz, rate_hz / 50, rate_hz / 2))

    figure = new_figure(5.8 if is_narrow() else 4.4)
    axes = figure.subplot_mosaic("W.;GS;F." if is_narrow() else "WF;GS", width_ratios=(3, 1))
    wave, facts, spectrogram, spectrum = (axes[name] for name in "WFGS")
    spectrogram.sharex(wave)
    spectrum.sharey(spectrogram)
    _draw_waveform(wave, waveform, marks, values.get("threshold_v", np.nan))
    scale = spectrum.inset_axes((0, -0.05, 1, 0.05))  # serves as the spectrum's axis too
    frames = _draw_spectrogram(spectrogram, scale, volts, rate_hz, top_hz)
    spectrum.plot(10 * np.log10(power / power.max()), marks.frequency_hz / 1e3, c=BLUE, lw=0.8)
    spectrum.set(xlim=(-_RANGE_DB, 0), xticks=[])
    spectrum.tick_params(labelleft=False)
    _write_facts(facts, quoted)
    if clipped := values.get("clipped") == 1:
        note = "Clipped: its amplitude and energy are lower bounds, and its spectrum is distorted"
        wave.set_title(note, fontsize=7.5)
    elif not values[FROM_WAVEFORM]:
        note = "The record lacks part of the hit, so the first five values are the instrument's"
        wave.set_title(note, color=GREY, fontsize=7)
    figure.align_ylabels([wave, spectrogram])
    add_legend(figure)
    whose = f"Specimen {values['specimen']}, hit {row + 1} (hit_id {hit.table['hit_id'][0]})"
    whose += f", channel {values['channel']}"
    whose += f", at {values['time_s']:.6f} s" if np.isfinite(values["time_s"]) else ""
    series = {"features": table_of_rows([quoted | {"clipped": int(clipped)}]), "waveform": waveform}
    series["spectrum"] = {"frequency_hz": marks.frequency_hz, "power_share": power}
    return Picture(figure, stacked("series", series | {"spectrogram": frames}), whose)


def _draw_waveform(axes: Axes, waveform: Table, marks: "HitPicture", threshold_v: float) -> None:
    time_us, mv = 1e6 * waveform["record_time_s"], 1e3 * waveform["signal_v"]
    first, peak, last = 1e6 * marks.first_s, 1e6 * marks.peak_s, 1e6 * marks.last_s
    _plot_waveform(axes, waveform, BLUE)
    if np.isfinite(threshold_v):
        for sign in (1, -1):
            axes.axhline(sign * 1e3 * threshold_v, c=RED, ls="--", lw=0.7, label="threshold")
    if np.isfinite(first):
        axes.axvspan(first, last, color="#ededed", linewidth=0, zorder=0, label="duration")
        axes.axvspan(first, peak, color="#c8c8c8", linewidth=0, zorder=0, label="rise time")
    axes.plot(peak, np.interp(peak, time_us, mv), "o", color=INK, mfc="none", label="peak")
    if np.isfinite(marks.onset_s):
        axes.axvline(1e6 * marks.onset_s, color=INK, ls=":", lw=0.9, label="AIC onset")
    axes.set(xlim=time_us[[0, -1]], ylabel="Signal at the sensor (mV)")
    axes.tick_params(labelbottom=False)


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
    label = "Power (dB)" if is_narrow() else "Power (dB re its peak)"
    axes.figure.colorbar(mesh, scale, location="bottom", label=label)
    times, frequencies = np.meshgrid(time_s, frequency_hz)
    cells = {"record_time_s": times, "frequency_hz": frequencies, "level_db": level_db}
    return {name: values.ravel() for name, values in cells.items()}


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
    """Choose `count` rows, spread evenly over the classes and over each class's hits."""
    turns = sorted((n, c) for c, rows in enumerate(members) for n in range(len(rows[:count])))
    shares = np.bincount([place for _, place in turns[:count]], minlength=len(members))
    return [
        rows[((np.arange(share) + 0.5) * len(rows) / max(share, 1)).astype(int)]
        for rows, share in zip(members, shares, strict=True)
    ]


def draw_waveforms(subset: Subset) -> Picture:
    """A sheet of waveforms, each with its own vertical scale and timed from its trigger."""
    hits = subset.hits
    if not len(subset := subset.take(hits.has_waveform[subset.rows])):
        raise NothingToDraw("holds no waveforms of these hits")
    classes = subset.colours()
    members = [subset.rows[own] for own in classes.members().values()]
    picked = _shared_out(subset.settings.count, members)
    chosen = {row: name for name, rows in zip(classes.colours, picked, strict=True) for row in rows}
    table, specimens = hits.table(["time_s", "channel", "clipped"]), hits.coded("specimen")

    per_row, lines = panels_per_row(len(chosen)), {}
    figure, all_axes = panels(len(chosen), per_row, 1.15 if len(chosen) > per_row else 1.5)
    for place, (axes, (row, name)) in enumerate(zip(all_axes, chosen.items(), strict=True)):
        (stored,) = hits.waveforms(np.array([row]))
        line = thinned(stored.volts(0), stored.sample_rate_hz[0], _SHEET_RUNS)
        line["record_time_s"] -= stored.pretrigger[0] / stored.sample_rate_hz[0]
        _plot_waveform(axes, line, classes.colours[name], 0.4)
        axes.set(xlabel="Time (µs)" * (place + per_row >= len(all_axes)), xmargin=0)
        axes.set_ylabel("Signal (mV)" * (place % per_row == 0))
        axes.locator_params(nbins=4, steps=[1, 2, 5, 10])
        specimen = specimens.names[specimens.codes[row]]
        channel, time_s = table["channel"][row], table["time_s"][row]
        words = [f"Hit {row + 1}" if len(hits.paths) == 1 else specimen, f"ch. {channel}"]
        words += [f"{time_s:.5g} s"] * int(np.isfinite(time_s))
        words += ["clipped"] * bool("clipped" in table and table["clipped"][row] == 1)
        set_title(axes, ", ".join(words), 7)
        facts = {"class": name, "specimen": specimen, "channel": channel, "time_s": time_s}
        lines[str(row + 1)] = with_constants(facts, line)
    figure.align_ylabels()
    if classes.title:
        add_legend(figure, {name: classes.colours[name] for name in chosen.values()}, classes.title)
    return Picture(figure, stacked("hit", lines), subset.subject(classes))


def _chosen_event(subset: Subset) -> int:
    """The row of `--event` or, by default, of the strongest event that was located."""
    (specimen, events), number = subset.first_specimen(), subset.settings.event
    table = events.numbers("event", "amplitude_db", "x_m", "sensors")
    if number is None:
        keys = ("sensors", "amplitude_db")
        ranks = [np.nan_to_num(table[key], nan=-np.inf) for key in keys if key in table]
        return int(events.rows[np.lexsort([*ranks, np.isfinite(numbers(table, "x_m"))])[-1]])
    if not (matching := table["event"] == number).any():
        remedy = f"Give --event from {table['event'].min():.0f} to {table['event'].max():.0f}"
        raise AecliError(f"has no event {number} in specimen {specimen}", remedy)
    return int(events.rows[matching][0])


def _traces(hits_path: Path, picks: Table) -> dict[int, Table]:
    """By the row of its pick, each waveform against the test's clock."""
    hits = Collection(hits_path, "hits")
    table, traces = hits.table(["hit_id", "time_s", TRIGGER_OFFSET]), {}
    triggers_s = trigger_time_s(table)
    for pick, hit_id in enumerate(picks["hit_id"]):
        if not len(row := np.flatnonzero(table["hit_id"] == hit_id)):
            remedy = "Give the file that was located"
            raise AecliError("lacks the hits of this event", remedy, hits_path)
        if hits.has_waveform[row[0]]:
            (stored,) = hits.waveforms(row)
            samples = np.arange(stored.lengths[0]) - stored.pretrigger[0]
            time_s = triggers_s[row[0]] + samples / stored.sample_rate_hz[0]
            traces[pick] = {"time_s": time_s, "signal_v": stored.volts(0)}
    if not traces:
        raise NothingToDraw("holds no waveforms of this event", file=hits_path)
    return traces


def draw_event(subset: Subset) -> Picture:
    """The nearest sensor is on top. Each trace is scaled to its own peak in the time shown."""
    if (hits_path := subset.settings.hits) is None:
        remedy = "Give the hits that were located with --hits"
        raise NothingToDraw("holds no waveforms itself", remedy)
    row = _chosen_event(subset)
    with EventsFile(subset.hits.paths[0]) as file:
        picks = file.picks(row)
        event = {name: column[0] for name, column in file.table(rows=slice(row, row + 1)).items()}
    predicted_s, picked_s = picks["predicted_time_s"], picks["onset_time_s"]
    picks = take(picks, np.argsort(np.where(np.isnan(predicted_s), picked_s, predicted_s)))
    traces = _traces(hits_path, picks)
    any_trace_s = next(iter(traces.values()))["time_s"]
    onsets_s = np.append(picked_s, predicted_s)
    onsets_s = onsets_s[np.isfinite(onsets_s)] if np.isfinite(onsets_s).any() else any_trace_s
    first_s = onsets_s.min()
    lead_s = max(0.3 * np.ptp(onsets_s), _FEWEST_SAMPLES * (any_trace_s[1] - any_trace_s[0]))
    start_s, end_s = first_s - lead_s, onsets_s.max() + 1.5 * lead_s

    (figure, axes), lines = one_panel(1.2 + min(0.36 * row_count(picks), 7.5)), {}
    for pick, trace in traces.items():
        trace = take(trace, (trace["time_s"] >= start_s) & (trace["time_s"] <= end_s))
        if row_count(trace) > 1:
            line = thinned(trace["signal_v"], 1 / np.diff(trace["time_s"]).mean(), _EVENT_RUNS)
            time_s, volts = trace["time_s"][0] + line["record_time_s"], line["signal_v"]
            centred = volts - np.median(volts)
            heights = pick - 0.55 * centred / (np.abs(centred).max() or 1)  # the axis points down
            axes.plot(1e6 * (time_s - first_s), heights, color=INK, linewidth=0.5)
            lines[str(picks["channel"][pick])] = {"time_s": time_s, "signal_v": volts}
    places, picked = np.arange(row_count(picks)), picks["onset_time_s"]
    for name, time_s, colour, dashes, reach in (
        ("picked", np.where(picks["used"], picked, np.nan), RED, "-", (-0.45, 0)),
        ("picked, but not used", np.where(picks["used"], np.nan, picked), RED, ":", (-0.45, 0)),
        ("predicted", picks["predicted_time_s"], BLUE, "-", (0, 0.45)),
    ):
        if np.isfinite(time_s).any():
            ends = places + np.array(reach)[:, None]
            axes.vlines(
                1e6 * (time_s - first_s), *ends, color=colour, ls=dashes, zorder=3, label=name
            )
    name_rows(axes, [str(channel) for channel in picks["channel"]], margin=0.15)
    axes.set(xlim=1e6 * (np.array([start_s, end_s]) - first_s), ylabel="Channel")
    axes.set_xlabel("Time from the first onset (µs)")
    add_legend(figure)
    onsets = {name: picks[name] for name in ("channel", "onset_time_s", "predicted_time_s", "used")}
    table = stacked("series", {"onset": onsets, "waveform": stacked("channel", lines)})
    return Picture(figure, table, _described(event))


def _described(event: dict[str, Any]) -> str:
    whose = f"Specimen {event['specimen']}, event {float(event['event']):.0f}"
    if (status := str(event["status"])) != LOCATED:
        return f"{whose}, not located: {STATUSES.get(status, status)}"
    x, y, z, error = (1e3 * float(event[name]) for name in (*PLACE, "error_m"))
    return whose + f", at ({x:.1f}, {y:.1f}, {z:.1f}) ± {error:.1f} mm".replace("-", "−")
