"""Figures of the load curve with the AE beside it: the stages, the strains and the cycles."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from aecli import limits
from aecli.analysis.kaiser import cycle_ratios
from aecli.records.tables import Table, numbers, row_count, take
from aecli.report.axes import (
    add_legend,
    include,
    scale_large_values,
    shade_stages,
    tick_whole_numbers,
)
from aecli.report.layout import new_figure
from aecli.report.picture import NothingToDraw, Picture
from aecli.report.quantities import axis_label, in_axis_units
from aecli.report.specimens import ENERGIES, Specimen, amount_column, amount_name, measured_in_all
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
from aecli.units import split_unit

_MOST_SPECIMENS = 50
_ROW_IN = 2.1
_AE_DB = 80  # the range of the AE, which fills the lower third of its panel
_MOST_DRAWN = 4096  # steps of time; the event with the most energy in each is drawn
_SEGMENT_COLOURS = (PALE, BLUE, "#555555", "#e6c229", "#1b9e9e", "#a6761d", RED)
_STRIP = (0.955, 0.045)  # the bottom and the height of the segments, as shares of their panel
_STRAINS = {
    "strain": ("axial", INK),
    "radial_strain": ("radial", BLUE),
    "volumetric_strain": ("volumetric", GREEN),
}
_MARKS = {
    "crack_initiation_stress_pa": ("crack initiation", ORANGE),
    "crack_damage_stress_pa": ("crack damage", RED),
}
_BEYOND = 0.6  # the axis extends past the pre-peak strains by this share of their range
_MOST_MARKED = 30  # up to this many cycles get large markers, and lines at earlier peak loads


@styled()
def draw_labellings(labellings: Sequence[Labelling]) -> Figure:
    """The figure to check stages by: a row for each specimen that has a curve."""
    loaded = [(each, each.loading) for each in labellings if each.loading]
    limits.check(len(loaded), _MOST_SPECIMENS, "specimens in a figure", "Label fewer at once")
    names = dict.fromkeys(stage.name for each, _ in loaded for stage in each.stages or [])
    colours, keys, segments = class_colours(list(names)), dict[str, Artist](), dict[str, Artist]()
    figure = new_figure(_ROW_IN * len(loaded) + 0.4)
    rows = figure.subplots(len(loaded), 2, squeeze=False, width_ratios=(3, 2))
    for (time_axes, travel_axes), (labelling, loading) in zip(rows, loaded, strict=True):
        _draw_against_time(time_axes, labelling, loading)
        segments |= _draw_segments(time_axes, loading)
        keys |= shade_stages([time_axes], labelling.stages or [], colours)
        _draw_against_travel(travel_axes, labelling, loading, colours)
    if any(each.finding and each.finding.line for each, _ in loaded):
        keys["elastic line"] = Line2D([], [], color=INK, linestyle="--", linewidth=0.7)
    if any(each.activity.energy.any() for each, _ in loaded):
        keys[f"AE energy, top {_AE_DB} dB"] = Line2D([], [], color=GREY, marker="|", ls="")
    add_legend(figure, keys=keys | {name: segments[name] for name in SEGMENTS if name in segments})
    return figure


def _loading(specimen: Specimen) -> Loading:
    if not specimen.loading:
        raise NothingToDraw("has no load curve", "Give it one with aecli label --load")
    return specimen.loading


def draw_labelled(specimen: Specimen, settings: PlotSettings) -> Picture:
    """The figure of `label --figure`, from the file that `label` wrote."""
    loading, stages, hits = _loading(specimen), specimen.stages, specimen.hits
    energy = measured_in_all([specimen], ENERGIES)
    # Energy goes roughly with the square of the amplitude.
    released = hits[energy] if energy else 10 ** (numbers(hits, "amplitude_db") / 10)
    known = np.isfinite(released)
    labelling = Labelling("", stages=list(stages), loading=loading)  # the title has its name
    labelling.activity.add(hits["time_s"][known], released[known])
    labelling.finding = stored_finding(loading, stages)
    table = stage_table(stages, loading) if stages else loading.curve
    return Picture(draw_labellings([labelling]), table, subject([specimen.name], settings))


def _draw_against_time(axes: Axes, labelling: Labelling, loading: Loading) -> None:
    curve, name = broken_at_gaps(loading.curve), stress_column(loading)
    load, activity = in_axis_units(name, curve[name]), labelling.activity
    axes.plot(curve["time_s"], load, color=INK, linewidth=0.9, zorder=3)
    if activity.energy.any():
        rows = np.argsort(-activity.energy)
        rows = rows[activity.energy[rows] > 0]
        edges_s = np.linspace(activity.time_s.min(), activity.time_s.max(), _MOST_DRAWN)
        rows = rows[np.unique(np.digitize(activity.time_s[rows], edges_s), return_index=True)[1]]
        low = np.nanmin(load)
        level = 1 + 10 * np.log10(activity.energy[rows] / activity.energy.max()) / _AE_DB
        tops = low + (np.nanmax(load) - low) / 3 * np.maximum(level, 0.02)
        axes.vlines(activity.time_s[rows], low, tops, color=GREY, linewidth=0.4, rasterized=True)
    offset_s = np.nan_to_num(loading.clock.offset_s)
    moved = f"curve moved by {offset_s:+.2f} s" if offset_s else ""
    axes.set_title(", ".join(filter(None, [shown(labelling.specimen), loading.kind, moved])))
    axes.set(xlabel="Time on the AE clock (s)", ylabel=axis_label(name), xmargin=0.02, ymargin=0.1)
    include(axes, 0)


def _draw_segments(axes: Axes, loading: Loading) -> dict[str, Artist]:
    """A strip along the panel's top. A drop has no width, so it gets a mark."""
    entries: dict[str, Artist] = {}
    if loading.load_path is None:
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


