"""Figures of the hits' features: distributions, series, correlations, RA–AF, bands and clusters."""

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
from aecli.columns import BAND_FEATURES, ENVELOPE_FEATURES, SHAPE_FEATURES, is_history
from aecli.errors import AecliError, listing
from aecli.records.tables import Array, Table, stacked, take
from aecli.report.axes import (
    add_legend,
    draw_matrix,
    ink_on,
    label_logarithmic,
    name_columns,
    name_rows,
    wants_logarithm,
)
from aecli.report.layout import (
    PAGE_WIDTH_IN,
    is_narrow,
    new_figure,
    one_panel,
    panels,
    panels_per_row,
)
from aecli.report.picture import NothingToDraw, Picture, drawn_rows
from aecli.report.quantities import axis_label, in_axis_units, measured, quantity
from aecli.report.scatter import Coordinate, Scatter, paint_classes, place_dots
from aecli.report.style import GREY, INK, PALE, class_colours, shown
from aecli.report.subset import Classes, Subset, require_column

_MOST_NAMED = 80
_COLUMNS_PER_IN = 16  # the most columns of a matrix whose names can still be read
_FILL_A_PAGE = 20
_PERCENTILES = {"p5": 5, "p25": 25, "median": 50, "p75": 75, "p95": 95}
_MOST_VALUES = 30_000_000  # in memory at once
_MOST_SERIES = 12  # features, unless they are named
# There are too many of these for a correlation matrix, so they are left out unless named.
_NUMBERED = {*SHAPE_FEATURES, *ENVELOPE_FEATURES, *BAND_FEATURES}
_RA, _AF, _PEAK = "ra_s_per_v", "average_frequency_hz", "peak_frequency_hz"
_BETWEEN_SLOPES = "#ececec"
_DASHES = ("-", "--", ":", "-.")
_MOST_BANDS = 20
_STEPS = 200


def _feature_names(subset: Subset) -> Sequence[str]:
    """The columns of `--features`, or else the features of single hits."""
    for name in subset.settings.features or ():
        require_column(subset.hits, name)
    return subset.settings.features or [n for n in subset.hits.features if not is_history(n)]


def _values(subset: Subset, names: Sequence[str]) -> Table:
    """Those of the columns that have values. All must, if they were named in `--features`."""
    table = subset.numbers(*names)
    if subset.settings.features and (empty := [name for name in names if name not in table]):
        raise AecliError(f"has no values of {listing(empty)}", "Name columns of numbers")
    return table


def _required(subset: Subset, names: Sequence[str], *others: str) -> Table:
    table = subset.numbers(*names, *others)
    if lacking := [name for name in names if name not in table]:
        remedy = "Choose another --kind, or hits with waveforms and a threshold"
        raise NothingToDraw(f"has no values of {lacking[0]}", remedy)
    return table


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
        name: _percentiles(features[name].astype(float, copy=False), members)
        for name in measured(features)
    }


def draw_boxes(boxes: dict[str, Table], classes: Classes, most: int | None = None) -> Picture:
    """Box plots by class, for up to `most` features: those in which the classes differ most."""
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
    add_legend(figure, counted, " ".join(words))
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


