"""Figures of the hits' features: distributions, series, correlations, RA–AF, bands and clusters."""

from collections.abc import Container, Sequence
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
from aecli.columns import BAND_FEATURES, ENVELOPE_FEATURES, SHAPE_FEATURES, is_history
from aecli.errors import AecliError, listing
from aecli.records.tables import Array, Table, is_text, stacked, take
from aecli.report.axes import (
    add_legend,
    draw_matrix,
    ink_on,
    label_logarithmic,
    name_columns,
    name_rows,
    swatches,
    wants_logarithm,
)
from aecli.report.layout import PAGE_WIDTH_IN, is_narrow, new_figure, panels, panels_per_row
from aecli.report.picture import NothingToDraw, Picture, drawn_rows
from aecli.report.quantities import axis_label, in_axis_units, quantity
from aecli.report.scatter import Coordinate, paint_classes, place_dots, scatter
from aecli.report.style import GREY, INK, PALE, class_colours, shown, styled
from aecli.report.subset import (
    Classes,
    classify,
    narrowed,
    numbers_at,
    panel_classes,
    require,
    require_column,
    subject_at,
)
from aecli.settings.plot import PlotSettings

_MOST_NAMED = 80
_COLUMNS_PER_IN = 16  # whose names can be read
_FILL_A_PAGE = 20
_PERCENTILES = {"p5": 5, "p25": 25, "median": 50, "p75": 75, "p95": 95}
_MOST_VALUES = 30_000_000  # in memory at once
_MOST_SERIES = 12  # features, unless they are named
# Too many for a matrix, unless they are named.
_NUMBERED = {*SHAPE_FEATURES, *ENVELOPE_FEATURES, *BAND_FEATURES}
_RA, _AF, _PEAK = "ra_s_per_v", "average_frequency_hz", "peak_frequency_hz"
_BETWEEN_SLOPES = "#ececec"
_DASHES = ("-", "--", ":", "-.")
_MOST_BANDS = 20
_STEPS = 200


def _measured(features: Table) -> Table:
    return {
        name: column
        for name, column in features.items()
        if not is_text(column) and np.isfinite(column).any()
    }


def _percentiles(values: Array, members: dict[str, Array]) -> Table:
    groups = [group[np.isfinite(group)] for group in (values[rows] for rows in members.values())]
    levels = list(_PERCENTILES.values())
    found = [np.percentile(group if len(group) else np.nan, levels) for group in groups]
    sizes = {"class": np.array(list(members)), "hits": np.array([len(each) for each in groups])}
    return sizes | dict(zip(_PERCENTILES, np.transpose(found), strict=True))


def _separation(boxes: Table) -> float:
    """How far the classes' medians lie apart, in widths of their boxes."""
    present = boxes["hits"] > 0
    if not present.any():
        return 0.0
    width = np.mean((boxes["p75"] - boxes["p25"])[present])
    return float(np.ptp(boxes["median"][present]) / width) if width > 0 else 0.0


def boxes_by_class(features: Table, classes: Classes) -> dict[str, Table]:
    """For each feature that has values, the percentiles of each class."""
    members = classes.members()
    return {
        name: _percentiles(column.astype(float, copy=False), members)
        for name, column in _measured(features).items()
    }


def draw_boxes_of(features: Table, classes: Classes) -> Picture:
    return draw_boxes(boxes_by_class(features, classes), classes)


@styled()
def draw_boxes(boxes: dict[str, Table], classes: Classes, most: int | None = None) -> Picture:
    """A box per class for each feature or, of more than `most`, for those that differ most."""
    if not boxes:
        raise NothingToDraw("holds no values of any feature", "Run aecli extract first")
    members, colours = classes.members(), classes.colours
    ranked = sorted(boxes, key=lambda name: -_separation(boxes[name]))
    best = ranked[: min(most or _FILL_A_PAGE, _MOST_NAMED)]
    per_row = 2 if len(colours) > 12 else panels_per_row(len(best))
    figure, all_axes = panels(len(best), per_row, 1.35 if len(best) > 2 * per_row else 1.7)
    for axes, name in zip(all_axes, (name for name in boxes if name in best), strict=True):
        _draw_panel(axes, name, boxes[name], list(colours.values()))
        axes.set_title(axis_label(name), fontsize=7.5)
    counted = {f"{shown(name)} ({len(members[name]):,})": colours[name] for name in colours}
    words = ["Whiskers span 5 to 95 %."]
    if len(best) < len(boxes):
        which = " that differ most" * (len(colours) > 1)
        words.insert(0, f"{len(best)} of {len(boxes)} features{which}.")
    words += [f"Hits by {classes.title}."] * bool(classes.title)
    add_legend(figure, swatches(counted), " ".join(words))
    return Picture(figure, stacked("feature", boxes))


