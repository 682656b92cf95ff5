"""Figures of a model that predicts a number."""

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from aecli.records.learning import INTERVAL_LEVEL, Evaluation
from aecli.records.tables import Table, row_count, stacked, take
from aecli.report.axes import add_legend, panels, panels_per_row, quantity, set_title, swatches
from aecli.report.picture import NothingToDraw, Picture, drawn_rows
from aecli.report.style import (
    BLUE,
    COLUMN_WIDTH_IN,
    GREY,
    INK,
    ORANGE,
    PAGE_WIDTH_IN,
    PALE,
    new_figure,
    styled,
)
from aecli.units import split_unit

_MOST_SPECIMENS = 24
_INTERVAL = f"{100 * INTERVAL_LEVEL:.0f} % interval"


def target_label(target: str) -> str:
    """A target in words, with the unit that it was learnt in."""
    unit = split_unit(target)[1]
    return f"{quantity(target)} ({unit})" if unit else quantity(target)


def _require_number(evaluation: Evaluation) -> None:
    if evaluation.classes:
        raise NothingToDraw("is of classes, not of a number", "Use --kind confusion")


@styled()
def draw_errors(evaluation: Evaluation) -> Picture:
    """The predicted value against the true one, for hits and for specimens."""
    _require_number(evaluation)
    hits = take(evaluation.hits, drawn_rows(row_count(evaluation.hits)))
    figure = new_figure(3.6, COLUMN_WIDTH_IN)
    axes = figure.subplots()
    axes.scatter(hits["truth"], hits["predicted"], 4, GREY, alpha=0.4, lw=0, rasterized=True)
    entries: dict[str, Artist] = {"hit": Line2D([], [], marker="o", ms=2, c=GREY, ls="")}
    if evaluation.specimen_scores:
        each = evaluation.specimens
        axes.vlines(each["truth"], each["estimate_low"], each["estimate_high"], BLUE, lw=0.8)
        (entries[f"specimen, {_INTERVAL}"],) = axes.plot(
            each["truth"], each["verdict"], "o", c=BLUE
        )
    ends = min(*axes.get_xlim(), *axes.get_ylim()), max(*axes.get_xlim(), *axes.get_ylim())
    (entries["no error"],) = axes.plot(ends, ends, c=INK, lw=0.8)
    label = target_label(evaluation.target)
    axes.set(xlim=ends, ylim=ends, xlabel=f"{label}, true", ylabel=f"{label}, predicted")
    add_legend(figure, entries)
    return Picture(figure, evaluation.hits)


@styled()
def draw_course(evaluation: Evaluation) -> Picture:
    """The true and the predicted value over each specimen's test."""
    _require_number(evaluation)
    if evaluation.specimen_scores:
        raise NothingToDraw("is of a number that stays the same in a test", "Use --kind errors")
    return draw_over_time(evaluation.hits, evaluation.target, {})


@styled()
def draw_over_time(hits: Table, target: str, titles: dict[str, str]) -> Picture:
    """A panel per specimen: each hit's prediction and interval, and the truth where it is known."""
    specimens = list(dict.fromkeys(hits["specimen"].tolist()))[:_MOST_SPECIMENS]
    per_row = min(panels_per_row(len(specimens)), 3)
    figure, all_axes = panels(len(specimens), per_row, 2.0 if per_row == 1 else 1.35)
    tables, entries = {}, swatches({_INTERVAL: PALE})
    for axes, name in zip(all_axes, specimens, strict=True):
        tables[name] = take(hits, hits["specimen"] == name)
        del tables[name]["specimen"]
        entries |= _draw_specimen(axes, tables[name])
        set_title(axes, titles.get(name, name), PAGE_WIDTH_IN / per_row)
        axes.sharey(all_axes[0])
    figure.supylabel(target_label(target), size=8)
    add_legend(figure, entries)
    return Picture(figure, stacked("specimen", tables))


def _draw_specimen(axes: Axes, hits: Table) -> dict[str, Artist]:
    timed = np.isfinite(hits["time_s"]).all()
    when = hits["time_s"] if timed else np.arange(1.0, row_count(hits) + 1)
    rows = drawn_rows(len(when))
    rows = rows[np.argsort(when[rows], kind="stable")]
    when, hits = when[rows], take(hits, rows)
    low, high = hits["predicted_low"], hits["predicted_high"]
    axes.fill_between(when, low, high, color=PALE, lw=0, rasterized=True)
    familiar, entries = hits.get("familiar", np.ones(len(when), bool)), dict[str, Artist]()
    for name, own, colour in (("predicted", familiar, BLUE), ("unfamiliar", ~familiar, ORANGE)):
        if own.any():
            (entries[name],) = axes.plot(
                when[own], hits["predicted"][own], ".", ms=2.5, c=colour, rasterized=True
            )
    if "truth" in hits:
        (entries["true"],) = axes.plot(when, hits["truth"], c=INK, lw=0.9)
    axes.set_xlabel("Time (s)" if timed else "Hit")
    return entries
