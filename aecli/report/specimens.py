"""Specimens as the figures of a test's course take them: each with its hits, load and stages."""

import logging
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patheffects import withStroke

from aecli import limits
from aecli.analysis import catalogue
from aecli.collection.hits import Collection
from aecli.errors import AecliError, listing
from aecli.learning.classes import ordered_classes
from aecli.records.meta import Stage
from aecli.records.tables import Array, Table, concatenate, row_count, take
from aecli.report.axes import shade_stages, swatches
from aecli.report.picture import NothingToDraw
from aecli.report.quantities import axis_label, in_axis_units, quantity
from aecli.report.style import GREY, INK, label_title, shades
from aecli.report.subset import (
    FILE,
    Classes,
    classify,
    colours_of,
    first_specimen,
    in_time,
    narrowed,
    numbers_at,
    panel_classes,
    stage_colours,
)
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


@dataclass(frozen=True)
class Specimen:
    """A specimen's hits or, where `--by` or `--panels-by` divides them, those of one class."""

    name: str
    rows: Array  # of its hits in the collection, in time order
    hits: Table  # numbers only
    loading: Loading | None
    stages: list[Stage]
    stage_colours: dict[str, str]  # of all the stages in the collection, so that they match
    event_window_s: float | None = None
    group: str = ""  # its class of `--by`
    panel: str = ""  # its class of `--panels-by`
    classes: tuple[Classes, Classes] | None = None  # all those of both, in their order
    divided: bool = False

    @property
    def key(self) -> str:
        """What tells it from the others of its figure."""
        parts = [self.name, self.group, self.panel] if self.divided else [self.name]
        return ", ".join(filter(None, parts))

    @property
    def curve(self) -> Table:
        """The whole load curve; empty if there is none."""
        return self.loading.curve if self.loading else {}

    @cached_property
    def events(self) -> Table:
        return catalogue.catalogue(self.hits, self.event_window_s)


def bare_specimens(hits: Collection, settings: PlotSettings) -> dict[str, Specimen]:
    """Each with its load and stages, but without its hits."""
    loadings, colours = stored_loadings(hits.side_table), stage_colours(hits.stages, settings)
    specimens = {}
    for name in hits.specimens:
        if loading := loadings.get(name):  # each of a specimen's files may bring the same curve
            time_s = loading.curve["time_s"]
            onward = ~(time_s < np.fmax.accumulate(time_s))
            loading = replace(loading, curve=take(loading.curve, onward))
        stages = [stage for stage in dict.fromkeys(hits.stages) if stage.specimen == name]
        specimens[name] = Specimen(
            name, np.empty(0, int), {}, loading, stages, colours, settings.event_window_s
        )
    return specimens


def read_specimens(
    hits: Collection, settings: PlotSettings, columns: Sequence[str], needs_clock: bool = True
) -> list[Specimen]:
    """The specimens asked for, with their timed hits' values of `columns`.

    One whose hits fall in several colours or panels comes once for each.
    Unless a figure `needs_clock`, it also gets hits that have no clock at all, with NaN as times.
    """
    wanted = np.zeros(len(hits), bool)
    wanted[narrowed(hits, settings)] = True
    table = numbers_at(hits, list(dict.fromkeys([*catalogue.GROUPED_BY, *columns])), slice(None))
    if "time_s" in table:
        wanted &= np.isfinite(table["time_s"])
    elif needs_clock:
        raise NothingToDraw("has no times on the test's clock", "Choose another --kind")
    else:
        table["time_s"] = np.full(len(hits), np.nan)
    settings.check({UNGROUPED: "event" not in table})
    members = {name: rows[wanted[rows]] for name, rows in hits.rows_by_specimen().items()}
    members = {name: rows for name, rows in members.items() if len(rows)}
    specimens = []
    for each in _parts(hits, members, wanted, settings) if members else ():
        rows = each.rows
        # A run of rows is taken as a slice, which copies nothing.
        run = (np.diff(rows) == 1).all()
        own = take(table, slice(rows[0], rows[-1] + 1) if run else rows)
        if "event" in own and catalogue.lacks_clock(own):
            if needs_clock:
                finding = f"has times from the start of each record, and no clock, for {each.name}"
                raise NothingToDraw(finding, "Choose another --kind")
            own["time_s"] = np.full(len(rows), np.nan)
        specimens.append(replace(each, hits=own))
    if not specimens:
        raise NothingToDraw("has no times for these hits", "Choose another --kind")
    return specimens


