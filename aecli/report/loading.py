"""Figures of the load curve with the AE beside it: the stages, the strains and the cycles."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator

from aecli import limits
from aecli.analysis.kaiser import cycle_ratios
from aecli.records.meta import Stage
from aecli.records.tables import Array, Table, numbers, row_count, take
from aecli.report.axes import add_legend, scale_large_values, shade_stages
from aecli.report.layout import new_figure
from aecli.report.overview import running_total, total_label
from aecli.report.picture import NothingToDraw, Picture
from aecli.report.quantities import axis_label, in_axis_units
from aecli.report.specimens import ENERGIES, Specimen, amount_column, measured_in_all
from aecli.report.style import (
    BLUE,
    GREEN,
    GREY,
    INK,
    ORANGE,
    PALE,
    RED,
    class_colours,
    shown,
    styled,
)
from aecli.report.subset import subject
from aecli.settings.plot import PlotSettings
from aecli.stages.curves import TRAVELS, broken_at_gaps, load_column
from aecli.stages.dimensions import from_start
from aecli.stages.labels import Labelling, stage_table
from aecli.stages.loading import Loading
from aecli.stages.mechanics import dilatancy, stored_finding, stress_column
from aecli.stages.segments import DROP, SEGMENTS

_MOST_SPECIMENS = 50
_ROW_IN = 2.1
_AE_DB = 80  # the range of the AE, which fills the lower third of its panel
_MOST_DRAWN = 4096  # of the loudest events
_SEGMENT_COLOURS = (PALE, BLUE, "#555555", "#e6c229", "#1b9e9e", "#a6761d", RED)
_STRIP = (0.955, 0.045)  # the bottom and the height of the segments, as shares of their panel
LABELLED_COLUMNS = (*ENERGIES, "amplitude_db")
_STRAINS = {
    "strain": ("axial", INK),
    "radial_strain": ("radial", BLUE),
    "volumetric_strain": ("volumetric", GREEN),
}
_MARKS = {
    "crack_initiation_stress_pa": ("crack initiation", ORANGE),
    "crack_damage_stress_pa": ("crack damage", RED),
}
_BEYOND = 0.6  # of the strains' range up to the peak: how much further the axis goes
_MOST_MARKED = 30  # cycles whose earlier top gets a line, and whose ratios get large markers


@styled()
def draw_labellings(labellings: Sequence[Labelling]) -> Figure:
    """A row for each specimen, all of which have a curve."""
    limits.check(len(labellings), _MOST_SPECIMENS, "specimens in a figure", "Label fewer at once")
    names = dict.fromkeys(stage.name for each in labellings for stage in each.stages or [])
    colours = class_colours(list(names))
    figure = new_figure(_ROW_IN * len(labellings) + 0.4)
    rows = figure.subplots(len(labellings), 2, squeeze=False, width_ratios=(3, 2))
    entries: dict[str, Artist] = {}
    segments: dict[str, Artist] = {}
    for (time_axes, travel_axes), labelling in zip(rows, labellings, strict=True):
        _draw_against_time(time_axes, labelling)
        segments |= _draw_segments(time_axes, labelling.loading)
        entries |= shade_stages([time_axes], labelling.stages or [], colours)
        _draw_against_travel(travel_axes, labelling, colours)
    if any(each.finding and each.finding.line for each in labellings):
        entries["elastic line"] = Line2D([], [], color=INK, linestyle="--", linewidth=0.7)
    if any(each.activity.energy.any() for each in labellings):
        entries[f"AE energy, top {_AE_DB} dB"] = Line2D([], [], color=GREY, marker="|", ls="")
    add_legend(figure, entries | {name: segments[name] for name in SEGMENTS if name in segments})
    return figure


def draw_stored(
    specimen: str, loading: Loading, stages: Sequence[Stage], time_s: Array, energy: Array
) -> Picture:
    """The same figure from what a labelled file holds of one specimen."""
    labelling = Labelling("", stages=list(stages), loading=loading)  # the picture is named
    labelling.activity.add(time_s, energy)
    labelling.finding = stored_finding(loading, stages)
    table = stage_table(stages, loading) if stages else loading.curve
    return Picture(draw_labellings([labelling]), table, specimen)


def _draw_against_time(axes: Axes, labelling: Labelling) -> None:
    assert labelling.loading is not None
    curve, activity = broken_at_gaps(labelling.loading.curve), labelling.activity
    name = stress_column(labelling.loading)
    load = in_axis_units(name, curve[name])
    axes.plot(curve["time_s"], load, color=INK, linewidth=0.9, zorder=3)
    if activity.energy.any():
        rows = np.argsort(-activity.energy)[:_MOST_DRAWN]
        rows = rows[activity.energy[rows] > 0]
        low = np.nanmin(load)
        level = 1 + 10 * np.log10(activity.energy[rows] / activity.energy.max()) / _AE_DB
        tops = low + (np.nanmax(load) - low) / 3 * np.maximum(level, 0.02)
        axes.vlines(activity.time_s[rows], low, tops, color=GREY, linewidth=0.4, rasterized=True)
    offset_s = np.nan_to_num(labelling.loading.clock.offset_s)
    moved = f"curve moved by {offset_s:+.2f} s" if offset_s else ""
    axes.set_title(
        ", ".join(filter(None, [shown(labelling.specimen), labelling.loading.kind, moved]))
    )
    axes.set(xlabel="Time on the AE clock (s)", ylabel=axis_label(name))
    axes.margins(x=0.02, y=0.1)
    axes.update_datalim([(0, 0)], updatex=False)


def _draw_segments(axes: Axes, loading: Loading | None) -> dict[str, Artist]:
    """A strip along the panel's top. A drop has no width, so it gets a mark."""
    entries: dict[str, Artist] = {}
    if loading is None or loading.load_path is None:
        return entries
    placed: dict[str, Any] = {"transform": axes.get_xaxis_transform()}
    for kind, (name, colour) in enumerate(zip(SEGMENTS, _SEGMENT_COLOURS, strict=True)):
        if not (rows := loading.load_path.segments.of(kind)):
            continue
        starts_s, ends_s = loading.curve["time_s"][np.array(rows).T]
        spans = list(zip(starts_s, ends_s - starts_s, strict=True))
        axes.broken_barh(spans, _STRIP, color=colour, linewidth=0, **placed)
        entries[name] = Patch(color=colour)
        if kind == DROP:
            heights = np.full(len(rows), _STRIP[0] + _STRIP[1] / 2)
            (entries[name],) = axes.plot(starts_s, heights, "v", color=colour, ms=3.5, **placed)
    return entries


