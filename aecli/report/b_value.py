"""The b-value: the amplitudes with their fitted law, b against Mc, and b over the test."""

import logging
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from aecli.analysis import b_value
from aecli.records.tables import Table, stacked, take
from aecli.report.axes import add_legend, label_logarithmic
from aecli.report.layout import PAGE_WIDTH_IN, class_columns, is_narrow, new_figure, set_title
from aecli.report.picture import Picture
from aecli.report.specimens import (
    Abscissa,
    Arrangement,
    Specimen,
    add_loads,
    arrange,
    specimen_names,
    tabulated,
)
from aecli.report.style import GREY, INK, RED, shown, styled
from aecli.report.subset import subject
from aecli.settings.needs import TIMES
from aecli.settings.plot import PlotSettings

log = logging.getLogger(__name__)

_MOST_BANDS = 3  # more error bands than this in a panel hide each other
_MOST_QUOTED = 8  # b-values in a legend
_BAND_ALPHA = 0.2
_LAW_LABELS = {"xlabel": "Amplitude (dB)", "ylabel": "Events"}
_USUAL_B = (0.5, 2.0)  # always on the axis, since a tight one makes a fall of any scatter


@dataclass(frozen=True)
class _Fit:
    law: b_value.Law
    histogram: Table
    by_completeness: Table
    windows: Table


def _fit(specimen: Specimen, settings: PlotSettings) -> _Fit:
    events = specimen.events
    law = b_value.fit_law(events, settings.completeness_db)
    windows = b_value.trailing_b(events, settings.completeness_db, settings.window_hits)
    if settings.window_hits and not windows:
        finding = f"has only {law.events:,} complete events, which do not fill a window"
        raise b_value.NoBValue(finding, "Give a smaller --window-hits")
    histogram = b_value.histogram(events["amplitude_db"], law.step_db)
    return _Fit(law, histogram, b_value.b_against_completeness(events, law.step_db), windows)


def _fits(specimens: Sequence[Specimen], settings: PlotSettings) -> dict[str, _Fit]:
    """By specimen. One that has no b-value is left out, unless none has."""
    fits, refusals = {}, {}
    for each in specimens:
        try:
            fits[each.key] = _fit(each, settings)
        except b_value.NoBValue as refusal:
            refusals[each.key] = refusal
    if not fits:
        raise next(iter(refusals.values()))
    for name, reason in refusals.items():
        log.info("Left out %s: %s.", name, reason.finding)
    return fits


@styled()
def draw_b_value(specimens: Sequence[Specimen], settings: PlotSettings) -> Picture:
    """Specimens or classes overlaid in all three views, or in panels."""
    if not (timed := any(np.isfinite(each.hits["time_s"][0]) for each in specimens)):
        settings.check({TIMES: False})
        settings = settings.without(["against", "window_hits"])
    fits = _fits(specimens, settings)
    specimens = [each for each in specimens if each.key in fits]
    abscissa, arrangement = Abscissa(specimens, settings), arrange(specimens, settings)
    entries = _with_b_values(arrangement, specimens, fits)
    if list(arrangement.panels) == [""]:
        figure, laws, choice_axes, courses = _side_by_side(timed, tall=len(fits) > 1)
        for each in specimens:
            pen = arrangement.colour_of[each.key], arrangement.weight(each, specimens)
            _draw_choice(choice_axes, fits[each.key], *pen, len(fits) <= _MOST_BANDS)
        entries["chosen Mc"] = Line2D([], [], color=INK, marker="D", ms=3, ls="")
    else:
        by_amplitude = not timed or any(each.divided for each in specimens)
        figure, laws, courses = _in_panels(len(arrangement.panels), by_amplitude, timed)
    for axes, members in zip(laws, arrangement.panels.values(), strict=False):
        for each in members:
            pen = arrangement.colour_of[each.key], arrangement.weight(each, members)
            _draw_law(axes, fits[each.key], *pen, len(members) == 1)
    if laws:
        laws[0].set_ylim(0.7, 1.5 * max(axes.dataLim.ymax for axes in laws))
        label_logarithmic(laws[0].yaxis)
        entries |= _law_keys(alone=len(fits) == len(laws))
    for axes, (title, members) in zip(laws or courses, arrangement.panels.items(), strict=True):
        law = fits[members[0].key].law
        words = [title, f"b = {law.b:.2f} ± {law.error:.2f}" * (len(members) == 1)]
        width_in = PAGE_WIDTH_IN / (class_columns(len(arrangement.panels)) + 0.4)
        set_title(axes, ", ".join(filter(None, words)), width_in)
    (courses or figure.axes)[-1].update_datalim([(0, b) for b in _USUAL_B], updatex=False)
    if timed:
        entries |= _draw_courses(courses, arrangement, fits, abscissa)
    add_legend(figure, entries, arrangement.legend_title)
    whose = subject(specimen_names(specimens), settings)
    return Picture(figure, _numbers(specimens, fits, abscissa), whose, (courses or laws)[0])