def read_one_specimen(hits: Collection, settings: PlotSettings, columns: Sequence[str]) -> Specimen:
    name = first_specimen(hits, settings)[0]
    return next(each for each in read_specimens(hits, settings, columns) if each.name == name)


def _parts(
    hits: Collection, members: dict[str, Array], wanted: Array, settings: PlotSettings
) -> list[Specimen]:
    """Each specimen's rows, divided by their colours and panels. Those of no class are left out."""
    bare, rows = bare_specimens(hits, settings), np.flatnonzero(wanted)
    if not (settings.coloured_by or settings.panels_by):
        return [replace(bare[name], rows=own) for name, own in members.items()]
    colours = classify(hits, rows, settings) if settings.coloured_by else Classes.one(len(rows))
    parted = panel_classes(hits, rows, settings.without(["panels"]), colours)
    pairs = list(product(_names(parted), _names(colours)))
    codes = np.full(len(hits), -1, np.int16)
    classed = (colours.codes >= 0) & (parted.codes >= 0)
    codes[rows] = np.where(
        classed, parted.codes * np.int16(len(colours.colours)) + colours.codes, -1
    )
    parts = []
    for name, own in members.items():
        present = np.flatnonzero(np.bincount(codes[own] + 1)[1:])
        for code in present:
            part = replace(bare[name], rows=own[codes[own] == code], divided=len(present) > 1)
            panel, group = pairs[code]
            parts.append(replace(part, group=group, panel=panel, classes=(colours, parted)))
    configured = settings.coloured_by and settings.from_config & {"by", "target"}
    if configured and settings.coloured_by != FILE and any(each.divided for each in parts):
        # A config's label that varies within a specimen is meant for other figures.
        return _parts(hits, members, wanted, settings.without(["by", "target"]))
    return parts


def _names(classes: Classes) -> list[str]:
    return list(classes.colours) if classes.title else [""]


def specimen_names(specimens: Sequence[Specimen]) -> list[str]:
    return list(dict.fromkeys(each.name for each in specimens))


def tabulated(specimens: Sequence[Specimen], tables: dict[str, Table]) -> Table:
    """The tables by `Specimen.key` as one, with the specimen and the classes of each row."""
    parts = []
    for each in (each for each in specimens if each.key in tables):
        whose = {"specimen": each.name, "class": each.group, "panel": each.panel}
        count = row_count(tables[each.key])
        parts.append({k: np.full(count, v) for k, v in whose.items() if v} | tables[each.key])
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
                lacking = specimen_names([s for s in specimens if names[0] not in s.curve])
                raise NothingToDraw(f"has no {settings.against} for {listing(lacking)}", remedy)
            self.column = column
        self.label = axis_label(self.column)

    def values(self, specimen: Specimen, time_s: Array) -> Array:
        """The SI value at each time; NaN where it is not known.

        It stays at its highest once there, so that the burst of the failure is drawn too.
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

    def shade(self, all_axes: Sequence[Axes], specimen: Specimen) -> dict[str, Artist]:
        """Shade the specimen's stages, and return their legend entries."""
        stages, colours = specimen.stages, specimen.stage_colours
        if self.column != "time_s":
            curve = specimen.curve
            reached = in_axis_units(self.column, np.fmax.accumulate(curve[self.column]))
            ends = [np.interp([s.start_s, s.end_s], curve["time_s"], reached) for s in stages]
            stages = [
                replace(s, start_s=a, end_s=b) for s, (a, b) in zip(stages, ends, strict=True)
            ]
        return shade_stages(all_axes, stages, colours)

    def _end_s(self, specimen: Specimen) -> float:
        """The ram is drawn back after a test, which would draw the curves over themselves."""
        return float(specimen.curve["time_s"][np.nanargmax(specimen.curve[self.column])])


