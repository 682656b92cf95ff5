"""Where one specimen's events lie, as points or as a density, with its outline and sensors."""

import logging
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import FuncNorm, ListedColormap, LogNorm, Normalize
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from aecli import limits
from aecli.analysis.activity import round_step
from aecli.analysis.catalogue import COORDINATES, places_of
from aecli.analysis.fault import sharpest_normal
from aecli.errors import listing
from aecli.records.location import PLACE, Geometry, Shape, places
from aecli.records.tables import Array, Table, concatenate
from aecli.report.answer import counted
from aecli.report.axes import add_colour_bar, add_legend
from aecli.report.layout import PAGE_WIDTH_IN, is_narrow, new_figure, page_width_in, set_title
from aecli.report.picture import NothingToDraw, Picture, drawn_rows, with_constants
from aecli.report.quantities import axis_label, in_axis_units
from aecli.report.style import GREY, INK, shown
from aecli.report.subset import Classes, Subset, column_meant, is_quantity

MM_PER_M = 1e3
_PROJECTIONS = {"xz": (0, 2), "yz": (1, 2), "xy": (0, 1)}  # the horizontal and vertical coordinate

_MOST_SLENDER = 4  # a longer specimen is drawn shortened, or its panel would be a line
_OUTLINE: dict[str, Any] = {"color": GREY, "linewidth": 0.6}
# Hollow, so that the events behind a sensor show.
_SENSOR: dict[str, Any] = {"ms": 3.2, "mfc": "none", "mec": INK, "mew": 0.5, "zorder": 4}
log = logging.getLogger(__name__)
_SIZE = "amplitude_db"
_MOST_PANELS = 8
_FEWEST_IN_A_COLUMN = 5
_CELLS = 90  # at most, along the longest side of a density
# Without its palest part, in which a single event would not show on white paper.
_DENSITY_COLOURS = ListedColormap(colormaps["magma_r"](np.linspace(0.1, 1, 230)))
_ELEVATION_DEG = 12
_FEWEST_ON_A_FAULT = 100
_DOUBLING_DB = 15  # the rise in amplitude that doubles a dot's diameter
_MOST_DOUBLINGS = 1.6  # from the median dot to the largest, which must not cover the cloud
_SMALLEST_DOT_PT = 0.5  # a smaller dot does not show in print
Views = dict[str, tuple[Array, list[Axes]]]  # by class: its events, and its three projections


def turned(points: Array, azimuth_deg: float) -> Array:
    """The coordinates on axes that are turned anticlockwise about z by `azimuth_deg`."""
    cos, sin = math.cos(math.radians(azimuth_deg)), math.sin(math.radians(azimuth_deg))
    return np.asarray(points @ np.array([[cos, -sin, 0], [sin, cos, 0], [0, 0, 1]]))


def _edges(shape: Shape, azimuth_deg: float) -> list[Array]:
    """Lines of points in m, on the turned axes. A cylinder's are the same for any azimuth."""
    (x0, y0, z0), (x1, y1, z1) = shape.low_m, shape.high_m
    if shape.is_cylinder:
        angle = np.linspace(0, 2 * np.pi, 73)
        ring = shape.radius_m * np.column_stack([np.cos(angle), np.sin(angle)])
        return [np.column_stack([ring, np.full(len(ring), z)]) for z in (z0, z1)]
    corners = [(x0, y0), (x1, y0), (x1, y1), (x0, y1), (x0, y0)]
    lines = [[(x, y, z) for x, y in corners] for z in (z0, z1)]
    lines += [[(x, y, z0), (x, y, z1)] for x, y in corners[:4]]
    return [turned(np.array(line), azimuth_deg) for line in lines]


