"""Figures of one specimen's moment tensors and mechanisms."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba_array
from matplotlib.lines import Line2D
from matplotlib.patches import Circle, Polygon

from aecli.analysis.activity import window_ends
from aecli.collection.hits import Collection
from aecli.errors import AecliError
from aecli.events import source_types
from aecli.records.location import MECHANISMS, SHARES, SOLVED, TENSOR, TENSOR_STATUSES, places
from aecli.records.tables import Array, Table, stacked, take
from aecli.report.axes import add_legend, name_columns, swatches
from aecli.report.layout import class_columns, new_figure, set_title
from aecli.report.picture import NothingToDraw, Picture, drawn_rows
from aecli.report.quantities import axis_label, in_axis_units
from aecli.report.specimens import (
    Abscissa,
    add_loads,
    bare_specimens,
    read_one_specimen,
    shared_load,
)
from aecli.report.style import BLUE, GREY, INK, PALE, RED, class_colours, shown, styled
from aecli.report.subset import (
    Classes,
    classify,
    first_specimen,
    numbers_at,
    panel_classes,
    subject,
)
from aecli.settings.plot import PlotSettings
from aecli.store.events import EventsFile

# Eigenvalues, and where the name stands beside the mark. Cracks are for a Poisson's ratio of 0.25.
_SOURCE_TYPES = {
    "explosion": ((1, 1, 1), (0, 6)),
    "implosion": ((-1, -1, -1), (0, -6)),
    "opening\ncrack": ((1, 1, 3), (-5, 6)),
    "closing\ncrack": ((-3, -1, -1), (5, -6)),
    "+CLVD": ((-1, -1, 2), (-5, 3)),
    "−CLVD": ((-2, 1, 1), (5, -3)),
    "DC": ((-1, 0, 1), (4, 4)),
}
_SHARE_NAMES = dict(zip(SHARES, ("ISO", "CLVD", "DC"), strict=True))
_LARGEST_AXIS_ERROR_DEG = 60
_FEWEST_FOR_CONTOURS = 50
_CONTOURS = (2, 4, 8)  # times the density of axes at random
_FEWEST_IN_WINDOW = 10
_FEWEST_EVENTS = 20


@dataclass(frozen=True)
class Solved:
    """The events of one specimen that have a tensor."""

    specimen: str
    rows: Array
    table: Table
    subject: str

    @classmethod
    def read(cls, hits: Collection, settings: PlotSettings, *columns: str) -> "Solved":
        specimen, rows = first_specimen(hits, settings)
        if not hits.has_column(TENSOR[0]):
            raise NothingToDraw("has no moment tensors", "Run aecli moment-tensors on the events")
        table = numbers_at(hits, ["event", "time_s", *TENSOR, *columns], rows)
        if TENSOR[0] not in table:
            raise NothingToDraw("has no event with a tensor", "See the reasons with aecli info")
        solved = np.isfinite(table[TENSOR[0]])
        words = f"{subject([specimen], settings)}, {solved.sum():,} of {len(rows):,} events solved"
        return cls(specimen, rows[solved], take(table, solved), words)

    @property
    def eigen(self) -> tuple[Array, Array]:
        return np.linalg.eigh(source_types.matrices(source_types.vectors(self.table)))


class _Dots:
    """The events as dots in the colours of `--by`, or of their mechanism, and their panels."""

    def __init__(self, hits: Collection, solved: Solved, settings: PlotSettings) -> None:
        if settings.coloured_by:
            self.classes = classify(hits, solved.rows, settings)
        else:
            names = hits.coded("mechanism").take(solved.rows).text()
            names = np.where(names == "", "unclear", names)
            colours = class_colours(MECHANISMS) | {"unclear": "#b4b4b4"}
            colours = {name: colour for name, colour in colours.items() if name in names}
            self.classes = Classes.from_labels("mechanism", names, colours)
        parted = panel_classes(hits, solved.rows, settings, self.classes)
        shown = self.classes.codes >= 0
        self.panels = {
            parted.heading(name): rows[shown[rows]] for name, rows in parted.members().items()
        }
        self.numbers = {
            "event": solved.table["event"],
            "class": np.array([*self.classes.colours, ""])[self.classes.codes],
        }
        if parted.title:
            self.numbers["panel"] = np.array([*parted.colours, ""])[parted.codes]

    def draw(self, axes: Axes, x: Array, y: Array, rows: Array) -> None:
        rows = rows[drawn_rows(len(rows))]
        colours = to_rgba_array(list(self.classes.colours.values()))[self.classes.codes[rows]]
        area = np.clip(5000 / len(self.panels) / max(len(rows), 1), 1, 12)
        axes.scatter(x[rows], y[rows], area, colours, lw=0, rasterized=len(rows) > 500)

    def add_legend(self, figure: Any, more: dict[str, Artist]) -> None:
        add_legend(figure, swatches(self.classes.colours) | more)


@styled()
def draw_hudson(hits: Collection, settings: PlotSettings) -> Picture:
    """The source-type plot of Hudson and others (1989), on which random tensors lie evenly."""
    solved = Solved.read(hits, settings)
    dots, (u, v) = _Dots(hits, solved, settings), source_types.hudson(solved.eigen[0])
    columns = class_columns(count := len(dots.panels))
    lines, width_in = -(-count // columns), 7.0 if count > 1 else 4.6
    figure = new_figure(lines * (0.8 * width_in / columns + 0.1) + 0.4, width_in)
    for place, (title, rows) in enumerate(dots.panels.items(), 1):
        axes = figure.add_subplot(lines, columns, place)
        corners = [(0, 1), (4 / 3, 1 / 3), (0, -1), (-4 / 3, -1 / 3)]
        axes.add_patch(Polygon(corners, fill=False, color=GREY, linewidth=0.6))
        axes.plot([-1, 1, np.nan, 0, 0], [0, 0, np.nan, -1, 1], color=PALE, lw=0.6, zorder=0)
        dots.draw(axes, u, v, rows)
        for name, (values, offset) in _SOURCE_TYPES.items():
            (x,), (y,) = source_types.hudson(np.array([values]))
            axes.plot(x, y, "o", mfc="none", mec=INK, mew=0.6, ms=4.5)
            if place == 1:
                _write_beside(axes, name, (x, y), offset)
        axes.set(xlim=(-1.45, 1.45), ylim=(-1.15, 1.15 + 0.2 * (count > 1)), aspect=1)
        axes.set_axis_off()
        set_title(axes, title, width_in / columns)
    dots.add_legend(figure, {})
    return Picture(figure, dots.numbers | {"u": u, "v": v}, solved.subject)


def _write_beside(axes: Axes, text: str, at: tuple[float, float], offset: tuple[int, int]) -> None:
    ha = ("center", "left", "right")[np.sign(offset[0])]
    va = ("center", "bottom", "top")[np.sign(offset[1])]
    axes.annotate(text, at, offset, textcoords="offset points", ha=ha, va=va, size=7)


def on_net(directions: Array) -> tuple[Array, Array]:
    """Where each line meets the lower hemisphere, in an equal-area net of radius 1."""
    x, y, z = np.moveaxis(directions * np.where(directions[..., 2:] > 0, -1, 1), -1, 0)
    return x / np.sqrt(1 - z), y / np.sqrt(1 - z)


def draw_net(axes: Axes) -> Circle:
    """The rim of a net, as seen from above."""
    axes.add_patch(rim := Circle((0, 0), 1, fill=False, color=INK, linewidth=0.6, zorder=3))
    axes.plot([1, 1.04, np.nan, 0, 0], [0, 0, np.nan, 1, 1.04], color=INK, linewidth=0.6)
    _write_beside(axes, "x", (1.04, 0), (2, 0))
    _write_beside(axes, "y", (0, 1.04), (0, 2))
    axes.set(xlim=(-1.15, 1.15), ylim=(-1.08, 1.18), aspect=1)
    axes.set_axis_off()
    return rim


def contour_net(
    axes: Axes, rim: Circle, field: Callable[[Array], Array], steps: int, **style: Any
) -> None:
    """Contours of a function of directions. They are filled if `colors` is a list."""
    x, y = np.meshgrid(*[np.linspace(-1, 1, steps)] * 2)
    squares = x**2 + y**2
    across = np.sqrt((2 - squares).clip(0))
    values = field(np.stack([x * across, y * across, squares - 1], axis=-1))
    draw = axes.contourf if isinstance(style["colors"], list) else axes.contour
    draw(x, y, values, **style).set_clip_path(rim)


@styled()
def draw_stereonet(hits: Collection, settings: PlotSettings) -> Picture:
    """The P and T axes that are known well enough, with contours of their density."""
    solved = Solved.read(hits, settings, "p_error_deg", "t_error_deg")
    dots, frames = _Dots(hits, solved, settings), solved.eigen[1]
    columns = class_columns(count := len(dots.panels))
    lines = -(-count // columns)
    size_in = 7.0 / max(columns, 3)
    figure = new_figure(2 * lines * (size_in + 0.15) + 0.6) if count > 1 else new_figure(3.7)
    grid = figure.add_gridspec(*((2 * lines, columns) if count > 1 else (1, 2)))
    numbers, entries = dict(dots.numbers), dict[str, Artist]()
    for side, (name, axis) in enumerate((("p", frames[..., 0]), ("t", frames[..., 2]))):
        known = solved.table[f"{name}_error_deg"] <= _LARGEST_AXIS_ERROR_DEG
        angles = np.where(known, source_types.trend_and_plunge_deg(axis), np.nan)
        numbers |= {f"{name}_trend_deg": angles[0], f"{name}_plunge_deg": angles[1]}
        for place, (title, rows) in enumerate(dots.panels.items()):
            line, column = divmod(place, columns)
            axes = figure.add_subplot(grid[2 * line + side, column] if count > 1 else grid[side])
            rim, rows = draw_net(axes), rows[known[rows]]
            axes.plot(0, 0, "+", color=INK, mew=0.6, zorder=3)
            dots.draw(axes, *on_net(axis), rows)
            if len(rows) >= _FEWEST_FOR_CONTOURS:
                density = _density(axis[rows[drawn_rows(len(rows))[:2000]]])
                contour_net(axes, rim, density, 51, levels=_CONTOURS, colors=INK, linewidths=0.5)
                entries["2, 4 and 8 × random"] = Line2D([], [], color=INK, linewidth=0.5)
            heading = filter(None, [title, f"{name.upper()} axes ({len(rows):,})"])
            axes.set_title("\n".join(list(heading)[-1 if side and count > 1 else 0 :]))
    dots.add_legend(figure, entries)
    words = f"lower hemisphere, axes known to {_LARGEST_AXIS_ERROR_DEG}°"
    return Picture(figure, numbers, f"{solved.subject}; {words}")


def _density(lines: Array) -> Callable[[Array], Array]:
    """Relative to that of lines at random, and smoothed more where the lines are few."""
    sharpness = min(2 * (1 + len(lines) / 9), 40)  # Vollmer's (1995) exponential Kamb method

    def density(directions: Array) -> Array:
        return np.asarray(sharpness * np.exp(sharpness * (abs(directions @ lines.T) - 1)).mean(-1))

    return density


@styled()
def draw_shares(hits: Collection, settings: PlotSettings) -> Picture:
    """Each share's median and quartiles among the latest events, and beside that by stage."""
    solved = Solved.read(hits, settings, *SHARES)
    specimen = bare_specimens(hits, settings)[solved.specimen]
    if "time_s" not in solved.table:
        raise NothingToDraw("has no times on the test's clock", "Choose another --kind")
    order = np.argsort(solved.table["time_s"], kind="stable")
    order = order[np.isfinite(solved.table["time_s"][order])]
    table, abscissa = take(solved.table, order), Abscissa([specimen], settings)
    ends = window_ends(len(order), min(_FEWEST_IN_WINDOW, len(order)))
    starts = (ends - np.maximum(_FEWEST_IN_WINDOW, 3 * np.sqrt(ends)).astype(int)).clip(0)
    parts = {"latest": [np.arange(start, end) for start, end in zip(starts, ends, strict=True)]}
    stage = (
        hits.coded("stage").take(solved.rows[order]).text() if specimen.stages else np.array([""])
    )
    stages = [name for name in specimen.stage_colours if name in stage]
    parts |= {name: [np.flatnonzero(stage == name)] for name in stages}
    numbers = {name: _quartiles(table, groups) for name, groups in parts.items()}

    figure = new_figure(4.6)
    widths = [3, 1][: 1 + bool(stages)]
    grid = figure.subplots(
        3, len(widths), sharex="col", sharey="row", squeeze=False, width_ratios=widths
    )
    x, drawn = abscissa.at(specimen, table["time_s"]), drawn_rows(len(order))
    for (axes, *beside), (share, name) in zip(grid, _SHARE_NAMES.items(), strict=True):
        low, median, high = (100 * numbers["latest"][f"{share}_{q}"] for q in (25, 50, 75))
        area = np.clip(1500 / len(drawn), 0.5, 6)
        axes.scatter(x[drawn], 100 * table[share][drawn], area, PALE, lw=0, rasterized=True)
        band = axes.fill_between(x[ends - 1], low, high, step="post", color=BLUE, alpha=0.3, lw=0)
        (line,) = axes.plot(x[ends - 1], median, color=BLUE, drawstyle="steps-post")
        axes.set(ylabel=f"{name} share (%)", ylim=(0 if name == "DC" else -100, 100))
        axes.margins(x=0.01)
        for each in (axes, *beside):
            each.axhline(0, color=GREY, linewidth=0.5, zorder=0.5)
        for place, each in enumerate(stages):
            low, median, high = (100 * numbers[each][f"{share}_{q}"][0] for q in (25, 50, 75))
            beside[0].bar(
                place, high - low, 0.6, low, color=specimen.stage_colours[each], alpha=0.6
            )
            beside[0].hlines(median, place - 0.3, place + 0.3, color=INK)
    grid[-1, 0].set_xlabel(abscissa.label)
    if stages:
        counts = (f"{shown(name)} ({numbers[name]['events'][0]:,})" for name in stages)
        name_columns(grid[-1, 1], list(counts), room=0)
    entries = {"median of the latest events": line, "their quartiles": band}
    entries |= add_loads({grid[0, 0]: [(specimen, INK)]}, abscissa, behind=True)
    add_legend(figure, entries | abscissa.shade(list(grid[:, 0]), specimen))
    figure.align_ylabels(grid[:, 0])
    return Picture(figure, stacked("of", numbers), solved.subject)


