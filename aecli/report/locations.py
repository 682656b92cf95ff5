"""Where one specimen's events lie: as points, or as a density."""

import logging
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import FuncNorm, ListedColormap, LogNorm, Normalize, to_rgba_array
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from aecli import limits
from aecli.analysis.activity import round_step
from aecli.analysis.catalogue import COORDINATES, places_of
from aecli.analysis.fault import sharpest_normal
from aecli.collection.hits import Collection, geometry_of
from aecli.errors import listing
from aecli.records.location import PLACE
from aecli.records.tables import Array, Table, stacked
from aecli.report.axes import add_legend, axis_label, in_axis_units, label_logarithmic, swatches
from aecli.report.narrowing import (
    classify,
    column_meant,
    first_specimen,
    is_quantity,
    numbers_at,
    subject,
)
from aecli.report.picture import Classes, NothingToDraw, Picture, drawn_rows
from aecli.report.specimen_views import MM_PER_M, PROJECTIONS, Scene, turned
from aecli.report.style import (
    GREY,
    PAGE_WIDTH_IN,
    is_narrow,
    new_figure,
    page_width_in,
    shown,
    styled,
    wrapped,
)
from aecli.settings.plot import PlotSettings

log = logging.getLogger(__name__)

_SIZE = "amplitude_db"
_MOST_PANELS = 8
_FEWEST_IN_A_COLUMN = 5
_CELLS = 90  # at most, along the longest side of a density
# Without its palest part, in which a single event would not show on white paper.
_DENSITY_COLOURS = ListedColormap(colormaps["magma_r"](np.linspace(0.1, 1, 230)))
_ELEVATION_DEG = 12
_FEWEST_ON_A_FAULT = 100
_DOUBLING_DB = 15  # of a dot's diameter
_MOST_DOUBLINGS = 1.6  # from the median dot to the largest, which must not cover the cloud
_SMALLEST_DOT_PT = 0.5  # that prints

Paint = Callable[[Axes, Array, int, int], None]  # axes, the events in it, and its two coordinates


@dataclass(frozen=True)
class _Cloud:
    rows: Array  # of the located events in the collection
    places_m: Array
    points: Array  # in mm, on the turned axes
    scene: Scene
    subject: str


def _read_cloud(hits: Collection, settings: PlotSettings) -> _Cloud:
    """Of an events file, or of a table in which another program gives x_mm, y_mm and z_mm."""
    specimen, rows = first_specimen(hits, settings)
    places_m = places_of(numbers_at(hits, COORDINATES, rows), hits.kind == "events")
    if not (located := np.isfinite(places_m).all(axis=1)).any():
        raise NothingToDraw("has no located events", "Run aecli locate, and see its reasons")
    azimuth_deg = settings.azimuth_deg or 0.0
    points = turned(MM_PER_M * places_m[located], azimuth_deg)
    scene = Scene.of(geometry_of(hits, specimen), points, azimuth_deg)
    count = _events(len(rows))
    words = [subject([specimen], settings)]
    words += [count if located.all() else f"{located.sum():,} of {count} located"]
    words += [f"axes turned by {azimuth_deg:g}°"] * bool(azimuth_deg)
    words += ["not to scale"] * (not scene.to_scale)
    return _Cloud(rows[located], places_m[located], points, scene, ", ".join(words))


def _events(count: int) -> str:
    return f"{count:,} event{'s' * (count != 1)}"


def _colouring(hits: Collection, cloud: _Cloud, settings: PlotSettings) -> Classes | Table:
    """Classes or, for a quantity such as the time, a table of its one column."""
    asked = settings.coloured_by or ("stage" if settings.panels else "time")
    name = column_meant(hits, asked)
    if settings.panels or not (name == "time_s" or is_quantity(hits, name)):
        return classify(hits, cloud.rows, settings, asked)
    if table := numbers_at(hits, [name], cloud.rows):
        return table
    if settings.coloured_by:
        raise NothingToDraw(f"has no {asked} for its located events", "Choose another --by")
    return numbers_at(hits, ["event"], cloud.rows) or {"event": cloud.rows + 1.0}


