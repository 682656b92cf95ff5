"""Figures of a selection: why each feature was kept, each method's steps, and their comparison."""

from collections.abc import Callable, Sequence
from itertools import cycle

import numpy as np
from matplotlib.artist import Artist
from matplotlib.figure import SubFigure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from aecli.records.learning import OTHER_FAMILY, Choice, Selection, headline_in
from aecli.records.tables import Table, row_count, stacked, take
from aecli.report.axes import add_legend, draw_matrix, name_columns, name_rows, swatches
from aecli.report.features import draw_correlation_matrix
from aecli.report.layout import is_narrow, new_figure, panels, panels_per_row
from aecli.report.picture import NothingToDraw, Picture
from aecli.report.quantities import quantity
from aecli.report.style import GREY, INK, PALE, class_colours, label_title, shown, styled
from aecli.settings.plot import PlotSettings

KEPT = "#707070"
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


def draw_silhouettes(part: SubFigure, choice: Choice) -> None:
    table, judged = choice.details["silhouettes"], choice.details["clusterers"]
    features = list(dict.fromkeys(table["feature"]))
    all_axes = part.subplots(1, len(features), sharey=True, squeeze=False)[0]
    entries: dict[str, Artist] = {}
    for axes, feature in zip(all_axes, features, strict=True):
        own = take(table, table["feature"] == feature)
        for name, mean, chosen, marks in zip(
            judged["clusterer"], judged["silhouette"], judged["chosen"], cycle(("o-", "s--", "^:"))
        ):
            line = take(own, own["clusterer"] == name)
            (entries[f"{name} ({mean:.3f}{', chosen' * bool(chosen)})"],) = axes.plot(
                line["k"], line["silhouette"], marks, c=INK if chosen else GREY, mfc="none"
            )
        axes.axvline(own["k"][own["best_k"]][0], c=_BEST, lw=8, zorder=0)
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
        axes.set_title(quantity(feature))
        axes.set_xlabel("Clusters K")
    all_axes[0].set_ylabel("Silhouette")
    add_legend(part, entries | swatches({"best K": _BEST}), "Clusterer (mean silhouette at best K)")


def draw_components(part: SubFigure, choice: Choice) -> None:
    table = choice.details["components"]
    axes, numbers = part.subplots(), np.arange(1, row_count(table) + 1)
    axes.bar(numbers, 100 * table["variance_share"], color=np.where(table["kept"], KEPT, PALE))
    (line,) = axes.plot(numbers, 100 * table["cumulative_share"], "o-", color=INK, clip_on=False)
    axes.set(xlabel="Principal component", ylabel="Variance (%)", ylim=(0, 100))
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    axes.set_xlim(0.4, len(numbers) + 0.6)
    add_legend(part, swatches({"kept": KEPT, "dropped": PALE}) | {"cumulative": line})


def _silhouettes(choice: Choice, _: str) -> Picture:
    figure = new_figure(2.4)
    draw_silhouettes(figure.subfigures(1, squeeze=False)[0, 0], choice)
    return Picture(figure, choice.details["silhouettes"])


def _gaps(choice: Choice, target: str) -> Picture:
    table = choice.details["gaps"]
    features, pairs = (list(dict.fromkeys(table[name])) for name in ("feature", "between"))
    gaps, alike = (table[name].reshape(len(features), -1) for name in ("gap", "alike"))
    figure = new_figure(1.3 + 0.2 * len(features))
    axes = figure.subplots()
    draw_matrix(
        axes,
        gaps,
        "Gap of the scaled means",
        limits=(0, gaps.max()),
        cell=lambda row, column: f"{gaps[row, column]:.3f}{' (alike)' * bool(alike[row, column])}",
    )
    name_rows(
        axes,
        [f"{quantity(n)}, r = {r}" for n, r in zip(features, alike.sum(axis=1), strict=True)],
        0,
    )
    name_columns(axes, pairs, room=90)
    axes.set_xlabel(f"Neighbouring classes of {target}")
    return Picture(figure, table)


def _clusters(choice: Choice, target: str) -> Picture:
    table = choice.details["clusters"]
    features = list(dict.fromkeys(table["feature"]))
    errors = dict(zip(choice.figures["feature"], choice.figures["e"], strict=True))
    colours = class_colours([str(each + 1) for each in range(table["cluster"].max())], False)
    figure, all_axes = panels(len(features), min(panels_per_row(len(features)), 3), 1.8)
    for axes, feature in zip(all_axes, features, strict=True):
        own = take(table, table["feature"] == feature)
        painted = [colours[str(each)] for each in own["cluster"]]
        axes.scatter(own["hit"], own["scaled_value"], 5, painted, linewidths=0)
        firsts = np.flatnonzero(own["class"] != np.append("", own["class"][:-1]))
        edges = np.append(firsts, row_count(own)) + 0.5
        axes.vlines(edges[1:-1], 0, 1, PALE, linewidth=0.6, zorder=0)
        axes.set_xticks((edges[:-1] + edges[1:]) / 2, [shown(n, 10) for n in own["class"][firsts]])
        axes.set(
            xlabel=f"Hits by {target}", title=f"{quantity(feature)}, E = {errors[feature]:.0f}"
        )
    figure.supylabel("Value, scaled to 0–1")
    add_legend(figure, swatches(colours), "Cluster")
    return Picture(figure, table)