def draw_distributions(subset: Subset) -> Picture:
    names, classes = _feature_names(subset), subset.colours()
    step = max(_MOST_VALUES // len(subset.hits), 1)
    boxes: dict[str, Table] = {}
    for first in range(0, len(names), step):
        boxes |= boxes_by_class(_values(subset, names[first : first + step]), classes)
    picture = draw_boxes(boxes, classes, len(subset.settings.features or ()))
    return replace(picture, subject=subset.subject(classes))


def draw_series(subset: Subset) -> Picture:
    """A scatter plot per feature, against the hits' order within their class."""
    settings, classes, names = subset.settings, subset.colours(), _feature_names(subset)
    table = _values(subset, settings.features or names[: _MOST_SERIES + 2])
    if not settings.features:
        varying = [name for name, each in table.items() if np.nanmax(each) > np.nanmin(each)]
        table = {name: table[name] for name in (varying or list(table))[:_MOST_SERIES]}
    if not table:
        raise NothingToDraw("holds no values of any feature", "Run aecli extract first")
    order, members = np.zeros(len(subset), int), classes.members()
    for own in members.values():
        order[own] = np.arange(1, len(own) + 1)
    per_row, has_dot = panels_per_row(len(table), 3), np.zeros(len(order), bool)
    figure, all_axes = panels(len(table), per_row, 1.7)
    size_in = figure.get_figwidth() / min(per_row, len(table)) - 0.5, 1.1
    x = Coordinate("Hit of its class", order, ends=settings.axis_ends().get("--xlim"))
    for axes, (feature, values) in zip(all_axes, table.items(), strict=True):
        logarithmic = wants_logarithm(feature, values[np.isfinite(values)], settings.log)
        y = Coordinate(axis_label(feature), in_axis_units(feature, values), logarithmic)
        axes.set(xlabel=x.label, title=y.label)
        if len(drawn := np.flatnonzero(np.isfinite(values) & (classes.codes >= 0))):
            x.set_up(axes, "x", drawn)
            y.set_up(axes, "y", drawn)
            dots = place_dots(axes, order, y.values, drawn, size_in, classes)
            paint_classes([dots], replace(classes, title="class"))
            has_dot[dots.rows] = True
    add_legend(figure, classes.colours, classes.title)
    numbers = {n: take({"hit": order} | table, own[has_dot[own]]) for n, own in members.items()}
    return Picture(figure, stacked("class", numbers), subset.subject(classes))


def draw_correlations(subset: Subset) -> Picture:
    """Spearman's rank correlation, which heavy tails do not distort, in a sample of the hits."""
    import pandas as pd

    names = [n for n in _feature_names(subset) if subset.settings.features or n not in _NUMBERED]
    frame = pd.DataFrame(_values(subset.take(np.sort(drawn_rows(len(subset)))), names))
    limits.check(frame.shape[1], _MOST_NAMED, "features", "Choose some with --features")
    matrix = frame.loc[:, frame.nunique() > 1].corr("spearman")
    picture = draw_correlation_matrix(matrix.to_numpy(), [*matrix], "Spearman's rank correlation")
    return replace(picture, subject=subset.subject())


def draw_correlation_matrix(matrix: Array, names: list[str], label: str) -> Picture:
    if len(names) < 2:
        raise NothingToDraw("has fewer than two features that vary")
    width_in, words = min(PAGE_WIDTH_IN, 2.6 + 0.38 * len(names)), list(map(quantity, names))
    figure, axes = one_panel((0.87 if len(names) <= 40 else 0.95) * width_in, width_in)
    draw_matrix(axes, matrix, label, words, lambda *at: f"{matrix[at]:.2f}", (-1, 1))
    if len(names) <= _COLUMNS_PER_IN * (figure.get_figwidth() - 1.8):
        name_columns(axes, words, room=0)
    else:
        axes.set(xticks=[], xlabel="The same features, in the same order")
    axes.tick_params(labelsize=min(7.5, 310 / len(names)))
    return Picture(figure, {"feature": np.array(names)} | dict(zip(names, matrix.T, strict=True)))


def draw_ra_af(subset: Subset) -> Picture:
    """The hits in the RA–AF plane, and the tensile share for every published slope."""
    settings = subset.settings
    ra, frequency = activity.ra_af(_required(subset, (_RA, _AF), *activity.RA_AF_COLUMNS))
    if settings.panels_by and not settings.by:  # then a line of shares has its panel's colour
        colours = parted = subset.colours(settings.panels_by)
    else:
        parted = subset.panels(colours := subset.colours())
    if not ((ra > 0) & (frequency > 0) & (colours.codes >= 0)).any():
        raise NothingToDraw("has no hit with RA and AF above 0", "Use a lower threshold")
    x = Coordinate.of(_RA, ra, settings, "x", usually_logarithmic=True)
    y = Coordinate.of(_AF, frequency, settings, "y", usually_logarithmic=True)
    drawn = Scatter(x, y, colours, parted, settings, others=1)
    for dots in drawn.dots:
        _divide_plane(dots.axes, settings.slope)

    slopes = np.union1d(activity.SLOPES, [settings.slope] if settings.slope else [])
    (axes,), shares, keys = drawn.others, {}, dict[str, Artist]()
    crossed = Classes.one(len(ra)) if parted is colours else parted
    for (panel, within), dashes in zip(crossed.members().items(), cycle(_DASHES)):
        own = {
            name: activity.tensile_shares(ra[within[rows]], frequency[within[rows]], slopes)
            for name, rows in replace(colours, codes=colours.codes[within]).members().items()
        }
        for name, line in own.items():
            axes.plot(slopes, 100 * line["tensile_share"], dashes, c=colours.colours[name], lw=1.4)
        shares[panel] = stacked("class", own)
        if crossed.title:
            keys[crossed.heading(panel)] = Line2D([], [], color=GREY, ls=dashes)
    axes.set(xscale="log", xlim=slopes[[0, -1]], ylim=(-1, 101), ylabel="Tensile hits (%)")
    axes.set_xlabel("Dividing slope (kHz per ms/V)")
    axes.grid()
    label_logarithmic(axes.xaxis)
    keys["published slopes, 1 to 200"] = Patch(color=_BETWEEN_SLOPES)
    if settings.slope:
        keys[f"slope {settings.slope:g}"] = axes.axvline(settings.slope, c=INK, ls="--", lw=0.8)
    drawn.add_legend(keys)
    lines = stacked("panel", shares) if crossed.title else shares[panel]
    numbers = stacked("series", {"share": lines, "hit": drawn.numbers({_RA: ra, _AF: frequency})})
    return Picture(drawn.figure, numbers, subset.subject(colours))


def _divide_plane(axes: Axes, slope: float | None) -> None:
    """Draw the dividing lines. They need many points, since an axis may turn linear near 0."""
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


def draw_bands(subset: Subset) -> Picture:
    """Each class's peak frequencies, and each band's share of its hits."""
    peak_hz, classes = _required(subset, [_PEAK])[_PEAK], subset.colours()
    edges_hz = sorted(set(subset.settings.band_edges_hz or activity.even_band_edges(peak_hz)))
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
        percent, khz = 100 * table["share_of_hits"][:-1], table["low_hz"] / 1e3
        axes.stairs(percent, khz, color=classes.colours[name], linewidth=1.2)
    for edge_hz in edges_hz:
        axes.axvline(edge_hz / 1e3, color=INK, linestyle=":", linewidth=0.5)
    axes.set(xlabel=axis_label(_PEAK), ylabel=f"Hits per {step_hz / 1e3:g} kHz (%)", xmargin=0)
    add_legend(left, classes.colours, classes.title)
    _draw_band_shares(right.subplots(), shares, edges_hz)
    add_legend(right, title="Peak frequency (kHz)")
    numbers = {"band": stacked("class", shares), "histogram": stacked("class", spectra)}
    return Picture(figure, stacked("series", numbers), subset.subject(classes))


def _draw_band_shares(axes: Axes, shares: dict[str, Table], edges_hz: Sequence[float]) -> None:
    edges = [f"{edge / 1e3:g}" for edge in (0, *edges_hz)]
    names = [*map("–".join, pairwise(edges)), f"≥ {edges[-1]}"]
    colours = matplotlib.colormaps["cividis"](np.linspace(0, 1, len(names)))
    percent = 100 * np.nan_to_num([table["share_of_hits"] for table in shares.values()])
    rows, starts = range(len(shares)), np.cumsum(percent, axis=1) - percent
    for name, colour, width, start in zip(names, colours, percent.T, starts.T, strict=True):
        bars = axes.barh(rows, width, 0.72, start, color=colour, ec="white", lw=0.4, label=name)
        written = [f"{each:.0f}" if each >= 6 else "" for each in width]
        axes.bar_label(bars, written, label_type="center", color=ink_on(colour), fontsize=7)
    name_rows(axes, [f"{shown(n, 20)} ({table['hits'].sum():,})" for n, table in shares.items()])
    axes.set(xlim=(0, 100), xlabel="Share of hits (%)")


def draw_clusters(subset: Subset) -> Picture:
    """A row per cluster: its typical waveform, its spectrum, and its hits over the test.

    Without waveforms, the spectrum is that of the peak frequencies.
    """
    hits = subset.hits
    if not (about := hits.side_table("clusters")) or len(hits.paths) > 1:
        raise NothingToDraw("holds no clusters", "Give one output of aecli cluster")
    waveforms, spectra = hits.side_table("cluster_waveforms"), hits.side_table("cluster_spectra")
    members = subset.coded("cluster").rows_by_name()
    colours = class_colours(about["cluster"].tolist(), ordered=False)
    if not (colours := {name: colour for name, colour in colours.items() if name in members}):
        raise NothingToDraw("has none of these hits in a cluster", "Choose other hits")
    causes = dict(zip(about["cluster"], about.get("artefact_of", ()), strict=False))
    axis, places = _places_in_test(hits)
    places, peak_hz = places[subset.rows], subset.numbers(_PEAK).get(_PEAK)
    steps = np.linspace(0, np.nanmax(places, initial=0), _STEPS + 1)

    def so_far(rows: Array | slice) -> Array:
        return np.searchsorted(np.sort(places[rows]), steps, side="right") / len(places[rows])

    figure = new_figure(0.6 + 1.25 * len(colours))
    grid, totals = figure.subplots(len(colours), 3, sharex="col", squeeze=False), {}
    for (name, colour), (left, middle, right) in zip(colours.items(), grid, strict=True):
        rows = members[name]
        left.set_title(f"Cluster {name}: {len(rows):,} hits")
        if cause := causes.get(name):
            middle.set_title(f"Perhaps an artefact of {cause}")
        if name in waveforms.get("cluster", ()):
            own = take(waveforms, waveforms["cluster"] == name)
            left.plot(1e6 * own["time_s"], 1e3 * own["signal_v"], color=colour, lw=0.5)
            left.set(xlabel="Time from the trigger (µs)", ylabel="Signal (mV)")
        else:
            _leave_blank(left, "For a waveform, give the hits\nfiles to aecli cluster too")
        if name in spectra.get("cluster", ()):
            _draw_spectrum(middle, spectra, name, colour)
        elif peak_hz is not None and np.isfinite(peak_hz[rows]).any():
            khz = in_axis_units(_PEAK, peak_hz)
            middle.hist(khz[rows], 50, range=(0, np.nanpercentile(khz, 99.5) * 1.1), color=colour)
            middle.set(xlabel=axis_label(_PEAK), ylabel="Hits")
        else:
            _leave_blank(middle, "No spectrum")
        totals[name] = {axis: steps, "share_of_hits": so_far(rows)}
        right.plot(steps, 100 * so_far(slice(None)), color=PALE)
        right.plot(steps, 100 * totals[name]["share_of_hits"], color=colour)
        right.set(ylabel="Hits so far (%)", ylim=(-2, 102))
        right.set_xlabel(axis_label(axis) if axis == "time_s" else "Share of each test's duration")
    grid[0, 2].set_title("All hits in grey", color=GREY)
    for axes in grid[:-1].flat:
        axes.set_xlabel("")
    series = {"cluster": about, "course": stacked("cluster", totals)}
    series |= {"waveform": waveforms, "spectrum": spectra} if waveforms else {}
    whose = ", ".join(["the clusters of the hits", *subset.settings.keep])
    return Picture(figure, stacked("series", series), whose)


def _places_in_test(hits: Collection) -> tuple[str, Array]:
    """Each hit's time or, where tests of different lengths are pooled, its share of the test."""
    time_s = hits.numbers(["time_s"])["time_s"]
    if len(hits.specimens) == 1:
        return "time_s", time_s
    for rows in hits.rows_by_specimen().values():
        time_s[rows] /= np.nanmax(time_s[rows], initial=0) or np.nan
    return "share_of_duration", time_s


def _draw_spectrum(axes: Axes, spectra: Table, cluster: str, colour: str) -> None:
    own = take(spectra, spectra["cluster"] == cluster)
    heard_hz = spectra["frequency_hz"][spectra["power_share"] > 1e-4]
    axes.plot(own["frequency_hz"] / 1e3, 100 * own["power_share"], color=colour, lw=0.8)
    axes.set(yscale="log", ylim=(0.01, 100), xlim=(0, 1.1e-3 * heard_hz.max(initial=1)))
    axes.set(xlabel="Frequency (kHz)", ylabel="Power (%)")
    label_logarithmic(axes.yaxis)


def _leave_blank(axes: Axes, why: str) -> None:
    axes.text(0.5, 0.5, why, color=GREY, ha="center", va="center", transform=axes.transAxes)
    axes.set_axis_off()