@dataclass(frozen=True)
class Scene:
    """What every view of one specimen shows, and the box that holds it."""

    edges: list[Array]
    radius: float | None  # of a cylinder, whose wall is drawn as its two silhouette lines
    sensors: Array
    low: Array
    high: Array
    names: str  # of the coordinates, with primes if they are turned

    @classmethod
    def of(cls, geometry: Geometry | None, points_mm: Array, azimuth_deg: float) -> "Scene":
        """`points_mm` are on the turned axes already."""
        shape = geometry and geometry.shape
        edges = [MM_PER_M * line for line in _edges(shape, azimuth_deg)] if shape else []
        sensors = MM_PER_M * places(geometry.sensors) if geometry else np.empty((0, 3))
        sensors = turned(sensors, azimuth_deg)
        held = np.vstack([*edges, sensors, points_mm.min(axis=0), points_mm.max(axis=0)])
        low, high = held.min(axis=0), held.max(axis=0)
        longest = max(float((high - low).max()), 1.0)
        margin = np.fmin(0.03 * longest, np.where(high - low > 1e-6, 0.2 * (high - low), np.inf))
        radius = MM_PER_M * shape.radius_m if shape and shape.is_cylinder else None
        names = "x′ y′ z" if azimuth_deg else "x y z"
        return cls(edges, radius, sensors, low - margin, high + margin, names)

    @property
    def drawn_size(self) -> Array:
        """The box's proportions on paper."""
        size = self.high - self.low
        return np.asarray(np.maximum(size, size.max() / _MOST_SLENDER))

    def keys(self) -> dict[str, Artist]:
        return {"sensor": Line2D([], [], marker="s", ls="", **_SENSOR)} if len(self.sensors) else {}

    def draw_projections(self, all_axes: Sequence[Axes]) -> list[Axes]:
        """The outline and the sensors from three sides. Returns the axes."""
        names, size = self.names.split(), self.drawn_size
        for axes, (across, up) in zip(all_axes, _PROJECTIONS.values(), strict=True):
            for line in self.edges:
                axes.plot(line[:, across], line[:, up], **_OUTLINE)
            if self.radius and up == 2:
                heights = [line[0, 2] for line in self.edges]
                axes.vlines([-self.radius, self.radius], *heights, **_OUTLINE)
            axes.plot(self.sensors[:, across], self.sensors[:, up], "s", **_SENSOR)
            axes.set(xlim=(self.low[across], self.high[across]), ylim=(self.low[up], self.high[up]))
            axes.set(xlabel=f"{names[across]} (mm)", ylabel=f"{names[up]} (mm)")
            axes.set_box_aspect(size[up] / size[across])
            axes.locator_params(nbins=5, steps=[1, 2, 5, 10])
        return list(all_axes)

    def draw_perspective(self, axes: Any, from_deg: float, elevation_deg: float) -> None:
        """Into 3-D axes, as seen from the azimuth `from_deg`, with a small cross of the axes."""
        for line in self.edges:
            axes.plot(*line.T, **_OUTLINE)
        if self.radius:
            heights = [line[0, 2] for line in self.edges]
            for side in np.radians([from_deg - 90, from_deg + 90]):
                x, y = self.radius * np.cos(side), self.radius * np.sin(side)
                axes.plot([x, x], [y, y], heights, **_OUTLINE)
        axes.plot(*self.sensors.T, "s", **_SENSOR)
        size = self.high - self.low
        foot = (self.low + self.high) / 2 if self.radius else self.low
        corner = np.append(foot[:2], self.low[2])
        arms = np.diag(0.16 * self.drawn_size.max() * size / self.drawn_size)
        sight = np.cos(np.radians([from_deg, from_deg - 90, 90]))
        for name, arm, along in zip(self.names.split(), arms, sight, strict=True):
            if abs(along) > 0.95:  # it points at the reader, and would lie on the arm of z
                continue
            axes.plot(*np.column_stack([corner, corner + arm]), color=INK, lw=0.7, zorder=5)
            axes.text(*(corner + 1.25 * arm), name, ha="center", va="center", size=7, zorder=5)
        axes.set(**{f"{n}lim": ends for n, *ends in zip("xyz", self.low, self.high, strict=True)})
        axes.view_init(elevation_deg, from_deg)
        axes.set_axis_off()