@styled()
def draw_locations(hits: Collection, settings: PlotSettings) -> Picture:
    """Three projections and a view in perspective or, in panels, a column per class."""
    cloud = _read_cloud(hits, settings)
    colouring, sizes = _colouring(hits, cloud, settings), numbers_at(hits, [_SIZE], cloud.rows)
    numbers = dict(zip(PLACE, cloud.places_m.T, strict=True)) | sizes
    amplitude_db = sizes.get(_SIZE, np.full(len(cloud.rows), np.nan))
    parted = Classes.one(len(cloud.rows))
    if settings.panels_by:
        parted = classify(hits, cloud.rows, settings.without(["classes"]), settings.panels_by)
    drawn, placed = _in_drawing_order(amplitude_db), parted.codes >= 0
    drawn = drawn[placed[drawn]]
    if isinstance(colouring, Classes):
        drawn = drawn[colouring.codes[drawn] >= 0]
        colours = to_rgba_array(list(colouring.colours.values()))[colouring.codes]
        numbers["class"] = np.array([*colouring.colours, ""])[colouring.codes]
    else:
        ((name, values),) = colouring.items()
        scale = _colour_scale(name, in_axis_units(name, values[placed]))
        colours, numbers = scale.to_rgba(in_axis_units(name, values)), numbers | colouring
        if name == _SIZE:  # or the many weak events would set the colour
            drawn = drawn[np.argsort(values[drawn])]
    diameters_pt, entries = _dots(amplitude_db, len(drawn))

    def scatter(axes: Axes, rows: Array, *coordinates: int) -> None:
        rows = drawn[np.isin(drawn, rows)]
        areas = diameters_pt[rows] ** 2
        style: dict[str, Any] = {"s": areas, "c": colours[rows], "lw": 0, "rasterized": True}
        style |= {"depthshade": False} if len(coordinates) == 3 else {}
        axes.scatter(*cloud.points[rows][:, coordinates].T, **style)

    entries, words = entries | cloud.scene.keys(), [cloud.subject]
    words += [f"{len(drawn):,} drawn"] * (len(drawn) < len(cloud.rows))
    if settings.panels_by:
        figure = _by_class(cloud.scene, _filled(parted), scatter)
        words.append(f"by {parted.title}")
        numbers["panel"] = np.array([*parted.colours, ""])[parted.codes]
    elif settings.panels and isinstance(colouring, Classes):
        figure = _by_class(cloud.scene, _filled(colouring), scatter)
        words.append(f"by {colouring.title}")
    else:
        figure, flat, solid = _four_views(cloud.scene)
        for axes, coordinates in zip(flat, PROJECTIONS, strict=True):
            scatter(axes, drawn, *coordinates)
        scatter(solid, drawn, 0, 1, 2)
        turn_deg = (settings.azimuth_deg or 0) + _look_along_fault(solid, cloud)
        words.append(f"3-D view turned by {round(turn_deg) % 360}°")
    if not isinstance(colouring, Classes):
        _add_scale(figure, scale, axis_label(name))
        add_legend(figure, entries)
    elif settings.panels:
        add_legend(figure, entries)
    else:
        add_legend(figure, swatches(colouring.colours) | entries, colouring.title)
    return Picture(figure, numbers, ", ".join(words))