def before_retreat(curve: Table, travel: str, load: str) -> slice:
    """The rows until the ram is drawn back, which would squeeze the curve into a corner."""
    advanced = curve[travel] >= 0.9 * np.nanmax(curve[travel]) + 0.1 * curve[travel][0]
    return slice(max(np.flatnonzero(advanced)[-1], np.nanargmax(curve[load])) + 1)


def _draw_against_travel(axes: Axes, labelling: Labelling, colours: dict[str, str]) -> None:
    assert labelling.loading is not None
    curve, finding = broken_at_gaps(labelling.loading.curve), labelling.finding
    name = stress_column(labelling.loading)
    travel = (finding and finding.abscissa) or next((x for x in TRAVELS if x in curve), "time_s")
    rows = before_retreat(curve, travel, name)
    time_s = curve["time_s"][rows]
    x, y = (in_axis_units(each, curve[each][rows]) for each in (travel, name))
    axes.plot(x, y, color=PALE if labelling.finding and labelling.finding.line else GREY, lw=0.7)
    for stage in labelling.stages or []:
        first, last = np.searchsorted(time_s, [stage.start_s, stage.end_s])
        axes.plot(x[first : last + 1], y[first : last + 1], color=colours[stage.name])
    if finding and finding.line:
        peak = labelling.loading.peak
        loads = finding.line[1] - (peak.zero if peak and name.startswith("differential") else 0)
        line = in_axis_units(travel, finding.line[0]), in_axis_units(name, loads)
        axes.plot(*line, color=INK, linestyle="--", linewidth=0.7)
    axes.set(xlabel=axis_label(travel), ylabel=axis_label(name))
    axes.locator_params(axis="x", nbins=5)
    axes.update_datalim([(0, 0)], updatex=False)