def _draw_panel(axes: Axes, feature: str, boxes: Table, colours: list[str]) -> None:
    low, lower, median, upper, high = (in_axis_units(feature, boxes[key]) for key in _PERCENTILES)
    places = np.arange(len(colours))
    axes.vlines(places, low, high, color=INK, linewidth=0.6, zorder=1)
    axes.use_sticky_edges = False
    axes.bar(places, upper - lower, 0.66, lower, color=colours, edgecolor=INK, linewidth=0.5)
    axes.hlines(median, places - 0.45, places + 0.45, color=colours, linewidth=2)  # for a flat box
    axes.hlines(median, places - 0.33, places + 0.33, color=INK, linewidth=1.2)
    ends = np.concatenate([low, lower])
    least = np.min(ends[ends > 0], initial=np.inf)
    if not np.any(lower <= 0) and not np.any(low < 0) and np.any(high > 20 * least):
        axes.set_yscale("log")
        axes.set_ylim(least / 1.4, np.nanmax(high) * 1.4)
        label_logarithmic(axes.yaxis)
        axes.minorticks_off()
    else:
        axes.locator_params(axis="y", nbins=5, steps=[1, 2, 5, 10])
    axes.set(xticks=[], xlim=(-0.7, len(colours) - 0.3))


@styled()
def _draw_spearman(features: Table) -> Picture:
    """Spearman's rank correlation of each pair, which heavy tails do not distort."""
    import pandas as pd

    measured = _measured(features)
    limits.check(len(measured), _MOST_NAMED, "features", "Choose some with --features")
    frame = pd.DataFrame(measured)
    frame = frame.loc[:, frame.nunique() > 1]
    if frame.shape[1] < 2:
        raise NothingToDraw("has fewer than two features that vary", "Choose another --kind")
    return draw_correlation_matrix(
        frame.corr("spearman").to_numpy(), list(frame.columns), "Spearman's rank correlation"
    )


@styled()
def draw_correlation_matrix(matrix: Array, names: list[str], label: str) -> Picture:
    width_in = min(PAGE_WIDTH_IN, 2.6 + 0.38 * len(names))
    figure = new_figure((0.87 if len(names) <= 40 else 0.95) * width_in, width_in)
    axes = figure.subplots()
    draw_matrix(
        axes,
        matrix,
        label,
        limits=(-1, 1),
        colours="RdBu_r",
        cell=lambda row, column: f"{matrix[row, column]:.2f}".replace("-", "−"),
    )
    name_rows(axes, [quantity(name) for name in names], margin=0)
    if len(names) <= _COLUMNS_PER_IN * (figure.get_figwidth() - 1.8):
        name_columns(axes, [quantity(name) for name in names], room=0)
    else:
        axes.set(xticks=[], xlabel="The same features, in the same order")
    axes.tick_params(labelsize=min(7.5, 310 / len(names)))
    columns = dict(zip(names, matrix.T, strict=True))
    return Picture(figure, {"feature": np.array(names)} | columns)


def _names(hits: Collection, settings: PlotSettings) -> Sequence[str]:
    """The columns of `--features`, or else the features of single hits."""
    for name in settings.features or ():
        require_column(hits, name)
    return settings.features or [name for name in hits.features if not is_history(name)]


def _require_values(found: Container[str], settings: PlotSettings) -> None:
    if empty := [name for name in settings.features or () if name not in found]:
        raise AecliError(f"has no values of {listing(empty)}", "Name columns of numbers")


