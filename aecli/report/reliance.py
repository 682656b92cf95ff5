"""What a model relies on, and whether its alarm would have come in time."""

import numpy as np
from matplotlib.artist import Artist
from matplotlib.lines import Line2D

from aecli.records.learning import ALARM_PREFIXES, MISSED, Evaluation
from aecli.records.tables import row_count, take
from aecli.report.axes import add_legend, name_rows, quantity, swatches
from aecli.report.picture import NothingToDraw, Picture
from aecli.report.style import BLUE, GREY, INK, ORANGE, PALE, new_figure, shown, styled

_MOST_GROUPS = 15
_WINDOW = "#e9eff4"


@styled()
def draw_importance(evaluation: Evaluation) -> Picture:
    """How much the score suffers when each group of correlated inputs is shuffled."""
    if not evaluation.importance:
        remedy = "Evaluate a model that reads features, without --no-importance"
        raise NothingToDraw("holds no importance of features", remedy)
    table = take(evaluation.importance, slice(_MOST_GROUPS))
    figure = new_figure(0.75 + 0.2 * max(row_count(table), 3))
    axes, places = figure.subplots(), range(row_count(table))
    axes.barh(places, table["score_loss"], 0.7, color=PALE, xerr=table["score_loss_spread"])
    groups = [each.split(", ") for each in table["features"]]
    names = [
        shown(quantity(first), 40) + f", and {len(rest)} more" * bool(rest)
        for first, *rest in groups
    ]
    name_rows(axes, names)
    axes.set_yticks(places, names)  # uncut
    change = "Fall in balanced accuracy" if evaluation.classes else "Rise in mean absolute error"
    axes.set_xlabel(f"{change} when shuffled (correlated features go together)")
    axes.axvline(0, color=INK, lw=0.6)
    axes.grid(axis="x")
    return Picture(figure, evaluation.importance)


@styled()
def draw_warnings(evaluation: Evaluation) -> Picture:
    """For each specimen: at what load and how long before the peak the alarm came."""
    if (warnings := evaluation.warnings) is None:
        raise NothingToDraw("holds no replayed alarm", "Run aecli evaluate with --alarm")
    table = warnings.specimens
    figure = new_figure(1.15 + 0.22 * max(row_count(table), 3))
    by_load, by_time = figure.subplots(1, 2, sharey=True)
    by_load.axvspan(100 * warnings.earliest_share, 100, color=_WINDOW, lw=0, zorder=0)
    entries: dict[str, Artist] = {}
    marks = (("o", BLUE, -0.22), ("D", GREY, 0), ("s", ORANGE, 0.22))
    for (name, prefix), (marker, colour, shift) in zip(ALARM_PREFIXES.items(), marks, strict=True):
        if f"{prefix}outcome" not in table:
            continue
        missed, places = table[f"{prefix}outcome"] == MISSED, np.arange(row_count(table)) + shift
        style = {"marker": marker, "ls": "", "ms": 3.5, "c": colour, "clip_on": False}
        (entries[name],) = by_load.plot(100 * table[f"{prefix}load_share"], places, **style)
        by_time.plot(table[f"{prefix}lead_s"][~missed], places[~missed], **style)
        by_load.plot(np.full(missed.sum(), 104), places[missed], "x", ms=4, c=colour)
    entries["missed"] = Line2D([], [], marker="x", ms=4, c=INK, ls="")
    name_rows(by_load, list(table["specimen"]))
    by_load.set(xlim=(0, 108), xlabel="Load at the alarm (% of the peak)")
    by_time.set(xlabel="Time from the alarm to the peak (s)")
    by_time.set_xlim(left=0)
    by_time.tick_params(axis="y", length=0)
    for axes in (by_load, by_time):
        axes.grid(axis="y")
    add_legend(figure, entries | swatches({"in time": _WINDOW}), " or ".join(warnings.alarms))
    return Picture(figure, table)