def _quartiles(table: Table, groups: list[Array]) -> Table:
    """A row for each group of events, with the time of its last one."""
    columns = {
        "time_s": table["time_s"][[rows[-1] for rows in groups]],
        "events": np.array([len(rows) for rows in groups]),
    }
    for share in SHARES:
        found = np.array([np.percentile(table[share][rows], [25, 50, 75]) for rows in groups])
        columns |= {f"{share}_{q}": found[:, at] for at, q in enumerate((25, 50, 75))}
    return columns


@styled()
def draw_sensitivities(path: Path, settings: PlotSettings) -> Picture:
    """Each sensor's sensitivity with its 95 % interval, if the tensors were fitted with any."""
    specimen = first_specimen(Collection(path), settings)[0]
    with EventsFile(path) as file:
        sensors = file.located.geometries[specimen].sensors
    if not np.isfinite(sensors.get("sensitivity_error", np.nan)).any():
        raise NothingToDraw("has sensors that were taken to be alike", "Choose another --kind")
    numbers = {name: sensors[name] for name in ("channel", "sensitivity", "sensitivity_error")}
    values, figure = numbers["sensitivity"], new_figure(2.0)
    axes, colours = figure.subplots(), np.where(values > 0, BLUE, RED)
    axes.bar(
        range(len(values)), values, 0.6, color=colours, yerr=1.96 * sensors["sensitivity_error"]
    )
    axes.axhline(1, color=GREY, linewidth=0.5, zorder=0)
    remarks = np.select([values < 0, values == 0], [" inverted", " silent"], "")
    name_columns(axes, np.char.add(numbers["channel"].astype(str), remarks).tolist(), room=200)
    axes.set(xlabel="Channel", ylabel="Sensitivity")
    return Picture(figure, numbers, subject([specimen], settings))