def draw_distributions(hits: Collection, settings: PlotSettings) -> Picture:
    rows, names = narrowed(hits, settings), _names(hits, settings)
    classes, step = classify(hits, rows, settings), max(_MOST_VALUES // len(hits), 1)
    boxes: dict[str, Table] = {}
    for first in range(0, len(names), step):
        some = names[first : first + step]
        boxes |= boxes_by_class(numbers_at(hits, some, rows), classes)
    _require_values(boxes, settings)
    picture = draw_boxes(boxes, classes, len(settings.features or ()))
    return replace(picture, subject=subject_at(hits, rows, settings, classes))


@styled()
def draw_series(hits: Collection, settings: PlotSettings) -> Picture:
    """A scatter plot per feature, against the hits' order within their class."""
    rows = narrowed(hits, settings)
    classes = classify(hits, rows, settings)
    table = numbers_at(hits, settings.features or _names(hits, settings)[: _MOST_SERIES + 2], rows)
    if not settings.features:
        varying = [name for name, each in table.items() if np.nanmax(each) > np.nanmin(each)]
        table = {name: table[name] for name in (varying or list(table))[:_MOST_SERIES]}
    if not table:
        raise NothingToDraw("holds no values of any feature", "Run aecli extract first")
    _require_values(table, settings)
    order = np.zeros(len(classes.codes))
    for own in classes.members().values():
        order[own] = np.arange(1, len(own) + 1)
    columns = min(panels_per_row(len(table)), 3, len(table))
    figure, all_axes = panels(len(table), min(panels_per_row(len(table)), 3), 1.7)
    size_in, shown = (figure.get_figwidth() / columns - 0.5, 1.1), np.zeros(len(order), bool)
    for axes, (feature, values) in zip(all_axes, table.items(), strict=True):
        logarithmic = wants_logarithm(feature, values[np.isfinite(values)], settings.log)
        y = Coordinate(axis_label(feature), in_axis_units(feature, values), logarithmic)
        axes.set(xlabel="Hit of its class", title=y.label)
        if len(drawn := np.flatnonzero(np.isfinite(values) & (classes.codes >= 0))):
            Coordinate("", order, ends=settings.axis_ends().get("--xlim")).set_up(axes, "x", drawn)
            y.set_up(axes, "y", drawn)
            dots = place_dots(axes, order, y.values, drawn, size_in, classes)
            paint_classes([dots], order, y.values, replace(classes, title="class"))
            shown[dots.rows] = True
    add_legend(figure, swatches(classes.colours), classes.title)
    by_class = {
        name: take({"hit": order.astype(int)} | table, own[shown[own]])
        for name, own in classes.members().items()
    }
    return Picture(figure, stacked("class", by_class), subject_at(hits, rows, settings, classes))


def draw_correlations(hits: Collection, settings: PlotSettings) -> Picture:
    """Of a seeded sample, where the hits are many."""
    rows = np.arange(len(hits))[narrowed(hits, settings)]
    names = [n for n in _names(hits, settings) if settings.features or n not in _NUMBERED]
    table = numbers_at(hits, names, np.sort(rows[drawn_rows(len(rows))]))
    _require_values(table, settings)
    return replace(_draw_spearman(table), subject=subject_at(hits, rows, settings))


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
    add_legend(right, _draw_band_shares(right.subplots(), shares, edges_hz), "Peak frequency (kHz)")
    numbers = {"band": stacked("class", shares), "histogram": stacked("class", spectra)}
    return Picture(figure, stacked("series", numbers), subject_at(hits, wanted, settings, classes))


def _draw_band_shares(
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


@styled()
def draw_clusters(hits: Collection, settings: PlotSettings) -> Picture:
    """A row per cluster. Without waveforms, the spectrum is that of the peak frequencies."""
    if not (about := hits.side_table("clusters")) or len(hits.paths) > 1:
        raise NothingToDraw("holds no clusters", "Give one output of aecli cluster")
    waveforms, spectra = hits.side_table("cluster_waveforms"), hits.side_table("cluster_spectra")
    wanted = narrowed(hits, settings)
    members = hits.coded("cluster").take(wanted).rows_by_name()
    colours = class_colours(about["cluster"].tolist(), ordered=False)
    if not (colours := {name: colour for name, colour in colours.items() if name in members}):
        raise NothingToDraw("has none of these hits in a cluster", "Choose other hits")
    causes = dict(zip(about["cluster"], about.get("artefact_of", ()), strict=False))
    axis, places = _places_in_test(hits)
    places = places[wanted]
    steps = np.linspace(0, np.nanmax(places, initial=0), _STEPS + 1)
    peak_hz = numbers_at(hits, ["peak_frequency_hz"], wanted).get("peak_frequency_hz")

    figure = new_figure(0.6 + 1.25 * len(colours))
    grid = figure.subplots(len(colours), 3, sharex="col", squeeze=False)
    courses = {}
    for (name, colour), (left, middle, right) in zip(colours.items(), grid, strict=True):
        rows = members[name]
        left.set_title(f"Cluster {name}: {len(rows):,} hits")
        if cause := causes.get(name):
            middle.set_title(f"Perhaps an artefact of {cause}")
        _draw_waveform(left, _own(waveforms, name), colour)
        if spectrum := _own(spectra, name):
            _draw_spectrum(middle, spectrum, spectra, colour)
        elif peak_hz is not None and np.isfinite(peak_hz[rows]).any():
            khz = in_axis_units("peak_frequency_hz", peak_hz)
            middle.hist(khz[rows], 50, range=(0, np.nanpercentile(khz, 99.5) * 1.1), color=colour)
            middle.set(xlabel=axis_label("peak_frequency_hz"), ylabel="Hits")
        else:
            _leave_blank(middle, "No spectrum")
        courses[name] = {axis: steps, "share_of_hits": _running_share(places[rows], steps)}
        right.plot(steps, 100 * _running_share(places, steps), color=PALE)
        right.plot(steps, 100 * courses[name]["share_of_hits"], color=colour)
        right.set(ylabel="Hits so far (%)", ylim=(-2, 102))
        right.set_xlabel(axis_label(axis) if axis == "time_s" else "Share of each test's duration")
    grid[0, 2].set_title("All hits in grey", color=GREY)
    for axes in grid[:-1].flat:
        axes.set_xlabel("")
    series = {"cluster": about, "course": stacked("cluster", courses)}
    series |= {"waveform": waveforms, "spectrum": spectra} if waveforms else {}
    return Picture(
        figure, stacked("series", series), ", ".join(["the clusters of the hits", *settings.keep])
    )


def _own(table: Table, name: str) -> Table:
    return take(table, table["cluster"] == name) if table and name in table["cluster"] else {}


def _places_in_test(hits: Collection) -> tuple[str, Array]:
    """Each hit's time or, where tests of different lengths are pooled, its share of the test."""
    time_s = hits.numbers(["time_s"])["time_s"]
    if len(hits.specimens) == 1:
        return "time_s", time_s
    for rows in hits.rows_by_specimen().values():
        time_s[rows] /= np.nanmax(time_s[rows], initial=0) or np.nan
    return "share_of_duration", time_s


def _running_share(places: Array, steps: Array) -> Array:
    return np.searchsorted(np.sort(places), steps, side="right") / len(places)


def _draw_waveform(axes: Axes, waveform: Table, colour: str) -> None:
    if not waveform:
        _leave_blank(axes, "For a waveform, give\ncluster the hits files too")
        return
    axes.plot(1e6 * waveform["time_s"], 1e3 * waveform["signal_v"], color=colour, lw=0.5)
    axes.set(xlabel="Time from the trigger (µs)", ylabel="Signal (mV)")


def _draw_spectrum(axes: Axes, own: Table, spectra: Table, colour: str) -> None:
    heard_hz = spectra["frequency_hz"][spectra["power_share"] > 1e-4]
    axes.plot(own["frequency_hz"] / 1e3, 100 * own["power_share"], color=colour, lw=0.8)
    axes.set(yscale="log", ylim=(0.01, 100), xlim=(0, 1.1e-3 * heard_hz.max(initial=1)))
    axes.set(xlabel="Frequency (kHz)", ylabel="Power (%)")
    label_logarithmic(axes.yaxis)


def _leave_blank(axes: Axes, why: str) -> None:
    axes.text(0.5, 0.5, why, color=GREY, ha="center", va="center", transform=axes.transAxes)
    axes.set_axis_off()
