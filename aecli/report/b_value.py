"""The b-value: the amplitudes with their fitted law, b against Mc, and b over the test."""

import logging
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from aecli.analysis import b_value
from aecli.records.tables import Table, stacked, table_of_rows, take
from aecli.report.axes import add_legend, include, label_logarithmic
from aecli.report.layout import (
    class_columns,
    is_narrow,
    new_figure,
    set_title,
    share,
    stacked_panels,
)
from aecli.report.picture import Picture
from aecli.report.specimens import Abscissa, Arrangement, Specimen, add_loads, arrange, tabulated
from aecli.report.style import GREY, INK, RED, shown
from aecli.report.subset import subject
from aecli.settings.needs import TIMES
from aecli.settings.plot import PlotSettings

log = logging.getLogger(__name__)

_MOST_BANDS = 3  # more error bands than this in a panel hide each other
_MOST_QUOTED = 8  # b-values in a legend
_BAND_ALPHA = 0.2
_LAW_AXES = {"yscale": "log", "xlabel": "Amplitude (dB)", "ylabel": "Events"}
_FIT_LINE: dict[str, Any] = {"ls": "--", "lw": 0.7}
_BIN_MARK: dict[str, Any] = {"color": GREY, "marker": "^", "mfc": "none", "mew": 0.5, "ls": ""}
_USUAL_B = (0.5, 2.0)  # always on the axis, since on a narrow range scatter looks like a trend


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


def _fits(specimens: Sequence[Specimen], settings: PlotSettings) -> dict[Specimen, _Fit]:
    """A specimen that has no b-value is left out, unless none has one."""
    fits, refusals = {}, {}
    for each in specimens:
        try:
            fits[each] = _fit(each, settings)
        except b_value.NoBValue as refusal:
            names = [each.name, each.group, each.panel] if each.divided else [each.name]
            refusals[", ".join(filter(None, names))] = refusal
    if not fits:
        raise next(iter(refusals.values()))
    for name, reason in refusals.items():
        log.info("Left out %s: %s.", name, reason.finding)
    return fits


def _quoted(law: b_value.Law) -> str:
    return f"b = {law.b:.2f} ± {law.error:.2f}"


def draw_b_value(specimens: Sequence[Specimen], settings: PlotSettings) -> Picture:
    """Specimens or classes overlaid in all three views, or in panels."""
    if not (timed := any(np.isfinite(each.hits["time_s"][0]) for each in specimens)):
        settings.check({TIMES: False})
        settings = settings.without(["against", "window_hits"])
    specimens = list(fits := _fits(specimens, settings))
    abscissa, arrangement = Abscissa(specimens, settings), arrange(specimens, settings)
    panels, legend, keys = arrangement.panels, arrangement.legend, dict[str, Artist]()
    law_of = {each.group or each.name: fit.law for each, fit in fits.items()}
    if 1 < len(law_of) == len(fits) <= _MOST_QUOTED:  # each colour is one line
        legend = {f"{shown(name)}, {_quoted(law_of[name])}": legend[name] for name in legend}
    if list(panels) == [""]:
        figure, laws, choice_axes, histories = _side_by_side(timed, tall=len(fits) > 1)
        for each, fit in fits.items():
            pen = arrangement.colour_of[each], arrangement.weight(each, specimens)
            _draw_choice(choice_axes, fit, *pen, len(fits) <= _MOST_BANDS)
        keys["chosen Mc"] = Line2D([], [], color=INK, marker="D", ms=3, ls="")
    else:
        by_amplitude = not timed or any(each.divided for each in specimens)
        figure, laws, histories = _in_panels(len(panels), by_amplitude, timed)
    if laws:
        for axes, members in zip(laws, panels.values(), strict=True):
            for each in members:
                pen = arrangement.colour_of[each], arrangement.weight(each, members)
                _draw_law(axes, fits[each], *pen, len(members) == 1)
        laws[0].set_ylim(0.7, 1.5 * max(axes.dataLim.ymax for axes in laws))
        label_logarithmic(laws[0].yaxis)
        keys["events at or above"] = Line2D([], [], color=INK, marker="o", ms=2, ls="")
        if len(fits) == len(laws):
            keys["events in a bin"] = Line2D([], [], ms=3, **_BIN_MARK)
    if laws or arrangement.in_black:
        keys["fit to all events"] = Line2D([], [], color=INK, **_FIT_LINE)
    for axes, (title, members) in zip(laws or histories, panels.items(), strict=True):
        words = filter(None, [title, _quoted(fits[members[0]].law) * (len(members) == 1)])
        set_title(axes, ", ".join(words))
    include((histories or figure.axes)[-1], *_USUAL_B)
    if timed:
        keys |= _draw_histories(histories, arrangement, fits, abscissa)
    add_legend(figure, legend, arrangement.legend_title, keys)
    whose = subject((each.name for each in fits), settings)
    return Picture(figure, _numbers(fits, abscissa), whose, (histories or laws)[0])