def _draw_against_travel(
    axes: Axes, labelling: Labelling, loading: Loading, colours: dict[str, str]
) -> None:
    curve, name, finding = broken_at_gaps(loading.curve), stress_column(loading), labelling.finding
    travel = (finding and finding.abscissa) or next((x for x in TRAVELS if x in curve), "time_s")
    curve = _before_retreat(curve, travel, name)
    x, y = (in_axis_units(each, curve[each]) for each in (travel, name))
    axes.plot(x, y, color=PALE if finding and finding.line else GREY, lw=0.7)
    for stage in labelling.stages or []:
        first, last = np.searchsorted(curve["time_s"], [stage.start_s, stage.end_s])
        axes.plot(x[first : last + 1], y[first : last + 1], color=colours[stage.name])
    if finding and finding.line:
        zero = loading.peak.zero if loading.peak and name.startswith("differential") else 0
        line = in_axis_units(travel, finding.line[0]), in_axis_units(name, finding.line[1] - zero)
        axes.plot(*line, color=INK, linestyle="--", linewidth=0.7)
    axes.set(xlabel=axis_label(travel), ylabel=axis_label(name))
    axes.locator_params(axis="x", nbins=5)
    include(axes, 0)


def _before_retreat(curve: Table, travel: str, load: str) -> Table:
    """The curve until the ram is drawn back. That part would squeeze the rest into a corner."""
    advanced = curve[travel] >= 0.9 * np.nanmax(curve[travel]) + 0.1 * curve[travel][0]
    return take(curve, slice(max(np.flatnonzero(advanced)[-1], np.nanargmax(curve[load])) + 1))


def _total_label(column: str) -> str:
    unit = split_unit(column)[1]
    return f"Cumulative {amount_name(column)}" + (f" ({unit})" if unit else "")