def draw_labelled(specimen: Specimen, settings: PlotSettings) -> Picture:
    if not specimen.loading:
        raise NothingToDraw("has no load curve", "Give it one with aecli label --load")
    hits, energy = specimen.hits, measured_in_all([specimen], ENERGIES)
    # Energy goes roughly with the square of the amplitude.
    released = hits[energy] if energy else 10 ** (numbers(hits, "amplitude_db") / 10)
    known = np.isfinite(released)
    bursts = hits["time_s"][known], released[known]
    picture = draw_stored(specimen.name, specimen.loading, specimen.stages, *bursts)
    return replace(picture, subject=subject([specimen.name], settings))


@styled()
def draw_strains(specimen: Specimen, settings: PlotSettings) -> Picture:
    """From the start of the deviatoric loading. The AE is added up to the peak."""
    loading = specimen.loading
    if not (loading and loading.load_path and "strain" in loading.curve):
        remedy = "Give aecli label a curve with strain, or with displacement and --length-mm"
        raise NothingToDraw("has no load curve with a strain", remedy)
    load_path = loading.load_path
    loading = loading.with_curve(from_start(loading.curve, load_path.start))
    name, peak_s = stress_column(loading), load_path.peak.time_s
    curve = take(loading.curve, slice(load_path.start.row, None))
    curve = broken_at_gaps(take(curve, before_retreat(curve, "strain", name)))
    stress, rising = in_axis_units(name, curve[name]), ~(curve["time_s"] > peak_s)

    figure = new_figure(3.3)
    axes, beside = figure.subplots(1, 2, sharey=True, width_ratios=(5, 2))
    entries = _draw_curves(axes, curve, stress, rising)
    axes.set_ylabel(axis_label(name))
    summed = amount_column([specimen], settings.activity or "events")
    total = running_total(specimen, summed).before(curve["time_s"])
    beside.plot(total[rising] - total[0], stress[rising], color=GREY, linewidth=0.9)
    beside.set_xlabel(total_label(summed))
    beside.locator_params(axis="x", nbins=3)
    scale_large_values(beside.xaxis)
    for column, value in dilatancy(loading, specimen.stages).items():
        if column in _MARKS:
            words, colour = _MARKS[column]
            for each in (axes, beside):
                line = each.axhline(value / 1e6, color=colour, linestyle="--", linewidth=0.7)
            entries[f"{words}, {value / 1e6:.3g} MPa"] = line
    add_legend(figure, entries)
    numbers = {key: curve[key] for key in ("time_s", name, *_STRAINS) if key in curve}
    return Picture(figure, numbers | {f"total_{summed}": total}, subject([specimen.name], settings))


def _draw_curves(axes: Axes, curve: Table, stress: Array, rising: Array) -> dict[str, Artist]:
    entries: dict[str, Artist] = {}
    strains = {column: 100 * curve[column] for column in _STRAINS if column in curve}
    for column, per_cent in strains.items():
        words, colour = _STRAINS[column]
        (entries[words],) = axes.plot(per_cent, stress, color=colour, linewidth=0.9)
    # A broken specimen swells so much that the rise would shrink to a line.
    before = np.concatenate([per_cent[rising] for per_cent in strains.values()])
    low, high = np.nanmin(before), np.nanmax(before)
    room = _BEYOND * (high - low)
    axes.set_xlim(*np.clip(axes.get_xlim(), low - room, high + room))
    axes.axvline(0, color=GREY, linewidth=0.5, zorder=1)
    axes.set_xlabel("Strain (%), positive in the sense of the load")
    return entries


