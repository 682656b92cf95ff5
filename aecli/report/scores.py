"""Figures of an evaluation's scores."""

from collections.abc import Sequence

import numpy as np
from matplotlib.artist import Artist
from matplotlib.lines import Line2D

from aecli.records.learning import BASELINE_NAMES, Evaluation, Scores
from aecli.records.tables import Table, concatenate, row_count
from aecli.report.axes import add_legend, draw_matrix, name_columns, name_rows, panels, swatches
from aecli.report.picture import NothingToDraw, Picture, drawn_rows, stacked
from aecli.report.style import (
    COLUMN_WIDTH_IN,
    GREY,
    INK,
    PALE,
    class_colours,
    new_figure,
    shown,
    styled,
)

_MOST_NAMED_SPECIMENS = 60


def _key(marker: str, colour: str = INK, fill: str | None = None) -> Line2D:
    return Line2D([], [], marker=marker, color=colour, markerfacecolor=fill, linestyle="")


def _score_row(name: str, scores: Scores) -> Table:
    low, high = scores.intervals.get("balanced_accuracy", (np.nan, np.nan))
    row = {"scorer": name, "balanced_accuracy": scores.balanced_accuracy, "low": low, "high": high}
    return {column: np.array([value]) for column, value in row.items()}


@styled()
def draw_scores(evaluations: Sequence[Evaluation]) -> Picture:
    """Each model's balanced accuracy and its interval, beside its baselines."""
    figure = new_figure(0.85 + 0.42 * len(evaluations))
    axes = figure.subplots()
    tables = []
    for place, each in enumerate(evaluations):
        rows = {name: _score_row(name, scores) for name, scores in each.baselines.items()}
        rows = {"model": _score_row(each.kind, each.scores)} | rows
        tables.append(stacked("model", {each.name: concatenate(list(rows.values()))}))
        for name, row in rows.items():
            y = place + {"model": 0.0, "majority": 0.0}.get(name, 0.27)
            marker, colour = {"model": ("o", INK), "majority": ("x", GREY)}.get(name, ("D", GREY))
            if name != "majority":
                axes.hlines(y, row["low"], row["high"], color=colour, linewidth=1.2)
            size = 3.5 if marker == "D" else 5.5
            axes.plot(row["balanced_accuracy"], y, marker, color=colour, ms=size, clip_on=False)
        score = each.scores.balanced_accuracy
        axes.text(score, place - 0.14, f"{score:.2f}", ha="center", va="bottom")
    name_rows(axes, [each.name for each in evaluations])
    axes.set(xlim=(0, 1), xticks=np.linspace(0, 1, 11), xlabel="Balanced accuracy per hit")
    axes.grid(axis="x")
    entries: dict[str, Artist] = {"model": _key("o"), BASELINE_NAMES["majority"]: _key("x", GREY)}
    if any("forest" in each.baselines for each in evaluations):
        entries[BASELINE_NAMES["forest"]] = _key("D", GREY)
    if any(each.scores.intervals for each in evaluations):
        entries["95 % interval"] = Line2D([], [], color=INK)
    add_legend(figure, entries)
    return Picture(figure, concatenate(tables))


@styled()
def draw_confusion(evaluation: Evaluation) -> Picture:
    """How each true class was classified."""
    classes, hits = evaluation.classes, evaluation.scores.confusion
    totals = hits.sum(axis=1, keepdims=True)
    shares = hits / np.where(totals > 0, totals, np.nan)
    width_in = COLUMN_WIDTH_IN * (1 if len(classes) <= 6 else 2)
    figure = new_figure(0.8 * width_in, width_in)
    axes = figure.subplots()
    draw_matrix(
        axes,
        100 * shares,
        "Share of the true class (%)",
        limits=(0, 100),
        cell=lambda row, column: f"{100 * shares[row, column]:.0f} %\n{hits[row, column]:,}",
    )
    name_rows(axes, classes, margin=0)
    name_columns(axes, classes, room=int(11 * width_in))
    target = shown(evaluation.target)
    axes.set(xlabel=f"Predicted {target}", ylabel=f"True {target}")
    truth, predicted = np.meshgrid(classes, classes, indexing="ij")
    cells = {"truth": truth, "predicted": predicted, "hits": hits, "share": shares}
    return Picture(figure, {name: values.ravel() for name, values in cells.items()})