def _in_drawing_order(amplitude_db: Array) -> Array:
    """A sample of the events, and over it the strongest hundredth, which no sample may lose."""
    sample = drawn_rows(len(amplitude_db))
    by_size = np.argsort(np.nan_to_num(amplitude_db, nan=-np.inf), kind="stable")
    strongest = by_size[len(by_size) - len(sample) // 100 :]
    return np.append(sample[~np.isin(sample, strongest)], strongest)


def _dots(amplitude_db: Array, drawn: int) -> tuple[Array, dict[str, Artist]]:
    """Each event's diameter in points, and the legend's entries for them."""
    usual_pt = math.sqrt(np.clip(4000 / max(drawn, 1), 0.6, 10))
    known = amplitude_db[np.isfinite(amplitude_db)]
    if not len(known) or np.ptp(known) < 1:
        return np.full(len(amplitude_db), usual_pt), {}
    low_db, usual_db, high_db = np.percentile(known, [0, 50, 100])
    doubling_db = max(_DOUBLING_DB, (high_db - usual_db) / _MOST_DOUBLINGS)

    def diameter_pt(db: Any) -> Any:
        return np.fmax(usual_pt * 2 ** ((db - usual_db) / doubling_db), _SMALLEST_DOT_PT)

    levels_db = MaxNLocator(4, steps=[1, 2, 5, 10]).tick_values(low_db, high_db)
    return diameter_pt(amplitude_db), {
        f"{db:g} dB": Line2D([], [], marker="o", ls="", c=GREY, mew=0, ms=diameter_pt(db))
        for db in levels_db
        if low_db <= db <= high_db
    }


def _colour_scale(name: str, values: Array) -> ScalarMappable:
    """Time goes by rank, or the last seconds, which hold most events, would have one colour."""
    known = values[np.isfinite(values)]
    steps = np.unique(np.percentile(known if len(known) else 0, np.arange(101)))
    if name != "time_s" or len(steps) < 3:
        return ScalarMappable(Normalize(steps[0], steps[-1]), "viridis")
    ranks = np.linspace(0, 1, len(steps))
    both_ways = (lambda t: np.interp(t, steps, ranks), lambda r: np.interp(r, ranks, steps))
    return ScalarMappable(FuncNorm(both_ways, steps[0], steps[-1]), "viridis")


def _add_scale(figure: Figure, scale: ScalarMappable, label: str) -> None:
    bar = figure.colorbar(
        scale,
        ax=figure.axes,
        label=label,
        location="bottom",
        aspect=45,
        shrink=0.6,
        pad=0.04,
        panchor=False,
    )
    bar.outline.set_visible(False)
    if isinstance(scale.norm, FuncNorm):
        ticks = scale.norm.inverse(np.linspace(0, 1, 6))
        decimals = max(0, -math.floor(math.log10(np.diff(ticks).min())))
        bar.set_ticks(ticks.tolist(), labels=[f"{tick:.{decimals}f}" for tick in ticks])
        bar.set_label(f"{label}, in steps of equally many events")
    elif not isinstance(scale.norm, LogNorm):
        bar.locator = MaxNLocator(6, steps=[1, 2, 5, 10])
    else:
        label_logarithmic(bar.ax.xaxis)


def _four_views(scene: Scene) -> tuple[Figure, list[Axes], Any]:
    """A tall specimen's views stand in a row, and any other's in two."""
    x, y, z = scene.drawn_size
    if in_a_row := z > 1.3 * max(x, y) and not is_narrow():
        figure = new_figure(min(4.4 * z / (3.3 * x + y) + 1.7, 6.5))
        grid = figure.add_gridspec(1, 4, width_ratios=(x, y, x, 1.3 * x))
    else:
        deep, wide = max(y, 0.4 * x), max(y, 0.6 * x)  # the room for the view in perspective
        figure = new_figure(min((page_width_in() - 1.8) * (z + deep) / (x + wide), 4.8) + 2.1)
        grid = figure.add_gridspec(2, 2, height_ratios=(z, deep), width_ratios=(x, wide))
    flat = [figure.add_subplot(grid[place]) for place in range(3)]
    for axes, coordinates in zip(flat, PROJECTIONS, strict=True):
        scene.draw_projection(axes, *coordinates)
    solid: Any = figure.add_subplot(grid[3], projection="3d", proj_type="ortho")
    solid.computed_zorder = False
    solid.set_box_aspect(scene.drawn_size, zoom=1.8 if in_a_row else 1.2)
    return figure, flat, solid


def _look_along_fault(axes: Any, cloud: _Cloud) -> float:
    """From where a steep plane of events is seen almost edge on; a flat one is seen from above.

    Returns the turn about z in degrees, as `--azimuth-deg` would give it to the first projection.
    """
    x, y, z = sharpest_normal(cloud.points)
    steep = len(cloud.points) >= _FEWEST_ON_A_FAULT and abs(z) < 0.95
    turn_deg = math.degrees(math.atan2(y, x)) if steep else 30
    cloud.scene.draw_perspective(axes, turn_deg - 90, _ELEVATION_DEG if steep else 25)
    for artist in (*axes.lines, *axes.collections):
        artist.set(clip_on=False, in_layout=False)
    return turn_deg


def _filled(classes: Classes) -> dict[str, Array]:
    """The classes that have events to show. Of thousands, a stray few would be a blank column."""
    members = classes.members()
    fewest = np.clip(max(map(len, members.values())) / 500, 1, _FEWEST_IN_A_COLUMN)
    if sparse := [f"{n} ({len(rows)})" for n, rows in members.items() if 0 < len(rows) < fewest]:
        log.info("Too few events for a column: %s.", listing(sparse))
    return {name: rows for name, rows in members.items() if len(rows) >= fewest}


def _by_class(scene: Scene, members: dict[str, Array], paint: Paint) -> Figure:
    """A column per class, and a row per projection."""
    page_in = page_width_in()
    limits.check(len(members), _MOST_PANELS, "panels", "Choose another --by")
    x, y, z = scene.drawn_size
    inches_per_mm = min(0.77 * page_in / len(members) / max(x, y), 4.8 / (2 * z + y))
    width_in = min(len(members) * (max(x, y) * inches_per_mm + 0.2) + 1.6, page_in)
    figure = new_figure((2 * z + y) * inches_per_mm + 2.3, max(width_in, PAGE_WIDTH_IN / 2))
    grid = figure.subplots(3, len(members), squeeze=False, height_ratios=(z, z, y))
    for column, (name, rows) in zip(grid.T, members.items(), strict=True):
        for axes, coordinates in zip(column, PROJECTIONS, strict=True):
            scene.draw_projection(axes, *coordinates)
            paint(axes, rows, *coordinates)
        title = wrapped(shown(name), width_in / len(members) - 0.2)
        column[0].set_title(f"{title}\n{_events(len(rows))}")
    for axes in grid[:, 1:].flat:
        axes.set_ylabel("")
        axes.tick_params(labelleft=False)
    return figure


@styled()
def draw_density(hits: Collection, settings: PlotSettings) -> Picture:
    """The events in each cell of the three projections, for all or for each class."""
    cloud = _read_cloud(hits, settings)
    scene, norm = cloud.scene, LogNorm(1, 2)  # one scale for all panels, which each may raise
    cells = min(_CELLS, 40 + math.isqrt(len(cloud.rows)))
    side_mm = round_step(float((scene.high - scene.low).max()) / cells / 1.5)
    edges = [
        side_mm * np.arange(low // side_mm, high // side_mm + 2)
        for low, high in zip(scene.low, scene.high, strict=True)
    ]
    tables: list[Table] = []

    def paint(axes: Axes, rows: Array, across: int, up: int) -> None:
        x, y = cloud.points[rows, across], cloud.points[rows, up]
        counts = np.histogram2d(x, y, [edges[across], edges[up]])[0]
        norm.vmax = max(norm.vmax or 0, counts.max())
        cells = edges[across], edges[up], np.ma.masked_equal(counts.T, 0)
        axes.pcolormesh(*cells, norm=norm, cmap=_DENSITY_COLOURS, rasterized=True, zorder=0)
        filled = np.nonzero(counts)
        middles = {
            PLACE[c]: (edges[c][i] + side_mm / 2) / MM_PER_M
            for c, i in zip((across, up), filled, strict=True)
        }
        tables.append(middles | {"events": counts[filled].astype(int)})

    whose = cloud.subject
    if settings.panels or settings.panels_by or settings.coloured_by:
        if settings.panels_by and settings.coloured_by:
            settings.refuse("by", "for a density with --panels-by")
        label = settings.panels_by or settings.coloured_by or "stage"
        classes = classify(hits, cloud.rows, settings, label)
        members, whose = _filled(classes), f"{whose}, by {classes.title}"
        figure, names = _by_class(scene, members, paint), list(members)
    else:
        figure, names = _three_views(scene), ["all events"]
        for axes, coordinates in zip(figure.axes, PROJECTIONS, strict=True):
            paint(axes, np.arange(len(cloud.rows)), *coordinates)
    _add_scale(
        figure, ScalarMappable(norm, _DENSITY_COLOURS), f"Events in a square of {side_mm:g} mm"
    )
    add_legend(figure, scene.keys())
    views = iter(tables)
    numbers = {
        name: stacked("view", {view: next(views) for view in ("xz", "yz", "xy")}) for name in names
    }
    return Picture(figure, stacked("class", numbers), whose)


def _three_views(scene: Scene) -> Figure:
    x, y, z = scene.drawn_size
    figure = new_figure(min((page_width_in() - 1.8) * max(z, y) / (2 * x + y) + 1.6, 5))
    all_axes = figure.subplots(1, 3, width_ratios=(x, y, x))
    for axes, coordinates in zip(all_axes, PROJECTIONS, strict=True):
        scene.draw_projection(axes, *coordinates)
    return figure
