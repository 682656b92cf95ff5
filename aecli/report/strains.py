"""Stress against the axial, radial and volumetric strain, with the AE beside it."""

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes

from aecli.records.tables import Array, Table, take
from aecli.report.axes import add_legend, axis_label, in_axis_units, scale_large_values
from aecli.report.narrowing import subject
from aecli.report.overview import running_total, total_label
from aecli.report.picture import NothingToDraw, Picture
from aecli.report.specimens import Specimen, amount_column
from aecli.report.stage_figure import before_retreat
from aecli.report.style import BLUE, GREEN, GREY, INK, ORANGE, RED, new_figure, styled
from aecli.settings.plot import PlotSettings
from aecli.stages.curves import broken_at_gaps
from aecli.stages.dimensions import from_start
from aecli.stages.mechanics import dilatancy, stress_column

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