def _side_by_side(timed: bool, tall: bool) -> tuple[Figure, list[Axes], Axes, list[Axes]]:
    """Axes for the amplitudes, the choice of Mc, and b over time (below, on a narrow page)."""
    narrow = timed and is_narrow()
    figure = new_figure((3.1 if tall else 2.7) + 1.9 * narrow)
    if narrow:
        law, choice, *histories = figure.subplot_mosaic("AB;CC").values()
    else:
        widths = (1, 0.9, 1.8) if timed else (1, 1)
        law, choice, *histories = figure.subplots(1, len(widths), width_ratios=widths)
    law.set(**_LAW_AXES)
    for axes in histories:
        axes.sharey(choice)
        axes.set(title="b of the latest events", ylabel="b-value")
    return figure, [law], choice, histories


def _in_panels(
    count: int, by_amplitude: bool, timed: bool
) -> tuple[Figure, list[Axes], list[Axes]]:
    """For each class, axes of its amplitudes above those of its b over the test."""
    levels = [_LAW_AXES] * by_amplitude + [{"ylabel": "b-value"}] * timed
    columns = class_columns(count)
    rows = math.ceil(count / columns) * len(levels)
    figure = new_figure(rows * (2.1 if rows == 1 else 1.55) + 0.6)
    stacks = stacked_panels(figure, count, columns, len(levels))
    for properties, level in zip(levels, zip(*stacks, strict=True), strict=True):
        share(level)
        for place, axes in enumerate(level):
            axes.set(**properties)
            if place % columns:
                axes.set_ylabel("")
                axes.tick_params(labelleft=False)
    return figure, [s[0] for s in stacks if by_amplitude], [s[-1] for s in stacks if timed]


def _draw_law(axes: Axes, fit: _Fit, colour: str, weight: float, alone: bool) -> None:
    law, bins = fit.law, fit.histogram
    level_db = bins["amplitude_db"]
    size_pt = 2 if alone else 1.2 * weight
    axes.plot(level_db, bins["events_at_or_above"], "o", color=colour, ms=size_pt, mew=0)
    ends_db = np.array([law.completeness_db, level_db[-1]])
    expected = law.events * 10 ** (-law.b * (ends_db - ends_db[0]) / b_value.DB_PER_MAGNITUDE)
    axes.plot(ends_db, expected, color=colour, **_FIT_LINE)
    if alone:
        axes.plot(level_db, bins["events"], ms=2.2, **_BIN_MARK)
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


def _draw_histories(
    all_axes: list[Axes], arrangement: Arrangement, fits: dict[Specimen, _Fit], abscissa: Abscissa
) -> dict[str, Artist]:
    """A value holds until the next window ends: a slanting line would show a change too early."""
    keys: dict[str, Artist] = {}
    panels = dict(zip(all_axes, arrangement.panels.values(), strict=True))
    for axes, members in panels.items():
        banded = _most_at_once([fits[each].windows for each in members]) <= _MOST_BANDS
        for each in members:
            law, windows, colour = fits[each].law, fits[each].windows, arrangement.colour_of[each]
            if arrangement.in_black:
                axes.axhline(law.b, color=INK, **_FIT_LINE)
            if not windows:
                continue
            x, b, error = abscissa.at(each, windows["time_s"]), windows["b"], windows["error"]
            marker, width_pt = "." if len(b) < 5 else "", 0.9 * arrangement.weight(each, members)
            axes.plot(x, b, color=colour, lw=width_pt, drawstyle="steps-post", marker=marker)
            if banded:
                band = (x, b - error, b + error)
                axes.fill_between(*band, step="post", color=colour, alpha=_BAND_ALPHA, lw=0)
                keys["error"] = Patch(color=INK, alpha=_BAND_ALPHA, linewidth=0)
            if not math.isnan(first := abscissa.at(each, windows["start_s"][:1])[0]):
                axes.update_datalim([(first, law.b)])
        axes.margins(x=0.03)  # the failure is at the very end
        axes.set_xlabel(abscissa.label)
    loads = {axes: arrangement.loads(members, RED) for axes, members in panels.items()}
    keys |= add_loads(loads, abscissa, behind=True)
    if arrangement.in_black:
        for axes, members in panels.items():
            keys |= abscissa.shade([axes], members[0])
    return keys


def _most_at_once(windows: Sequence[Table]) -> int:
    """The most lines that overlap in time. The lines of successive stages do not overlap."""
    spans = [each["time_s"][[0, -1]] for each in windows if each]
    return max((sum(a <= start <= b for a, b in spans) for start, _ in spans), default=0)


def _numbers(fits: dict[Specimen, _Fit], abscissa: Abscissa) -> Table:
    windows = {
        each: fit.windows | {abscissa.column: abscissa.values(each, fit.windows["time_s"])}
        for each, fit in fits.items()
        if fit.windows
    }
    series = {
        "window": windows,
        "all": {each: table_of_rows([vars(fit.law)]) for each, fit in fits.items()},
        "completeness": {each: fit.by_completeness for each, fit in fits.items()},
        "histogram": {each: fit.histogram for each, fit in fits.items()},
    }
    return stacked("series", {name: tabulated(own) for name, own in series.items() if own})
