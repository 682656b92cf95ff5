"""Figures of one specimen's moment tensors and mechanisms."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import Circle, Polygon

from aecli.analysis.activity import window_ends
from aecli.errors import AecliError
from aecli.events import source_types
from aecli.records.location import MECHANISMS, SHARES, SOLVED, TENSOR, TENSOR_STATUSES, places
from aecli.records.tables import Array, Coded, Table, stacked, table_of_rows, take
from aecli.report.axes import add_legend, name_columns
from aecli.report.layout import (
    PAGE_WIDTH_IN,
    class_columns,
    new_figure,
    one_panel,
    set_title,
    shared_grid,
    stacked_panels,
)
from aecli.report.picture import NothingToDraw, Picture, drawn_rows
from aecli.report.quantities import axis_label
from aecli.report.specimens import (
    Abscissa,
    add_loads,
    bare_specimens,
    read_one_specimen,
    shared_load,
)
from aecli.report.style import BLUE, GREY, INK, MECHANISM_COLOURS, PALE, RED, shown
from aecli.report.subset import Classes, Subset, subject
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
_QUARTILES = (25, 50, 75)
_FEWEST_EVENTS = 20


@dataclass(frozen=True)
class Solved:
    """The events of one specimen that have a tensor."""

    specimen: str
    events: Subset
    table: Table
    subject: str

    @classmethod
    def read(cls, subset: Subset, *columns: str) -> "Solved":
        specimen, events = subset.first_specimen()
        if not subset.hits.has_column(TENSOR[0]):
            raise NothingToDraw("has no moment tensors", "Run aecli moment-tensors on the events")
        table = events.numbers("event", "time_s", *TENSOR, *columns)
        if TENSOR[0] not in table:
            raise NothingToDraw("has no event with a tensor", "See the reasons with aecli info")
        solved = np.isfinite(table[TENSOR[0]])
        words = f"{events.subject()}, {solved.sum():,} of {len(events):,} events solved"
        return cls(specimen, events.take(solved), take(table, solved), words)

    @property
    def eigen(self) -> tuple[Array, Array]:
        return np.linalg.eigh(source_types.matrices(source_types.vectors(self.table)))


class _Dots:
    """The events as dots in the colours of `--by`, or of their mechanism, and their panels."""

    def __init__(self, solved: Solved) -> None:
        if solved.events.settings.by:
            self.classes = solved.events.colours()
        else:
            names = solved.events.coded("mechanism").text()
            coded = Coded.of(np.where(names == "", "unclear", names))
            colours = MECHANISM_COLOURS | {"unclear": "#b4b4b4"}
            colours = {name: colour for name, colour in colours.items() if name in coded.names}
            self.classes = Classes.of("mechanism", coded, colours)
        parted, coloured = solved.events.panels(self.classes), self.classes.codes >= 0
        self.panels = {
            parted.heading(n): rows[coloured[rows]] for n, rows in parted.members().items()
        }
        self.numbers = {"event": solved.table["event"], "class": self.classes.names()}
        if parted.title:
            self.numbers["panel"] = parted.names()

    def draw(self, axes: Axes, x: Array, y: Array, rows: Array) -> None:
        rows = rows[drawn_rows(len(rows))]
        area = np.clip(5000 / len(self.panels) / max(len(rows), 1), 1, 12)
        axes.scatter(
            x[rows], y[rows], area, self.classes.rgba(rows), lw=0, rasterized=len(rows) > 500
        )


def draw_hudson(subset: Subset) -> Picture:
    """The source-type plot of Hudson and others (1989), on which random tensors lie evenly."""
    solved = Solved.read(subset)
    dots, (u, v) = _Dots(solved), source_types.hudson(solved.eigen[0])
    columns = class_columns(count := len(dots.panels))
    lines, width_in = math.ceil(count / columns), PAGE_WIDTH_IN if count > 1 else 4.6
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
        set_title(axes, title)
    add_legend(figure, dots.classes.colours)
    return Picture(figure, dots.numbers | {"u": u, "v": v}, solved.subject)


def _write_beside(axes: Axes, text: str, at: tuple[float, float], offset: tuple[int, int]) -> None:
    ha = ("center", "left", "right")[np.sign(offset[0])]
    va = ("center", "bottom", "top")[np.sign(offset[1])]
    axes.annotate(text, at, offset, textcoords="offset points", ha=ha, va=va, size=7)


def _on_net(directions: Array) -> tuple[Array, Array]:
    """Where each line meets the lower hemisphere, in an equal-area net of radius 1."""
    x, y, z = np.moveaxis(directions * np.where(directions[..., 2:] > 0, -1, 1), -1, 0)
    return x / np.sqrt(1 - z), y / np.sqrt(1 - z)


def _draw_net(axes: Axes) -> Circle:
    """The rim of a net, as seen from above."""
    axes.add_patch(rim := Circle((0, 0), 1, fill=False, color=INK, linewidth=0.6, zorder=3))
    axes.plot([1, 1.04, np.nan, 0, 0], [0, 0, np.nan, 1, 1.04], color=INK, linewidth=0.6)
    _write_beside(axes, "x", (1.04, 0), (2, 0))
    _write_beside(axes, "y", (0, 1.04), (0, 2))
    axes.set(xlim=(-1.15, 1.15), ylim=(-1.08, 1.18), aspect=1)
    axes.set_axis_off()
    return rim


def _contour_net(
    axes: Axes, rim: Circle, field: Callable[[Array], Array], steps: int, **style: Any
) -> None:
    """Contours of a function of directions. They are filled if `colors` is a list."""
    x, y = np.meshgrid(*[np.linspace(-1, 1, steps)] * 2)
    squares = x**2 + y**2
    across = np.sqrt((2 - squares).clip(0))
    values = field(np.stack([x * across, y * across, squares - 1], axis=-1))
    draw = axes.contourf if isinstance(style["colors"], list) else axes.contour
    draw(x, y, values, **style).set_clip_path(rim)


def draw_stereonet(subset: Subset) -> Picture:
    """The P and T axes that are known well enough, with contours of their density."""
    solved = Solved.read(subset, "p_error_deg", "t_error_deg")
    dots, frames = _Dots(solved), solved.eigen[1]
    columns = class_columns(count := len(dots.panels))
    if count > 1:  # each class has its P axes above its T axes
        size_in = PAGE_WIDTH_IN / max(columns, 3)
        figure = new_figure(2 * math.ceil(count / columns) * (size_in + 0.15) + 0.6)
        pairs = stacked_panels(figure, count, columns, 2)
    else:
        figure = new_figure(3.7)
        pairs = [list(figure.subplots(1, 2))]
    numbers, keys = dict(dots.numbers), dict[str, Artist]()
    for side, (name, axis) in enumerate((("p", frames[..., 0]), ("t", frames[..., 2]))):
        known = solved.table[f"{name}_error_deg"] <= _LARGEST_AXIS_ERROR_DEG
        angles = np.where(known, source_types.trend_and_plunge_deg(axis), np.nan)
        numbers |= {f"{name}_trend_deg": angles[0], f"{name}_plunge_deg": angles[1]}
        for pair, (title, rows) in zip(pairs, dots.panels.items(), strict=True):
            rim, rows = _draw_net(axes := pair[side]), rows[known[rows]]
            axes.plot(0, 0, "+", color=INK, mew=0.6, zorder=3)
            dots.draw(axes, *_on_net(axis), rows)
            if len(rows) >= _FEWEST_FOR_CONTOURS:
                density = partial(_density, axis[rows[drawn_rows(len(rows))[:2000]]])
                _contour_net(axes, rim, density, 51, levels=_CONTOURS, colors=INK, linewidths=0.5)
                keys["2, 4 and 8 × random"] = Line2D([], [], color=INK, linewidth=0.5)
            counts = f"{name.upper()} axes ({len(rows):,})"
            set_title(axes, "" if side and count > 1 else title, below=counts)
    add_legend(figure, dots.classes.colours, keys=keys)
    words = f"lower hemisphere, axes known to {_LARGEST_AXIS_ERROR_DEG}°"
    return Picture(figure, numbers, f"{solved.subject}; {words}")


def _density(lines: Array, directions: Array) -> Array:
    """The density of `lines` in each direction, as a multiple of that of random lines."""
    sharpness = min(2 * (1 + len(lines) / 9), 40)  # the exponential Kamb method (Vollmer, 1995)
    return np.asarray(sharpness * np.exp(sharpness * (abs(directions @ lines.T) - 1)).mean(-1))


def draw_shares(subset: Subset) -> Picture:
    """Each share's median and quartiles among the latest events, and beside that by stage."""
    solved = Solved.read(subset, *SHARES)
    specimen = bare_specimens(subset)[solved.specimen]
    if "time_s" not in solved.table:
        raise NothingToDraw("has no times on the test's clock")
    order = np.argsort(solved.table["time_s"], kind="stable")
    order = order[np.isfinite(solved.table["time_s"][order])]
    table, abscissa = take(solved.table, order), Abscissa([specimen], subset.settings)
    ends = window_ends(len(order), min(_FEWEST_IN_WINDOW, len(order)))
    starts = (ends - np.maximum(_FEWEST_IN_WINDOW, 3 * np.sqrt(ends)).astype(int)).clip(0)
    latest = _quartiles(table, list(map(np.arange, starts, ends)))
    members = solved.events.coded("stage").take(order).rows_by_name() if specimen.stages else {}
    stages = {n: _quartiles(table, [members[n]]) for n in specimen.stage_colours if n in members}

    figure = new_figure(4.6)
    grid = shared_grid(figure, [1, 1, 1], [3, 1] if stages else [1])
    x, drawn = abscissa.at(specimen, table["time_s"]), drawn_rows(len(order))
    for (axes, *beside), (column, name) in zip(grid, _SHARE_NAMES.items(), strict=True):
        low, median, high = (100 * latest[f"{column}_{q}"] for q in _QUARTILES)
        area = np.clip(1500 / len(drawn), 0.5, 6)
        axes.scatter(x[drawn], 100 * table[column][drawn], area, PALE, lw=0, rasterized=True)
        axes.step(x[ends - 1], median, where="post", c=BLUE, label="median of the latest events")
        band = x[ends - 1], low, high
        axes.fill_between(*band, step="post", color=BLUE, alpha=0.3, lw=0, label="their quartiles")
        axes.set(ylabel=f"{name} share (%)", ylim=(0 if name == "DC" else -100, 100), xmargin=0.01)
        for each in (axes, *beside):
            each.axhline(0, color=GREY, linewidth=0.5, zorder=0.5)
        for place, (stage, own) in enumerate(stages.items()):
            low, median, high = (100 * own[f"{column}_{q}"][0] for q in _QUARTILES)
            beside[0].bar(
                place, high - low, 0.6, low, color=specimen.stage_colours[stage], alpha=0.6
            )
            beside[0].hlines(median, place - 0.3, place + 0.3, color=INK)
    grid[-1, 0].set_xlabel(abscissa.label)
    if stages:
        counts = [f"{shown(name)} ({own['events'][0]:,})" for name, own in stages.items()]
        name_columns(grid[-1, 1], counts, room=0)
    keys = add_loads({grid[0, 0]: {specimen: INK}}, abscissa, behind=True)
    add_legend(figure, keys=keys | abscissa.shade(list(grid[:, 0]), specimen))
    figure.align_ylabels(grid[:, 0])
    return Picture(figure, stacked("of", {"latest": latest} | stages), solved.subject)