def _with_b_values(
    arrangement: Arrangement, specimens: Sequence[Specimen], fits: dict[str, _Fit]
) -> dict[str, Artist]:
    """The legend's classes, each with its b-value if they have one line each."""
    laws = {each.group or each.name: fits[each.key].law for each in specimens}
    if not 1 < len(laws) == len(specimens) <= _MOST_QUOTED:
        return dict(arrangement.entries)
    return {
        f"{shown(name)}, b = {laws[name].b:.2f} ± {laws[name].error:.2f}": key
        for name, key in arrangement.entries.items()
    }


def _side_by_side(timed: bool, tall: bool) -> tuple[Figure, list[Axes], Axes, list[Axes]]:
    """The amplitudes, the choice of Mc and the test. On a narrow page, the test goes below."""
    narrow = timed and is_narrow()
    figure = new_figure((3.1 if tall else 2.7) + 1.9 * narrow)
    if narrow:
        axes = figure.subplot_mosaic([["law", "choice"], ["course", "course"]])
        law, choice, *courses = axes.values()
    else:
        widths = (1, 0.9, 1.8) if timed else (1, 1)
        law, choice, *courses = figure.subplots(1, len(widths), width_ratios=widths)
    law.set(yscale="log", **_LAW_LABELS)
    for course in courses:
        course.sharey(choice)
        course.set(title="b of the latest events", ylabel="b-value")
    return figure, [law], choice, courses


def _in_panels(
    count: int, by_amplitude: bool, timed: bool
) -> tuple[Figure, list[Axes], list[Axes]]:
    """For each class, axes of its amplitudes above those of its b over the test."""
    laws: list[Axes] = []
    courses: list[Axes] = []
    levels, columns = [laws] * by_amplitude + [courses] * timed, class_columns(count)
    rows = math.ceil(count / columns) * len(levels)
    figure = new_figure(rows * (2.1 if rows == 1 else 1.55) + 0.6)
    grid = figure.add_gridspec(rows, columns)
    for place in range(count):
        row, column = divmod(place, columns)
        for depth, level in enumerate(levels):
            first = level[0] if level else None
            cell = grid[row * len(levels) + depth, column]
            level.append(axes := figure.add_subplot(cell, sharex=first, sharey=first))
            axes.set(
                **({"yscale": "log", **_LAW_LABELS} if level is laws else {"ylabel": "b-value"})
            )
            if column:
                axes.set_ylabel("")
                axes.tick_params(labelleft=False)
    return figure, laws, courses


def _draw_law(axes: Axes, fit: _Fit, colour: str, weight: float, alone: bool) -> None:
    law, bins = fit.law, fit.histogram
    level_db = bins["amplitude_db"]
    size_pt = 2 if alone else 1.2 * weight
    axes.plot(level_db, bins["events_at_or_above"], "o", color=colour, ms=size_pt, mew=0)
    ends_db = np.array([law.completeness_db, level_db[-1]])
    expected = law.events * 10 ** (-law.b * (ends_db - ends_db[0]) / b_value.DB_PER_MAGNITUDE)
    axes.plot(ends_db, expected, color=colour, linestyle="--", linewidth=0.7)
    if alone:
        axes.plot(level_db, bins["events"], "^", color=GREY, ms=2.2, mfc="none", mew=0.5)
        axes.axvline(law.completeness_db, color=GREY, linestyle=":", linewidth=0.8)