def add_loads(
    lines: Mapping[Axes, Sequence[tuple[Specimen, str]]], abscissa: Abscissa, behind: bool = False
) -> dict[str, Artist]:
    """Lay the specimens' loads over each panel in their colours, on one axis at the right.

    `behind` other lines they are thin, and over dots they have a white edge. They do not widen
    the horizontal axis.
    """
    try:
        load = shared_load([each for members in lines.values() for each, _ in members])
    except AecliError as refusal:
        log.info("No load is drawn, since the data %s.", refusal.finding)
        return {}
    if load is None:
        return {}
    colours = {colour for members in lines.values() for _, colour in members}
    style: dict[str, Any] = {"linewidth": 0.7, "linestyle": ":" if len(colours) > 1 else "-"}
    if not behind:
        edge = withStroke(linewidth=1.8, foreground="white", alpha=0.5)  # an outlier shows through
        style = {"linewidth": 0.8, "path_effects": [edge]}
    twins: list[Axes] = []
    for place, (axes, members) in enumerate(lines.items(), 1):
        axes.set_xlim(axes.get_xlim())
        twins.append(twin := axes.twinx())
        twin.sharey(twins[0])
        for each, colour in {each.name: (each, colour) for each, colour in members}.values():
            if curve := abscissa.curve(each):
                x, y = (in_axis_units(name, curve[name]) for name in (abscissa.column, load))
                twin.plot(x, y, color=colour, **style)
        twin.update_datalim([(0, 0)], updatex=False)  # a load's axis starts at 0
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
    colour_of: dict[str, str]  # by `Specimen.key`
    entries: dict[str, Artist]
    legend_title: str = ""
    of_files: bool = False  # whether the colours are files, which may hold the same hits

    def weight(self, specimen: Specimen, members: Sequence[Specimen]) -> float:
        """A factor for its lines and marks. A file's are wider than those that may cover them."""
        if not self.of_files:
            return 1.0
        groups = list(dict.fromkeys(each.group for each in reversed(members)))
        return 1 + min(1.5, 3 / len(groups)) * groups.index(specimen.group)

    @property
    def in_black(self) -> bool:
        """Whether each specimen is alone in its panel, so that its stages can be shaded."""
        return set(self.colour_of.values()) == {INK}

    def load_colour(self, specimen: Specimen, members: Sequence[Specimen], alone: str = INK) -> str:
        """A load belongs to the whole specimen, and not to the colour of some of its hits."""
        own = {self.colour_of[each.key] for each in members if each.name == specimen.name}
        return own.pop() if len(own) == 1 and len(specimen_names(members)) > 1 else alone


def arrange(specimens: Sequence[Specimen], settings: PlotSettings) -> Arrangement:
    """The classes of `--by`, or else the specimens, get colours and, with `--panels`, panels."""
    colours, parted = specimens[0].classes or (Classes.one(0), Classes.one(0))
    grouped = bool(specimens[0].group)
    if not colours.title:
        names = ordered_classes(each.group or each.name for each in specimens)
        limits.check(len(names), limits.CLASSES, "specimens or groups", "Group them with --by")
        if not grouped and not set(names) <= set(settings.classes or names):
            log.warning(
                "--classes does not name these specimens, so they get colours of their own."
            )
            settings = settings.without(["classes"])
        label = settings.coloured_by if grouped else "specimen"
        colours = Classes(label_title(label), colours.codes, colours_of(names, settings, label))
    groups = _by_class(specimens, colours, lambda each: each.group or each.name)
    by_colour = settings.panels and len(groups) > 1
    panels = {"": list(specimens)}
    if parted.title:
        found = _by_class(specimens, parted, lambda each: each.panel)
        panels = {parted.heading(name): members for name, members in found.items()}
    elif by_colour:
        panels = {colours.heading(n) if grouped else n: members for n, members in groups.items()}
    alone = len(panels) == len(specimens)
    if alone and (not grouped or (by_colour and specimens[0].divided)):
        return Arrangement(panels, {each.key: INK for each in specimens}, {})
    if by_colour:  # their titles name the groups
        colour_of = {
            each.key: shade
            for name, members in groups.items()
            for each, shade in zip(
                members, shades(colours.colours[name], len(members)), strict=True
            )
        }
        return Arrangement(panels, colour_of, {})
    colour_of = {each.key: colours.colours[name] for name in groups for each in groups[name]}
    entries = swatches({name: colours.colours[name] for name in groups})
    return Arrangement(panels, colour_of, entries, colours.title, colours.are_files)


def _by_class(
    specimens: Sequence[Specimen], classes: Classes, name_of: Callable[[Specimen], str]
) -> dict[str, list[Specimen]]:
    found = {
        name: [each for each in specimens if name_of(each) == name] for name in classes.colours
    }
    return {name: members for name, members in found.items() if members}