def _chosen_row(events: Collection, settings: PlotSettings) -> int:
    """By default, the event whose tensor is known best."""
    solved = Solved.read(events, settings, "tensor_error_deg")
    if settings.event is None:
        return int(solved.rows[solved.table["tensor_error_deg"].argmin()])
    specimen, rows = first_specimen(events, settings)
    table = events.table(["event", "tensor_status"], rows)
    remedy = f"Give one with a tensor, such as --event {solved.table['event'][0]:.0f}"
    if not len(found := np.flatnonzero(table["event"] == settings.event)):
        raise AecliError(f"has no event {settings.event} in specimen {specimen}", remedy)
    if (status := table["tensor_status"][found[0]]) != SOLVED:
        finding = f"has no tensor for event {settings.event}: {TENSOR_STATUSES[status]}"
        raise NothingToDraw(finding, remedy)
    return int(rows[found[0]])


@styled()
def draw_beach_ball(path: Path, settings: PlotSettings) -> Picture:
    """The lower hemisphere, shaded where the source pushes. An upward ray shows at its far end."""
    row = _chosen_row(Collection(path), settings)
    with EventsFile(path) as file:
        table, picks = file.table(rows=slice(row, row + 1)), file.picks(row)
        event = {name: column[0] for name, column in table.items()}
        sensors = file.located.geometries[event["specimen"]].sensors
    sensors = take(sensors, np.searchsorted(sensors["channel"], picks["channel"]))
    rays = places(sensors) - places(table)
    x, y = on_net(rays / np.linalg.norm(rays, axis=1, keepdims=True))
    numbers = {name: picks[name] for name in ("channel", "first_motion_v", "predicted_motion_v")}
    numbers |= {"sensitivity": sensors["sensitivity"], "net_x": x, "net_y": y}
    signed = np.nan_to_num(picks["first_motion_v"]) * sensors["sensitivity"] != 0
    numbers = take(numbers, picks["used"] & signed)
    # The fit left out only the largest of these, which are clipped.
    ranks = np.argsort(np.argsort(abs(numbers["first_motion_v"])))
    numbers["fitted"] = ranks < event["first_motions"]

    figure = new_figure(3.4)
    ball, fit, facts = figure.subplots(1, 3, width_ratios=(3, 2.1, 1.7))
    _draw_ball(ball, source_types.matrices(source_types.vectors(table))[0], event)
    entries = _draw_motions(ball, fit, numbers)
    facts.text(0, 0.5, _facts(event), va="center", linespacing=1.5, transform=facts.transAxes)
    facts.set_axis_off()
    if _has_planes(event):
        entries["planes of the DC part"] = Line2D([], [], c=GREY, lw=0.6, ls="--")
    add_legend(figure, entries)
    words = f"{subject([event['specimen']], settings)}, event {event['event']}, lower hemisphere"
    return Picture(figure, numbers, words)


