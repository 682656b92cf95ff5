"""Figures of a selection: why each feature was kept, each method's steps, and their comparison."""

from collections.abc import Sequence
from itertools import cycle

import numpy as np
from matplotlib.artist import Artist
from matplotlib.figure import SubFigure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from aecli.records.learning import OTHER_FAMILY, Choice, Evaluation, Selection, headline_in
from aecli.records.tables import Table, row_count, stacked, take
from aecli.report.axes import (
    add_legend,
    draw_matrix,
    name_columns,
    name_rows,
    swatches,
    tick_whole_numbers,
)
from aecli.report.features import draw_correlation_matrix
from aecli.report.layout import is_narrow, new_figure, one_panel, panels, panels_per_row
from aecli.report.picture import NothingToDraw, Picture
from aecli.report.quantities import quantity
from aecli.report.style import GREY, INK, PALE, class_colours, label_title, shown

_KEPT = "#707070"
_BEST = "#ececec"
# The columns of a choice's figures that get a panel.
_MEASURES = {
    "r": "Alike means r",
    "e": "Clustering error E",
    "beta": "Sensitivity β",
    "correlation": "Largest |r| with another feature",
    "explained": "Share of its variance in the components",
}
_MARKERS = "osD^vPX"
_MOST_ROWS = 100
_DETAIL_HEIGHT_IN = 2.0


def _detail(selection: Selection, name: str, flags: str) -> Table:
    """A table of `Choice.details`, which `select` makes only with these `flags`."""
    if name not in selection.choice.details:
        raise NothingToDraw(f"holds no {name}", f"Run aecli select again, with {flags}")
    return selection.choice.details[name]


def draw_choice(record: Selection | Evaluation | None) -> Picture:
    """Each candidate's class means and measures against the limits, above the method's details."""
    if record is None or (choice := record.choice) is None:
        raise NothingToDraw("holds a model that was trained without a selection")
    classes = record.classes or choice.ranges
    means = {f"mean_{name}": each for name, each in zip(classes, choice.class_means.T, strict=True)}
    table = choice.figures | means
    table |= {f"limit_{name}": np.full(row_count(table), v) for name, v in choice.limits.items()}
    rows = np.argsort(~table["kept"], kind="stable")[:_MOST_ROWS]
    rows = np.sort(rows[~np.char.startswith(table["reason"][rows], OTHER_FAMILY)])
    drawers = {"silhouettes": _draw_silhouettes, "components": _draw_variances}
    details = {name: choice.details[name] for name in drawers if name in choice.details}
    heights_in = [1.1 + 0.14 * max(len(rows), 5)] + [_DETAIL_HEIGHT_IN] * len(details)
    heights_in = [each + 0.6 * is_narrow() for each in heights_in]  # for more lines of text
    figure = new_figure(sum(heights_in))
    top, *below = figure.subfigures(len(heights_in), height_ratios=heights_in, squeeze=False)[:, 0]
    keys = _draw_candidates(top, take(table, rows), classes, choice.limits)
    add_legend(top, title=label_title(record.target), keys=keys)
    for part, name in zip(below, details, strict=True):
        drawers[name](part, choice)
    return Picture(figure, stacked("series", {"features": table} | details) if details else table)


def _draw_candidates(
    part: SubFigure, table: Table, classes: Sequence[str], limits: dict[str, float]
) -> dict[str, Artist]:
    kept, places = table["kept"], np.arange(row_count(table))
    measures = [name for name in _MEASURES if name in table]
    ratios = [1.5] + [0.7 if name == "r" else 1.2 for name in measures]
    grid = part.subplots(1, len(ratios), sharey=True, squeeze=False, width_ratios=ratios)
    (means, *others), keys = grid[0], dict[str, Artist]()
    for (name, colour), marker in zip(class_colours(classes).items(), cycle(_MARKERS)):
        (keys[name],) = means.plot(table[f"mean_{name}"], places, marker, c=colour, clip_on=False)
    means.set(xlim=(-0.02, 1), xlabel="Class mean, with the feature scaled to 0–1")
    means.grid(axis="y")
    for row in np.flatnonzero(np.isnan(table[f"mean_{classes[0]}"])):
        means.text(0, row, shown(table["reason"][row], 48), va="center", color=GREY, fontsize=7)
    for axes, name in zip(others, measures, strict=True):
        axes.barh(places, table[name], 0.7, color=np.where(kept, _KEPT, PALE))
        if name in limits:
            axes.axvline(limits[name], color=INK, linestyle="--", linewidth=0.8)
        axes.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10], integer=name == "r"))
        axes.set_xlabel(_MEASURES[name])
        axes.tick_params(axis="y", length=0)
    name_rows(means, [quantity(name) for name in table["feature"]])
    for label, stays in zip(means.get_yticklabels(), kept, strict=True):
        label.set_color(INK if stays else GREY)
    keys |= swatches({"kept": _KEPT} | ({} if kept.all() else {"dropped": PALE}))
    if limits:
        keys["limit"] = Line2D([], [], color=INK, linestyle="--", linewidth=0.8)
    return keys


