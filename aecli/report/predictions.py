"""Figures of predictions: the predicted class or number over each specimen's test."""

import logging

import numpy as np
from matplotlib.axes import Axes

from aecli.records.learning import INTERVAL_LEVEL, UNDECIDED, Predictions
from aecli.records.tables import Table, row_count, stacked, take
from aecli.report.axes import add_legend, time_or_number
from aecli.report.layout import is_narrow, panels, panels_per_row, set_title, share
from aecli.report.picture import Picture, drawn_rows
from aecli.report.quantities import target_label
from aecli.report.style import BLUE, INK, ORANGE, PALE, class_colours, label_title, shown
from aecli.report.subset import wanted_rows
from aecli.settings.plot import PlotSettings

INTERVAL = f"{100 * INTERVAL_LEVEL:.0f} % interval"
_MOST_SPECIMENS = 24
_BINS = 40
_FEW_HITS = 5


def draw_over_time(hits: Table, target: str, titles: dict[str, str]) -> Picture:
    """A panel per specimen: each hit's prediction and interval, and the truth where it is known."""
    specimens = list(dict.fromkeys(hits["specimen"].tolist()))[:_MOST_SPECIMENS]
    per_row, tables = panels_per_row(len(specimens), 3), {}
    figure, all_axes = panels(len(specimens), per_row, 2.0 if per_row == 1 else 1.35)
    share(all_axes, "y")
    for axes, name in zip(all_axes, specimens, strict=True):
        tables[name] = take(hits, hits["specimen"] == name)
        _draw_numbers(axes, tables[name])
        set_title(axes, titles.get(name, name))
    figure.supylabel(target_label(target), size=8)
    add_legend(figure, {INTERVAL: PALE})
    return Picture(figure, stacked("specimen", tables))


def _draw_numbers(axes: Axes, hits: Table) -> None:
    when, rows = time_or_number(axes, hits), drawn_rows(row_count(hits))
    rows = rows[np.argsort(when[rows], kind="stable")]
    when, hits = when[rows], take(hits, rows)
    low, high = hits["predicted_low"], hits["predicted_high"]
    axes.fill_between(when, low, high, color=PALE, lw=0, rasterized=True)
    familiar, predicted = hits.get("familiar", np.ones(len(when), bool)), hits["predicted"]
    for name, own, colour in (("predicted", familiar, BLUE), ("unfamiliar", ~familiar, ORANGE)):
        if own.any():
            axes.plot(when[own], predicted[own], ".", ms=2.5, c=colour, rasterized=True, label=name)
    if "truth" in hits:
        axes.plot(when, hits["truth"], c=INK, lw=0.9, label="true")


def draw_predictions(predictions: Predictions, settings: PlotSettings) -> Picture:
    """A panel per specimen: hits by predicted class in bins of time, under its verdicts."""
    hits = take(predictions.hits, wanted_rows(predictions.hits, settings))
    specimens = list(dict.fromkeys(hits["specimen"].tolist()))
    if len(specimens) > _MOST_SPECIMENS:
        message = "Drawing the first %d of %d specimens. Choose another with --specimen."
        logging.getLogger(__name__).info(message, _MOST_SPECIMENS, len(specimens))
        del specimens[_MOST_SPECIMENS:]
    titles = {name: _title(predictions, hits, name) for name in specimens}
    if not predictions.classes:
        return draw_over_time(hits, predictions.target, titles)
    colours = class_colours(predictions.classes)
    undecided = {UNDECIDED: PALE} if UNDECIDED in predictions.verdicts["verdict"] else {}
    per_row = 1 if len(specimens) <= 2 or is_narrow() else 2 if len(specimens) <= 8 else 3
    figure, all_axes = panels(len(specimens), per_row, 2.0 if len(specimens) <= 2 else 1.35)
    tables = {}
    for axes, name in zip(all_axes, specimens, strict=True):
        own = take(hits, hits["specimen"] == name)
        verdicts = take(predictions.verdicts, predictions.verdicts["specimen"] == name)
        tables[name] = _draw_shares(axes, own, colours)
        _draw_verdicts(axes, verdicts, undecided | colours)
        set_title(axes, titles[name])
    for axes in all_axes[::per_row]:
        axes.set_ylabel("Hits (%)")
    title = f"Predicted {label_title(predictions.target)}. The strip on top is the verdict; "
    title += f"pale bins hold under {_FEW_HITS} hits."
    add_legend(figure, colours | undecided, title)
    return Picture(figure, stacked("specimen", tables))


def _title(predictions: Predictions, hits: Table, specimen: str) -> str:
    verdicts = set(predictions.verdicts["verdict"][predictions.verdicts["specimen"] == specimen])
    sole = f": {shown(min(verdicts), 16)}" if len(verdicts) == 1 else ""
    trained = "trained_on" in hits and hits["trained_on"][hits["specimen"] == specimen].any()
    return shown(specimen, 24) + sole + " (trained on)" * bool(trained)


def _draw_shares(axes: Axes, hits: Table, colours: dict[str, str]) -> Table:
    when = time_or_number(axes, hits)
    edges = np.histogram_bin_edges(when, int(np.clip(len(when) // (2 * _FEW_HITS), 1, _BINS)))
    total = np.histogram(when, edges)[0]
    unit = "s" if when is hits["time_s"] else "hit"
    table = {f"start_{unit}": edges[:-1], f"end_{unit}": edges[1:], "hits": total}
    below = np.zeros(len(total))
    for name, colour in colours.items():
        count = np.histogram(when[hits["predicted"] == name], edges)[0]
        table[f"share_{name}"] = count / np.where(total > 0, total, np.nan)
        above = below + 100 * np.nan_to_num(table[f"share_{name}"])
        axes.stairs(above, edges, baseline=below, fill=True, color=colour, linewidth=0)
        below = above
    axes.stairs(101 * (total < _FEW_HITS), edges, fill=True, color="white", alpha=0.6, lw=0)
    axes.set(xlim=edges[[0, -1]], ylim=(0, 116), yticks=(0, 50, 100))
    axes.spines["left"].set_bounds(0, 100)
    return table


def _draw_verdicts(axes: Axes, verdicts: Table, colours: dict[str, str]) -> None:
    """Each verdict lasts until the next begins."""
    start, end = axes.get_xlim()
    edges = np.clip([start, *verdicts["start_s"][1:], end], start, end)
    spans = list(zip(edges[:-1], np.diff(edges), strict=True))
    axes.broken_barh(spans, (106, 10), color=[colours[n] for n in verdicts["verdict"]], linewidth=0)