@dataclass(frozen=True)
class _Cloud:
    """The located events of one specimen."""

    events: Subset
    places_m: Array
    points: Array  # in mm, on the turned axes
    scene: Scene
    subject: str


def _read_cloud(subset: Subset) -> _Cloud:
    """Read an events file, or a table in which another program gives x_mm, y_mm and z_mm."""
    specimen, events = subset.first_specimen()
    places_m = places_of(events.numbers(*COORDINATES), subset.hits.kind == "events")
    located: Array = np.isfinite(places_m.sum(axis=1))
    if not located.any():
        raise NothingToDraw("has no located events", "Run aecli locate, and see its reasons")
    azimuth_deg = subset.settings.azimuth_deg or 0.0
    points = turned(MM_PER_M * places_m[located], azimuth_deg)
    scene = Scene.of(subset.hits.geometries.get(specimen), points, azimuth_deg)
    count = counted(len(events), "event")
    words = [events.subject(), count if located.all() else f"{located.sum():,} of {count} located"]
    words += [f"axes turned by {azimuth_deg:g}°"] * bool(azimuth_deg)
    words += ["not to scale"] * (not np.allclose(scene.drawn_size, scene.high - scene.low))
    return _Cloud(events.take(located), places_m[located], points, scene, ", ".join(words))


def _colouring(events: Subset) -> Classes | Table:
    """Classes or, for a quantity such as the time, a table of its one column."""
    settings = events.settings
    asked = settings.by or ("stage" if settings.panels else "time")
    name = column_meant(events.hits, asked)
    if settings.panels or not (name == "time_s" or is_quantity(events.hits, name)):
        return events.colours(asked)
    if not (table := events.numbers(name)) and settings.by:
        raise NothingToDraw(f"has no {asked} for its located events", "Choose another --by")
    return table or events.numbers("event") or {"event": events.rows + 1.0}


def draw_locations(subset: Subset) -> Picture:
    """Three projections and a view in perspective or, in panels, a column per class."""
    cloud, settings = _read_cloud(subset), subset.settings
    colouring, sizes = _colouring(cloud.events), cloud.events.numbers(_SIZE)
    classes = colouring if isinstance(colouring, Classes) else None
    parted = cloud.events.panels(classes)
    numbers = dict(zip(PLACE, cloud.places_m.T, strict=True)) | sizes
    amplitude_db = sizes.get(_SIZE, np.full(len(cloud.events), np.nan))
    drawn, placed = _in_drawing_order(amplitude_db), parted.codes >= 0
    drawn = drawn[placed[drawn]]
    if isinstance(colouring, Classes):
        drawn = drawn[colouring.codes[drawn] >= 0]
        colours, numbers["class"] = colouring.rgba(slice(None)), colouring.names()
    else:
        ((name, values),) = colouring.items()
        scale = _colour_scale(name, in_axis_units(name, values[placed]))
        colours, numbers = scale.to_rgba(in_axis_units(name, values)), numbers | colouring
        if name == _SIZE:  # or the many weak events would set the colour
            drawn = drawn[np.argsort(values[drawn])]
    diameters_pt, keys = _dots(amplitude_db, len(drawn))

    def paint(axes: Axes, rows: Array, *coordinates: int, **style: Any) -> None:
        rows = drawn[np.isin(drawn, rows)]
        style |= {"s": diameters_pt[rows] ** 2, "c": colours[rows], "lw": 0, "rasterized": True}
        axes.scatter(*cloud.points[rows][:, coordinates].T, **style)

    words = [cloud.subject] + [f"{len(drawn):,} drawn"] * (len(drawn) < len(cloud.events))
    if parted.title:
        figure, views = _by_class(cloud.scene, parted)
        words.append(f"by {parted.title}")
    else:
        figure, flat, solid = _four_views(cloud.scene)
        views = {"": (drawn, flat)}
        paint(solid, drawn, 0, 1, 2, depthshade=False)
        turn_deg = (settings.azimuth_deg or 0) + _look_along_fault(solid, cloud)
        words.append(f"3-D view turned by {round(turn_deg) % 360}°")
    for rows, flat in views.values():
        for axes, coordinates in zip(flat, _PROJECTIONS.values(), strict=True):
            paint(axes, rows, *coordinates)
    if settings.panels_by:
        numbers["panel"] = parted.names()
    if not classes:
        _add_scale(figure, scale, axis_label(name))
    if classes and classes is not parted:
        add_legend(figure, classes.colours, classes.title, keys | cloud.scene.keys())
    else:
        add_legend(figure, keys=keys | cloud.scene.keys())
    return Picture(figure, numbers, ", ".join(words))