def _has_planes(event: dict[str, float]) -> bool:
    """An error of 90° marks an axis that is made of noise, and the planes turn with both axes."""
    return max(event["p_error_deg"], event["t_error_deg"]) < 90


def _draw_ball(axes: Axes, tensor: Array, event: dict[str, float]) -> None:
    values, frame = np.linalg.eigh(tensor)
    tensor = tensor / abs(values).max()

    def radiation(rays: Array) -> Array:
        return np.asarray(np.vecdot(rays @ tensor, rays))

    contour_net(axes, draw_net(axes), radiation, 201, levels=[0, 9], colors=[PALE])
    p, b, t = frame.T
    turn = np.linspace(0, np.pi, 181)[:, None]
    for slip in ((t + p) / np.sqrt(2), (t - p) / np.sqrt(2)) if _has_planes(event) else ():
        normal = np.cross(b, slip)
        strike = np.array([-normal[1], normal[0], 0]) if normal[:2].any() else b
        strike = strike / np.linalg.norm(strike)
        down = np.cross(normal, strike) * -np.sign(np.cross(normal, strike)[2] or 1)
        circle = np.cos(turn) * strike + np.sin(turn) * down
        axes.plot(*on_net(circle - [0, 0, 1e-9]), color=GREY, linewidth=0.6, linestyle="--")
    for name, axis in (("P", p), ("T", t)):
        if event[f"{name.lower()}_error_deg"] < 90:
            x, y = map(float, on_net(axis))
            axes.text(x, y, name, ha="center", va="center", size=11)