def _draw_choice(axes: Axes, fit: _Fit, colour: str, weight: float, banded: bool) -> None:
    near = np.abs(fit.by_completeness["completeness_db"] - fit.law.completeness_db - 4) < 14
    curve = take(fit.by_completeness, near)  # from 10 dB below the chosen Mc to 18 dB above
    level_db, b, error = curve["completeness_db"], curve["b"], curve["sampling_error"]
    axes.plot(level_db, b, color=colour, linewidth=0.9 * weight)
    if banded:
        axes.fill_between(level_db, b - error, b + error, color=colour, alpha=_BAND_ALPHA, lw=0)
    chosen = fit.law.completeness_db, fit.law.b
    axes.plot(*chosen, "D", color=colour, mec="white", mew=0.4, ms=4 * weight**0.5, zorder=3)
    axes.set(xlabel="Choice of Mc (dB)", ylabel="b-value")
    if colour == INK:
        axes.set_title(f"Mc = {fit.law.completeness_db:.1f} dB, {fit.law.events:,} events")


def _law_keys(alone: bool) -> dict[str, Artist]:
    keys: dict[str, Artist] = {
        "events at or above": Line2D([], [], color=INK, marker="o", ms=2, ls="")
    }
    if alone:
        keys["events in a bin"] = Line2D(
            [], [], color=GREY, marker="^", ms=3, mfc="none", mew=0.5, ls=""
        )
    return keys | {"fit to all events": Line2D([], [], color=INK, ls="--", lw=0.7)}


def _draw_courses(
    all_axes: Sequence[Axes], arrangement: Arrangement, fits: dict[str, _Fit], abscissa: Abscissa
) -> dict[str, Artist]:
    """A value holds until the next window ends: a slanting line would show a change too early."""
    entries: dict[str, Artist] = {}
    panels = dict(zip(all_axes, arrangement.panels.values(), strict=True))
    for axes, members in panels.items():
        banded = _most_at_once([fits[each.key].windows for each in members]) <= _MOST_BANDS
        for each in members:
            law, windows = fits[each.key].law, fits[each.key].windows
            colour = arrangement.colour_of[each.key]
            if arrangement.in_black:
                axes.axhline(law.b, color=INK, linestyle="--", linewidth=0.7)
                entries["fit to all events"] = Line2D([], [], color=INK, ls="--", lw=0.7)
            if not windows:
                continue
            x, b, error = abscissa.at(each, windows["time_s"]), windows["b"], windows["error"]
            marker, width_pt = "." if len(b) < 5 else "", 0.9 * arrangement.weight(each, members)
            axes.plot(x, b, color=colour, lw=width_pt, drawstyle="steps-post", marker=marker)
            if banded:
                band = (x, b - error, b + error)
                axes.fill_between(*band, step="post", color=colour, alpha=_BAND_ALPHA, lw=0)
                entries["error"] = Patch(color=INK, alpha=_BAND_ALPHA, linewidth=0)
            if not math.isnan(first := abscissa.at(each, windows["start_s"][:1])[0]):
                axes.update_datalim([(first, law.b)])
        axes.margins(x=0.03)  # the failure is at the very end
        axes.set_xlabel(abscissa.label)
    loads = {
        axes: [(each, arrangement.load_colour(each, members, RED)) for each in members]
        for axes, members in panels.items()
    }
    entries |= add_loads(loads, abscissa, behind=True)
    for axes, members in panels.items():
        if arrangement.in_black:
            entries |= abscissa.shade([axes], members[0])
    return entries


def _most_at_once(windows: Sequence[Table]) -> int:
    """How many of these lines share a time. Those of stages follow each other."""
    spans = [each["time_s"][[0, -1]] for each in windows if each]
    return max((sum(a <= start <= b for a, b in spans) for start, _ in spans), default=0)


def _numbers(specimens: Sequence[Specimen], fits: dict[str, _Fit], abscissa: Abscissa) -> Table:
    series: dict[str, dict[str, Table]] = {"window": {}, "all": {}, "completeness": {}}
    series["histogram"] = {}
    for each in specimens:
        fit = fits[each.key]
        if fit.windows:
            reached = {abscissa.column: abscissa.values(each, fit.windows["time_s"])}
            series["window"][each.key] = fit.windows | reached
        series["all"][each.key] = {key: np.array([value]) for key, value in vars(fit.law).items()}
        series["completeness"][each.key] = fit.by_completeness
        series["histogram"][each.key] = fit.histogram
    return stacked("series", {key: tabulated(specimens, own) for key, own in series.items() if own})
