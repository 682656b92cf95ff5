"""Specimens for the figures over a test: their hits, loads and stages, and their panels."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import product
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patheffects import withStroke

from aecli import limits
from aecli.analysis import catalogue
from aecli.analysis.activity import RunningTotal
from aecli.errors import AecliError, listing
from aecli.learning.classes import ordered_classes
from aecli.records.meta import Stage
from aecli.records.tables import Array, Table, concatenate, row_count, take
from aecli.report.axes import include, shade_stages
from aecli.report.picture import NothingToDraw, with_constants
from aecli.report.quantities import axis_label, in_axis_units, quantity
from aecli.report.style import GREY, INK, label_title, shades
from aecli.report.subset import FILE, Classes, Subset, colours_of, in_time, stage_colours
from aecli.settings.needs import UNGROUPED
from aecli.settings.plot import PlotSettings
from aecli.stages.curves import LOADS, broken_at_gaps, value_at
from aecli.stages.loading import Loading, stored_loadings

log = logging.getLogger(__name__)

# In the order of preference. A hit table may have only one of them.
ENERGIES = ("absolute_energy_aj", "energy_v2s", "marse_vs", "signal_strength_vs")

_ABSCISSAS = {
    "strain": (("strain",), "Give aecli label a curve with displacement, and --length-mm"),
    "displacement": (("displacement_m", "displacement_v"), "Give aecli label such a curve"),
}


@dataclass(frozen=True, eq=False)
class Specimen:
    """A specimen's hits or, where `--by` or `--panels-by` divides them, those of one class."""

    name: str
    loading: Loading | None
    stages: list[Stage]
    stage_colours: dict[str, str]  # of all the stages in the collection, so that they match
    event_window_s: float | None
    rows: Array = field(default_factory=lambda: np.empty(0, int))  # in the collection, by time
    hits: Table = field(default_factory=dict)  # numbers only
    group: str = ""  # its class of `--by`
    panel: str = ""  # its class of `--panels-by`
    classes: tuple[Classes, Classes] = (Classes.one(0), Classes.one(0))  # all colours and panels
    divided: bool = False  # whether the figure has other classes of the same specimen

    @property
    def curve(self) -> Table:
        """The whole load curve; empty if there is none."""
        return self.loading.curve if self.loading else {}

    @cached_property
    def events(self) -> Table:
        return catalogue.catalogue(self.hits, self.event_window_s)

    def running_total(self, column: str) -> RunningTotal:
        """Of a column of the hits, or of the number of "hits" or "events"."""
        if column == "events":
            return RunningTotal(self.events["time_s"])
        return RunningTotal(self.hits["time_s"], self.hits.get(column))


def bare_specimens(subset: Subset) -> dict[str, Specimen]:
    """Each specimen with its load and stages, but without its hits."""
    hits, settings, specimens = subset.hits, subset.settings, {}
    loadings = stored_loadings(hits.side_table)
    colours = stage_colours(hits.stages, settings.classes)
    for name in hits.specimens:
        if loading := loadings.get(name):  # each of a specimen's files may bring the same curve
            time_s = loading.curve["time_s"]
            onward = ~(time_s < np.fmax.accumulate(time_s))
            loading = replace(loading, curve=take(loading.curve, onward))
        stages = [stage for stage in dict.fromkeys(hits.stages) if stage.specimen == name]
        specimens[name] = Specimen(name, loading, stages, colours, settings.event_window_s)
    return specimens