def _in_drawing_order(amplitude_db: Array) -> Array:
    """The rows of a sample of the events and then of the strongest, which must not be lost."""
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
    """Time is coloured by rank, since the last seconds hold most events and would look alike."""
    known = values[np.isfinite(values)]
    steps = np.unique(np.percentile(known if len(known) else 0, np.arange(101)))
    if name != "time_s" or len(steps) < 3:
        return ScalarMappable(Normalize(steps[0], steps[-1]), "viridis")
    ranks = np.linspace(0, 1, len(steps))
    both_ways = (lambda t: np.interp(t, steps, ranks), lambda r: np.interp(r, ranks, steps))
    return ScalarMappable(FuncNorm(both_ways, steps[0], steps[-1]), "viridis")


def _add_scale(figure: Figure, scale: ScalarMappable, label: str) -> None:
    bar = add_colour_bar(figure.axes, scale, label, aspect=45, shrink=0.6, pad=0.04, panchor=False)
    if isinstance(scale.norm, FuncNorm):
        ticks = scale.norm.inverse(np.linspace(0, 1, 6))
        decimals = max(0, -math.floor(math.log10(np.diff(ticks).min())))
        bar.set_ticks(ticks.tolist(), labels=[f"{tick:.{decimals}f}" for tick in ticks])
        bar.set_label(f"{label}, in steps of equally many events")
    elif not isinstance(scale.norm, LogNorm):
        bar.locator = MaxNLocator(6, steps=[1, 2, 5, 10])


def _four_views(scene: Scene) -> tuple[Figure, list[Axes], Any]:
    """A tall specimen's views stand in one row, and any other's in two."""
    x, y, z = scene.drawn_size
    if in_a_row := z > 1.3 * max(x, y) and not is_narrow():
        figure = new_figure(min(4.4 * z / (3.3 * x + y) + 1.7, 6.5))
        grid = figure.add_gridspec(1, 4, width_ratios=(x, y, x, 1.3 * x))
    else:
        deep, wide = max(y, 0.4 * x), max(y, 0.6 * x)  # the room for the view in perspective
        figure = new_figure(min((page_width_in() - 1.8) * (z + deep) / (x + wide), 4.8) + 2.1)
        grid = figure.add_gridspec(2, 2, height_ratios=(z, deep), width_ratios=(x, wide))
    flat = scene.draw_projections([figure.add_subplot(grid[place]) for place in range(3)])
    solid: Any = figure.add_subplot(grid[3], projection="3d", proj_type="ortho")
    solid.computed_zorder = False
    solid.set_box_aspect(scene.drawn_size, zoom=1.8 if in_a_row else 1.2)
    return figure, flat, solid


def _look_along_fault(axes: Any, cloud: _Cloud) -> float:
    """Turn the 3-D view so that a steep plane of events is seen almost edge on.

    Returns the turn about z in degrees, as `--azimuth-deg` would give it to the first projection.
    """
    x, y, z = sharpest_normal(cloud.points)
    steep = len(cloud.points) >= _FEWEST_ON_A_FAULT and abs(z) < 0.95
    turn_deg = math.degrees(math.atan2(y, x)) if steep else 30
    cloud.scene.draw_perspective(axes, turn_deg - 90, _ELEVATION_DEG if steep else 25)
    for artist in (*axes.lines, *axes.collections):
        artist.set(clip_on=False, in_layout=False)
    return turn_deg


