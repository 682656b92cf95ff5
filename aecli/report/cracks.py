"""RA against AF, and the bands of peak frequency."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import cycle, pairwise
from typing import Any

import matplotlib
import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.patheffects import withStroke

from aecli import limits
from aecli.analysis import activity
from aecli.analysis.activity import round_step
from aecli.collection.hits import Collection
from aecli.records.tables import Table, stacked
from aecli.report.axes import (
    add_legend,
    axis_label,
    in_axis_units,
    ink_on,
    label_logarithmic,
    name_rows,
    swatches,
)
from aecli.report.narrowing import (
    classify,
    narrowed,
    numbers_at,
    panel_classes,
    require,
    subject_at,
)
from aecli.report.picture import Classes, NothingToDraw, Picture
from aecli.report.scatter import Coordinate, scatter
from aecli.report.style import GREY, INK, is_narrow, new_figure, shown, styled
from aecli.settings.plot import PlotSettings

_RA, _AF, _PEAK = "ra_s_per_v", "average_frequency_hz", "peak_frequency_hz"
_BETWEEN_SLOPES = "#ececec"
_DASHES = ("-", "--", ":", "-.")
_MOST_BANDS = 20


@styled()
def draw_ra_af(hits: Collection, settings: PlotSettings) -> Picture:
    """The hits in the RA–AF plane, and the tensile share for every published slope."""
    wanted = narrowed(hits, settings)
    table, colours = (
        numbers_at(hits, activity.RA_AF_COLUMNS, wanted),
        classify(hits, wanted, settings),
    )
    require(table, _RA, _AF)
    ra, frequency = activity.ra_af(table)
    del table
    if not ((ra > 0) & (frequency > 0) & (colours.codes >= 0)).any():
        raise NothingToDraw("has no hit with RA and AF above 0", "Use a lower threshold")
    if settings.panels_by and not settings.coloured_by:  # then its line has a panel's colour
        settings = settings.but(by=settings.panels_by, panels=True, panels_by=None)
        colours = classify(hits, wanted, settings)
    parted = panel_classes(hits, wanted, settings, colours)
    x, y = (
        Coordinate.of(column, values, settings, axis, usually_logarithmic=True)
        for column, values, axis in ((_RA, ra, "x"), (_AF, frequency, "y"))
    )
    drawn = scatter(x, y, colours, parted, settings, others=1)
    for dots in drawn.dots.values():
        _divide_plane(dots.axes, settings.slope)

    slopes = np.union1d(activity.SLOPES, [settings.slope] if settings.slope else [])
    (axes,), shares, entries = drawn.others, {}, drawn.entries
    crossed = parted if settings.panels_by else Classes.one(len(ra))
    for (panel, within), dashes in zip(crossed.members().items(), cycle(_DASHES)):
        own = {
            name: activity.tensile_shares(ra[within[rows]], frequency[within[rows]], slopes)
            for name, rows in replace(colours, codes=colours.codes[within]).members().items()
        }
        for name, share in own.items():
            axes.plot(slopes, 100 * share["tensile_share"], dashes, c=colours.colours[name], lw=1.4)
        shares[panel] = stacked("class", own)
        if crossed.title:
            entries[crossed.heading(panel)] = Line2D([], [], color=GREY, ls=dashes)
    axes.set(xscale="log", xlim=slopes[[0, -1]], ylim=(-1, 101), ylabel="Tensile hits (%)")
    axes.set_xlabel("Dividing slope (kHz per ms/V)")
    axes.grid()
    label_logarithmic(axes.xaxis)
    entries["published slopes, 1 to 200"] = Patch(color=_BETWEEN_SLOPES)
    if settings.slope:
        axes.axvline(settings.slope, color=INK, linestyle="--", linewidth=0.8)
        entries[f"slope {settings.slope:g}"] = Line2D([], [], color=INK, ls="--", lw=0.8)
    add_legend(drawn.figure, entries, drawn.legend_title)
    points = drawn.numbers({_RA: ra, _AF: frequency}, colours, parted)
    lines = stacked("panel", shares) if crossed.title else shares[panel]
    numbers = stacked("series", {"share": lines, "hit": points})
    return Picture(drawn.figure, numbers, subject_at(hits, wanted, settings, colours))


def _divide_plane(axes: Axes, slope: float | None) -> None:
    """With many points to a line, since it bends where an axis turns linear near 0."""
    scale = axes.xaxis.get_transform()
    ends = scale.transform(np.array(axes.get_xlim()))
    ra = np.fmax(scale.inverted().transform(np.linspace(ends[0], ends[1], 200)), 0)
    least, most = activity.PUBLISHED_SLOPES
    axes.fill_between(ra, least * ra, most * ra, color=_BETWEEN_SLOPES, linewidth=0)
    if slope:
        axes.plot(ra, slope * ra, color=INK, linestyle="--", linewidth=0.8, zorder=3)
    edge: list[Any] = [withStroke(linewidth=2, foreground="white")]
    axes.text(0.03, 0.99, "Tensile", va="top", transform=axes.transAxes, path_effects=edge)
    axes.text(0.99, 0.03, "Shear", ha="right", transform=axes.transAxes, path_effects=edge)


@styled()
def draw_bands(hits: Collection, settings: PlotSettings) -> Picture:
    """Each class's peak frequencies, and each band's share of its hits."""
    wanted = narrowed(hits, settings)
    columns, classes = numbers_at(hits, [_PEAK], wanted), classify(hits, wanted, settings)
    require(columns, _PEAK)
    peak_hz = columns[_PEAK]
    edges_hz = sorted(set(settings.band_edges_hz or activity.even_band_edges(peak_hz)))
    limits.check(len(edges_hz) + 1, _MOST_BANDS, "bands", "Give fewer --band-edges-hz")
    members = classes.members()
    shares = {name: activity.band_shares(peak_hz[rows], edges_hz) for name, rows in members.items()}
    top_hz = 1.15 * max([np.nanpercentile(peak_hz, 99.5), 1.0, *edges_hz])
    step_hz = round_step(top_hz / 70)
    fine_hz = np.arange(step_hz, top_hz + step_hz, step_hz).tolist()
    spectra = {name: activity.band_shares(peak_hz[rows], fine_hz) for name, rows in members.items()}

    grid = (2, 1) if is_narrow() else (1, 2)
    figure = new_figure(grid[0] * max(2.7, 1.3 + 0.2 * len(members)))
    left, right = figure.subfigures(*grid, squeeze=False).flat
    axes = left.subplots()
    for name, table in spectra.items():
        khz = in_axis_units(_PEAK, table["low_hz"])
        axes.stairs(
            100 * table["share_of_hits"][:-1], khz, color=classes.colours[name], linewidth=1.2
        )
    for edge in in_axis_units(_PEAK, np.array(edges_hz)):
        axes.axvline(edge, color=INK, linestyle=":", linewidth=0.5)
    axes.set(xlabel=axis_label(_PEAK), ylabel=f"Hits per {step_hz / 1e3:g} kHz (%)")
    axes.margins(x=0)
    add_legend(left, swatches(classes.colours), classes.title)
    add_legend(right, _draw_shares(right.subplots(), shares, edges_hz), "Peak frequency (kHz)")
    numbers = {"band": stacked("class", shares), "histogram": stacked("class", spectra)}
    return Picture(figure, stacked("series", numbers), subject_at(hits, wanted, settings, classes))


def _draw_shares(
    axes: Axes, shares: dict[str, Table], edges_hz: Sequence[float]
) -> dict[str, Artist]:
    edges = [f"{edge / 1e3:g}" for edge in (0, *edges_hz)]
    names = [*map("–".join, pairwise(edges)), f"≥ {edges[-1]}"]
    colours = matplotlib.colormaps["cividis"](np.linspace(0, 1, len(names)))
    percent = 100 * np.nan_to_num([table["share_of_hits"] for table in shares.values()])
    starts = np.cumsum(percent, axis=1) - percent
    entries: dict[str, Artist] = {}
    for name, colour, width, start in zip(names, colours, percent.T, starts.T, strict=True):
        bars = axes.barh(range(len(shares)), width, 0.72, start, color=colour, ec="white", lw=0.4)
        written = [f"{each:.0f}" if each >= 6 else "" for each in width]
        axes.bar_label(bars, written, label_type="center", color=ink_on(colour), fontsize=7)
        entries[name] = bars[0]
    name_rows(axes, [f"{shown(n, 20)} ({table['hits'].sum():,})" for n, table in shares.items()])
    axes.set(xlim=(0, 100), xlabel="Share of hits (%)")
    return entries