def _draw_motions(ball: Axes, fit: Axes, numbers: Table) -> dict[str, Artist]:
    """Each one as a sensor of sensitivity 1 would show it: on the ball, and against the fit.

    A clipped one has a sign but no size, so it is hollow and only on the ball.
    """
    measured, predicted = (
        1e3 * numbers[name] / numbers["sensitivity"]
        for name in ("first_motion_v", "predicted_motion_v")
    )
    x, y, fitted = numbers["net_x"], numbers["net_y"], numbers["fitted"]
    entries: dict[str, Artist] = {}
    for name, signed, marker, colour in (
        ("first motion outwards", measured > 0, "^", RED),
        ("inwards", measured < 0, "v", BLUE),
    ):
        own, clipped = signed & fitted, signed & ~fitted
        (entries[name],) = ball.plot(x[own], y[own], marker, c=colour, ms=5, mew=0, zorder=4)
        ball.plot(x[clipped], y[clipped], marker, c=colour, ms=4.5, mfc="none", mew=0.7, zorder=4)
        fit.plot(predicted[own], measured[own], marker, c=colour, ms=5, mew=0, zorder=4)
    if not fitted.all():
        hollow = Line2D([], [], marker="^", ls="", c=INK, ms=4.5, mfc="none", mew=0.7)
        entries["clipped, so not fitted"] = hollow
    for channel, *at in zip(numbers["channel"], x, y, strict=True):
        ball.annotate(str(channel), (at[0], at[1]), (3, 2), textcoords="offset points", size=6.5)
    reach = 1.1 * max(abs(measured[fitted]).max(), abs(predicted[fitted]).max())
    fit.axline((0, 0), slope=1, color=INK, linewidth=0.5)
    fit.axhline(0, color=PALE, linewidth=0.5, zorder=0)
    fit.axvline(0, color=PALE, linewidth=0.5, zorder=0)
    fit.set(xlim=(-reach, reach), ylim=(-reach, reach), aspect=1)
    fit.set(xlabel="Fitted first motion (mV)", ylabel="Measured (mV)")
    return entries