def _draw_silhouettes(part: SubFigure, choice: Choice) -> None:
    table, judged = choice.details["silhouettes"], choice.details["clusterers"]
    features = list(dict.fromkeys(table["feature"]))
    all_axes = part.subplots(1, len(features), sharey=True, squeeze=False)[0]
    for axes, feature in zip(all_axes, features, strict=True):
        own = take(table, table["feature"] == feature)
        for name, mean, chosen, marks in zip(
            judged["clusterer"], judged["silhouette"], judged["chosen"], cycle(("o-", "s--", "^:"))
        ):
            line, colour = take(own, own["clusterer"] == name), INK if chosen else GREY
            label = f"{name} ({mean:.3f}{', chosen' * bool(chosen)})"
            axes.plot(line["k"], line["silhouette"], marks, c=colour, mfc="none", label=label)
        axes.axvline(own["k"][own["best_k"]][0], c=_BEST, lw=8, zorder=0)
        tick_whole_numbers(axes.xaxis)
        axes.set(title=quantity(feature), xlabel="Clusters K")
    all_axes[0].set_ylabel("Silhouette")
    add_legend(
        part, title="Clusterer (mean silhouette at best K)", keys=swatches({"best K": _BEST})
    )


def _draw_variances(part: SubFigure, choice: Choice) -> None:
    table = choice.details["components"]
    axes, numbers = part.subplots(), np.arange(1, row_count(table) + 1)
    axes.bar(numbers, 100 * table["variance_share"], color=np.where(table["kept"], _KEPT, PALE))
    cumulative = 100 * table["cumulative_share"]
    axes.plot(numbers, cumulative, "o-", color=INK, clip_on=False, label="cumulative")
    axes.set(xlabel="Principal component", xlim=(0.4, len(numbers) + 0.6))
    axes.set(ylabel="Variance (%)", ylim=(0, 100))
    tick_whole_numbers(axes.xaxis)
    add_legend(part, {"kept": _KEPT, "dropped": PALE})


def draw_silhouettes(selection: Selection) -> Picture:
    table = _detail(selection, "silhouettes", "--method two-step and --clusterer auto")
    figure = new_figure(2.4)
    _draw_silhouettes(figure.subfigures(1, squeeze=False)[0, 0], selection.choice)
    return Picture(figure, table)


def draw_gaps(selection: Selection) -> Picture:
    table = _detail(selection, "gaps", "--method two-step")
    features, pairs = (list(dict.fromkeys(table[name])) for name in ("feature", "between"))
    gaps, alike = (table[name].reshape(len(features), -1) for name in ("gap", "alike"))
    rows = [f"{quantity(name)}, r = {r}" for name, r in zip(features, alike.sum(1), strict=True)]
    figure, axes = one_panel(1.3 + 0.2 * len(features))
    cells = np.char.add(np.char.mod("%.3f", gaps), np.where(alike, " (alike)", ""))
    draw_matrix(axes, gaps, "Gap of the scaled means", rows, cells.item, (0, gaps.max()))
    name_columns(axes, pairs, room=90)
    axes.set_xlabel(f"Neighbouring classes of {label_title(selection.target)}")
    return Picture(figure, table)