@styled()
def draw_class_scores(evaluation: Evaluation) -> Picture:
    """Precision, recall and F1 of each class."""
    table = evaluation.scores.per_class
    names, colours = list(table["class"]), class_colours(evaluation.classes)
    figure = new_figure(max(1.5, 0.75 + 0.24 * len(names)))
    titles = {"precision": "Precision", "recall": "Recall", "f1": "F1"}
    all_axes = figure.subplots(1, 3, sharey=True)
    for axes, (column, title) in zip(all_axes, titles.items(), strict=True):
        bars = axes.barh(range(len(names)), table[column], 0.7, color=[colours[n] for n in names])
        axes.bar_label(bars, fmt="%.2f", padding=2, fontsize=7)
        axes.set(xlim=(0, 1.14), xlabel=title, xticks=np.linspace(0, 1, 5))
        axes.spines["bottom"].set_bounds(0, 1)
        axes.tick_params(axis="y", length=0)
    name_rows(all_axes[0], _with_hits(names, list(table["support"])))
    return Picture(figure, table)


def _with_hits(names: Sequence[str], hits: Sequence[float]) -> list[str]:
    return [f"{shown(name, 26)} ({count:,.0f})" for name, count in zip(names, hits, strict=True)]


@styled()
def draw_specimen_scores(evaluation: Evaluation) -> Picture:
    """The score on each specimen: by its class if it has one, else balanced over its classes."""
    table = evaluation.specimens
    count, one_class = row_count(table), evaluation.specimen_scores is not None
    colours = class_colours(evaluation.classes) if one_class else {}
    figure = new_figure(max(1.7, 1 + 0.16 * min(count, _MOST_NAMED_SPECIMENS)), COLUMN_WIDTH_IN)
    axes = figure.subplots()
    scores = table["accuracy" if one_class else "balanced_accuracy"]
    axes.barh(range(count), scores, 0.7, color=[colours.get(n, PALE) for n in table["truth"]])
    entries = swatches(colours)
    if one_class and len(wrong := np.flatnonzero(table["truth"] != table["verdict"])):
        axes.plot(scores[wrong] + 0.035, wrong, "x", color=INK, clip_on=False)
        entries["wrong verdict"] = _key("x")
    if not one_class:
        axes.plot(table["accuracy"], range(count), "o", color=INK, clip_on=False)
        entries = swatches({"balanced accuracy": PALE}) | {"accuracy": _key("o")}
    name_rows(axes, _with_hits(list(table["specimen"]), list(table["hits"])))
    if count > _MOST_NAMED_SPECIMENS:
        axes.set_yticks([])
    label = "Share of hits classified correctly" if one_class else "Score"
    axes.set(xlim=(0, 1), xlabel=label, ylabel="Specimen (hits)")
    axes.grid(axis="x")
    add_legend(figure, entries)
    return Picture(figure, table)


@styled()
def draw_noise_sweep(evaluation: Evaluation) -> Picture:
    """The scores as more white noise is added."""
    if not (table := evaluation.noise_sweep):
        raise NothingToDraw("holds no noise sweep", "Evaluate a CNN to get one")
    order = np.argsort(-table["snr_db"])
    figure = new_figure(2.4, COLUMN_WIDTH_IN)
    axes = figure.subplots()
    entries: dict[str, Artist] = {}
    for column, name, marks, colour in (
        ("balanced_accuracy", "balanced accuracy", "o-", INK),
        ("accuracy", "accuracy", "s--", GREY),
        ("matthews", "Matthews", "^:", GREY),
    ):
        (entries[name],) = axes.plot(table[column][order], marks, color=colour, clip_on=False)
    levels = table["snr_db"][order]
    name_columns(axes, [f"{db:g}".replace("-", "−") if db < np.inf else "clean" for db in levels])
    lowest = np.nanmin([0, *table["matthews"]])
    axes.set(xlabel="Signal-to-noise ratio (dB)", ylabel="Score", ylim=(lowest, 1))
    axes.grid(axis="y")
    add_legend(figure, entries)
    return Picture(figure, table)


@styled()
def draw_embeddings(evaluation: Evaluation) -> Picture:
    """The t-SNE map of each layer."""
    if not (layers := evaluation.embeddings):
        raise NothingToDraw("holds no t-SNE", "Evaluate a CNN to get one")
    colours = class_colours(evaluation.classes)
    figure, all_axes = panels(len(layers), 3, 2.3)
    for axes, (layer, table) in zip(all_axes, layers.items(), strict=True):
        rows = drawn_rows(row_count(table))
        painted = [colours.get(name, GREY) for name in table["truth"][rows]]
        x, y = table["x"][rows], table["y"][rows]
        axes.scatter(x, y, 5, painted, alpha=0.75, linewidths=0, rasterized=True)
        axes.set(xticks=[], yticks=[], xlabel="t-SNE 1", ylabel="t-SNE 2")
        axes.set_title(shown(layer.replace("_", " ").capitalize()))
    add_legend(figure, swatches(colours), shown(evaluation.target))
    return Picture(figure, stacked("layer", layers))