def _facts(event: dict[str, float]) -> str:
    def plane(number: int) -> str:
        angles = (event[f"{name}_{number}_deg"] for name in ("strike", "dip", "rake"))
        return "   " + ", ".join(f"{angle:z.0f}°" for angle in angles)

    planes = ["Strike, dip and rake:", plane(1), plane(2)]
    lines = [
        f"Mechanism: {event['mechanism'] or 'unclear'}",
        *(
            f"{name.upper()} {100 * event[f'{name}_share']:z.0f} ± "
            f"{100 * event[f'{name}_share_error']:.0f} %"
            for name in ("iso", "clvd")
        ),
        f"DC {100 * event['dc_share']:.0f} %",
        *(planes if _has_planes(event) else ["Planes not resolved"]),
        f"Misfit {event['tensor_misfit']:.2f}",
        f"Error {event['tensor_error_deg']:.0f}° (95 %)",
    ]
    return "\n".join(lines).replace("-", "−")


class _Windows:
    """The latest of the `known` events at each of `last`: of k so far 5√k, and at least 20."""

    def __init__(self, known: Array, last: Array) -> None:
        self._known, self._ends = known, np.cumsum(known)[last]
        sizes = np.maximum(_FEWEST_EVENTS, 5 * np.sqrt(self._ends)).astype(int)
        self._starts = np.maximum(self._ends - sizes, 0)
        self.sizes = np.where(self._ends >= sizes, sizes, np.nan)

    def mean(self, values: Array) -> Array:
        so_far = np.append(0, np.cumsum(values[self._known]))
        return np.asarray((so_far[self._ends] - so_far[self._starts]) / self.sizes)