def _by_class(scene: Scene, classes: Classes) -> tuple[Figure, Views]:
    """A column per class, and a row per projection. A class with very few events is left out."""
    members, page_in = classes.members(), page_width_in()
    fewest = np.clip(max(map(len, members.values())) / 500, 1, _FEWEST_IN_A_COLUMN)
    if sparse := [f"{n} ({len(rows)})" for n, rows in members.items() if 0 < len(rows) < fewest]:
        log.info("Too few events for a column: %s.", listing(sparse))
    members = {name: rows for name, rows in members.items() if len(rows) >= fewest}
    limits.check(len(members), _MOST_PANELS, "panels", "Choose another --by")
    x, y, z = scene.drawn_size
    inches_per_mm = min(0.77 * page_in / len(members) / max(x, y), 4.8 / (2 * z + y))
    width_in = min(len(members) * (max(x, y) * inches_per_mm + 0.2) + 1.6, page_in)
    figure = new_figure((2 * z + y) * inches_per_mm + 2.3, max(width_in, PAGE_WIDTH_IN / 2))
    grid, views = figure.subplots(3, len(members), squeeze=False, height_ratios=(z, z, y)), {}
    for column, (name, rows) in zip(grid.T, members.items(), strict=True):
        views[name] = rows, scene.draw_projections(column)
        set_title(column[0], shown(name), below=counted(len(rows), "event"))
    for axes in grid[:, 1:].flat:
        axes.set_ylabel("")
        axes.tick_params(labelleft=False)
    return figure, views


def draw_density(subset: Subset) -> Picture:
    """The events in each cell of the three projections, for all or for each class."""
    cloud, settings = _read_cloud(subset), subset.settings
    scene, whose = cloud.scene, cloud.subject
    if settings.panels_by and settings.by:
        settings.refuse("by", "for a density with --panels-by")
    if label := settings.panels_by or settings.by or "stage" * settings.panels:
        classes = cloud.events.colours(label)
        (figure, views), whose = _by_class(scene, classes), f"{whose}, by {classes.title}"
    else:
        x, y, z = scene.drawn_size
        figure = new_figure(min((page_width_in() - 1.8) * max(z, y) / (2 * x + y) + 1.6, 5))
        flat = scene.draw_projections(figure.subplots(1, 3, width_ratios=(x, y, x)))
        views = {"all events": (np.arange(len(cloud.events)), flat)}
    cells = min(_CELLS, 40 + math.isqrt(len(cloud.events)))
    side_mm = round_step(float((scene.high - scene.low).max()) / cells / 1.5)
    edges = [
        side_mm * np.arange(low // side_mm, high // side_mm + 2)
        for low, high in zip(scene.low, scene.high, strict=True)
    ]
    norm, tables = LogNorm(1, 2), []  # one scale for all panels, which each may raise
    for name, (rows, flat) in views.items():
        for axes, (view, both) in zip(flat, _PROJECTIONS.items(), strict=True):
            counts, bins = np.histogramdd(cloud.points[rows][:, both], [edges[c] for c in both])
            norm.vmax = max(norm.vmax or 0, counts.max())
            mesh = *bins, np.ma.masked_equal(counts.T, 0)
            axes.pcolormesh(*mesh, norm=norm, cmap=_DENSITY_COLOURS, rasterized=True, zorder=0)
            table = {
                PLACE[c]: (edges[c][filled] + side_mm / 2) / MM_PER_M
                for c, filled in zip(both, np.nonzero(counts), strict=True)
            }
            table["events"] = counts[counts > 0].astype(int)
            tables.append(with_constants({"class": name, "view": view}, table))
    scale = ScalarMappable(norm, _DENSITY_COLOURS)
    _add_scale(figure, scale, f"Events in a square of {side_mm:g} mm")
    add_legend(figure, keys=scene.keys())
    return Picture(figure, concatenate(tables), whose)