def _quartiles(table: Table, groups: list[Array]) -> Table:
    """A row for each group of events, with the time of its last one."""
    return table_of_rows(
        {"time_s": table["time_s"][rows[-1]], "events": len(rows)}
        | {
            f"{column}_{q}": value
            for column in SHARES
            for q, value in zip(
                _QUARTILES, np.percentile(table[column][rows], _QUARTILES), strict=True
            )
        }
        for rows in groups
    )


def draw_sensitivities(subset: Subset) -> Picture:
    """Each sensor's sensitivity with its 95 % interval, if the tensors were fitted with any."""
    specimen, events = subset.first_specimen()
    geometry = subset.hits.geometries.get(specimen)
    sensors = geometry.sensors if geometry else {}
    if not np.isfinite(sensors.get("sensitivity_error", np.nan)).any():
        raise NothingToDraw("has no fitted sensitivities: its sensors were taken to be alike")
    numbers = {name: sensors[name] for name in ("channel", "sensitivity", "sensitivity_error")}
    (channels, values, errors), (figure, axes) = numbers.values(), one_panel(2.0)
    colours = np.where(values > 0, BLUE, RED)
    axes.bar(range(len(values)), values, 0.6, color=colours, yerr=1.96 * errors)
    axes.axhline(1, color=GREY, linewidth=0.5, zorder=0)
    remarks = np.select([values < 0, values == 0], [" inverted", " silent"], "")
    name_columns(axes, np.char.add(channels.astype(str), remarks).tolist(), room=200)
    axes.set(xlabel="Channel", ylabel="Sensitivity")
    return Picture(figure, numbers, events.subject())