def draw_strains(specimen: Specimen, settings: PlotSettings) -> Picture:
    """Stress against each strain over the deviatoric loading, and the AE up to the peak."""
    loading = specimen.loading
    if not (loading and loading.load_path and "strain" in loading.curve):
        remedy = "Give aecli label a curve with strain, or with displacement and --length-mm"
        raise NothingToDraw("has no load curve with a strain", remedy)
    start, peak_s = loading.load_path.start, loading.load_path.peak.time_s
    loading = loading.with_curve(from_start(loading.curve, start))
    name, curve = stress_column(loading), take(loading.curve, slice(start.row, None))
    curve = broken_at_gaps(_before_retreat(curve, "strain", name))
    stress, rising = in_axis_units(name, curve[name]), ~(curve["time_s"] > peak_s)
    strains = {column: curve[column] for column in _STRAINS if column in curve}

    figure = new_figure(3.3)
    axes, beside = figure.subplots(1, 2, sharey=True, width_ratios=(5, 2))
    for column, strain in strains.items():
        words, colour = _STRAINS[column]
        axes.plot(100 * strain, stress, color=colour, linewidth=0.9, label=words)
    # After failure the strains are so large that they would hide the part before the peak.
    before = 100 * np.concatenate([strain[rising] for strain in strains.values()])
    low, high = np.nanmin(before), np.nanmax(before)
    room = _BEYOND * (high - low)
    axes.set_xlim(*np.clip(axes.get_xlim(), low - room, high + room))
    axes.axvline(0, color=GREY, linewidth=0.5, zorder=1)
    axes.set(xlabel="Strain (%), positive in the sense of the load", ylabel=axis_label(name))
    summed = amount_column([specimen], settings.activity or "events")
    total = specimen.running_total(summed).before(curve["time_s"])
    beside.plot(total[rising] - total[0], stress[rising], color=GREY, linewidth=0.9)
    beside.set_xlabel(_total_label(summed))
    beside.locator_params(axis="x", nbins=3)
    scale_large_values(beside.xaxis)
    for column, value in dilatancy(loading, specimen.stages).items():
        if column in _MARKS:
            (words, colour), mpa = _MARKS[column], value / 1e6
            for each in (axes, beside):
                each.axhline(mpa, c=colour, ls="--", lw=0.7, label=f"{words}, {mpa:.3g} MPa")
    add_legend(figure)
    table = {"time_s": curve["time_s"], name: curve[name]} | strains | {f"total_{summed}": total}
    return Picture(figure, table, subject([specimen.name], settings))


def draw_cycles(specimen: Specimen, settings: PlotSettings) -> Picture:
    """The Kaiser plot of activity against load, and each cycle's Felicity and calm ratios.

    The ratios count events or, with `--activity hits`, hits.
    """
    loading, summed = _loading(specimen), amount_column([specimen], settings.activity or "events")
    counts, counted = ("hits", specimen.hits) if summed == "hits" else ("events", specimen.events)
    if row_count(cycles := cycle_ratios(loading, counted["time_s"])) < 2:
        raise NothingToDraw("has a load that rises only once")
    curve, name = broken_at_gaps(loading.curve), load_column(loading.curve)
    time_s, load = curve["time_s"], in_axis_units(name, curve[name])
    total, few = specimen.running_total(summed).before(time_s), row_count(cycles) <= _MOST_MARKED

    figure = new_figure(4.3)
    over_time, kaiser, ratios = figure.subplot_mosaic("AA;BC", height_ratios=(2, 3)).values()
    over_time.plot(time_s, load, color=INK, linewidth=0.9 if few else 0.3)
    over_time.set(xlabel="Time (s)", ylabel=axis_label(name), xmargin=0.01)
    kaiser.plot(load, total, color=INK, linewidth=0.9 if few else 0.3)
    kaiser.set(xlabel=axis_label(name), ylabel=_total_label(summed))
    scale_large_values(kaiser.yaxis)
    if row_count(resumed := take(cycles, np.isfinite(cycles[f"onset_{name}"]))):
        onsets = in_axis_units(name, resumed[f"onset_{name}"])
        starts, tops = np.searchsorted(time_s, [resumed["start_s"], resumed["top_s"]])
        rises = zip(starts, tops, onsets, strict=True)
        rows = [start + np.argmax(load[start : top + 1] >= onset) for start, top, onset in rises]
        style: dict[str, Any] = {"color": RED, "mfc": "none", "ms": 4 if few else 2}
        over_time.plot(time_s[rows], onsets, "o", **style)
        kaiser.plot(onsets, total[rows], "o", label="emission resumes", **style)
    if few:
        for top in np.unique(in_axis_units(name, cycles[f"earlier_top_{name}"][1:])):
            kaiser.axvline(top, c=GREY, ls=":", lw=0.6, zorder=1, label="highest earlier load")
    ratios.axhline(1, color=GREY, linewidth=0.5)
    style = {"lw": 0.7, "ms": 3.5 if few else 1.5}
    ratios.plot(
        cycles["cycle"], cycles["felicity_ratio"], "o-", c=RED, label="Felicity ratio", **style
    )
    ratios.plot(cycles["cycle"], cycles["calm_ratio"], "s-", c=BLUE, label="calm ratio", **style)
    ratios.set(xlabel="Cycle", ylabel="Ratio", ylim=(-0.03, None))
    tick_whole_numbers(ratios.xaxis)
    add_legend(figure)
    table = {counts if key == "hits" else key: column for key, column in cycles.items()}
    return Picture(figure, table, subject([specimen.name], settings))