def read_specimens(subset: Subset, *columns: str, needs_clock: bool = True) -> list[Specimen]:
    """The specimens asked for, with their timed hits' values of `columns`.

    One whose hits fall in several colours or panels comes once for each.
    Unless a figure `needs_clock`, it also gets hits that have no clock at all, with NaN as times.
    """
    rows, table = subset.rows, Subset(subset.hits).numbers(*catalogue.GROUPED_BY, *columns)
    if "time_s" in table:
        subset = subset.take(np.isfinite(table["time_s"][rows]))
    elif needs_clock:
        raise NothingToDraw("has no times on the test's clock")
    subset.settings.check({UNGROUPED: "event" not in table})
    if not len(subset):
        raise NothingToDraw("has no times for these hits")
    specimens = []
    for each in _parts(subset, subset.settings.by):
        # A run of rows is taken as a slice, which copies nothing.
        run = (np.diff(each.rows) == 1).all()
        own = take(table, slice(each.rows[0], each.rows[-1] + 1) if run else each.rows)
        if "time_s" not in own or ("event" in own and catalogue.lacks_clock(own)):
            if needs_clock:
                finding = f"has times from the start of each record, and no clock, for {each.name}"
                raise NothingToDraw(finding)
            own["time_s"] = np.full(len(each.rows), np.nan)
        specimens.append(replace(each, hits=own))
    if not specimens:
        raise NothingToDraw("has no hit with both a colour and a panel", "Choose another --by")
    return specimens


def read_one_specimen(subset: Subset, *columns: str) -> Specimen:
    return read_specimens(subset.first_specimen()[1], *columns)[0]


def _parts(subset: Subset, by: str | None) -> list[Specimen]:
    """Each specimen's rows, divided by their colours and panels. Those of no class are left out."""
    colours, parted = subset.colours(by) if by else Classes.one(len(subset)), subset.panels()
    names = (list(each.colours) if each.title else [""] for each in (parted, colours))
    pairs = list(product(*names))
    codes = np.full(len(subset.hits), -1, np.int16)  # each hit's place in `pairs`
    paired = parted.codes * np.int16(len(colours.colours)) + colours.codes
    codes[subset.rows] = np.where((colours.codes >= 0) & (parted.codes >= 0), paired, -1)
    bare, parts = bare_specimens(subset), []
    for name, rows in subset.hits.rows_by_specimen().items():
        present = np.flatnonzero(np.bincount(codes[rows] + 1)[1:])
        whole = replace(bare[name], classes=(colours, parted), divided=len(present) > 1)
        for code in present:
            panel, group = pairs[code]
            parts.append(replace(whole, rows=rows[codes[rows] == code], group=group, panel=panel))
    configured = by not in (None, FILE) and "by" in subset.settings.from_config
    if configured and any(each.divided for each in parts):
        return _parts(subset, None)  # a label from the config does not divide a specimen here
    return parts


def tabulated(tables: Mapping[Specimen, Table]) -> Table:
    """The tables as one, with the specimen and the classes of each row."""
    parts = []
    for each, table in tables.items():
        whose = {"specimen": each.name, "class": each.group, "panel": each.panel}
        parts.append(with_constants({key: name for key, name in whose.items() if name}, table))
    return concatenate(parts)


def measured_in_all(specimens: Sequence[Specimen], columns: Sequence[str]) -> str | None:
    """The first of `columns` that the hits of every specimen have."""
    for name in columns:
        if all(np.isfinite(each.hits.get(name, np.nan)).any() for each in specimens):
            return name
    return None


def amount_column(specimens: Sequence[Specimen], activity: str) -> str:
    """The column that `--activity` adds up, or "hits" or "events" for their number."""
    if activity in ("hits", "events"):
        return activity
    if name := measured_in_all(specimens, ENERGIES if activity == "energy" else [activity]):
        return name
    raise NothingToDraw(f"has no {activity} for some specimens", "Choose another --activity")


def amount_name(column: str) -> str:
    return "energy" if column == ENERGIES[0] else quantity(column).lower().replace("marse", "MARSE")


def shared_load(specimens: Sequence[Specimen]) -> str | None:
    """The column of load that the curves have in common, or None if there is no curve."""
    if not (curves := [each.curve for each in specimens if each.curve]):
        return None
    for name in LOADS:
        if all(name in curve for curve in curves):
            return name
    remedy = "Give aecli label the dimensions of all specimens, or draw them one at a time"
    raise AecliError("has stress for some specimens and only load for others", remedy)