def _chosen_tensor(subset: Subset) -> int:
    """The row of `--event` or, by default, of the event whose tensor is known best."""
    solved, number = Solved.read(subset, "tensor_error_deg"), subset.settings.event
    if number is None:
        return int(solved.events.rows[solved.table["tensor_error_deg"].argmin()])
    events = subset.first_specimen()[1]
    table = events.table("event", "tensor_status")
    remedy = f"Give one with a tensor, such as --event {solved.table['event'][0]:.0f}"
    if not len(found := np.flatnonzero(table["event"] == number)):
        raise AecliError(f"has no event {number} in specimen {solved.specimen}", remedy)
    if (status := table["tensor_status"][found[0]]) != SOLVED:
        raise NothingToDraw(f"has no tensor for event {number}: {TENSOR_STATUSES[status]}", remedy)
    return int(events.rows[found[0]])


def draw_beach_ball(subset: Subset) -> Picture:
    """The lower hemisphere, shaded for compression. An upward ray is drawn at its antipode."""
    row, files = _chosen_tensor(subset), subset.hits.file_of_row()
    with EventsFile(subset.hits.paths[files[row]]) as file:
        row -= int(np.searchsorted(files, files[row]))
        table, picks = file.table(rows=slice(row, row + 1)), file.picks(row)
        event = {name: column[0] for name, column in table.items()}
        sensors = file.located.geometries[event["specimen"]].sensors
    sensors = take(sensors, np.searchsorted(sensors["channel"], picks["channel"]))
    rays = places(sensors) - places(table)
    x, y = _on_net(rays / np.linalg.norm(rays, axis=1, keepdims=True))
    numbers = {name: picks[name] for name in ("channel", "first_motion_v", "predicted_motion_v")}
    numbers |= {"sensitivity": sensors["sensitivity"], "net_x": x, "net_y": y}
    signed = np.nan_to_num(picks["first_motion_v"]) * sensors["sensitivity"] != 0
    numbers = take(numbers, picks["used"] & signed)
    # The fit used all of these first motions except the largest, which are clipped.
    ranks = np.argsort(np.argsort(abs(numbers["first_motion_v"])))
    numbers["fitted"] = ranks < event["first_motions"]

    figure = new_figure(3.4)
    ball, fit, facts = figure.subplots(1, 3, width_ratios=(3, 2.1, 1.7))
    _draw_motions(ball, fit, numbers)
    _draw_ball(ball, source_types.matrices(source_types.vectors(table))[0], event)
    facts.text(0, 0.5, _facts(event), va="center", linespacing=1.5, transform=facts.transAxes)
    facts.set_axis_off()
    add_legend(figure)
    whose = subject([event["specimen"]], subset.settings)
    return Picture(figure, numbers, f"{whose}, event {event['event']}, lower hemisphere")