@styled()
def draw_mechanisms(hits: Collection, settings: PlotSettings) -> Picture:
    """Running totals and recent shares of the mechanisms, and below them the polarity classes."""
    specimen = read_one_specimen(hits, settings, ())
    rows, time_s = specimen.rows[specimen.events["row"]], specimen.events["time_s"]
    labels = {
        label: hits.coded(label).take(rows).text()
        for label in ("mechanism", "polarity_class")
        if label in hits.columns
    }
    known = {label: np.isin(names, MECHANISMS) for label, names in labels.items()}
    chance = np.full(len(rows), np.nan)
    if "polarity_class" in labels and "shear_misclass_chance" in hits.columns:
        chance = hits.numbers(["shear_misclass_chance"])["shear_misclass_chance"][rows]
    if np.isfinite(chance).any():
        known["polarity_class"] &= np.isfinite(chance)
    if not (known := {label: each for label, each in known.items() if each.any()}):
        raise NothingToDraw("has no event with a mechanism", "Locate picks that have first motions")
    told = np.flatnonzero(np.any(list(known.values()), axis=0))
    last = told[window_ends(len(told), fewest=1) - 1]
    abscissa, load = Abscissa([specimen], settings), shared_load([specimen])
    numbers = {"time_s": time_s[last], abscissa.column: abscissa.values(specimen, time_s[last])}
    x, colours = abscissa.at(specimen, time_s[last]), class_colours(MECHANISMS)

    count = bool(load) + len(known) + ("mechanism" in known)
    figure = new_figure(0.9 + 1.1 * count)
    all_axes = figure.subplots(count, sharex=True, squeeze=False)[:, 0]
    panels = iter(all_axes[bool(load) :])
    if load and (curve := abscissa.curve(specimen)):
        all_axes[0].plot(*(in_axis_units(n, curve[n]) for n in (abscissa.column, load)), color=INK)
        all_axes[0].set_ylabel(axis_label(load))
        all_axes[0].update_datalim([(0, 0)], updatex=False)
    lines: dict[str, Artist] = {}

    def draw(axes: Axes, name: str, values: Array, **style: Any) -> None:
        (lines[name],) = axes.plot(x, values, drawstyle="steps-post", linewidth=0.9, **style)

    if "mechanism" in known:
        totals, shares, windows = next(panels), next(panels), _Windows(known["mechanism"], last)
        numbers["events_in_window"] = windows.sizes
        for name, colour in colours.items():
            so_far = numbers[f"cumulative_{name}"] = np.cumsum(labels["mechanism"] == name)[last]
            share = numbers[f"{name}_share_of_window"] = windows.mean(labels["mechanism"] == name)
            draw(totals, f"{name} events", so_far, color=colour)
            draw(shares, f"{name} events", 100 * share, color=colour)
        totals.set(ylabel="Cumulative\nevents", ylim=(0, None))
        shares.set(ylabel="Recent\nmechanisms (%)", ylim=(0, 100))
    if "polarity_class" in known:
        classes, windows = next(panels), _Windows(known["polarity_class"], last)
        for name, colour in colours.items():
            share = windows.mean(labels["polarity_class"] == name)
            numbers[f"{name}_class_share_of_window"] = share
            draw(classes, f"{name} events", 100 * share, color=colour)
        if np.isfinite(chance).any():
            share = numbers["shear_class_share_if_pure_shear"] = 1 - windows.mean(chance)
            style = {"color": colours["shear"], "linestyle": ":"}
            draw(classes, "shear class, if all were pure shear", 100 * share, **style)
        classes.set(ylabel="Recent polarity\nclasses (%)", ylim=(0, 100))
    all_axes[-1].set_xlabel(abscissa.label)
    for axes in all_axes:
        axes.margins(x=0.01)
    add_legend(figure, lines | abscissa.shade(list(all_axes), specimen))
    figure.align_ylabels()
    return Picture(figure, numbers, subject([specimen.name], settings))