class Abscissa:
    """The horizontal axis of `--against`: time, or how far the press had moved at each time."""

    def __init__(self, specimens: Sequence[Specimen], settings: PlotSettings) -> None:
        self._settings, self.column = settings, "time_s"
        if settings.against != "time":
            names, remedy = _ABSCISSAS[settings.against]
            shared = (name for name in names if all(name in each.curve for each in specimens))
            if (column := next(shared, None)) is None:
                lacking = dict.fromkeys(s.name for s in specimens if names[0] not in s.curve)
                raise NothingToDraw(f"has no {settings.against} for {listing(lacking)}", remedy)
            self.column = column
        self.label = axis_label(self.column)

    def values(self, specimen: Specimen, time_s: Array) -> Array:
        """The SI value at each time; NaN where it is not known.

        After its maximum it is held constant, so that the burst of hits at failure is drawn too.
        """
        if self.column == "time_s":
            return time_s
        return value_at(specimen.curve, self.column, np.minimum(time_s, self._end_s(specimen)))

    def at(self, specimen: Specimen, time_s: Array) -> Array:
        """The place on the axis of each time."""
        return in_axis_units(self.column, self.values(specimen, time_s))

    def curve(self, specimen: Specimen) -> Table:
        """The part of the load curve to draw, with a row of NaN in each gap."""
        if not specimen.curve:
            return {}
        curve = broken_at_gaps(specimen.curve)
        curve = take(curve, in_time(curve["time_s"], self._settings))
        if self.column != "time_s":
            curve = take(curve, curve["time_s"] <= self._end_s(specimen))
        return curve if row_count(curve) > 1 else {}

    def draw_load(self, axes: Axes, specimen: Specimen, load: str, **style: Any) -> None:
        """Draw the column `load` of the specimen's curve, on an axis that starts at 0."""
        if curve := self.curve(specimen):
            axes.plot(*(in_axis_units(name, curve[name]) for name in (self.column, load)), **style)
            include(axes, 0)

    def shade(self, all_axes: Sequence[Axes], specimen: Specimen) -> dict[str, Artist]:
        """Shade the specimen's stages, and return their legend keys."""
        stages, curve = specimen.stages, specimen.curve
        if self.column != "time_s":
            reached = in_axis_units(self.column, np.fmax.accumulate(curve[self.column]))
            place = partial(np.interp, xp=curve["time_s"], fp=reached)
            stages = [replace(s, start_s=place(s.start_s), end_s=place(s.end_s)) for s in stages]
        return shade_stages(all_axes, stages, specimen.stage_colours)

    def _end_s(self, specimen: Specimen) -> float:
        """When the ram is farthest in. Its way back would draw the curves over themselves."""
        return float(specimen.curve["time_s"][np.nanargmax(specimen.curve[self.column])])


def add_loads(
    lines: Mapping[Axes, Mapping[Specimen, str]], abscissa: Abscissa, behind: bool = False
) -> dict[str, Artist]:
    """Lay the specimens' loads over each panel in their colours, and return the legend's key.

    They share one axis at the right, and do not widen the horizontal axis. With `behind` they are
    thin, to go with other lines. Otherwise they have a white edge, to show over dots.
    """
    try:
        load = shared_load([each for members in lines.values() for each in members])
    except AecliError as refusal:
        log.info("No load is drawn, since the data %s.", refusal.finding)
        return {}
    if load is None:
        return {}
    colours = {colour for members in lines.values() for colour in members.values()}
    style: dict[str, Any] = {"linewidth": 0.7, "linestyle": ":" if len(colours) > 1 else "-"}
    if not behind:
        edge = withStroke(linewidth=1.8, foreground="white", alpha=0.5)  # an outlier shows through
        style = {"linewidth": 0.8, "path_effects": [edge]}
    twins: list[Axes] = []
    for place, (axes, members) in enumerate(lines.items(), 1):
        axes.set_xlim(axes.get_xlim())
        twins.append(twin := axes.twinx())
        twin.sharey(twins[0])
        for each, colour in members.items():
            abscissa.draw_load(twin, each, load, color=colour, **style)
        frame = axes.get_subplotspec()
        labelled = place == len(lines) or frame is None or frame.is_last_col()
        twin.spines[["left", "bottom"]].set_visible(False)
        twin.spines["right"].set_visible(True)
        twin.tick_params(labelright=labelled)
        twin.set_ylabel(axis_label(load) * labelled)
    key = Line2D([], [], color=colours.pop() if len(colours) == 1 else GREY, **style)
    return {quantity(load).lower(): key}