def _has_planes(event: dict[str, float]) -> bool:
    """Whether the P and T axes are both resolved. An error of 90° marks one that is only noise."""
    return max(event["p_error_deg"], event["t_error_deg"]) < 90


def _draw_ball(axes: Axes, tensor: Array, event: dict[str, float]) -> None:
    values, frame = np.linalg.eigh(tensor)
    tensor = tensor / abs(values).max()

    def radiation(rays: Array) -> Array:
        return np.asarray(np.vecdot(rays @ tensor, rays))

    _contour_net(axes, _draw_net(axes), radiation, 201, levels=[0, 9], colors=[PALE])
    p, b, t = frame.T
    turn = np.linspace(0, np.pi, 181)[:, None]
    for slip in ((t + p) / np.sqrt(2), (t - p) / np.sqrt(2)) if _has_planes(event) else ():
        normal = np.cross(b, slip)
        strike = np.array([-normal[1], normal[0], 0]) if normal[:2].any() else b
        strike = strike / np.linalg.norm(strike)
        down = np.cross(normal, strike) * -np.sign(np.cross(normal, strike)[2] or 1)
        circle = _on_net(np.cos(turn) * strike + np.sin(turn) * down - [0, 0, 1e-9])
        axes.plot(*circle, color=GREY, lw=0.6, ls="--", label="planes of the DC part")
    for name, axis in (("P", p), ("T", t)):
        if event[f"{name.lower()}_error_deg"] < 90:
            x, y = map(float, _on_net(axis))
            axes.text(x, y, name, ha="center", va="center", size=11)