def draw_feature_clusters(selection: Selection) -> Picture:
    table, figures = _detail(selection, "clusters", "--method two-step"), selection.choice.figures
    features = list(dict.fromkeys(table["feature"]))
    errors = dict(zip(figures["feature"], figures["e"], strict=True))
    colours = class_colours([str(each + 1) for each in range(table["cluster"].max())], False)
    figure, all_axes = panels(len(features), panels_per_row(len(features), 3), 1.8)
    for axes, feature in zip(all_axes, features, strict=True):
        own = take(table, table["feature"] == feature)
        painted = [colours[str(each)] for each in own["cluster"]]
        axes.scatter(own["hit"], own["scaled_value"], 5, painted, linewidths=0)
        firsts = np.flatnonzero(own["class"] != np.append("", own["class"][:-1]))
        edges = np.append(firsts, row_count(own)) + 0.5
        axes.vlines(edges[1:-1], 0, 1, PALE, linewidth=0.6, zorder=0)
        axes.set_xticks((edges[:-1] + edges[1:]) / 2, [shown(n, 10) for n in own["class"][firsts]])
        axes.set_xlabel(f"Hits by {label_title(selection.target)}")
        axes.set_title(f"{quantity(feature)}, E = {errors[feature]:.0f}")
    figure.supylabel("Value, scaled to 0–1")
    add_legend(figure, colours, "Cluster")
    return Picture(figure, table)


def draw_pearson(selection: Selection) -> Picture:
    table = _detail(selection, "correlations", "--method pearson")
    names = list(dict.fromkeys([*table["feature"], *table["other"]]))
    matrix, (first, second) = np.eye(len(names)), np.triu_indices(len(names), 1)
    matrix[first, second] = matrix[second, first] = table["correlation"]
    return draw_correlation_matrix(matrix, names, "Pearson's correlation")


def draw_components(selection: Selection) -> Picture:
    choice, variances = selection.choice, _detail(selection, "components", "--method pca")
    table = {n: choice.figures[n][choice.figures["kept"]] for n in ("feature", *choice.selected)}
    matrix = np.column_stack([table[name] for name in choice.selected])
    figure, axes = one_panel(1.3 + 0.2 * len(matrix))
    rows = list(map(quantity, table["feature"]))
    draw_matrix(axes, matrix, "Coefficient", rows, lambda *at: f"{matrix[at]:z.3f}", (-1, 1))
    shares = zip(choice.selected, 100 * variances["variance_share"], strict=False)
    name_columns(axes, [f"{name.upper()} ({percent:.1f} %)" for name, percent in shares], 90)
    axes.set_xlabel("Principal component (share of the variance)")
    return Picture(figure, table)


def draw_comparison(selection: Selection) -> Picture:
    """The score, the number of inputs and the time of each method."""
    if not (table := selection.comparison):
        raise NothingToDraw("holds no comparison of methods", "Run aecli select with --compare")
    height_in = 0.7 + 0.25 * row_count(table)
    if is_narrow():
        figure, all_axes = panels(3, 1, height_in - 0.3)
    else:
        figure = new_figure(height_in)
        all_axes = list(figure.subplots(1, 3, sharey=True, width_ratios=(2, 1, 1)))
    score, words = headline_in(table)
    columns = {
        score: (f"{words.capitalize()} in training folds", "%.3g"),
        "inputs": ("Inputs kept", "%.3g"),
        "select_s": ("Time to select (s)", "%.2g"),
    }
    for axes, (column, (label, digits)) in zip(all_axes, columns.items(), strict=True):
        bars = axes.barh(range(row_count(table)), table[column], 0.7, color=_KEPT)
        axes.bar_label(bars, fmt=digits, padding=2, fontsize=7)
        axes.margins(x=0.25)
        axes.locator_params(axis="x", nbins=4)
        axes.set_xlabel(label)
        name_rows(axes, list(table["method"]))
    all_axes[0].set_xlim(0, 1.1 if score == "balanced_accuracy" else None)
    for row, note in enumerate(table["note"]):
        beside = all_axes[0].get_yaxis_transform()
        all_axes[0].text(0.02, row, shown(note), va="center", c=GREY, size=7, transform=beside)
    return Picture(figure, table)