def _correlations(choice: Choice, _: str) -> Picture:
    table = choice.details["correlations"]
    if not (names := list(dict.fromkeys([*table["feature"], *table["other"]]))):
        raise NothingToDraw("has fewer than two features that vary", "Choose another --kind")
    matrix, (first, second) = np.eye(len(names)), np.triu_indices(len(names), 1)
    matrix[first, second] = matrix[second, first] = table["correlation"]
    return draw_correlation_matrix(matrix, names, "Pearson's correlation")


def _components(choice: Choice, _: str) -> Picture:
    table = take(choice.figures, choice.figures["kept"])
    table = {name: table[name] for name in ("feature", *choice.selected)}
    coefficients = np.column_stack([table[name] for name in choice.selected])
    figure = new_figure(1.3 + 0.2 * len(coefficients))
    axes = figure.subplots()
    draw_matrix(
        axes,
        coefficients,
        "Coefficient",
        limits=(-1, 1),
        colours="RdBu_r",
        cell=lambda row, column: f"{coefficients[row, column]:z.3f}".replace("-", "−"),
    )
    shares = zip(choice.selected, choice.details["components"]["variance_share"], strict=False)
    name_rows(axes, [quantity(name) for name in table["feature"]], margin=0)
    name_columns(axes, [f"{name.upper()} ({100 * share:.1f} %)" for name, share in shares], 90)
    axes.set_xlabel("Principal component (share of the variance)")
    return Picture(figure, table)


# By its table in `Choice.details`: each figure, and the flags of `select` that give it.
DETAILS: dict[str, tuple[Callable[[Choice, str], Picture], str]] = {
    "gaps": (_gaps, "--method two-step"),
    "silhouettes": (_silhouettes, "--method two-step and --clusterer auto"),
    "clusters": (_clusters, "--method two-step"),
    "correlations": (_correlations, "--method pearson"),
    "components": (_components, "--method pca"),
}


@styled()
def draw_detail(kind: str, selection: Selection, _: PlotSettings) -> Picture:
    draw, flags = DETAILS[kind]
    if kind not in selection.choice.details:
        raise NothingToDraw(f"holds no {kind}", f"Run aecli select again, with {flags}")
    return draw(selection.choice, label_title(selection.target))


_PARTS = {"silhouettes": draw_silhouettes, "components": draw_components}


@styled()
def draw_choice(choice: Choice, classes: Sequence[str], target: str) -> Picture:
    """Each candidate's class means and figures against the limits, above the method's details."""
    classes = classes or choice.ranges
    table = choice.figures | {
        f"mean_{name}": means for name, means in zip(classes, choice.class_means.T, strict=True)
    }
    table |= {f"limit_{name}": np.full(row_count(table), v) for name, v in choice.limits.items()}
    rows = np.argsort(~table["kept"], kind="stable")[:_MOST_ROWS]
    rows = np.sort(rows[~np.char.startswith(table["reason"][rows], OTHER_FAMILY)])
    details = {name: choice.details[name] for name in _PARTS if name in choice.details}
    heights_in = [1.1 + 0.14 * max(len(rows), 5)] + [_DETAIL_HEIGHT_IN] * len(details)
    heights_in = [each + 0.6 * is_narrow() for each in heights_in]  # for more lines of text
    figure = new_figure(sum(heights_in))
    top, *below = figure.subfigures(len(heights_in), height_ratios=heights_in, squeeze=False)[:, 0]
    entries = _draw_candidates(top, take(table, rows), classes, choice.limits)
    add_legend(top, entries, label_title(target))
    for part, name in zip(below, details, strict=True):
        _PARTS[name](part, choice)
    return Picture(figure, stacked("series", {"features": table} | details) if details else table)


def _draw_candidates(
    part: SubFigure, table: Table, classes: Sequence[str], limits: dict[str, float]
) -> dict[str, Artist]:
    kept, places = table["kept"], np.arange(row_count(table))
    measures = [name for name in _MEASURES if name in table]
    ratios = [1.5] + [0.7 if name == "r" else 1.2 for name in measures]
    means, *others = part.subplots(1, len(ratios), sharey=True, squeeze=False, width_ratios=ratios)[
        0
    ]
    entries: dict[str, Artist] = {}
    for (name, colour), marker in zip(class_colours(classes).items(), cycle(_MARKERS)):
        (entries[name],) = means.plot(
            table[f"mean_{name}"], places, marker, c=colour, clip_on=False
        )
    means.set(xlim=(-0.02, 1), xlabel="Class mean, with the feature scaled to 0–1")
    means.grid(axis="y")
    for row in np.flatnonzero(np.isnan(table[f"mean_{classes[0]}"])):
        means.text(0, row, shown(table["reason"][row], 48), va="center", color=GREY, fontsize=7)
    for axes, name in zip(others, measures, strict=True):
        axes.barh(places, table[name], 0.7, color=np.where(kept, KEPT, PALE))
        if name in limits:
            axes.axvline(limits[name], color=INK, linestyle="--", linewidth=0.8)
        axes.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10], integer=name == "r"))
        axes.set_xlabel(_MEASURES[name])
        axes.tick_params(axis="y", length=0)
    name_rows(means, [quantity(name) for name in table["feature"]])
    for label, stays in zip(means.get_yticklabels(), kept, strict=True):
        label.set_color(INK if stays else GREY)
    entries |= swatches({"kept": KEPT} | ({} if kept.all() else {"dropped": PALE}))
    if limits:
        entries["limit"] = Line2D([], [], color=INK, linestyle="--", linewidth=0.8)
    return entries


@styled()
def draw_comparison(table: Table) -> Picture:
    """The score, the number of inputs and the time of each method."""
    if not table:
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
        bars = axes.barh(range(row_count(table)), table[column], 0.7, color=KEPT)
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