def _draw_motions(ball: Axes, fit: Axes, numbers: Table) -> None:
    """The first motions, as a sensor of sensitivity 1 would show them, and their fit.

    A clipped one has a sign but no size, so it is hollow and only on the ball.
    """
    measured = 1e3 * numbers["first_motion_v"] / numbers["sensitivity"]
    predicted = 1e3 * numbers["predicted_motion_v"] / numbers["sensitivity"]
    x, y, fitted = numbers["net_x"], numbers["net_y"], numbers["fitted"]
    hollow: dict[str, Any] = {"ms": 4.5, "mfc": "none", "mew": 0.7, "zorder": 4}
    for name, signed, marker, colour in (
        ("first motion outwards", measured > 0, "^", RED),
        ("inwards", measured < 0, "v", BLUE),
    ):
        own, clipped = signed & fitted, signed & ~fitted
        ball.plot(x[own], y[own], marker, c=colour, ms=5, mew=0, zorder=4, label=name)
        ball.plot(x[clipped], y[clipped], marker, c=colour, **hollow)
        fit.plot(predicted[own], measured[own], marker, c=colour, ms=5, mew=0, zorder=4)
    if not fitted.all():
        ball.plot([], [], "^", c=INK, label="clipped, so not fitted", **hollow)
    for channel, *at in zip(numbers["channel"], x, y, strict=True):
        ball.annotate(str(channel), (at[0], at[1]), (3, 2), textcoords="offset points", size=6.5)
    reach = 1.1 * max(abs(measured[fitted]).max(), abs(predicted[fitted]).max())
    fit.axline((0, 0), slope=1, color=INK, linewidth=0.5)
    fit.axhline(0, color=PALE, linewidth=0.5, zorder=0)
    fit.axvline(0, color=PALE, linewidth=0.5, zorder=0)
    fit.set(xlim=(-reach, reach), ylim=(-reach, reach), aspect=1)
    fit.set(xlabel="Fitted first motion (mV)", ylabel="Measured (mV)")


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