@dataclass(frozen=True)
class Arrangement:
    """Which specimens share a panel, and in which colours."""

    panels: dict[str, list[Specimen]]  # by title
    colour_of: dict[Specimen, str]
    legend: dict[str, str] = field(default_factory=dict)  # the colours that need explaining
    legend_title: str = ""

    def weight(self, specimen: Specimen, members: Sequence[Specimen]) -> float:
        """A factor for its line width. A file's lines are wider than those drawn over them."""
        if self.legend_title != FILE:
            return 1.0
        groups = list(dict.fromkeys(each.group for each in reversed(members)))
        return 1 + min(1.5, 3 / len(groups)) * groups.index(specimen.group)

    @property
    def in_black(self) -> bool:
        """Whether each specimen is alone in its panel, so that its stages can be shaded."""
        return set(self.colour_of.values()) == {INK}

    def loads(self, members: Sequence[Specimen], neutral: str = INK) -> dict[Specimen, str]:
        """The colour of each load in a panel. A specimen in several colours has a `neutral` one."""
        wholes, colours = {each.name: each for each in members}, {}
        for name, whole in wholes.items():
            own = {self.colour_of[each] for each in members if each.name == name}
            colours[whole] = own.pop() if len(own) == 1 and len(wholes) > 1 else neutral
        return colours


def arrange(specimens: Sequence[Specimen], settings: PlotSettings) -> Arrangement:
    """The classes of `--by`, or else the specimens, get colours and, with `--panels`, panels."""
    (colours, parted), grouped = specimens[0].classes, bool(specimens[0].group)
    if not colours.title:
        names, order = ordered_classes(s.group or s.name for s in specimens), settings.classes
        limits.check(len(names), limits.CLASSES, "specimens or groups", "Group them with --by")
        if order and not grouped and not set(names) <= set(order):
            log.warning("--classes does not name these specimens, so they get their own colours.")
            order = None
        label = settings.by if grouped and settings.by else "specimen"
        colours = Classes(label_title(label), colours.codes, colours_of(names, order, label))
    groups = {
        name: members
        for name in colours.colours
        if (members := [each for each in specimens if (each.group or each.name) == name])
    }
    by_colour = settings.panels and len(groups) > 1
    if by_colour:
        panels = {colours.heading(n) if grouped else n: members for n, members in groups.items()}
    else:
        panels = {
            parted.heading(name): members
            for name in parted.colours
            if (members := [each for each in specimens if each.panel in ("", name)])
        }
    if len(panels) == len(specimens) and (not grouped or (by_colour and specimens[0].divided)):
        return Arrangement(panels, dict.fromkeys(specimens, INK))
    colour_of: dict[Specimen, str] = {}
    for name, members in groups.items():
        colour, count = colours.colours[name], len(members)
        tints = shades(colour, count) if by_colour else [colour] * count
        colour_of.update(zip(members, tints, strict=True))
    if by_colour:  # the panels' titles name the groups, so there is no legend
        return Arrangement(panels, colour_of)
    return Arrangement(panels, colour_of, {n: colours.colours[n] for n in groups}, colours.title)