@styled()
def draw_cycles(specimen: Specimen, settings: PlotSettings) -> Picture:
    """The ratios count events or, with `--activity hits`, hits."""
    if not specimen.loading:
        raise NothingToDraw("has no load curve", "Give it one with aecli label --load")
    summed = amount_column([specimen], settings.activity or "events")
    counted = specimen.hits if summed == "hits" else specimen.events
    cycles = cycle_ratios(specimen.loading, counted["time_s"])
    if row_count(cycles) < 2:
        raise NothingToDraw("has a load that rises only once", "Choose another --kind")
    curve, name = broken_at_gaps(specimen.curve), load_column(specimen.curve)
    time_s, load = curve["time_s"], in_axis_units(name, curve[name])
    total = running_total(specimen, summed).before(time_s)
    few = row_count(cycles) <= _MOST_MARKED

    figure = new_figure(4.3)
    axes = figure.subplot_mosaic([["time", "time"], ["kaiser", "ratios"]], height_ratios=(2, 3))
    axes["time"].plot(time_s, load, color=INK, linewidth=0.9 if few else 0.3)
    axes["time"].set(xlabel="Time (s)", ylabel=axis_label(name), xmargin=0.01)
    axes["kaiser"].plot(load, total, color=INK, linewidth=0.9 if few else 0.3)
    axes["kaiser"].set(xlabel=axis_label(name), ylabel=total_label(summed))
    scale_large_values(axes["kaiser"].yaxis)
    entries: dict[str, Artist] = {}
    if len(resumed := np.flatnonzero(np.isfinite(cycles[f"onset_{name}"]))):
        onsets = in_axis_units(name, cycles[f"onset_{name}"][resumed])
        rises = np.searchsorted(time_s, [cycles["start_s"][resumed], cycles["top_s"][resumed]]).T
        rows = [
            a + np.argmax(load[a : b + 1] >= at) for (a, b), at in zip(rises, onsets, strict=True)
        ]
        style: dict[str, Any] = {
            "marker": "o",
            "ls": "",
            "color": RED,
            "mfc": "none",
            "ms": 4 if few else 2,
        }
        axes["time"].plot(time_s[rows], onsets, **style)
        (entries["emission resumes"],) = axes["kaiser"].plot(onsets, total[rows], **style)
    if few:
        for top in np.unique(in_axis_units(name, cycles[f"earlier_top_{name}"][1:])):
            axes["kaiser"].axvline(top, color=GREY, linestyle=":", linewidth=0.6, zorder=1)
        entries["highest earlier load"] = Line2D([], [], color=GREY, linestyle=":")
    add_legend(figure, entries | _draw_ratios(axes["ratios"], cycles, few))
    counts = "hits" if summed == "hits" else "events"
    numbers = {counts if key == "hits" else key: column for key, column in cycles.items()}
    return Picture(figure, numbers, subject([specimen.name], settings))


def _draw_ratios(axes: Axes, cycles: Table, few: bool) -> dict[str, Artist]:
    entries: dict[str, Artist] = {}
    axes.axhline(1, color=GREY, linewidth=0.5)
    for column, name, marker, colour in (
        ("felicity_ratio", "Felicity ratio", "o", RED),
        ("calm_ratio", "calm ratio", "s", BLUE),
    ):
        (entries[name],) = axes.plot(
            cycles["cycle"], cycles[column], marker=marker, c=colour, lw=0.7, ms=3.5 if few else 1.5
        )
    axes.set(xlabel="Cycle", ylabel="Ratio", ylim=(-0.03, None))
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    return entries