def _recent_mean(values: Array, known: Array, last: Array) -> tuple[Array, Array]:
    """At each row in `last`, the mean over the latest `known` events, and their number.

    Of k such events so far, the window holds 5√k and at least 20. Until it is full, both are NaN.
    """
    ends, so_far = np.cumsum(known)[last], np.append(0, np.cumsum(values[known]))
    wanted = np.maximum(_FEWEST_EVENTS, 5 * np.sqrt(ends)).astype(int)
    sizes = np.where(ends >= wanted, wanted, np.nan)
    return (so_far[ends] - so_far[np.maximum(ends - wanted, 0)]) / sizes, sizes


def draw_mechanisms(subset: Subset) -> Picture:
    """Running totals and recent shares of the mechanisms, and below them the polarity classes."""
    hits, specimen = subset.hits, read_one_specimen(subset)
    rows, time_s = specimen.rows[specimen.events["row"]], specimen.events["time_s"]
    mechanism, polarity = (hits.coded(n).take(rows).text() for n in ("mechanism", "polarity_class"))
    has_mechanism, has_polarity = np.isin(mechanism, MECHANISMS), np.isin(polarity, MECHANISMS)
    chance = np.full(len(rows), np.nan)
    if "shear_misclass_chance" in hits.columns:
        chance = hits.numbers(["shear_misclass_chance"])["shear_misclass_chance"][rows]
    if np.isfinite(chance).any():
        has_polarity &= np.isfinite(chance)
    if not len(classed := np.flatnonzero(has_mechanism | has_polarity)):
        raise NothingToDraw("has no event with a mechanism", "Locate picks that have first motions")
    last = classed[window_ends(len(classed), fewest=1) - 1]
    abscissa, load = Abscissa([specimen], subset.settings), shared_load([specimen])
    numbers = {"time_s": time_s[last], abscissa.column: abscissa.values(specimen, time_s[last])}

    count = bool(load) + 2 * bool(has_mechanism.any()) + bool(has_polarity.any())
    figure = new_figure(0.9 + 1.1 * count)
    all_axes = list(shared_grid(figure, [1] * count, [1])[:, 0])
    if load:
        abscissa.draw_load(all_axes[0], specimen, load, color=INK)
        all_axes[0].set_ylabel(axis_label(load))
    draw = partial(Axes.step, where="post", linewidth=0.9)
    x = abscissa.at(specimen, time_s[last])
    if has_mechanism.any():
        totals, recent = all_axes[bool(load) :][:2]
        for name, colour in MECHANISM_COLOURS.items():
            mean, numbers["events_in_window"] = _recent_mean(mechanism == name, has_mechanism, last)
            so_far = np.cumsum(mechanism == name)[last]
            numbers |= {f"cumulative_{name}": so_far, f"{name}_share_of_window": mean}
            draw(totals, x, so_far, color=colour, label=f"{name} events")
            draw(recent, x, 100 * mean, color=colour)
        totals.set(ylabel="Cumulative\nevents", ylim=(0, None))
        recent.set(ylabel="Recent\nmechanisms (%)", ylim=(0, 100))
    if has_polarity.any():
        for name, colour in MECHANISM_COLOURS.items():
            mean = _recent_mean(polarity == name, has_polarity, last)[0]
            numbers[f"{name}_class_share_of_window"] = mean
            draw(all_axes[-1], x, 100 * mean, color=colour, label=f"{name} events")
        if np.isfinite(chance).any():
            mean = 1 - _recent_mean(chance, has_polarity, last)[0]
            numbers["shear_class_share_if_pure_shear"] = mean
            label = "shear class, if all were pure shear"
            draw(all_axes[-1], x, 100 * mean, color=MECHANISM_COLOURS["shear"], ls=":", label=label)
        all_axes[-1].set(ylabel="Recent polarity\nclasses (%)", ylim=(0, 100))
    all_axes[-1].set_xlabel(abscissa.label)
    for axes in all_axes:
        axes.margins(x=0.01)
    add_legend(figure, keys=abscissa.shade(all_axes, specimen))
    figure.align_ylabels()
    return Picture(figure, numbers, subject([specimen.name], subset.settings))
